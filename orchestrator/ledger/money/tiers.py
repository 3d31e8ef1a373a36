"""Who must decide on a spend. A ruling reads the ledger and changes nothing."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from orchestrator.ledger.money import guards, limits
from orchestrator.ledger.team import days, state
from orchestrator.protocol.amounts import money_text
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval
from orchestrator.store.states import PaymentState
from orchestrator.store.tx import Tx

ATTEMPTED = (*guards.MAY_HAVE_LEFT, PaymentState.FAILED)  # a command that started may have moved money
# What was attempted without the owner and then lost in a restore: by key, its project, timestamp and amount.
FORGOTTEN = state.Key[dict[str, tuple[str, float, int]]]("money:forgotten", {})


@dataclass(frozen=True)
class Ruling:
    tier: int
    why: str = ""


def rule(tx: Tx, request: Approval) -> Ruling:
    """Rule on a request. Its own reservation is left out, so that it can be ruled on again just before it is paid."""
    objection, by_amount = guards.objection(tx, request), _by_amount(tx, request)
    if objection is None:
        return by_amount
    return Ruling(3, f"{objection} {by_amount.why}" if by_amount.tier == 3 else objection)


def _by_amount(tx: Tx, request: Approval) -> Ruling:
    if request.amount is None:
        return Ruling(3, "The amount is unclear.")
    if (currency := request.currency) != tx.config.money.currency:
        return Ruling(3, f"It is in {currency}, and your limits are in {tx.config.money.currency}.")
    if len(currencies := limits.currencies(tx)) > 1:
        return Ruling(3, f"The processes on this database differ in money.currency: {', '.join(sorted(currencies))}.")
    text = partial(money_text, currency=currency)
    limit, others = limits.in_force(tx, request.project), db.payments.c.approval_id != request.id
    total = request.amount + unattended_in_job(tx, request.root_id, others)
    running = "It is" if total == request.amount else f"It brings this job's total to {text(total)}, which is"
    if total > limit.owner_above:
        return Ruling(3, f"{running} over {text(limit.owner_above)}.")
    if unattended_today(tx, request.project, others) + request.amount > limit.daily:
        return Ruling(3, f"It would take today's spending without you past {text(limit.daily)}.")
    if limit.monthly is not None and unattended_this_month(tx, others) + request.amount > limit.monthly:
        return Ruling(3, f"It would take 30 days' spending without you past {text(limit.monthly)}.")
    if total >= limit.peer_from:
        return Ruling(2, f"{running} {text(limit.peer_from)} or more.")
    return Ruling(1)


def unattended_in_job(tx: Tx, root_id: int | None, *only: Condition) -> int:
    """The running total. It leaves out failed payments, so that an agent may correct one at the same tier."""
    c = db.payments.c
    counted = c.state.in_((PaymentState.RESERVED, *guards.MAY_HAVE_LEFT))
    return db.payments.total(tx, c.amount, c.root_id == root_id, counted, *unattended(tx), *only)


def unattended_today(tx: Tx, project: str, *only: Condition) -> int:
    return _unattended_since(tx, [project], days.limit_day(tx).start, *only)


def unattended_this_month(tx: Tx, *only: Condition) -> int:
    """Over the last 30 days, in all projects."""
    return _unattended_since(tx, None, days.month_start(tx), *only)


def unattended(tx: Tx) -> tuple[Condition, ...]:
    return ~db.payments.c.attended, db.payments.c.currency == tx.config.money.currency


def _unattended_since(tx: Tx, projects: list[str] | None, start: datetime, *only: Condition) -> int:
    """Add up what was spent without the owner. A reservation counts however old it is, since it may yet be paid."""
    c = db.payments.c
    ours = (c.project.in_(projects or [project.name for project in db.projects.all(tx)]), *unattended(tx), *only)
    attempted = db.payments.total(tx, c.amount, *ours, c.started_at >= start, c.state.in_(ATTEMPTED))
    reserved = db.payments.total(tx, c.amount, *ours, c.started_at.is_(None), c.state == PaymentState.RESERVED)
    forgotten = sum(
        amount
        for project, at, amount in FORGOTTEN.get(tx).values()
        if at >= start.timestamp() and (projects is None or project in projects)
    )
    return attempted + reserved + forgotten
