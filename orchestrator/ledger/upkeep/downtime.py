"""The service notes that it is alive. After a gap, it tells the owner how long that was and what it missed."""

from datetime import datetime, timedelta

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import days, projects, state
from orchestrator.ledger.work import tasks
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text
from orchestrator.store import schema as db
from orchestrator.store.states import ApprovalState, EventKind
from orchestrator.store.tx import Tx

ALIVE = state.text("alive")
NOTICED = timedelta(minutes=2)  # also about as long as Telegram keeps a tap
MESSAGES_KEPT = timedelta(hours=24)
LISTED = 5


def last_alive(tx: Tx) -> datetime | None:
    return datetime.fromisoformat(at) if (at := ALIVE.get(tx)) else None


def note_life(tx: Tx) -> None:
    since = last_alive(tx)
    ALIVE.put(tx, tx.now.isoformat())
    if since is None or tx.now - since < NOTICED:
        return
    away = duration_text(timedelta(minutes=(tx.now - since) // timedelta(minutes=1)))
    headline = f"🌙 Crewline was away for {away}, since {days.local_time(tx, since)}"
    for project in db.projects.all(tx):
        lines = _missed(tx, project.name, since)
        if lines or project.name == projects.DEFAULT_PROJECT:
            lines = lines or ["No work was open, and no schedule fell due."]
            if tx.now - since > MESSAGES_KEPT:
                lines.append("Telegram keeps messages for a day. Send any older ones again.")
            events.announce(tx, project.name, EventKind.DOWNTIME, headline, "\n".join(lines))
            outbox.show_again(tx, project.name)


def _missed(tx: Tx, project: str, since: datetime) -> list[str]:
    """What fell due in the gap. Another process may have swept meanwhile, so what it dealt with counts too."""
    s, a, t = db.schedules.c, db.approvals.c, db.tasks.c
    fired = [one.schedule_id for one in db.firings.all(tx, db.firings.c.due > since)]
    due = db.schedules.all(tx, s.project == project, (s.deadline <= tx.now) | s.id.in_(sorted(set(fired))))
    unused = approvals.UNUSED | (a.state == ApprovalState.EXPIRED)
    expired = db.approvals.all(tx, a.project == project, unused, a.expires_at > since, a.expires_at <= tx.now)
    found = {
        "Schedules that fell due": [one_line(one.text, 40) or "the digest" for one in due],
        "Requests that expired": [approvals.summary(one) for one in expired],
        "Tasks still open": [one.name for one in db.tasks.all(tx, t.project == project, tasks.OPEN)],
    }
    lines = [f"{what}: {_some(names)}" for what, names in found.items() if names]
    if any(not approvals.has_lapsed(tx, one) for one in approvals.pending(tx, project)):
        lines.append("What waits for you follows. If you tapped meanwhile, tap again.")
    return lines


def _some(names: list[str]) -> str:
    listed = "; ".join(names[:LISTED])
    return f"{listed} and {len(names) - LISTED} more" if len(names) > LISTED else listed
