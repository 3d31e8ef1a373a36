"""The whole service, busy paying, with Postgres 20 ms away: how long the owner waits for a tap and for /pause."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from statistics import median

from benchmarks.databases import DISTANCE, Databases
from benchmarks.report import Row
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from tests.servers.models import Answer, call
from tests.servers.relay import Relay
from tests.support.crew import Crew, eventually

TASKS = 12
ROUNDS = 3


def measure(databases: Databases) -> Iterator[Row]:
    if not databases.postgres:
        return
    taps, pauses, late = zip(*(_round(databases) for _ in range(ROUNDS)), strict=True)
    for name, seconds in (("A tap", taps), ("`/pause`", pauses)):
        figures = f"{median(seconds):.1f} ({min(seconds):.1f}–{max(seconds):.1f})"
        yield Row(
            f"{name}, Postgres 20 ms away and {TASKS} paying tasks, s", figures, None, "at most 2", max(seconds) <= 2
        )
    yield Row("Payments that began after its answer", str(sum(late)), None, "none", not any(late))


def _pay(seen) -> Answer | str:
    if seen.step:
        return "[DONE] Paid."
    name = seen.first.partition("[TASK:")[2].partition("]")[0]
    return Answer(calls=[call("spend", amount="100" if name == "large" else "1", payee=name, purpose="parts")])


def _round(databases: Databases) -> tuple[float, float, int]:
    with ExitStack() as stack:
        Database(url := databases.new("Postgres"), Config()).close()
        relay = stack.enter_context(Relay(url, DISTANCE))
        crew = Crew(databases.new_folder() / "home", stack, quiet=True)
        crew.env["CREWLINE_DATABASE_URL"], crew.config["agents"]["jim"]["max_tasks"] = relay.url, TASKS
        crew.script("jim", _pay)
        crew.start().owner.say("@jim [TASK:large] Buy the large one.")
        stack.callback(crew.stop)
        card = crew.tg.wait_for("Spend $100.00", button="Approve", timeout=120)
        for number in range(TASKS):
            crew.owner.say(f"@jim [TASK:small{number}] Buy a small one.")
        eventually(lambda: len(crew.models.requests) > 1)
        start = time.perf_counter()
        crew.owner.tap(card, "Approve").answer(120)
        tapped = time.perf_counter()
        crew.owner.say("/pause")
        crew.tg.wait_for("aused", timeout=120)
        paused, answered_at = time.perf_counter(), datetime.now(UTC)
        time.sleep(3)
        late = crew.read(db.payments.count, db.payments.c.started_at > answered_at)
        return tapped - start, paused - tapped, late
