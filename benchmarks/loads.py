"""Whether a step slows down beside much that is still current: today's calls, a long run, open tasks, synced files."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from statistics import median

from benchmarks.databases import Databases, analyse
from benchmarks.report import Row
from orchestrator.agents import recap, transcript
from orchestrator.agents.host import mirror
from orchestrator.agents.providers.base import Reply, ToolCall, ToolResult
from orchestrator.ledger.money import budgets
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import startup
from orchestrator.ledger.work import claims, tasks
from orchestrator.settings.config import Config
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.tx import Tx

SAMPLES = 100
EVENING, WORKING_DAY, PAUSE = datetime(2026, 12, 1, 22, tzinfo=UTC), timedelta(hours=10), timedelta(minutes=2)
JIM = {"model": "anthropic:claude-sonnet-5-5", "calls_per_minute": 1_000_000}
CONFIG = Config.model_validate({"agents": {"jim": JIM}, "budget": {"monthly": 1000}})
Step = Callable[[], object]


def measure(databases: Databases) -> Iterator[Row]:
    cases = {
        "Reserve and settle, 100,000 calls today": (_calls, 100_000),
        "Recap, 500 steps of 24 kB": (_steps, 500),
        "Naming a task, 5,000 open ones alike": (_names, 5000),
        "Syncing one written file, 9,990 others": (_files, 9990),
    }
    for kind in databases.kinds:
        for name, (prepare, most) in cases.items():
            with ExitStack() as stack:
                steps = []
                for size in (most // 10, most):
                    database = stack.enter_context(closing(Database(databases.new(kind), CONFIG, lambda: EVENING)))
                    database.write(startup.start_up)
                    steps.append(prepare(databases, database, size))
                small, large = map(
                    median, zip(*([_timed(step) for step in steps] for _ in range(SAMPLES)), strict=True)
                )
            figures = f"{small:.2f} at a tenth, {large:.2f} at full size"
            yield Row(f"{name}, {kind}, ms", figures, large / small, "at most 1.2", large <= 1.2 * small)


def _timed(step: Step) -> float:
    start = time.perf_counter()
    step()
    return (time.perf_counter() - start) * 1000


def _give(tx: Tx) -> db.Task:
    return tasks.create(tx, places.place(tx), tasks.NewTask("Add it up.", "jim"))


def _start(database: Database) -> tuple[runs.Claim, db.Run]:
    database.write(_give)
    return database.write(claims.claim, ["jim"])[0]


def _calls(_: Databases, database: Database, size: int) -> Step:
    """On Postgres the two sizes share a server, so each must forget what it knew, as one of several workers does."""
    claim, run = _start(database)

    def fill(tx: Tx) -> None:
        call = db.ModelCall(
            project="default", run_id=run.id, agent="jim", starts_at=tx.now, cost=1, unpriced=0, settled=True
        )
        for number in range(size):
            db.calls.add(tx, replace(call, starts_at=tx.now - (size - number) * (WORKING_DAY / size) - PAUSE))

    database.write(fill)
    analyse(database)
    charge = budgets.Charge(1)
    return lambda: database.write(budgets.settle, claim, database.write(budgets.reserve, claim, charge), charge)


def _steps(_: Databases, database: Database, size: int) -> Step:
    run = _start(database)[1]

    def fill(tx: Tx) -> None:
        for _ in range(size):
            transcript.save(tx, run, Reply("", (ToolCall("1", "read_file", "{}"),)))
            transcript.save(tx, run, ToolResult("1", "x" * 24_000))

    def recall(tx: Tx) -> str:
        tx.session.forget()  # as after a restart
        return recap.tool_calls(tx, runs.task_of(tx, run), "Calls")

    database.write(fill)
    return lambda: database.write(recall)


def _names(databases: Databases, database: Database, size: int) -> Step:
    for _ in range(size // 50):
        database.write(lambda tx: [_give(tx) for _ in range(50)])
    analyse(database)
    return lambda: database.write(_give)


def _files(databases: Databases, database: Database, size: int) -> Step:
    settings, numbers = load({"CREWLINE_HOME": str(databases.new_folder())}), count()
    settings.workspace.mkdir()
    for number in range(size):
        (settings.workspace / f"file{number}").write_text("x")
    mirror._sync(database, settings)
    analyse(database)

    def step() -> None:
        mirror._sync(database, settings, ())
        (settings.workspace / "file0").write_text(str(next(numbers)))
        mirror._sync(database, settings, ["file0"])

    return step
