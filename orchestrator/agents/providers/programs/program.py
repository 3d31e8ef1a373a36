"""A command agent's program: where it is, what it may see, and how to say that it failed."""

import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from orchestrator.agents.host import confinement, git_settings, sandbox
from orchestrator.agents.host.confinement import Confinement, Launch
from orchestrator.agents.providers.base import ProviderError, ToolServer
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings

SHOWN = 300  # characters from the end of a failed program's output


class Program:
    def __init__(self, name: str, agent: AgentConfig, settings: Settings, own_folder: str = "") -> None:
        """`own_folder` is the variable, if there is one, that tells the program where its login and sessions are."""
        assert agent.command
        self.agent, self.setting, self._settings = agent, f"agents.{name}", settings
        self.name, *self.arguments = agent.command
        self.workspace, self.redact = settings.workspace, settings.redact
        self.timeout = (agent.timeout or settings.config.tasks.timeout).total_seconds()
        self.env = settings.child_env([*agent.env, own_folder])
        self._home = settings.home / "programs" / name
        wanted = str(settings.home / self.name) if "/" in self.name else self.name
        if (path := shutil.which(wanted, path=self.env.get("PATH", os.defpath))) is None:
            raise CrewlineError(
                f"Agent {name} runs {wanted}, which is missing or not executable: "
                f"install it, or correct {self.setting}.command."
            )
        # Absolute, so that no file that an agent writes to the workspace can stand in for the program.
        self._path = Path(path).absolute()
        if agent.sandbox:
            if not sandbox.available():
                raise CrewlineError(
                    f"{self.setting}.sandbox is true, but bubblewrap is missing or does not work here: "
                    "install it, or remove that setting."
                )
            self.env.pop(own_folder, None)

    @asynccontextmanager
    async def prepare(self, arguments: Sequence[str], server: ToolServer | None = None) -> AsyncIterator[Launch]:
        """Make the program's folders, and say how to start it so that it reaches `server`. Run it inside the block.

        An OSError, here or in the block, becomes a ProviderError which says that it could not be started.
        """
        env = self.env | (self._way_to(server) if server else {})
        try:
            self.workspace.mkdir(parents=True, exist_ok=True)
            if self.agent.sandbox:
                async with self._confinement(server).around([str(self._path.resolve()), *arguments], env) as launch:
                    yield launch
            else:
                yield Launch([str(self._path), *arguments], env | await git_settings.reset(self._settings))
        except OSError as error:
            cure = f"Check {self.setting}.command."
            raise ProviderError(f"{self.name} could not be started ({error.strerror or error}). {cure}") from None

    def _confinement(self, server: ToolServer | None) -> Confinement:
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        confined = confinement.of(self._settings, self.agent)
        confined.read_only += confinement.files_of(self._path, self.arguments, self.env)
        confined.writable.append(self._home)
        if server:
            confined.ports.append(server.port)
            confined.hosts += server.hosts
        confined.variables["HOME"] = str(self._home)
        return confined

    def refusals(self, launch: Launch) -> str:
        """Nothing, or a sentence to end a failure's explanation with."""
        said = launch.refused.take(f"If it needs that, add it to {self.setting}.hosts.")
        return f" {one_line(self.redact(said), SHOWN)}" if said else ""

    def explain(self, code: int | None, printed: str, cause: str = "") -> str:
        """Why there is no reply. `code` is None for a program that had to be stopped."""
        if code is None:
            cause = cause or f"was stopped after {self.timeout:g} s ({self.setting}.timeout)"
        elif code < 0:
            cause = cause or f"was killed by signal {-code}"
        else:
            cause = cause or (f"exited with code {code}" if code else "printed no reply")
        # Redact first: a cut through a secret would leave a part that is no longer recognised.
        ending = self.redact(printed.strip())[-SHOWN:]
        return f"{self.name} {cause}{f': {one_line(ending, SHOWN)}' if ending else '.'}"

    def _way_to(self, server: ToolServer) -> dict[str, str]:
        """The variables that lead to the run's tools. A proxy that the program is given must not get the token."""
        variables = {server.URL_VARIABLE: server.url, server.TOKEN_VARIABLE: server.token}
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in self.env):
            direct = ",".join(filter(None, [self.env.get("no_proxy") or self.env.get("NO_PROXY"), "127.0.0.1"]))
            variables |= {"no_proxy": direct, "NO_PROXY": direct}
        return variables
