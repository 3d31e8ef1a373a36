"""A run's saved steps, as the turns that a provider takes. It only grows, because thinking blocks demand that."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from enum import StrEnum, auto
from itertools import takewhile
from typing import Self, assert_never

from orchestrator.agents.providers.base import Reply, Request, Said, Stop, ToolCall, ToolResult, ToolSpec, Turn, Usage
from orchestrator.ledger import runs
from orchestrator.store.schema import Run, Step
from orchestrator.store.tx import Tx


class Kind(StrEnum):
    OPENING = auto()  # the system prompt and the tools, frozen for the whole run
    SAID = auto()
    REPLY = auto()
    STARTED = auto()  # a tool that is unsafe to repeat is about to run
    RESULT = auto()


@dataclass(frozen=True)
class Pending:
    call: ToolCall
    key: str  # by position, since some servers give every call the same id
    started: bool


@dataclass(frozen=True)
class Transcript:
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    turns: tuple[Turn, ...] = ()
    pending: tuple[Pending, ...] = ()  # the calls of the last reply that have no result yet
    last_step: int = 0
    replies: int = 0

    @property
    def request(self) -> Request:
        return Request(self.system, self.tools, self.turns)

    def caught_up(self, tx: Tx, run: Run) -> Self:
        return self.extended(runs.steps_of(tx, run.id, self.last_step))

    def extended(self, steps: Iterable[Step]) -> Self:
        for step in steps:
            self = replace(self._after(step), last_step=step.id)
        return self

    def repeats(self) -> int:
        """How many times in a row the next call has been made, itself included."""
        calls = [call for turn in self.turns if isinstance(turn, Reply) for call in turn.calls]
        made = [_signature(call) for call in calls[: len(calls) - len(self.pending) + 1]]
        return len(list(takewhile(made[-1].__eq__, reversed(made))))

    def _after(self, step: Step) -> Self:
        body = step.body
        match kind := Kind(step.kind):
            case Kind.OPENING:
                return replace(self, system=body["system"], tools=tuple(ToolSpec(**tool) for tool in body["tools"]))
            case Kind.SAID:
                return replace(self, turns=(*self.turns, Said(**body)))
            case Kind.REPLY:
                calls = tuple(ToolCall(**call) for call in body["calls"])
                usage = Usage(**body["usage"]) if body["usage"] else None
                reply = Reply(body["text"], calls, Stop(body["stop"]), usage, body["model"], body["native"])
                pending = tuple(Pending(call, f"{step.id}.{at}", started=False) for at, call in enumerate(calls))
                return replace(self, turns=(*self.turns, reply), pending=pending, replies=self.replies + 1)
            case Kind.STARTED:
                return replace(self, pending=(replace(self.pending[0], started=True), *self.pending[1:]))
            case Kind.RESULT:
                return replace(self, turns=(*self.turns, ToolResult(**body)), pending=self.pending[1:])
            case _:
                assert_never(kind)


def _signature(call: ToolCall) -> tuple[str, str]:
    with suppress(ValueError, RecursionError):
        return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    return call.name, call.arguments


def save_opening(tx: Tx, run: Run, system: str, tools: Iterable[ToolSpec]) -> None:
    runs.save_step(tx, run, Kind.OPENING, {"system": system, "tools": [asdict(tool) for tool in tools]})


def save(tx: Tx, run: Run, turn: Turn) -> None:
    kind = Kind.SAID if isinstance(turn, Said) else Kind.REPLY if isinstance(turn, Reply) else Kind.RESULT
    runs.save_step(tx, run, kind, asdict(turn))
