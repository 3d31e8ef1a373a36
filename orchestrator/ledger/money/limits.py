"""The limits in force: of each, the strictest that this process or any service on the database is set to.

A service's limits stay published after it has stopped, for the commands that run meanwhile, until a running service
sees that it has gone.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from functools import lru_cache

from orchestrator.ledger.team import preferences, state
from orchestrator.store.tx import Tx

GONE_AFTER = timedelta(seconds=70)  # a little over three beats of a service
AGENT_BUDGETS = ("daily_budget", "daily_tokens", "daily_starts")


@dataclass(frozen=True)
class Limits:
    peer_from: int
    owner_above: int
    daily: int
    monthly: int | None


@dataclass(frozen=True)
class Published:
    """One service's settings."""

    seen: float  # its last beat; 0 once it has stopped
    peer_from: int
    owner_above: int
    daily: dict[str, int]  # by project, and under "" for any other
    monthly: int | None
    payees: list[str] | None
    currency: str
    budgets: dict[str, dict[str, int]]  # for model cost, by project as above
    monthly_budget: int | None
    agents: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)  # by project, agent and setting


SERVICES = state.Key[dict[str, Published]](
    "money:services",
    {},
    lru_cache(1)(lambda text: {name: Published(**one) for name, one in json.loads(text).items()}),
    lambda services: json.dumps(services, default=asdict),
)
_worked_out: dict[int, tuple[object, Published]] = {}  # with the settings, so that no others can get their id


def in_force(tx: Tx, project: str) -> Limits:
    everyone = _everyone(tx)
    return Limits(
        peer_from=min(one.peer_from for one in everyone),
        owner_above=min(one.owner_above for one in everyone),
        daily=min(one.daily.get(project, one.daily[""]) for one in everyone),
        monthly=min((one.monthly for one in everyone if one.monthly is not None), default=None),
    )


def budget(tx: Tx, project: str, name: str) -> int:
    """A model budget. What was set in chat stands in for the setting that it replaced, and for no other."""
    configured = {one.budgets.get(project, one.budgets[""])[name] for one in _everyone(tx)}
    return min(int(preferences.setting(tx, f"budget:{project}:{name}", str(amount))) for amount in configured)


def agent_budgets(tx: Tx, project: str) -> dict[str, dict[str, int]]:
    """For each agent that any service runs in a project, those of its own budgets that are set."""
    found: dict[str, dict[str, int]] = {}
    for one in _everyone(tx):
        for agent, theirs in one.agents.get(project, {}).items():
            least = found.setdefault(agent, {})
            least |= {name: min(amount, least.get(name, amount)) for name, amount in theirs.items()}
    return found


def monthly_budget(tx: Tx) -> int | None:
    amounts = (preferences.setting(tx, preferences.MONTHLY_BUDGET, str(one.monthly_budget)) for one in _everyone(tx))
    return min((int(amount) for amount in amounts if amount.isdigit()), default=None)


def payee_lists(tx: Tx) -> list[list[str]]:
    """Every `money.payees` that is set. A payee must be in them all."""
    return [one.payees for one in _everyone(tx) if one.payees is not None]


def currencies(tx: Tx) -> set[str]:
    """Every `money.currency` in use. Limits in different currencies cannot be compared."""
    return {one.currency for one in _everyone(tx)}


def publish(tx: Tx, service: str, *, alone: bool = False) -> None:
    """Make a service's limits hold for all, at its start and each beat. Those of services that have gone end."""
    known = {} if alone else SERVICES.get(tx)
    lately = (tx.now - GONE_AFTER).timestamp()
    # After an outage of the database all beats are late, so only a service whose own came in time judges the others.
    in_time = service in known and known[service].seen > lately
    live = {name: one for name, one in known.items() if one.seen > (lately if in_time else 0)}
    SERVICES.put(tx, live | {service: replace(_own(tx), seen=tx.now.timestamp())})


def note_stop(tx: Tx, service: str) -> None:
    if service in (known := SERVICES.get(tx)):
        SERVICES.put(tx, known | {service: replace(known[service], seen=0)})


def _everyone(tx: Tx) -> list[Published]:
    return [_own(tx), *SERVICES.get(tx).values()]


def _own(tx: Tx) -> Published:
    """This process's settings. Every model call asks many times, so they are worked out once."""
    if (known := _worked_out.get(id(tx.config))) is None:
        _worked_out.clear()
        known = _worked_out[id(tx.config)] = tx.config, _work_out(tx)
    return known[1]


def _work_out(tx: Tx) -> Published:
    config, money, projects = tx.config, tx.config.money, ("", *tx.config.projects)
    return Published(
        seen=0,
        peer_from=money.peer_from,
        owner_above=money.owner_above,
        daily={name: config.daily_unattended(name) for name in projects},
        monthly=money.monthly_unattended,
        payees=None if money.payees is None else list(money.payees),
        currency=money.currency,
        budgets={one: {name: config.budget_of(one, name) for name in preferences.PROJECT_BUDGETS} for one in projects},
        monthly_budget=config.budget.monthly,
        agents=_own_agents(tx),
    )


def _own_agents(tx: Tx) -> dict[str, dict[str, dict[str, int]]]:
    found: dict[str, dict[str, dict[str, int]]] = {}
    for name, agent in tx.config.agents.items():
        if not agent.external:
            amounts = {one: amount for one in AGENT_BUDGETS if (amount := getattr(agent, one)) is not None}
            found.setdefault(agent.project, {})[name] = amounts
    return found
