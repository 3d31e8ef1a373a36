"""Everything about one task, for finding out what went wrong."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.agents import transcript
from orchestrator.chat.card import Card
from orchestrator.chat.cards import listings
from orchestrator.ledger.team import days
from orchestrator.protocol.amounts import cost_text, dollars
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import EventKind, PaymentState
from orchestrator.store.tx import Tx

TROUBLE = (EventKind.BLOCKED, EventKind.STUCK, EventKind.FAILED, EventKind.DEATH)


@dataclass(frozen=True)
class Moment:
    at: datetime
    kind: str
    headline: str
    detail: str


@dataclass(frozen=True)
class ToolUse:
    agent: str
    tool: str
    arguments: str
    result: str | None
    failed: bool


@dataclass(frozen=True)
class Details:
    timeline: list[Moment]
    tool_calls: list[ToolUse]
    model_calls: int
    tokens: int
    model_cost: int  # millionths of a dollar
    unpriced_tokens: int
    paid: int  # cents
    last_error: str | None


def gather(tx: Tx, task: Task) -> Details:
    events = db.events.all(tx, db.events.c.task_id == task.id)
    uses = [
        ToolUse(run.agent, call.name, call.arguments, result.text if result else None, bool(result and result.failed))
        for run in db.runs.all(tx, db.runs.c.task_id == task.id)
        for call, result in transcript.calls_made(tx, run)
    ]
    errors = [event.detail or event.headline for event in events if event.kind in TROUBLE]
    errors = errors or [f"{use.tool}: {use.result}" for use in uses if use.failed]
    calls = db.calls.all(tx, db.calls.c.root_id == task.root, db.calls.c.task_id == task.id, db.calls.c.settled)
    paid = (
        db.payments.c.root_id == task.root,
        db.payments.c.task_id == task.id,
        db.payments.c.state == PaymentState.PAID,
    )
    return Details(
        timeline=[Moment(event.created_at, event.kind, event.headline, event.detail) for event in events],
        tool_calls=uses,
        model_calls=len(calls),
        tokens=sum(call.tokens for call in calls),
        model_cost=sum(call.cost for call in calls),
        unpriced_tokens=sum(call.unpriced for call in calls),
        paid=db.payments.total(tx, db.payments.c.amount, *paid),
        last_error=errors[-1] if errors else None,
    )


def card(tx: Tx, task: Task, *, most: int = 12, width: int = 80) -> Card:
    """The latest `most` entries of each list, each cut to `width`."""
    details, zone = gather(tx, task), days.zone(tx)
    unpriced = f" + {details.unpriced_tokens:,} tokens with no known price" if details.unpriced_tokens else ""
    lines = [
        clip(task.text, 4 * width),
        "",
        f"Cost: {cost_text(details.model_cost)}{unpriced}, in {details.model_calls} model calls",
    ]
    lines += [f"Paid: {dollars(details.paid)}"] if details.paid else []
    lines += [f"Last error: {clip(details.last_error, 6 * width)}"] if details.last_error else []
    lists = {
        "Timeline": [
            f"{moment.at.astimezone(zone):%d %b %H:%M:%S} {moment.headline}"
            + (moment.detail and f": {one_line(moment.detail, width)}")
            for moment in details.timeline
        ],
        "Tool calls": [
            f"{use.agent}: {one_line(use.tool, 64)} {one_line(use.arguments, width)} "
            f"{'✗' if use.failed else '→'} {one_line(use.result or '(no result)', width)}"
            for use in details.tool_calls
        ],
        "Subtasks": [listings.task_line(child) for child in db.tasks.all(tx, db.tasks.c.parent_id == task.id)],
    }
    for title, entries in lists.items():
        if entries:
            lines += [
                "",
                title + (f" (the last {most} of {len(entries)})" if len(entries) > most else ""),
                *entries[-most:],
            ]
    return Card(listings.task_line(task), "\n".join(lines))
