"""What the presets share: a program that prints one JSON event a line, and keeps a session that can be resumed."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from orchestrator.agents.host.process_stream import Dialogue, converse
from orchestrator.agents.providers.base import ProviderError, Reply, Request, Stop, ToolCall, Turn, Usage
from orchestrator.agents.providers.history import GO_ON
from orchestrator.agents.providers.programs.command import LIMIT, render
from orchestrator.agents.providers.programs.program import SHOWN, Program
from orchestrator.agents.providers.raw import Json, encodable
from orchestrator.protocol.causes import Cause

TIMEOUTS_IN_ALL = 12  # `timeout` limits silence; a program that never falls silent gets this many of them
MOST_OUTPUT = 256_000_000  # bytes in one start
MOST_EVENTS = 1_000_000
MOST_STRAY = 1000  # lines that are no event
EXIT_SECONDS = 10.0  # between the last event of a turn and the program's end
UNKNOWN_LIMIT_SECONDS = 1800.0  # the wait after a usage limit whose end the program does not name

Ending = tuple[int | None, str]  # the exit code, or None if the program must be stopped, and any stray output


class Start(ABC):
    """One start of a preset's program. A subclass gives its flags and reads its events."""

    label: ClassVar[str]
    own_folder: ClassVar[str]  # the variable that says where the program keeps its login and sessions
    own_flags: ClassVar[tuple[str, ...]]  # set or ruled out by the preset, so refused in `command`
    gone: ClassVar[re.Pattern[str]]  # how the program says that it has no such session
    session_id = re.compile(r"[0-9A-Za-z][\w-]{0,99}", re.ASCII)  # it becomes an argument, so it must not be a flag
    dialogue: Dialogue  # from when the program has been started

    def __init__(self, program: Program, request: Request, resumed: Json) -> None:
        self.program, self.request = program, request
        self.resumed = resumed  # the `native` of the reply to go on from, or nothing
        self.native: Json = {}
        self.env: dict[str, str] = {}  # that the program was started with
        self.text = self.error = self.cause = ""
        self.calls: tuple[ToolCall, ...] = ()
        self.usage: Usage | None = None
        self.working = False  # a model may have been called
        self.ended = False  # the turn's last event has come
        self.activity = ""  # the step that the program is at, for its card
        self.limited: float | None = None  # once a subscription's usage limit has stopped it: the seconds until its end

    @abstractmethod
    def arguments(self) -> list[str]: ...

    @abstractmethod
    async def talk(self, prompt: str) -> Ending:
        """Take one turn: give the program its prompt, and `follow` it."""

    @abstractmethod
    async def hear(self, event: Json) -> None: ...

    def variables(self) -> dict[str, str]:
        """What the preset adds to the program's environment."""
        return {}

    def key_refused(self) -> str:
        """The cause, for a program whose model's host answers 401."""
        cure = f"log it in again, or correct the key that {self.program.setting}.env names and restart"
        return f"has a login or key that is refused (401), so {cure}"

    def given(self, *flags: str) -> bool:
        """Whether the owner's `command` has one of these flags."""
        return any(word.partition("=")[0] in flags for word in self.program.arguments)

    async def run(self, prompt: str) -> Reply | None:
        """Start the program, and return its reply. None if the session to resume is gone."""
        program = self.program
        async with program.prepare(self.arguments(), self.request.server) as launch:
            self.env = launch.env | self.variables()
            async with converse(launch.argv, cwd=program.workspace, env=self.env) as dialogue:
                self.dialogue = dialogue
                code, stray = await self.talk(prompt)
        native = self.native if self.session_id.fullmatch(str(self.native.get("session") or "")) else None
        said_enough = self.text.strip() or (self.request.server and self.request.server.waiting)
        if self.ended and (self.calls or (said_enough and not self.error)):
            stop = Stop.TRUNCATED if len(self.text) > LIMIT else Stop.FINISHED
            return Reply(self.text[:LIMIT].strip(), self.calls, stop, self.usage, self.label, native)
        printed = f"{self.dialogue.errors.decode(errors='replace').strip() or stray}\n{self.error}"
        if self.limited is not None:
            raise ProviderError(
                program.explain(code, self.error, "has reached its usage limit"),
                cause=Cause.LIMIT,
                retry_after=self.limited,
                usage=self.usage,
                unfinished=Reply("", model=self.label, native=native) if native and self.activity else None,
            )
        if self.resumed and not self.working and self.gone.search(printed):
            return None
        cause = self.cause or ("failed" if self.error and code == 0 else "")
        # Its own account of the failure stands alone, or the warnings that it prints would bury it.
        message = program.explain(code, self.error if self.ended and self.error else printed, cause)
        message += program.refusals(launch)
        raise ProviderError(message, maybe_billed=self.working, usage=self.usage)

    async def follow(self) -> Ending:
        """Pass the program's events to `hear` until it ends or has to be stopped."""
        silence, stray, shown = self.program.timeout, "", ""
        end, reported = time.monotonic() + silence * TIMEOUTS_IN_ALL, time.monotonic()
        size = lines = strays = 0
        with suppress(TimeoutError):
            while (now := time.monotonic()) < end:
                if (line := await self.dialogue.listen(silence)) is None:
                    return self.dialogue.process.get_returncode(), stray
                size, lines = size + len(line), lines + 1
                if size > MOST_OUTPUT or lines > MOST_EVENTS or strays > MOST_STRAY:
                    what = f"does not speak the {self.label} protocol" if strays > MOST_STRAY else "floods its output"
                    self.cause = f"{what}, and was stopped after {lines:,} lines and {size:,} bytes"
                    return None, stray
                try:
                    await self.hear(encodable(json.loads(line)))
                except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
                    stray = self.program.redact(stray + line.decode(errors="replace"))[-SHOWN:]
                    strays += 1
                if self.ended:
                    silence, end = EXIT_SECONDS, min(end, now + EXIT_SECONDS)
                elif self.request.caller and self.activity != shown:
                    await self.request.caller.doing(self.program.redact(shown := self.activity))
                elif self.request.caller and time.monotonic() - reported > min(1, silence / 10):
                    await self.request.caller.alive()
                    reported = time.monotonic()
            self.cause = self.cause or f"was stopped after {TIMEOUTS_IN_ALL} times {self.program.setting}.timeout"
        return None, stray


class Preset:
    """The provider for such a program. It resumes the last reply's session, or else starts a new one."""

    def __init__(self, start: type[Start], program: Program) -> None:
        self._start, self._program = start, program

    async def complete(self, request: Request) -> Reply:
        last, news = since_reply(request.turns)
        if last and last.model == self._start.label and last.native:
            resumed = self._start(self._program, request, last.native)
            if reply := await resumed.run(render("", news or [GO_ON])):
                return reply
        reply = await self._start(self._program, request, {}).run(render(request.system, request.turns))
        assert reply is not None
        return reply

    async def close(self) -> None:
        """Nothing stays open between calls."""


def since_reply(turns: Sequence[Turn]) -> tuple[Reply | None, Sequence[Turn]]:
    """The last reply that ended a turn, and what has come after it."""
    for at in reversed(range(len(turns))):
        if isinstance(turn := turns[at], Reply) and turn.stop is not Stop.MIDWAY:
            return turn, turns[at + 1 :]
    return None, turns
