"""Model budgets. A call's worst case is reserved before it is made, and settled after."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from orchestrator.ledger.journal import events
from orchestrator.ledger.money import call_rate, limits, subtotals
from orchestrator.ledger.runs import approvals, outcomes, runs
from orchestrator.ledger.runs.runs import Claim
from orchestrator.ledger.team import days, places, state
from orchestrator.protocol.amounts import cost_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import ModelCall, Run
from orchestrator.store.states import ApprovalKind, ApprovalState, BudgetUnit, EventKind, Priority, RunKind, Wait
from orchestrator.store.tx import Tx

WARN_AT = 0.8
MONTHLY = "month"  # the key of the one budget that all projects share
ROUND_TO = 10_000  # a raise is whole cents, or a round number of tokens
BRIEF = timedelta(seconds=30)  # a call that broke off sooner than this was probably not worked on
BRIEF_CALLS_SHARE = 0.1  # of a budget, which is the most that the guesses for such calls take
LARGE_CALL_SHARE = 0.2  # of a job's budget; a larger call could stop the job before it has used three quarters
# What calls cost that a restore has lost: their project, the timestamp of a day's last one, and that day's cost.
FORGOTTEN = state.Key[list[tuple[str, float, int]]]("budget:forgotten", [])


@dataclass(frozen=True)
class Charge:
    cost: int = 0  # millionths of a dollar
    unpriced: int = 0  # tokens of a model with no known price
    estimated: bool = False  # the provider reported nothing
    covered: int = 0  # what it would have cost without a subscription

    @property
    def amount(self) -> int:
        return self.cost or self.unpriced

    def at_most(self, amount: int) -> "Charge":
        return replace(self, cost=min(self.cost, amount), unpriced=min(self.unpriced, amount))


@dataclass(frozen=True)
class Booked:
    call_id: int
    delay: float  # seconds until its agent's rate lets it go
    reserved: Charge  # which the call must keep within


@dataclass(frozen=True)
class Later:
    """Only the reservations of calls in flight are in the way, so ask again shortly."""


@dataclass(frozen=True)
class Budget:
    key: str
    label: str
    base: int
    unit: BudgetUnit
    calls: tuple[Condition, ...]
    until: datetime | None = None
    forgotten: int = 0  # used, by calls that a restore has lost
    span: str = ""  # for one that counts by time: whose calls, and from when

    @property
    def subtotal(self) -> str:
        return f"{self.key} {self.span}"

    def used(self, tx: Tx, *, settled: bool = False) -> int:
        """All that is booked, or only what is settled."""
        earlier, later = subtotals.find(tx, self.subtotal)
        return earlier + self.add_up(tx, *later, *([db.calls.c.settled] if settled else []))

    def add_up(self, tx: Tx, *only: Condition) -> int:
        if self.unit is BudgetUnit.STARTS:
            return db.calls.count(tx, *self.calls, *only)
        column = db.calls.c.unpriced if self.unit is BudgetUnit.TOKENS else db.calls.c.cost
        return db.calls.total(tx, column, *self.calls, *only)

    def share_of(self, charge: Charge) -> int:
        return 1 if self.unit is BudgetUnit.STARTS else charge.amount

    def text(self, amount: int) -> str:
        return amount_text(amount, self.unit)


def amount_text(amount: int, unit: BudgetUnit) -> str:
    if unit is BudgetUnit.DOLLARS:
        return cost_text(amount)
    return f"{amount:,} {unit.removesuffix('s') if amount == 1 else unit}"


def reserve(tx: Tx, claim: Claim, worst: Charge, least: Charge | None = None) -> Booked | Later | outcomes.Waiting:
    """Book a call. One that could make do with `least`, by a shorter reply, is given as much as there is room for."""
    run, granted, crowded = runs.proceed(tx, claim), worst, False
    for budget in (budgets := _budgets(tx, run, worst)):
        limit, booked = _limit(tx, run.project, budget), budget.used(tx)
        if booked + budget.share_of(granted) <= limit:
            continue
        spent = budget.used(tx, settled=True)
        if spent + budget.share_of(least or worst) > limit:
            return _stop(tx, run, budget, spent, budget.share_of(worst))
        if budget.unit is not BudgetUnit.STARTS:
            granted = granted.at_most(limit - spent)
        crowded = crowded or booked > spent
    if crowded:
        runs.sign_of_life(tx, run)
        return Later()
    if worst.unpriced:
        detail = "Its use is limited by tokens instead. Give it a price in crewline.toml to count it in dollars."
        headline = f"{run.agent} has no known price"
        once = f"unpriced:{run.agent}"
        events.record(tx, run, EventKind.UNPRICED, headline, detail, tell=Priority.ROUTINE, once=once)
    starts_at = call_rate.next_slot(tx, run)
    runs.sign_of_life(tx, run, starts_at)
    call = ModelCall(
        project=run.project,
        run_id=run.id,
        task_id=run.task_id,
        root_id=run.root_id,
        agent=run.agent,
        starts_at=starts_at,
        cost=granted.cost,
        unpriced=granted.unpriced,
        estimated=True,
    )
    call = db.calls.add(tx, call)
    subtotals.keep(tx, call, {budget.subtotal: budget.add_up for budget in budgets if budget.span})
    return Booked(call.id, (starts_at - tx.now).total_seconds(), granted)


def settle(tx: Tx, claim: Claim, booked: Booked, charge: Charge, tokens: int = 0) -> None:
    """Replace a reservation by what the call cost. That is a fact even when the claim is stale."""
    subtotals.before_settling(tx, booked.call_id)
    db.calls.update_all(tx, db.calls.c.id == booked.call_id, **vars(charge), tokens=tokens, settled=True)
    run = db.runs.get(tx, claim.run_id)
    for budget in _budgets(tx, run, charge):
        limit, spent = _limit(tx, run.project, budget), budget.used(tx, settled=True)
        if spent >= limit * WARN_AT:
            _warn(tx, run, budget, spent, limit)


def settle_lost(tx: Tx, claim: Claim, booked: Booked) -> None:
    """Guess at a call that may have run, though no answer came.

    It keeps its reservation. But a server that drops each call at once must not use up a budget, so such calls count
    only until a budget's estimates reach a tenth of it.
    """
    run, c, guess = db.runs.get(tx, claim.run_id), db.calls.c, replace(booked.reserved, estimated=True)
    call, agent = db.calls.first(tx, c.id == booked.call_id), tx.config.agents.get(run.agent)
    if call and agent and not agent.command and tx.now - call.starts_at < BRIEF:
        for budget in _budgets(tx, run, guess):
            guessed = budget.add_up(tx, c.settled, c.estimated, c.id != call.id)
            guess = guess.at_most(max(int(_limit(tx, run.project, budget) * BRIEF_CALLS_SHARE) - guessed, 0))
    settle(tx, claim, booked, guess)


def settle_unanswered(tx: Tx, claim: Claim) -> None:
    """A program was stopped before it reported, while its run goes on. Its start keeps its reservation."""
    db.calls.update_all(tx, db.calls.c.run_id == runs.held(tx, claim).id, ~db.calls.c.settled, settled=True)


def is_tight(tx: Tx, run: Run, least: Charge) -> bool:
    """Whether calls of this size would stop a job early, while there is still room for one that shortens them."""
    if not (run.root_id and least.amount):
        return False
    budget = _job_budget(tx, run, least)
    limit = _limit(tx, run.project, budget)
    return least.amount > limit * LARGE_CALL_SHARE and least.amount <= limit - budget.used(tx) < 2 * least.amount


def reconsider(tx: Tx) -> None:
    """Let work that waits on a budget go on if its amount has changed, or its model now has a price."""
    priced = {name for name, agent in tx.config.agents.items() if agent.price}
    for request in db.approvals.all(tx, approvals.PENDING, db.approvals.c.kind == ApprovalKind.BUDGET):
        if not (waiting := runs.waiting_for(tx, request)):
            continue
        in_tokens = request.unit is BudgetUnit.TOKENS and not any(run.agent in priced for run in waiting)
        charge = Charge(unpriced=1) if in_tokens else Charge(cost=1)
        in_force = [(budget.key, budget.text(budget.base)) for budget in _budgets(tx, waiting[0], charge)]
        if (request.subject, request.action) not in in_force:
            approvals.withdraw(tx, request, "The budget has changed.")
            for run in waiting:
                runs.requeue(tx, run)


def left(tx: Tx, run: Run) -> str:
    """Tell an agent how much its calls may still cost, in the budget that will run out first."""
    agent = tx.config.agents[run.agent]
    if not agent.model or not (budgets := _budgets(tx, run, Charge(cost=1))):
        return ""
    rooms = [(_limit(tx, run.project, one) - one.used(tx), one) for one in budgets]
    room, tightest = min(rooms, key=lambda pair: pair[0])
    return f"{tightest.text(max(room, 0))} is left of {tightest.label}."


def standing_today(tx: Tx, project: str) -> tuple[int, int]:
    """What a project's models have cost today, and its budget with any raises."""
    budget = _day_budget(tx, project, days.limit_day(tx), Charge())
    return budget.used(tx, settled=True), _limit(tx, project, budget)


def standing_this_month(tx: Tx) -> tuple[int, int | None]:
    """The same over 30 days and all projects, for which there may be no budget."""
    monthly = limits.monthly_budget(tx)
    budget = _month_budget(tx, monthly or 0)
    return budget.used(tx, settled=True), None if monthly is None else _limit(tx, "", budget)


def _budgets(tx: Tx, run: Run, charge: Charge) -> list[Budget]:
    """The budgets that a call counts against. A model that is priced at nothing has none."""
    budgets = _daily_budgets(tx, run, charge)
    if charge.amount and run.root_id:
        budgets.append(_job_budget(tx, run, charge))
    if charge.cost and (monthly := limits.monthly_budget(tx)) is not None:
        budgets.insert(0, _month_budget(tx, monthly))
    return budgets


def _month_budget(tx: Tx, monthly: int) -> Budget:
    c, everywhere = db.calls.c, [project.name for project in db.projects.all(tx)]
    since = days.month_start(tx).replace(second=0, microsecond=0)  # the store keeps a sum whose terms stay the same
    calls = (c.project.in_(everywhere), c.starts_at > since)  # the projects lead to the index
    label, lost = "the model budget for 30 days", _forgotten(tx, days.month_start(tx))
    return Budget(MONTHLY, label, monthly, BudgetUnit.DOLLARS, calls, forgotten=lost, span=str(since))


def _day_budget(tx: Tx, project: str, day: days.Day, charge: Charge) -> Budget:
    unit, prefix, suffix = _unit_of(charge)
    daily, calls = limits.budget(tx, project, f"daily{suffix}"), db.calls.c
    lost = _forgotten(tx, day.start, project) if unit is BudgetUnit.DOLLARS else 0
    today = (calls.project == project, calls.starts_at >= day.start)
    key, span = f"{prefix}day:{day.start.date()}", f"{project} {day.start}"
    return Budget(key, "today's model budget", daily, unit, today, day.end, lost, span)


def _daily_budgets(tx: Tx, run: Run, charge: Charge) -> list[Budget]:
    c, limit_day = db.calls.c, days.limit_day(tx)
    start, midnight = limit_day.start, limit_day.end
    day, today = start.date(), (c.project == run.project, c.starts_at >= start)
    agent, its, budgets = tx.config.agents.get(run.agent), (*today, c.agent == run.agent), []
    span = f"{run.project} {start}"
    its_own = limits.agent_budgets(tx, agent.project if agent else run.project).get(run.agent, {})
    if charge.amount:
        unit, prefix, _ = _unit_of(charge)
        budgets.append(_day_budget(tx, run.project, limit_day, charge))
        if (own := its_own.get("daily_tokens" if charge.unpriced else "daily_budget")) is not None:
            label = f"{run.agent}'s model budget for today"
            budgets.append(Budget(f"{prefix}agent:{run.agent}:{day}", label, own, unit, its, midnight, span=span))
    if agent and agent.reports_no_cost:
        key, label = f"starts:{run.agent}:{day}", f"{run.agent}'s budget of starts for today"
        starts = its_own.get("daily_starts", agent.daily_starts)
        budgets.append(Budget(key, label, starts, BudgetUnit.STARTS, its, midnight, span=span))
    return budgets


def _forgotten(tx: Tx, start: datetime, project: str | None = None) -> int:
    return sum(cost for where, at, cost in FORGOTTEN.get(tx) if at >= start.timestamp() and project in (None, where))


def _job_budget(tx: Tx, run: Run, charge: Charge) -> Budget:
    assert run.root_id is not None
    unit, prefix, suffix = _unit_of(charge)
    label = f"the model budget of {db.tasks.get(tx, run.root_id).name}"
    base = limits.budget(tx, run.project, f"task{suffix}")
    return Budget(f"{prefix}task:{run.root_id}", label, base, unit, (db.calls.c.root_id == run.root_id,))


def _unit_of(charge: Charge) -> tuple[BudgetUnit, str, str]:
    """A charge's unit, with what that puts before a budget's key and after the name of its setting."""
    return (BudgetUnit.TOKENS, "tokens:", "_tokens") if charge.unpriced else (BudgetUnit.DOLLARS, "", "")


def _requests(project: str, budget: Budget, standing: ApprovalState) -> tuple[Condition, ...]:
    c = db.approvals.c
    requests = (c.state == standing, c.kind == ApprovalKind.BUDGET, c.subject == budget.key)
    return requests if budget.key == MONTHLY else (*requests, c.project == project)


def _limit(tx: Tx, project: str, budget: Budget) -> int:
    """A budget with its raises, less what a restore has lost. A raise of the monthly budget lasts for 30 days."""
    granted = _requests(project, budget, ApprovalState.USED)
    if budget.key == MONTHLY:
        granted += (db.approvals.c.decided_at > days.month_start(tx),)
    return max(budget.base + sum(one.amount or 0 for one in db.approvals.all(tx, *granted)) - budget.forgotten, 0)


def _warn(tx: Tx, run: Run, budget: Budget, spent: int, limit: int) -> None:
    headline, detail = f"{WARN_AT:.0%} of {budget.label} is used", f"{_usage_text(tx, budget, spent, limit)}."
    once = f"{budget.key}:{limit}"
    about: events.About = run
    if budget.key == MONTHLY:
        about, once = places.place(tx), f"{once}:{tx.now:%Y-%m}"
    events.record(tx, about, EventKind.BUDGET, headline, detail, tell=Priority.ANSWER, once=once)


def _usage_text(tx: Tx, budget: Budget, spent: int, limit: int) -> str:
    text, c = f"{budget.text(spent)} of {budget.text(limit)}", db.calls.c
    guessed = 0 if budget.unit is BudgetUnit.STARTS else budget.add_up(tx, c.settled, c.estimated)
    return f"{text} ({budget.text(guessed)} of it estimated)" if guessed else text


def _stop(tx: Tx, run: Run, budget: Budget, spent: int, need: int) -> outcomes.Waiting:
    """Have a run wait behind its budget's one card. A hint, verdict or answer does not wait: it has a fallback."""
    if run.kind in (RunKind.HINT, RunKind.VERDICT, RunKind.ANSWER):
        raise CrewlineError(f"The call does not fit {budget.label}.")
    request = db.approvals.first(tx, *_requests(run.project, budget, ApprovalState.PENDING))
    if request is None:
        limit = _limit(tx, run.project, budget)
        lacking, why = spent + need - limit, f"{_usage_text(tx, budget, spent, limit)} is used"
        if budget.unit is BudgetUnit.STARTS:
            why += f". This program is limited by starts, not by dollars (agents.{run.agent}.daily_starts)."
        else:
            why += f", and the next call may take {budget.text(need)}."
            lacking = math.ceil(lacking / ROUND_TO) * ROUND_TO
        request = approvals.add(
            tx,
            run,
            ApprovalKind.BUDGET,
            f"Work waits on {budget.label}",
            run_id=None,
            task_id=None,
            root_id=None,
            subject=budget.key,
            action=budget.text(budget.base),
            amount=max(budget.base, lacking),
            unit=budget.unit,
            expires_at=_room_again(tx, budget, limit - need) if budget.key == MONTHLY else budget.until,
        )
        request = approvals.ask_owner(tx, request, why)
    runs.wait(tx, run, Wait.BUDGET, request)
    return outcomes.Waiting()


def _room_again(tx: Tx, budget: Budget, allowed: int) -> datetime | None:
    """The first midnight at which the calls of the 30 days before it will have cost no more than `allowed`."""
    for ahead in range(1, days.MONTH.days + 2):
        midnight = days.day_start(tx, ahead)
        if budget.add_up(tx, db.calls.c.starts_at > midnight.astimezone(UTC) - days.MONTH) <= allowed:
            return midnight
    return None
