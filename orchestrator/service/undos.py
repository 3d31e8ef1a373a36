"""Carries out each Undo of a task's changes to the workspace."""

import asyncio
from contextlib import suppress
from functools import partial

from orchestrator.agents.host import mirror, writers
from orchestrator.ledger.owner import undo
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.history import undoing
from orchestrator.store.writer import Store, patiently


async def run(store: Store, settings: Settings) -> None:
    watch = store.watch(db.undos)
    for project in await store.read(db.projects.all):
        with suppress(CrewlineError, OSError):  # the next step tries again, and reports it
            await patiently(partial(asyncio.to_thread, writers.settle, store.database, settings.of(project.name)))
    while True:
        while plan := await store.read(undo.next_plan):
            its = settings.under(store.database.config).of(plan.project)
            await mirror.sync(store, its)  # another machine may have changed a file since
            left = await patiently(partial(asyncio.to_thread, carry_out, store.database, its, plan))
            await store.write(undo.finish, plan, left)
        await watch.wait()


def carry_out(database: Database, settings: Settings, plan: undo.Plan) -> dict[str, str]:
    """Put the files back. Returns why any was left as it is."""
    changes = [one.whole for one in plan.changes]
    left: dict[str, str] | None = None
    try:
        with writers.apart(database, settings, [one.path for one in changes]) as index:
            left = undoing.undo(index, settings.team_workspace, changes, plan.aside)
    except (CrewlineError, OSError) as error:
        if left is None:  # else the files are back, and only the index could not be saved
            left = {one.path: str(error) for one in changes}
    return left
