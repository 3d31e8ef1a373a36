"""DBOS: a queued workflow of three steps."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing

from dbos import DBOS

from benchmarks.engines import Engine, sqlite_path

POLL_SECONDS = 0.01
STEPS = 3


@DBOS.step()
def step(steps: int) -> int:
    return steps + 1


@DBOS.workflow()
def workflow() -> int:
    return step(step(step(0)))


def count_done() -> int:
    return sum(one.output == STEPS for one in DBOS.list_workflows(status="SUCCESS"))


@asynccontextmanager
async def opened(url: str, in_flight: int) -> AsyncIterator[Engine]:
    if path := sqlite_path(url):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
            if connection.execute("PRAGMA synchronous").fetchone() != (2,):
                raise RuntimeError("This SQLite does not sync each commit by default, and DBOS keeps the default.")
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "WARNING"})
    await asyncio.to_thread(DBOS.launch)
    queue = await asyncio.to_thread(DBOS.register_queue, "tasks", polling_interval_sec=POLL_SECONDS)

    def run_and_wait() -> None:
        queue.enqueue(workflow).get_result(polling_interval_sec=POLL_SECONDS)

    async def run_task(number: int) -> None:
        await asyncio.wrap_future(clients.submit(run_and_wait))

    with ThreadPoolExecutor(in_flight) as clients:
        try:
            yield Engine(run_task, lambda: asyncio.to_thread(count_done))
        finally:
            await asyncio.to_thread(DBOS.destroy)
