"""A run's saved steps, as the turns that a provider takes. It only grows, because thinking blocks demand that.

Compaction is a step too: from there on the turns start afresh, with no reply of the model's left in them.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from enum import StrEnum, auto
from itertools import takewhile
from typing import Self, assert_never

from orchestrator.agents.providers.base import Reply, Request, Said, Stop, ToolCall, ToolResult, Turn, Usage
from orchestrator.ledger.runs import runs
from orchestrator.protocol.signatures import ToolSpec
from orchestrator.store import schema as db
from orchestrator.store.schema import Run, Step
from orchestrator.store.tx import Tx

MORE_ROOM = 4  # times max_tokens, for the rest of a run in which that was used up before the answer


class Kind(StrEnum):
    OPENING = auto()  # the system prompt and the tools, frozen for the whole run
    SAID = auto()
    REPLY = auto()
    STARTED = auto()  # a tool that is unsafe to repeat is about to run
    RESULT = auto()
    SUMMARISE = auto()  # the next reply is a summary, and nothing in it acts
    COMPACTED = auto()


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
    pending: tuple[Pending, ...] = ()  # the calls that have no result yet
    last_step: int = 0
    replies: int = 0
    finished: tuple[tuple[ToolCall, ToolResult], ...] = ()  # every call so far, compacted or not
    summary: str = ""  # the latest that the model wrote
    summarising: bool = False
    max_tokens: int | None = None  # the agent's
    has_more_room: bool = False

    @property
    def request(self) -> Request:
        room = self.max_tokens * MORE_ROOM if self.max_tokens and self.has_more_room else None
        return Request(self.system, self.tools, self.turns, max_tokens=room)

    def caught_up(self, tx: Tx, run: Run) -> Self:
        return self.extended(_with_tools(tx, step) for step in runs.steps_of(tx, run.id, self.last_step))

    def extended(self, steps: Iterable[Step]) -> Self:
        for step in steps:
            self = replace(self._after(step), last_step=step.id)
        return self

    def repeats(self) -> int:
        """How many times in a row the next call has been made, itself included."""
        this = signature(self.pending[0].call)
        return 1 + len(list(takewhile(lambda made: signature(made[0]) == this, reversed(self.finished))))

    @property
    def can_shrink(self) -> bool:
        return any(isinstance(turn, Reply) for turn in self.turns)

    def _after(self, step: Step) -> Self:
        body = step.body
        match kind := Kind(step.kind):
            case Kind.OPENING:
                return replace(self, system=body["system"], tools=tuple(ToolSpec(**tool) for tool in body["tools"]))
            case Kind.SAID | Kind.SUMMARISE:
                return replace(self, turns=(*self.turns, Said(**body)), summarising=kind is Kind.SUMMARISE)
            case Kind.COMPACTED:
                return replace(self, turns=(Said(body["text"]),), summary=body["summary"], summarising=False)
            case Kind.REPLY:
                calls = tuple(ToolCall(**call) for call in body["calls"])
                usage = Usage(**body["usage"]) if body["usage"] else None
                reply = Reply(body["text"], calls, Stop(body["stop"]), usage, body["model"], body["native"])
                reply = replace(reply, account=body.get("account", ""))
                pending = tuple(Pending(call, f"{step.id}.{at}", started=False) for at, call in enumerate(calls))
                self = replace(self, has_more_room=self.has_more_room or lacked_room(reply))
                replies = self.replies + (reply.stop is not Stop.MIDWAY)
                return replace(self, turns=(*self.turns, reply), pending=self.pending + pending, replies=replies)
            case Kind.STARTED:
                return replace(self, pending=(replace(self.pending[0], started=True), *self.pending[1:]))
            case Kind.RESULT:
                result = ToolResult(**body)
                finished = (*self.finished, (self.pending[0].call, result))
                return replace(self, turns=(*self.turns, result), pending=self.pending[1:], finished=finished)
            case _:
                assert_never(kind)


def lacked_room(reply: Reply) -> bool:
    """Whether a reply was cut off after most of it went on thoughts or a call. Asking for less is then no cure."""
    shown = len(reply.text.encode(errors="replace"))
    return reply.stop is Stop.TRUNCATED and (not shown or (reply.usage is not None and shown < reply.usage.output))


def signature(call: ToolCall) -> tuple[str, str]:
    """What makes two calls the same."""
    with suppress(ValueError, RecursionError):
        return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    return call.name, call.arguments


def save_opening(tx: Tx, run: Run, system: str, tools: Iterable[ToolSpec]) -> Step:
    toolset = runs.save_toolset(tx, json.dumps(specs := [vars(tool) for tool in tools]))
    step = runs.save_step(tx, run, Kind.OPENING, {"system": system, "toolset": toolset})
    return replace(step, body=step.body | {"tools": specs})


def _with_tools(tx: Tx, step: Step) -> Step:
    """Fill in the tools that an opening names by their toolset. One from an earlier release holds them itself."""
    if step.kind != Kind.OPENING or "toolset" not in step.body:
        return step
    return replace(step, body=step.body | {"tools": json.loads(db.toolsets.get(tx, step.body["toolset"]).tools)})


def save(tx: Tx, run: Run, turn: Turn) -> Step:
    kind = Kind.SAID if isinstance(turn, Said) else Kind.REPLY if isinstance(turn, Reply) else Kind.RESULT
    return runs.save_step(tx, run, kind, asdict(turn))
