"""What follows a restore. The ledger no longer knows what was paid after the backup, so the owner is asked."""

from datetime import datetime
from typing import Any

from orchestrator.ledger.journal import events
from orchestrator.ledger.money import tiers
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import days, places, state
from orchestrator.ledger.work import blocks
from orchestrator.store import schema as db
from orchestrator.store.states import ApprovalKind, ApprovalState, EventKind, Payer, Priority
from orchestrator.store.tx import Tx

CHAT_LOG = state.Key[dict[str, Any]]("chatlog", {})  # by path: how far its gateway has read and written


def take_precautions(tx: Tx, backup_at: datetime) -> None:
    stamp = days.local_time(tx, backup_at)
    why = f"Crewline was restored from a backup of {stamp}, so this may have been done since. Check first."
    tiers.RESTORED.put(tx, {"why": why, "at": tx.now.timestamp(), "started": None})
    a = db.approvals.c
    db.files.delete(tx)  # or their older versions would replace what the machines have
    CHAT_LOG.clear_all(tx)  # or it would be read again from where the backup stood, our own entries as another's
    for waiting in db.updates.all(tx, ~db.updates.c.handled):
        if "authorized" in str(waiting.body).lower():
            db.updates.update(tx, waiting, handled=True)
    approvals.void(tx, why, a.kind == ApprovalKind.GRANT)
    for unused in db.approvals.all(tx, approvals.UNUSED, a.kind.in_((ApprovalKind.SPEND, ApprovalKind.ACTION))):
        changes = {"key": approvals.new_key(tx), "tier": unused.tier and 3}  # no earlier button fits the new key
        approvals.ask_owner(tx, db.approvals.update(tx, unused, **changes), why)
    for run in db.runs.all(tx, runs.LIVE):
        allowed = (a.run_id == run.id, a.state == ApprovalState.USED, a.payer == Payer.ASKER, a.action == "")
        if run.task_id and db.approvals.count(tx, *allowed):  # it would be told once more that it may pay
            blocks.wait_for_owner(tx, runs.task_of(tx, run), f"{run.agent} had been allowed to pay. {why}")
    detail = (
        "What happened since is not in it, and its open tasks go on from where they were then. Every payment needs "
        "your approval for those tasks, and for all that are made in the first day."
    )
    headline = f"♻️ Crewline was restored from a backup of {stamp}"
    events.record(tx, places.place(tx), EventKind.RESTORED, headline, detail, tell=Priority.URGENT)


def note_start(tx: Tx) -> None:
    if (restored := tiers.RESTORED.get(tx)) and not restored["started"]:
        tiers.RESTORED.put(tx, restored | {"started": tx.now.timestamp()})
