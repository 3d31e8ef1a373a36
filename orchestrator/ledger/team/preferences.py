"""What was settled in chat, and so lives in the database rather than in a file."""

from enum import StrEnum, auto

from orchestrator.ledger.team import state
from orchestrator.store.tx import Tx


class Verbosity(StrEnum):
    LOW = auto()  # results, alerts, money, and a card for each job
    NORMAL = auto()  # also retries, handoffs, turns of a debate, and cards for subtasks
    ALL = auto()  # also everything that agents say to each other


VERBOSITY = state.Key("verbosity", Verbosity.NORMAL, Verbosity, str)
MONTHLY_BUDGET = "budget:monthly"
PROJECT_BUDGETS = ("daily", "task", "daily_tokens", "task_tokens")


def setting(tx: Tx, name: str, configured: str) -> str:
    """A setting that chat can override. The later word wins: an override lapses when the configured value changes."""
    was, _, chosen = state.text(name).get(tx).partition("\n")
    return chosen if chosen and was == configured else configured


def override(tx: Tx, name: str, configured: str, chosen: str | None) -> None:
    state.text(name).put(tx, None if chosen is None else f"{configured}\n{chosen}")


def drop_lapsed(tx: Tx, project: str) -> None:
    """Delete the overrides that have lapsed, or one would hold again once the configured value is changed back."""
    configured = {"timezone": tx.config.timezone, MONTHLY_BUDGET: str(tx.config.budget.monthly)}
    configured |= {f"budget:{project}:{name}": str(tx.config.budget_of(project, name)) for name in PROJECT_BUDGETS}
    configured |= {f"model:{project}:{name}": agent.model or "" for name, agent in tx.config.agents.items()}
    for name, value in configured.items():
        if (stored := state.text(name).get(tx)) and stored.partition("\n")[0] != value:
            state.text(name).put(tx, None)


def budget(tx: Tx, project: str, name: str) -> int:
    return int(setting(tx, f"budget:{project}:{name}", str(tx.config.budget_of(project, name))))


def set_budget(tx: Tx, project: str, name: str, amount: int) -> None:
    override(tx, f"budget:{project}:{name}", str(tx.config.budget_of(project, name)), str(amount))


def monthly_budget(tx: Tx) -> int | None:
    """The limit on model cost in any 30 days, for all projects together, if there is one."""
    amount = setting(tx, MONTHLY_BUDGET, str(tx.config.budget.monthly))
    return int(amount) if amount.isdigit() else None


def set_monthly_budget(tx: Tx, amount: int) -> None:
    override(tx, MONTHLY_BUDGET, str(tx.config.budget.monthly), str(amount))


def verbosity(tx: Tx, project: str) -> Verbosity:
    return VERBOSITY.of(project).get(tx)


def set_verbosity(tx: Tx, project: str, level: Verbosity) -> None:
    VERBOSITY.of(project).put(tx, level)
