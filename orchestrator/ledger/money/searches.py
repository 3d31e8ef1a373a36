"""The daily number of searches at a service that charges for them, which no budget can see."""

from datetime import timedelta

from orchestrator.ledger.team import state
from orchestrator.store.tx import Tx

DAY = timedelta(hours=24)  # from its first search, so that no change of zone begins a new one
COUNTED = state.Key[tuple[float, int]]("search:counted", (0.0, 0))  # the timestamp of that search, and the number


def take_one(tx: Tx) -> bool:
    """Count a search that is about to be made. False if the day's are used up."""
    since, count = COUNTED.get(tx)
    if since <= (tx.now - DAY).timestamp():
        since, count = tx.now.timestamp(), 0
    if count >= tx.config.search.per_day:
        return False
    COUNTED.put(tx, (since, count + 1))
    return True
