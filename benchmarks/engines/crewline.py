"""Crewline: the whole service, with a model that answers at once and a front end that only gives tasks."""

import asyncio
import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stderr
from pathlib import Path

from benchmarks.engines import Engine
from orchestrator.agents.providers.base import Reply, Request, Usage
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import startup
from orchestrator.ledger.work import tasks
from orchestrator.service import home, logs, loops
from orchestrator.settings.load import Settings, load
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import RunState, TaskState, View
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

# The model has a price, so every call is reserved and settled against the budgets, which are too large to stop it.
CONFIG = """
[agents.jim]
model = "openai-chat:instant"
price = {{ input = 3, output = 15 }}
calls_per_minute = 1000000
max_tasks = {in_flight}

[budget]
daily = 100000
"""
RESULT = "The total is 42."
STEPS = 3  # the opening, the task and the reply


class InstantModel:
    async def complete(self, request: Request) -> Reply:
        name = request.turns[0].text.removeprefix("[TASK:").partition("]")[0]
        return Reply(f"[DONE:{name}] {RESULT}", usage=Usage(1000, 10))

    async def close(self) -> None:
        """It holds nothing."""


def give(tx: Tx, number: int) -> Task:
    return tasks.create(tx, places.place(tx), tasks.NewTask("Add it up.", "jim", f"sum-{number}"))


def count_done(tx: Tx) -> int:
    """A task counts only with its result, run, transcript, bill, events, card and report."""
    events, outbox = db.events.c, db.outbox.c
    return min(
        db.tasks.count(tx, db.tasks.c.state == TaskState.DONE, db.tasks.c.result == RESULT),
        db.runs.count(tx, db.runs.c.state == RunState.ENDED),
        db.steps.count(tx) // STEPS,
        db.calls.count(tx, db.calls.c.settled, db.calls.c.cost > 0, db.calls.c.tokens > 0),
        *(db.events.count(tx, events.kind == kind) for kind in ("created", "ack", "done")),
        db.outbox.count(tx, outbox.view == View.TASK),
        db.outbox.count(tx, outbox.kind == "done", outbox.prose == RESULT),
    )


class Owner:
    """Learns of a result as a chat does: from its outbox row, once that is committed."""

    name = "benchmark"

    def __init__(self, store: Store, started: "asyncio.Future[Owner]") -> None:
        self.store, self._started = store, started
        self._reported: dict[int | None, asyncio.Event] = defaultdict(asyncio.Event)

    async def run(self) -> None:
        self._started.set_result(self)
        watch, after, c = self.store.watch(db.outbox), 0, db.outbox.c
        while True:
            for row in await self.store.glance(db.outbox.all, c.id > after, c.kind == "done"):
                after = row.id
                self._reported[row.task_id].set()
            await watch.wait()

    async def run_task(self, number: int) -> None:
        await self._reported[(await self.store.write(give, number)).id].wait()


@asynccontextmanager
async def opened(url: str, in_flight: int) -> AsyncIterator[Engine]:
    started: asyncio.Future[Owner] = asyncio.Future()

    def frontend(settings: Settings, store: Store) -> Owner:
        return Owner(store, started)

    with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("w") as nowhere:
        (Path(folder) / "crewline.toml").write_text(CONFIG.format(in_flight=in_flight))
        with home.opened(load({"CREWLINE_HOME": folder, "CREWLINE_DATABASE_URL": url})) as (settings, database):
            with redirect_stderr(nowhere):
                logs.set_up(settings, logging.INFO)
            database.write(startup.start_up)
            stopping = asyncio.Event()
            serving = asyncio.create_task(
                loops.serve(settings, database, [frontend], connect=lambda *_: InstantModel(), until=stopping.wait)
            )
            try:
                await asyncio.wait([started, serving], return_when=asyncio.FIRST_COMPLETED)
                owner = started.result()
                yield Engine(owner.run_task, lambda: owner.store.read(count_done))
            finally:
                stopping.set()
                await serving
