"""What follows a restore. The ledger no longer knows what was paid after the backup, so the owner is asked."""

import secrets
from collections.abc import Callable, Iterator
from datetime import date, datetime
from typing import Any

from orchestrator.ledger.journal import events
from orchestrator.ledger.money import budgets, guards, payees, tiers
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import authority, days, places, state
from orchestrator.ledger.upkeep import pairing, sessions, switches
from orchestrator.ledger.work import blocks, merges
from orchestrator.store import schema as db
from orchestrator.store.schema import Token
from orchestrator.store.states import ApprovalKind, ApprovalState, EventKind, Payer, Priority
from orchestrator.store.tx import Tx

CHAT_LOG = state.Key[dict[str, Any]]("chatlog", {})  # by path: how far its gateway has read and written


def restore(tx: Tx, backup_at: datetime, put_back: Callable[[Tx], None]) -> tuple[str, str]:
    """Go back to a backup, but to no right that has ended since and no limit that has been used since.

    `put_back` replaces the tables. Returns what the owner is told of payments and of tokens.
    """
    since, attempted, live_tokens = "\n".join(_payments_since(tx, backup_at)), _attempted(tx), db.tokens.all(tx)
    turned = {one: switches.current(tx, one) for one in (None, *(row.name for row in db.projects.all(tx)))}
    paired = [(key.of(name), value) for key in (pairing.OWNER, pairing.HOME) for name, value in key.get_all(tx).items()]
    added, in_use = payees.ADDED.get(tx), db.tasks.count(tx) > 0
    cost = _cost_since(tx, backup_at)
    put_back(tx)
    switches.tighten(tx, turned)
    for key, value in paired:
        key.put(tx, value)
    if in_use:
        payees.ADDED.put(tx, added)
    budgets.FORGOTTEN.put(tx, [*(one for one in budgets.FORGOTTEN.get(tx) if one not in cost), *cost])
    _keep_counting(tx, attempted)
    take_precautions(tx, backup_at)
    tokens = _keep_tokens_ended(tx, live_tokens)
    if since:
        events.record(tx, places.place(tx), EventKind.RESTORED, "Paid since the backup", since, tell=Priority.URGENT)
    if tokens:
        headline = "The restore brought no token back"
        events.record(tx, places.place(tx), EventKind.RESTORED, headline, tokens, tell=Priority.ROUTINE)
    return since, tokens


def _payments_since(tx: Tx, moment: datetime) -> Iterator[str]:
    c = db.payments.c
    for payment in db.payments.all(tx, c.started_at >= moment, c.state.in_(tiers.ATTEMPTED)):
        what, task = approvals.summary(db.approvals.get(tx, payment.approval_id)), db.tasks.get(tx, payment.task_id)
        yield f"{what}, for {task.name} ({payment.state}, id {payment.key})"


def _attempted(tx: Tx) -> dict[str, tuple[str, float, int]]:
    """All that the caps count of the last 30 days, but for reservations."""
    c, start = db.payments.c, days.month_start(tx)
    found = {key: one for key, one in tiers.FORGOTTEN.get(tx).items() if one[1] >= start.timestamp()}
    for payment in db.payments.all(tx, c.started_at >= start, c.state.in_(tiers.ATTEMPTED), *tiers.unattended(tx)):
        assert payment.started_at is not None
        found[payment.key] = (payment.project, payment.started_at.timestamp(), payment.amount)
    return found


def _cost_since(tx: Tx, moment: datetime) -> list[tuple[str, float, int]]:
    """The model cost of the last 30 days that a backup of that moment lacks, or that an earlier restore has lost."""
    c, start = db.calls.c, days.month_start(tx)
    by_day: dict[tuple[str, date], tuple[str, float, int]] = {}
    for call in db.calls.all(tx, c.created_at >= moment, c.starts_at > start, c.cost > 0):
        key = call.project, call.starts_at.astimezone(days.zone(tx)).date()
        by_day[key] = (call.project, call.starts_at.timestamp(), call.cost + (by_day[key][2] if key in by_day else 0))
    return [*(one for one in budgets.FORGOTTEN.get(tx) if one[1] > start.timestamp()), *by_day.values()]


def _keep_counting(tx: Tx, attempted: dict[str, tuple[str, float, int]]) -> None:
    known = {payment.key for payment in db.payments.all(tx, db.payments.c.started_at >= days.month_start(tx))}
    lost = {key: one for key, one in attempted.items() if key not in known}
    tiers.FORGOTTEN.put(tx, tiers.FORGOTTEN.get(tx) | lost)


def _keep_tokens_ended(tx: Tx, live: list[Token]) -> str:
    """Only the tokens that worked just before the restore work after it. On a new machine that is none."""
    ended = [one for one in db.tokens.all(tx) if one.digest not in {token.digest for token in live}]
    kept = [one for one in live if one.project or one.holder == authority.OWNER]  # not a code that is soon over
    db.tokens.delete(tx)
    for token in kept:
        db.tokens.add(tx, token)
    for token in ended:
        # An agent with no token at all could be spoken for by anyone, so it keeps one that nobody has.
        if token.project and token.holder not in {one.holder for one in kept}:
            db.tokens.add(tx, Token(holder=token.holder, project=token.project, digest=secrets.token_hex(32)))
    if not (holders := [one.holder for one in ended if one.project or one.holder == authority.OWNER]):
        return ""
    return (
        f"The backup's tokens for {', '.join(holders)} do not work, as they may have been ended since. Any newer one "
        "still does. Make a new one with `crewline token`, or for an agent with `crewline agent invite`."
    )


def take_precautions(tx: Tx, backup_at: datetime) -> None:
    stamp = days.local_time(tx, backup_at)
    why = f"Crewline was restored from a backup of {stamp}, so this may have been done since. Check first."
    guards.RESTORED.put(tx, {"why": why, "at": tx.now.timestamp(), "started": None})
    a = db.approvals.c
    sessions.end_all(tx)
    db.files.delete(tx)  # or their older versions would replace what the machines have
    merges.after_restore(tx)
    CHAT_LOG.clear_all(tx)  # or it would be read again from where the backup stood, our own entries as another's
    for waiting in db.updates.all(tx, ~db.updates.c.handled):
        if "authorized" in str(waiting.body).lower():
            db.updates.update(tx, waiting, handled=True)
    approvals.void(tx, why, a.kind.in_((ApprovalKind.GRANT, ApprovalKind.CHANGE)))
    for unused in db.approvals.all(tx, approvals.UNUSED, a.kind.in_((ApprovalKind.SPEND, ApprovalKind.ACTION))):
        changes = {"key": approvals.new_key(tx), "tier": 3 if unused.tier else None}  # no old button fits the new key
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
    if (restored := guards.RESTORED.get(tx)) and not restored["started"]:
        guards.RESTORED.put(tx, restored | {"started": tx.now.timestamp()})
