"""What the earlier calls of each budget add up to, so that a reservation need add only the latest ones.

A process that writes alone has no use for this, since the store remembers its sums. Several that take turns would each
add up a whole month for every call. Subtotals are worked out anew each minute, and cover only calls that are settled.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from orchestrator.ledger.team import state
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import ModelCall
from orchestrator.store.tx import Tx

FEWEST_CALLS = 1000  # with fewer, adding up all of them is as quick
STORED = state.Key[tuple[str, int, dict[str, int]]]("budget:subtotals", ("", 0, {}))


class Subtotals(NamedTuple):
    minute: str
    through: int  # the id of the last call that they cover
    sums: dict[str, int]  # by a name that stands for one set of calls and one unit


def find(tx: Tx, name: str) -> tuple[int, tuple[Condition, ...]]:
    """A subtotal, with the condition for the calls that it leaves out. If there is none, that is all of them."""
    kept = Subtotals(*STORED.get(tx))
    if name in kept.sums and kept.minute == _minute(tx):
        return kept.sums[name], (db.calls.c.id > kept.through,)
    return 0, ()


def keep(tx: Tx, booked: ModelCall, adders: Mapping[str, Callable[[Tx, Condition], int]]) -> None:
    """Store the subtotals that are missing. The call that has just been `booked` is not settled."""
    if booked.id < FEWEST_CALLS or tx.session.is_alone:
        return
    kept, c = Subtotals(*STORED.get(tx)), db.calls.c
    if kept.minute != _minute(tx):
        first_open = db.calls.first(tx, c.id > kept.through, ~c.settled) or booked
        kept = Subtotals(_minute(tx), first_open.id - 1, {})
    if missing := {name: add(tx, c.id <= kept.through) for name, add in adders.items() if name not in kept.sums}:
        STORED.put(tx, kept._replace(sums=kept.sums | missing))


def before_settling(tx: Tx, call_id: int) -> None:
    """Drop the subtotals if they cover this call. A late answer changes what was settled at its worst case."""
    if call_id <= (kept := Subtotals(*STORED.get(tx))).through:
        STORED.put(tx, kept._replace(sums={}))


def _minute(tx: Tx) -> str:
    return f"{tx.now:%F %H:%M}"
