"""Model budgets and the rate governor. A call's worst case is reserved before it is made, and settled after."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement

from orchestrator.ledger.journal import events
from orchestrator.ledger.runs import approvals, outcomes, runs
from orchestrator.ledger.runs.runs import Claim
from orchestrator.ledger.team import authority, days, preferences
from orchestrator.protocol.amounts import cost_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import ModelCall, Run
from orchestrator.store.states import ApprovalKind, ApprovalState, EventKind, Priority, RunKind, Wait
from orchestrator.store.tx import Tx

WARN_AT = 0.8
RATE_WINDOW = timedelta(minutes=1)
ROUND_TO = 10_000  # a raise is whole cents, or a round number of tokens


@dataclass(frozen=True)
class Charge:
    cost: int = 0  # millionths of a dollar
    unpriced: int = 0  # tokens of a model with no known price


@dataclass(frozen=True)
class Booked:
    call_id: int
    delay: float  # seconds until the rate governor lets it go


@dataclass(frozen=True)
class Later:
    """Only the reservations of calls in flight are in the way, so ask again shortly."""


@dataclass(frozen=True)
class Budget:
    key: str
    label: str
    base: int
    in_tokens: bool
    calls: tuple[Condition, ...]
    until: datetime | None = None

    @property
    def column(self) -> ColumnElement[int]:
        return db.calls.c.unpriced if self.in_tokens else db.calls.c.cost

    def text(self, amount: int) -> str:
        return amount_text(amount, self.in_tokens)


def amount_text(amount: int, in_tokens: bool) -> str:
    return f"{amount:,} tokens" if in_tokens else cost_text(amount)


def reserve(tx: Tx, claim: Claim, worst: Charge) -> Booked | Later | outcomes.Waiting:
    run = runs.proceed(tx, claim)
    need, crowded = worst.cost or worst.unpriced, False
    for budget in _budgets(tx, run, worst):
        if db.calls.total(tx, budget.column, *budget.calls) + need > (limit := _limit(tx, run, budget)):
            if (spent := _spent(tx, budget)) + need > limit:
                return _stop(tx, run, budget, spent, need)
            crowded = True
    if crowded:
        runs.sign_of_life(tx, run)
        return Later()
    if worst.unpriced:
        detail = "Its use is limited by tokens instead. Give it a price in crewline.toml to count it in dollars."
        headline, once = f"{run.agent} has no known price", f"unpriced:{run.agent}"
        events.record(tx, run, EventKind.UNPRICED, headline, detail, tell=Priority.ROUTINE, once=once)
    starts_at = _next_slot(tx, run)
    runs.sign_of_life(tx, run, starts_at)
    call = ModelCall(
        project=run.project,
        run_id=run.id,
        task_id=run.task_id,
        root_id=run.root_id,
        agent=run.agent,
        starts_at=starts_at,
        cost=worst.cost,
        unpriced=worst.unpriced,
    )
    return Booked(db.calls.add(tx, call).id, (starts_at - tx.now).total_seconds())


def settle(tx: Tx, claim: Claim, booked: Booked, charge: Charge, tokens: int = 0) -> None:
    """Replace a reservation by what the call cost. That is a fact even when the claim is stale."""
    settled = {"cost": charge.cost, "unpriced": charge.unpriced, "tokens": tokens, "settled": True}
    db.calls.update_all(tx, db.calls.c.id == booked.call_id, **settled)
    run = db.runs.get(tx, claim.run_id)
    for budget in _budgets(tx, run, charge):
        limit, spent = _limit(tx, run, budget), _spent(tx, budget)
        if spent >= limit * WARN_AT:
            headline, once = f"{WARN_AT:.0%} of {budget.label} is used", f"{budget.key}:{limit}"
            detail = f"{budget.text(spent)} of {budget.text(limit)}."
            events.record(tx, run, EventKind.BUDGET, headline, detail, tell=Priority.ANSWER, once=once)


def reconsider(tx: Tx, project: str) -> None:
    """Wake, at a start, the work that waits on a budget whose amount has changed or whose model has a price now."""
    priced = {name for name, agent in tx.config.agents.items() if agent.price}
    for request in approvals.pending(tx, project):
        waiting = runs.waiting_for(tx, request) if request.kind is ApprovalKind.BUDGET else []
        in_tokens = request.in_tokens and not any(run.agent in priced for run in waiting)
        charge = Charge(unpriced=1) if in_tokens else Charge(cost=1)
        budgets = _budgets(tx, waiting[0], charge) if waiting else []
        if waiting and (request.subject, request.action) not in [(one.key, one.text(one.base)) for one in budgets]:
            approvals.close(tx, request, ApprovalState.VOID, authority.CREWLINE, "The budget has changed.")
            for run in waiting:
                runs.requeue(tx, run)


def _budgets(tx: Tx, run: Run, charge: Charge) -> list[Budget]:
    """The budgets that a charge counts against. A model that is priced at nothing has none."""
    if not (charge.cost or charge.unpriced):
        return []
    c, midnight, in_tokens = db.calls.c, days.day_start(tx, 1), charge.unpriced > 0
    unit, suffix = ("tokens:", "_tokens") if in_tokens else ("", "")
    daily, per_task = (preferences.budget(tx, run.project, name + suffix) for name in ("daily", "task"))
    day, today = days.day_start(tx).date(), (c.project == run.project, c.starts_at >= days.day_start(tx))
    budgets = [Budget(f"{unit}day:{day}", "today's model budget", daily, in_tokens, today, midnight)]
    agent = tx.config.agents.get(run.agent)
    if agent and (own := agent.daily_tokens if in_tokens else agent.daily_budget) is not None:
        label, its = f"{run.agent}'s model budget for today", (*today, c.agent == run.agent)
        budgets.append(Budget(f"{unit}agent:{run.agent}:{day}", label, own, in_tokens, its, midnight))
    if run.root_id:
        label = f"the model budget of {db.tasks.get(tx, run.root_id).name}"
        budgets.append(Budget(f"{unit}task:{run.root_id}", label, per_task, in_tokens, (c.root_id == run.root_id,)))
    return budgets


def _requests(run: Run, budget: Budget, state: ApprovalState) -> tuple[Condition, ...]:
    c = db.approvals.c
    return c.state == state, c.kind == ApprovalKind.BUDGET, c.project == run.project, c.subject == budget.key


def _limit(tx: Tx, run: Run, budget: Budget) -> int:
    raises = db.approvals.all(tx, *_requests(run, budget, ApprovalState.USED))
    return budget.base + sum(one.amount or 0 for one in raises)


def _spent(tx: Tx, budget: Budget) -> int:
    return db.calls.total(tx, budget.column, *budget.calls, db.calls.c.settled)


def _stop(tx: Tx, run: Run, budget: Budget, spent: int, need: int) -> outcomes.Waiting:
    """Make a run wait on the budget's one card. A hint, verdict or answer fails instead: it has a fallback."""
    if run.kind in (RunKind.HINT, RunKind.VERDICT, RunKind.ANSWER):
        raise CrewlineError(f"The call does not fit {budget.label}.")
    request = db.approvals.first(tx, *_requests(run, budget, ApprovalState.PENDING))
    if request is None:
        limit = _limit(tx, run, budget)
        terms = {"subject": budget.key, "action": budget.text(budget.base), "in_tokens": budget.in_tokens}
        terms["amount"] = max(budget.base, math.ceil((spent + need - limit) / ROUND_TO) * ROUND_TO)
        shared = {"run_id": None, "task_id": None, "root_id": None, "expires_at": budget.until}
        request = approvals.add(tx, run, ApprovalKind.BUDGET, f"Work waits on {budget.label}", **terms, **shared)
        why = f"{budget.text(spent)} of {budget.text(limit)} is used, and the next call may take {budget.text(need)}."
        request = approvals.ask_owner(tx, request, why)
    runs.wait(tx, run, Wait.BUDGET, request)
    return outcomes.Waiting()


def _next_slot(tx: Tx, run: Run) -> datetime:
    """When a call may start. Calls take their turn in the order that they ask, so none starves."""
    c, agent = db.calls.c, tx.config.agents[run.agent]
    window = (c.project == run.project, c.agent == run.agent, c.starts_at > tx.now - RATE_WINDOW)
    if db.calls.count(tx, *window) < agent.calls_per_minute:
        return tx.now
    newest = db.calls.all(tx, *window, order=(c.starts_at.desc(),), limit=agent.calls_per_minute)
    return newest[-1].starts_at + RATE_WINDOW
