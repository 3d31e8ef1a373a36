"""Put any sequence of turns into the order that every dialect accepts.

What a reply was sent after never changes when turns are appended, so caches and signed thinking stay valid.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.agents.providers.base import Reply, Said, Stop, ToolCall, ToolResult, Turn

GO_ON = Said("Continue.")
NO_RESULT = "No result was recorded for this call."
NO_OUTPUT = "(no output)"
PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def tidy(turns: Sequence[Turn], model: str) -> list[Turn]:
    """Order the turns: none is blank, each call has its one result, and the model neither starts nor ends.

    The exception is a paused reply, which its model continues. `native` survives only where it can be replayed.
    """
    tidied: list[Turn] = []
    used: set[str] = set()
    for reply, answers in _exchanges(turns, model):
        if reply:
            sound = _sound(reply, model, used)
            tidied.append(sound)
            tidied += [_result(old.id, new.id, answers) for old, new in zip(reply.calls, sound.calls, strict=True)]
        texts = [one.text if isinstance(one, Said) else f"Result of an earlier call:\n{one.text}" for one in answers]
        if said := "\n\n".join(text for text in texts if text.strip()):
            tidied.append(Said(said))
        elif not tidied or (isinstance(last := tidied[-1], Reply) and not (last.stop is Stop.PAUSED and last.native)):
            tidied.append(GO_ON)
    return tidied


def for_account(turns: Sequence[Turn], account: str) -> tuple[Turn, ...]:
    """Drop `native` from replies that came through another account: signed thoughts hold only where they were made."""
    return tuple(
        replace(turn, native=None) if isinstance(turn, Reply) and turn.account not in ("", account) else turn
        for turn in turns
    )


def _exchanges(turns: Sequence[Turn], model: str) -> Iterator[tuple[Reply | None, list[Said | ToolResult]]]:
    """Each reply that has any content, with what followed it. The first exchange has no reply."""
    reply: Reply | None = None
    answers: list[Said | ToolResult] = []
    for turn in turns:
        if not isinstance(turn, Reply):
            answers.append(turn)
        elif turn.text.strip() or turn.calls or (turn.stop is Stop.PAUSED and turn.native and turn.model == model):
            yield reply, answers
            reply, answers = turn, []
    yield reply, answers


def _sound(reply: Reply, model: str, used: set[str]) -> Reply:
    own = reply.model == model and reply.native is not None
    calls = []
    for call in reply.calls:
        call_id = call.id if own or PORTABLE_ID.fullmatch(call.id) else ""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
        calls.append(ToolCall(unique_id(call_id, used), name, call.arguments if _is_object(call.arguments) else "{}"))
    native = reply.native if own and tuple(calls) == reply.calls else None
    return replace(reply, text=reply.text if reply.text.strip() else "", calls=tuple(calls), native=native)


def unique_id(wanted: str, used: set[str]) -> str:
    """Take `wanted`, or a new id if it is blank or taken."""
    number = len(used)
    while not wanted or wanted in used:
        number += 1
        wanted = f"call_{number}"
    used.add(wanted)
    return wanted


def _result(call_id: str, new_id: str, answers: list[Said | ToolResult]) -> ToolResult:
    """Take a call's result out of `answers`."""
    for turn in answers:
        if isinstance(turn, ToolResult) and turn.call_id == call_id:
            answers.remove(turn)
            return replace(turn, call_id=new_id, text=turn.text if turn.text.strip() else NO_OUTPUT)
    return ToolResult(new_id, NO_RESULT, failed=True)


def _is_object(arguments: str) -> bool:
    try:
        return json.dumps(json.loads(arguments), allow_nan=False).startswith("{")
    except (ValueError, RecursionError):
        return False
