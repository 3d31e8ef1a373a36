"""Wakes the ledger's sweep at the next deadline. APScheduler holds nothing that a restart could lose."""

import asyncio
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from orchestrator.ledger import sweep
from orchestrator.store import schema as db
from orchestrator.store.store import Store

SETTLE_SECONDS = 0.02  # under load, deadlines change far more often than they fall due


async def run_timers(store: Store) -> None:
    watch = store.watch(db.projects, *(timer.table for timer in sweep.TIMERS))

    async def ring() -> None:
        watch.ring()

    scheduler = AsyncIOScheduler(timezone=UTC)
    scheduler.start()
    try:
        while True:
            wait = await store.read(sweep.time_to_next)
            if wait is not None and wait <= timedelta():
                await store.write(sweep.sweep)
                continue
            if wait is not None:
                due = datetime.now(UTC) + wait
                scheduler.add_job(
                    ring, "date", run_date=due, id="sweep", replace_existing=True, misfire_grace_time=None
                )
            await watch.wait()
            await asyncio.sleep(SETTLE_SECONDS)
    finally:
        scheduler.shutdown(wait=False)
