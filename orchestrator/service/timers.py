"""What the ledger does by the clock. APScheduler holds nothing that a restart could lose."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from orchestrator.ledger.upkeep import retention, sweep
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.writer import Store

SETTLE_SECONDS = 0.02  # under load, deadlines change far more often than they fall due
PRUNE_SECONDS = 6 * 3600.0

log = logging.getLogger("crewline")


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


async def prune(store: Store, settings: Settings) -> None:
    ages = settings.config.retention
    while True:
        batches = await store.read(retention.expired, ages.messages, ages.transcripts)
        for batch in batches:
            await store.write(retention.delete, *batch)
        if batches:
            log.info("Retention has deleted %d old rows.", sum(len(ids) for _, ids in batches))
        await asyncio.sleep(PRUNE_SECONDS)
