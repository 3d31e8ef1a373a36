"""Keeps each agent within its model calls a minute."""

from datetime import datetime, timedelta

from sqlalchemy import select

from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Run
from orchestrator.store.tx import Tx

RATE_WINDOW = timedelta(minutes=1)


def next_slot(tx: Tx, run: Run) -> datetime:
    """When a call may start. Calls take their turn in the order that they ask, so none starves."""
    c, agent = db.calls.c, tx.config.agents[run.agent]
    its, start = (c.project == run.project, c.agent == run.agent), tx.now - RATE_WINDOW
    if db.calls.count(tx, *its, c.starts_at >= start.replace(second=0, microsecond=0)) < agent.calls_per_minute:
        return tx.now  # by a count that the store keeps up to date for a minute
    window: tuple[Condition, ...] = (*its, c.starts_at > start)
    if run.rank:  # people's conversation has a rate of its own, so it never queues behind tasks
        window += (c.run_id.in_(select(db.runs.c.id).where(db.runs.c.id == c.run_id, db.runs.c.rank > 0)),)
    window += (c.created_at <= tx.now,)  # others are from before the clock went back
    if db.calls.count(tx, *window) < agent.calls_per_minute:
        return tx.now
    newest = db.calls.all(tx, *window, order=(c.starts_at.desc(),), limit=agent.calls_per_minute)
    return newest[-1].starts_at + RATE_WINDOW
