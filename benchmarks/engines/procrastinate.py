"""procrastinate: one job with no steps. The clock stops in the job's body, before its success is stored."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from procrastinate import App, PsycopgConnector

from benchmarks.engines import Engine


@asynccontextmanager
async def opened(url: str, in_flight: int) -> AsyncIterator[Engine]:
    app = App(connector=PsycopgConnector(conninfo=url, max_size=in_flight + 4))
    ran: dict[int, asyncio.Event] = defaultdict(asyncio.Event)

    @app.task(name="job")
    async def job(number: int) -> None:
        ran[number].set()

    async def run_task(number: int) -> None:
        await job.defer_async(number=number)
        await ran[number].wait()

    async def stored() -> int:
        worker.cancel()  # it finishes its jobs first
        await asyncio.wait([worker])
        return len(list(await app.job_manager.list_jobs_async(status="succeeded")))

    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        worker = asyncio.create_task(app.run_worker_async(concurrency=in_flight, install_signal_handlers=False))
        yield Engine(run_task, stored)
