"""Any program as an agent: the prompt on its standard input, the reply on its standard output."""

import os
import shutil
from pathlib import Path

from orchestrator.agents.process import Finished, run_process
from orchestrator.agents.providers.base import ProviderError, Reply, Request, Said, Stop, ToolResult
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.config import AgentConfig
from orchestrator.settings.load import Settings

HEADINGS = {Said: "Message to you", Reply: "Your reply", ToolResult: "Result of your call"}
LIMIT = 1_000_000  # bytes of a reply
SHOWN = 300  # characters from the end of a failed program's output


class Command:
    """The program brings its own tools, so it is offered none of Crewline's."""

    def __init__(self, name: str, agent: AgentConfig, settings: Settings) -> None:
        assert agent.command
        self._name, self._settings = name, settings
        self._program, *arguments = agent.command
        self._env = settings.child_env(agent.env)
        self._argv = [self._locate(), *arguments]
        self._timeout = (agent.timeout or settings.config.tasks.timeout).total_seconds()

    def _locate(self) -> str:
        """An absolute path, so that no file that an agent writes to the workspace can stand in for the program."""
        wanted = str(self._settings.home / self._program) if "/" in self._program else self._program
        if found := shutil.which(wanted, path=self._env.get("PATH", os.defpath)):
            return str(Path(found).absolute())
        raise CrewlineError(
            f"Agent {self._name} runs {wanted}, which is missing or not executable: "
            f"install it, or correct agents.{self._name}.command."
        )

    async def complete(self, request: Request) -> Reply:
        prompt, workspace = render(request).encode(errors="replace"), self._settings.workspace
        try:
            workspace.mkdir(parents=True, exist_ok=True)
            done = await run_process(
                self._argv, stdin=prompt, cwd=workspace, env=self._env, timeout=self._timeout, limit=LIMIT
            )
        except OSError as error:
            cure = f"Check agents.{self._name}.command."
            raise ProviderError(f"{self._program} could not be started ({error.strerror or error}). {cure}") from None
        if done.code != 0 or not done.stdout.strip():
            raise ProviderError(self._explain(done), maybe_billed=True)
        cut = done.clipped and len(done.stdout.encode()) >= LIMIT  # a long log on stderr clips nothing of the reply
        return Reply(done.stdout.strip(), stop=Stop.TRUNCATED if cut else Stop.FINISHED, model="command")

    def _explain(self, done: Finished) -> str:
        if done.code is None:
            cause = f"was stopped after {self._timeout:g} s (agents.{self._name}.timeout)"
        elif done.code < 0:
            cause = f"was killed by signal {-done.code}"
        else:
            cause = f"exited with code {done.code}" if done.code else "printed no reply"
        # Redact first: a cut through a secret would leave a part that is no longer recognised.
        ending = self._settings.redact(done.stderr.strip() or done.stdout.strip())[-SHOWN:]
        return f"{self._program} {cause}{f': {one_line(ending, SHOWN)}' if ending else '.'}"

    async def close(self) -> None:
        """Nothing stays open between calls."""


def render(request: Request) -> str:
    sections = [request.system]
    for turn in request.turns:
        calls = [f"You called {call.name} with {call.arguments}" for call in getattr(turn, "calls", ())]
        if text := "\n".join([turn.text, *calls]).strip():
            sections.append(f"## {HEADINGS[type(turn)]}\n\n{text}")
    return "\n\n".join(sections).strip() + "\n"
