"""What another `crewline worker` buys, with a model that takes a second and an agent that holds four tasks at once."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.databases import Databases
from benchmarks.report import Row
from orchestrator.ledger.team import places
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from orchestrator.store.states import TaskState
from tests.support.crew import Crew, eventually

AT_ONCE = 4
TURNS = 10  # tasks for each place


def measure(databases: Databases) -> Iterator[Row]:
    if not databases.postgres:
        return
    alone = _rate(databases, 0)
    for workers in (1, 2, 4):
        rate = _rate(databases, workers)
        figures = f"{rate:.1f}, and {alone:.1f} with the service alone"
        yield Row(
            f"Tasks a second, workers: {workers}",
            figures,
            rate / alone,
            f"near {workers + 1}",
            rate > 0.75 * (workers + 1) * alone,
        )


def _rate(databases: Databases, workers: int) -> float:
    count = (workers + 1) * AT_ONCE * TURNS

    def give(tx) -> None:
        for number in range(count):
            tasks.create(tx, places.place(tx), tasks.NewTask("Add it up.", "jim", f"sum-{number}"))

    with ExitStack() as stack:
        crew = Crew(databases.new_folder() / "home", stack, quiet=True)
        crew.env["CREWLINE_DATABASE_URL"] = databases.new("Postgres")
        crew.config["agents"]["jim"] |= {"max_tasks": AT_ONCE, "calls_per_minute": 100_000}
        crew.config["budget"] = {"daily": 1000}
        crew.script("jim", lambda _: time.sleep(1) or "[DONE] It is 42.")
        for command in ("run", *["worker"] * workers):
            process = crew.start(*["--same-folder"] * (command == "worker"), command=command).process
            stack.callback(process.wait)
            stack.callback(process.terminate)
            eventually(lambda: "is running" in crew.log, 120)
        eventually(lambda: crew.log.count("is running") > workers, 120)
        crew.write(give)
        eventually(lambda: len(crew.models.requests) >= count, 300)
        time.sleep(3)
        done = crew.read(db.tasks.all, db.tasks.c.state == TaskState.DONE)
        assert len(done) == count, f"Only {len(done)} of {count} tasks were done."
        return count / (max(task.closed_at for task in done) - done[0].created_at).total_seconds()
