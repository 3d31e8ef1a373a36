"""How much of each cap on money has been used."""

from dataclasses import dataclass

from orchestrator.ledger.money import budgets, limits, tiers
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.team.authority import Rank
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class CapUse:
    used: int
    cap: int | None


@dataclass(frozen=True)
class Caps:
    """Payments that no owner approved, in cents, and model cost, in millionths of a dollar."""

    currency: str
    payments_today: CapUse
    payments_month: CapUse  # over 30 days, in all projects
    models_today: CapUse
    models_month: CapUse


@operation(Effect.LOOK, "/spending/caps", Rank.CAPTION)
def show_caps(tx: Tx, asker: Asker) -> Caps:
    """Show what has been spent today and in 30 days, beside the caps in force."""
    limit = limits.in_force(tx, asker.project)
    return Caps(
        currency=tx.config.money.currency,
        payments_today=CapUse(tiers.unattended_today(tx, asker.project), limit.daily),
        payments_month=CapUse(tiers.unattended_this_month(tx), limit.monthly),
        models_today=CapUse(*budgets.standing_today(tx, asker.project)),
        models_month=CapUse(*budgets.standing_this_month(tx)),
    )
