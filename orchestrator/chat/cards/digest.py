"""The daily digest, made from the ledger without a model call."""

from collections import Counter
from datetime import timedelta

from orchestrator.chat.card import Card
from orchestrator.chat.cards import listings
from orchestrator.ledger.money import reports
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from orchestrator.store.states import TaskState, Wait
from orchestrator.store.tx import Tx

NAMED = 8


def draw(tx: Tx, project: str) -> Card:
    t, since = db.tasks.c, tx.now - timedelta(days=1)
    done = db.tasks.all(tx, t.project == project, t.state == TaskState.DONE, t.closed_at > since, t.parent_id.is_(None))
    still_open = db.tasks.all(tx, t.project == project, tasks.OPEN)
    groups = {
        "Done": [task.name for task in done],
        "Stuck": [task.name for task in still_open if task.waiting_on is Wait.OWNER],
        "Waiting for you": [approvals.summary(one) for one in approvals.pending(tx, project) if not one.peer],
        "Under way or waiting": [task.name for task in still_open if task.waiting_on is not Wait.OWNER],
    }
    lines = [f"{title}: {len(names)}{_named(names)}" for title, names in groups.items()]
    lines.append(f"Spent: {listings.sum_text(reports.spent_since(tx, project, since))}")
    return Card("📰 The last 24 hours", "\n".join(lines))


def _named(names: list[str]) -> str:
    """A schedule's many runs take one place."""
    each = [name if times == 1 else f"{name} ×{times}" for name, times in Counter(names).items()]
    return f" ({', '.join(each[:NAMED])}{', …' if len(each) > NAMED else ''})" if each else ""
