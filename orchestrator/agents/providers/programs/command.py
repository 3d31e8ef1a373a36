"""Any program as an agent: the prompt on its standard input, the reply on its standard output."""

import math
from collections.abc import Iterable

from orchestrator.agents.host.process import run_process
from orchestrator.agents.providers.base import ProviderError, Reply, Request, Said, Stop, ToolResult, Turn, Usage
from orchestrator.agents.providers.programs.program import Program
from orchestrator.protocol.model_text import without_thoughts

HEADINGS = {Said: "Message to you", Reply: "Your reply", ToolResult: "Result of your call"}
LIMIT = 1_000_000  # bytes of a reply
BYTES_PER_TOKEN = 4


class Command:
    """Runs a program that brings its own tools. Only the text that goes in and comes out counts as its usage."""

    def __init__(self, program: Program) -> None:
        self._program = program

    async def complete(self, request: Request) -> Reply:
        program, prompt = self._program, render(request.system, request.turns)
        stdin, folder = prompt.encode(errors="replace"), program.workspace
        async with program.prepare(program.arguments, request.server) as launch:
            done = await run_process(
                launch.argv, stdin=stdin, cwd=folder, env=launch.env, timeout=program.timeout, limit=LIMIT, tidy=True
            )
        usage = Usage(tokens_in(prompt), tokens_in(done.stdout))
        if done.code != 0 or not (done.stdout.strip() or (request.server and request.server.waiting)):
            why = program.explain(done.code, done.stderr.strip() or done.stdout) + program.refusals(launch)
            raise ProviderError(why, usage=usage)
        cut = done.clipped and len(done.stdout.encode()) >= LIMIT  # a long log on stderr clips nothing of the reply
        text = without_thoughts(done.stdout).strip()
        return Reply(text, stop=Stop.TRUNCATED if cut else Stop.FINISHED, usage=usage, model="command")

    async def close(self) -> None:
        """Nothing stays open between calls."""


def render(system: str, turns: Iterable[Turn]) -> str:
    sections = [system]
    for turn in turns:
        calls = [f"You called {call.name} with {call.arguments}" for call in getattr(turn, "calls", ())]
        if text := "\n".join([turn.text, *calls]).strip():
            sections.append(f"## {HEADINGS[type(turn)]}\n\n{text}")
    return "\n\n".join(sections).strip() + "\n"


def tokens_in(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)
