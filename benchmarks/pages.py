"""Whether the board's pages slow down as history grows. The team has always worked at one pace, only for longer."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from statistics import median
from typing import Any

from benchmarks.databases import Databases, analyse
from benchmarks.growth import CONFIG, TASKS
from benchmarks.report import Row
from orchestrator.board import drawing, visit
from orchestrator.board.pages import home, money, schedules, task, tasks, team
from orchestrator.ledger.money import budgets, gate
from orchestrator.ledger.owner import scheduling, work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.talk import model_replies
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import startup
from orchestrator.ledger.work import claims
from orchestrator.settings.load import Settings, load
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.mapping.records import Records
from orchestrator.store.states import PaymentState
from orchestrator.store.tx import Tx

A_DAY = 100  # tasks, each with a run, a model call, a card, events and messages
EVERY = 10  # of so many, one has paid something, and one was given by a schedule
SAMPLES = 30
BATCH = 5000
OWNER = Asker(Sender("the owner", Rank.OWNER), "default")
PAGES: dict[str, tuple[str, visit.Gather]] = {
    "Home": ("home", home.gather),
    "Tasks": ("tasks", tasks.gather),
    "Tasks of an agent that has none": ("tasks", partial(tasks.gather, agent="ann")),
    "Tasks, far back": ("tasks", partial(tasks.gather, before=200)),
    "A search that finds nothing": ("tasks", partial(tasks.gather, words="needle")),
    "A task": ("task", partial(task.gather, name="job-100")),
    "Money": ("money", money.gather),
    "Schedules": ("schedules", schedules.gather),
    "Team": ("team", team.gather),
}


def measure(databases: Databases, most: int = TASKS) -> Iterator[Row]:
    settings = load({"CREWLINE_HOME": str(databases.new_folder())})
    for kind in databases.kinds:
        with ExitStack() as stack:
            sizes = {n: stack.enter_context(closing(Database(databases.new(kind), CONFIG))) for n in (most // 10, most)}
            for count, database in sizes.items():
                fill(database, count)
            took: dict[tuple[str, int], list[float]] = defaultdict(list)
            for _, name, count in product(range(SAMPLES), PAGES, sizes):
                start = time.perf_counter()
                sizes[count].read(draw, name, settings)
                took[name, count].append((time.perf_counter() - start) * 1000)
        for name in PAGES:
            small, large = (median(took[name, count]) for count in sizes)
            figures = f"{small:.1f} at a tenth, {large:.1f} at full size"
            yield Row(f"Board: {name}, {kind}, ms", figures, large / small, "at most 1.2", large <= 1.2 * small)


def draw(tx: Tx, name: str, settings: Settings) -> bytes:
    """All of a request but HTTP and the session."""
    template, gather = PAGES[name]
    return drawing.draw(template, visit.frame(tx, OWNER) | gather(tx, OWNER) | {"csrf": "", "query": {}}, settings)


def fill(database: Database, count: int, a_day: int = A_DAY) -> None:
    """One task goes the real way, and its rows are copied back in time. One more then waits for an approval."""
    database.write(startup.start_up)
    database.write(scheduling.add_schedule, OWNER, "every 1d", "Look.")
    claim = _buy(database, "first", 5_00)
    booked = database.write(budgets.reserve, claim, budgets.Charge(1000))
    database.write(budgets.settle, claim, booked, budgets.Charge(1000))
    database.write(model_replies.hear, claim, "[DONE] It is 42.")
    database.write(_multiply, count, timedelta(days=1) / a_day)
    _buy(database, "last", 100_00)
    analyse(database)
    assert database.read(db.tasks.count) == count + 1


def _buy(database: Database, name: str, cents: int) -> Any:
    database.write(work.add_task, OWNER, "Add it up.", "jim", name)
    ((claim, _),) = database.write(claims.claim, ["jim"])
    database.write(gate.spend, claim, "1", gate.Spend(cents, "Example Shop", "paper"))
    return claim


def _multiply(tx: Tx, count: int, apart: timedelta) -> None:
    db.outbox.update_all(tx, pending=False)
    db.payments.update_all(tx, state=PaymentState.PAID, deadline=None)
    db.firings.add(tx, db.Firing(schedule_id=1, due=tx.now - count * apart, task_id=1))
    everyone, some = range(2, count + 1), range(EVERY, count + 1, EVERY)

    def copy(table: Records[Any], numbers: range, own: Any, *only: Any) -> None:
        """Task n is the nth in time too, so each time in its rows is its own."""
        for record in table.all(tx, *only):
            first = {name: value for name, value in vars(record).items() if name != "id"}
            times = [name for name, value in first.items() if isinstance(value, datetime)]
            for start in range(0, len(numbers), BATCH):
                rows = [
                    first | dict.fromkeys(times, tx.now - (count - n) * apart) | own(n)
                    for n in numbers[start : start + BATCH]
                ]
                tx.connection.execute(table.table.insert(), rows)

    copy(db.tasks, everyone, lambda n: {"name": f"job-{n}", "schedule_id": 1 if n in some else None})
    copy(db.runs, everyone, lambda n: {"task_id": n, "root_id": n})
    copy(db.calls, everyone, lambda n: {"run_id": n, "task_id": n, "root_id": n})
    copy(db.events, everyone, lambda n: {"task_id": n}, db.events.c.task_id == 1)
    copy(db.messages, everyone, lambda n: {"task_id": n, "room": f"task:{n}"}, db.messages.c.room == "task:1")
    copy(db.outbox, everyone, lambda n: {"task_id": n, "merge_key": f"task:{n}"}, db.outbox.c.merge_key == "task:1")
    copy(db.firings, some, lambda n: {"task_id": n})
    copy(db.approvals, some, lambda n: {"key": str(n), "task_id": n, "root_id": n, "run_id": n})
    copy(db.payments, some, lambda n: {"key": str(n), "task_id": n, "root_id": n, "approval_id": n // EVERY + 1})
