"""The most that can be spent without the owner, worked out from the limits in force."""

from dataclasses import dataclass
from datetime import timedelta

from orchestrator.ledger.money import limits
from orchestrator.ledger.team import days, roster
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.currencies import USD
from orchestrator.protocol.names import DEFAULT_PROJECT, listed
from orchestrator.settings import prices
from orchestrator.settings.agents import AgentConfig
from orchestrator.store import schema as db
from orchestrator.store.states import AgentKind, ApprovalKind, ApprovalState
from orchestrator.store.tx import Tx

DAYS_TOUCHED = 31  # by 30 days that do not begin at midnight; each has a daily limit of its own
NAMED = 5


@dataclass(frozen=True)
class WorstCase:
    """For 30 days and all projects together."""

    payments: int  # cents
    currency: str
    cost: int  # millionths of a dollar
    outside: list[str]  # what these figures do not cover
    unset: list[str]  # the monthly caps that could lower them

    @property
    def text(self) -> str:
        cents = -(-self.cost // 10_000)
        parts = f"{money_text(self.payments, self.currency)} in payments and {money_text(cents, USD)} in model cost"
        if self.currency == USD:
            parts = f"{money_text(self.payments + cents, USD)}: {parts}"
        return f"Left alone for 30 days, this can spend at most {parts}. Not in that figure: {'; '.join(self.outside)}."


def of(tx: Tx) -> WorstCase:
    config, stored = tx.config, {project.name for project in db.projects.all(tx)}
    everywhere = {DEFAULT_PROJECT, *stored, *config.projects, *(agent.project for agent in config.agents.values())}
    payments = _days_touched(tx) * sum(limits.in_force(tx, one).daily for one in everywhere)
    cost = _days_touched(tx) * sum(_daily_cost(tx, one) for one in everywhere)
    shared, unset = limits.in_force(tx, DEFAULT_PROJECT), []
    if shared.owner_above == 0:
        payments = 0
    if shared.monthly is None:
        unset.append("money.monthly_unattended")
    else:
        payments = min(payments, shared.monthly)
    if (monthly := limits.monthly_budget(tx)) is None:
        unset.append("budget.monthly")
    else:
        cost = min(cost, monthly)
    return WorstCase(payments, config.money.currency, cost, [*_unmetered(tx), _by_the_owner(tx)], unset)


def _days_touched(tx: Tx) -> int:
    """How many daily limits the next 30 days can use. It is one more if the clocks go forward, as that day is short."""
    zone, end = days.zone(tx), tx.now + timedelta(days=DAYS_TOUCHED)
    before, after = (moment.astimezone(zone).utcoffset() or timedelta() for moment in (tx.now, end))
    return DAYS_TOUCHED + 1 if after > before else DAYS_TOUCHED


def _daily_cost(tx: Tx, project: str) -> int:
    """A project's daily budget, or less if each of its agents has a budget of its own."""
    daily = limits.budget(tx, project, "daily")
    own = [one.get("daily_budget") for one in limits.agent_budgets(tx, project).values()]
    return min(daily, sum(daily if one is None else one for one in own)) if own else daily


def _unmetered(tx: Tx) -> list[str]:
    config, found = tx.config, []
    unpriced = {name: one.project for name, one in config.agents.items() if _lacks_a_price(tx, name, one)}
    if unpriced:
        tokens = _days_touched(tx) * sum(limits.budget(tx, one, "daily_tokens") for one in set(unpriced.values()))
        found.append(f"up to {tokens:,} tokens of models with no known price ({_named(list(unpriced))})")
    if programs := [name for name, one in config.agents.items() if one.command and not one.subscription]:
        found.append(f"what programs spend unreported or past a start's reservation ({_named(programs)})")
    if subscribed := [name for name, one in config.agents.items() if one.subscription]:
        found.append(f"subscriptions, with any extra usage that they bill ({_named(subscribed)})")
    registered = db.agents.all(tx, db.agents.c.active, db.agents.c.kind == AgentKind.EXTERNAL)
    outside = {agent.name for agent in registered} | {name for name, one in config.agents.items() if one.external}
    if outside:
        found.append(f"what outside agents spend without asking ({_named(sorted(outside))})")
    if config.mcp:
        found.append(f"what MCP tools cost that have no spending setting ({_named(list(config.mcp))})")
    if config.transcription.model:
        found.append("the transcription of voice notes")
    found.append("what a provider bills for calls that broke off")
    return found


def _lacks_a_price(tx: Tx, name: str, agent: AgentConfig) -> bool:
    """Whether its model, as chosen in chat, or any of its fallbacks has no known price."""
    return any(one.model and not (one.price or prices.seller(one)) for one in roster.models_of(tx, agent.project, name))


def _by_the_owner(tx: Tx) -> str:
    c, standing = db.approvals.c, []
    unused = db.approvals.all(tx, c.state == ApprovalState.APPROVED, c.expires_at > tx.now)
    for one in unused:
        if one.kind is ApprovalKind.GRANT:
            standing.append(f"an unused grant of {money_text(one.amount, one.currency)}")
        elif one.kind is ApprovalKind.SPEND and one.tier == 3:
            standing.append(f"an unused yes to {money_text(one.amount, one.currency)}")
    return "whatever you approve, grant or raise" + (f" (now {_named(standing)})" if standing else "")


def _named(names: list[str]) -> str:
    return listed([*names[:NAMED], f"{len(names) - NAMED} more"] if len(names) > NAMED else names)
