"""The payees that may be paid without the owner. A card adds one through `approve`."""

from dataclasses import dataclass

from orchestrator.ledger.money import payees
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.runs.approvals import MAX_PAYEE
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class Payees:
    configured: list[str] | None  # None if money.payees is not set, so that anyone may be paid
    added: list[str]


@operation(Effect.LOOK, "/payees", Rank.CAPTION)
def list_payees(tx: Tx, _: Asker) -> Payees:
    """List the payees of money.payees, and those added since."""
    configured = tx.config.money.payees
    return Payees(None if configured is None else list(configured), payees.ADDED.get(tx))


@operation(Effect.WIDEN, "/payees")
def add_payee(tx: Tx, asker: Asker, name: str) -> Payees:
    """Let agents pay one more payee within the limits."""
    if not 0 < len(name.strip()) <= MAX_PAYEE:
        raise CrewlineError(f"A payee's name has 1 to {MAX_PAYEE} characters, as in: /payees add Example Hosting")
    payees.add(tx, asker.place(tx), one_line(name, MAX_PAYEE), asker.name)
    return list_payees(tx, asker)


@operation(Effect.STEER, "/payees/remove")
def remove_payee(tx: Tx, asker: Asker, name: str) -> Payees:
    """Take out a payee that was added."""
    if not payees.remove(tx, name):
        raise CrewlineError(f'"{one_line(name, 60)}" was not added here. Those of money.payees are in crewline.toml.')
    return list_payees(tx, asker)
