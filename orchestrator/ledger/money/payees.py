"""Who may be paid without the owner, once `money.payees` is set: those that it lists, and those added from a card."""

from orchestrator.ledger.journal import events
from orchestrator.ledger.money import limits
from orchestrator.ledger.team import state
from orchestrator.store.schema import Approval, Place
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

ADD = "Approve, and add this payee"  # a choice on the card
ADDED = state.Key[list[str]]("money:payees", [])


def allows(tx: Tx, payee: str) -> bool:
    """Whether a payee may be paid without the owner. A request in words names none, so no list allows it."""
    if not (lists := limits.payee_lists(tx)):
        return True
    return bool(payee) and (_has(ADDED.get(tx), payee) or all(_has(listed, payee) for listed in lists))


def add(tx: Tx, about: Approval | Place, payee: str, by: str) -> None:
    if not _has(added := ADDED.get(tx), payee):
        ADDED.put(tx, [*added, payee])
        events.record(tx, about, EventKind.PERMITTED, f"{by} adds the payee {payee}")


def remove(tx: Tx, payee: str) -> bool:
    """Take out one that was added. False if it was not."""
    added = ADDED.get(tx)
    ADDED.put(tx, [one for one in added if _name(one) != _name(payee)])
    return _has(added, payee)


def _has(names: list[str], payee: str) -> bool:
    return _name(payee) in map(_name, names)


def _name(payee: str) -> list[str]:
    """Stricter than the match for a refusal: "ACME, Inc." is "Acme Inc", but "a@bc.example" is not "ab@c.example"."""
    return [word.rstrip(",.") for word in payee.lower().split()]
