"""pgqueuer: one job with no steps. The clock stops in the job's body, before its success is stored."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
from pgqueuer import AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.engines import Engine


@asynccontextmanager
async def opened(url: str, in_flight: int) -> AsyncIterator[Engine]:
    ran: dict[int, asyncio.Event] = defaultdict(asyncio.Event)

    async def job(job: Job) -> None:
        ran[int(job.payload)].set()

    async def run_task(number: int) -> None:
        await queries.enqueue("job", str(number).encode())
        await ran[number].wait()

    async def stored() -> int:
        manager.shutdown.set()
        await worker
        return int(await pool.fetchval("SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"))

    async with asyncpg.create_pool(url) as pool, AsyncpgPoolDriver(pool) as driver:
        await (queries := Queries(driver)).install()
        if await pool.fetchval("SELECT count(*) FROM pg_class WHERE relpersistence = 'u'"):
            raise RuntimeError("pgqueuer made unlogged tables, which a crash would empty.")
        manager = QueueManager(queries)
        manager.entrypoint("job")(job)
        worker = asyncio.create_task(manager.run())
        yield Engine(run_task, stored)
