"""Whether the everyday operations slow down as history grows. The history ends yesterday, and all of it is closed."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from statistics import median
from typing import Any

import sqlalchemy as sa

from benchmarks.databases import Databases, analyse
from benchmarks.report import Row
from orchestrator.chat.cards import listings
from orchestrator.ledger.journal import messages
from orchestrator.ledger.outside import rooms, unread
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.owner.control import show_status
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.talk import model_replies
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import startup
from orchestrator.ledger.work import claims, tasks
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.mapping.records import Records
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

TASKS = 100_000  # each with a run, a model call, a card, three events and ten messages
SAMPLES = 300
CONFIG = Config.model_validate({"agents": {"jim": {"model": "anthropic:claude-sonnet-5-5"}}})
ANN, ROOM = Caller("default", "ann", Via.CLI), rooms.key("plans")


def measure(databases: Databases, most: int = TASKS) -> Iterator[Row]:
    for kind in databases.kinds:
        with ExitStack() as stack:
            sizes = {
                count: stack.enter_context(closing(Database(databases.new(kind), CONFIG)))
                for count in (most // 10, most)
            }
            for count, database in sizes.items():
                _fill(database, count)
            took: dict[tuple[str, int], list[float]] = defaultdict(list)
            for _ in range(SAMPLES):
                for count, database in sizes.items():
                    for name, seconds in _sample(database):
                        took[name, count].append(seconds * 1000)
        for name in dict.fromkeys(name for name, _ in took):
            small, large = (median(took[name, count]) for count in sizes)
            figures = f"{small:.2f} at a tenth, {large:.2f} at full size"
            yield Row(f"{name}, {kind}, ms", figures, large / small, "at most 1.2", large <= 1.2 * small)


def _sample(database: Database) -> Iterator[tuple[str, float]]:
    def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        start = time.perf_counter()
        return call(*arguments), time.perf_counter() - start

    database.write(_give)
    ((claim, _),), seconds = timed(database.write, claims.claim, ["jim"])
    yield "Claim", seconds
    card, seconds = timed(database.read, lambda tx: listings.status(show_status(tx, Asker.crewline("default"))))
    assert "Open tasks: 1" in card.text
    yield "/status", seconds
    database.write(model_replies.hear, claim, "[DONE] It is 42.")
    database.write(messages.say, "default", ROOM, "bo", "Something new.")
    read, seconds = timed(database.write, _read_room)
    assert len(read) == 1
    yield "Room read", seconds


def _give(tx: Tx) -> db.Task:
    return tasks.create(tx, places.place(tx), tasks.NewTask("Add it up.", "jim"))


def _read_room(tx: Tx) -> list[db.Message]:
    found = unread.unread(tx, ANN, wanted := unread.Wanted(ROOM))
    unread.mark(tx, ANN, wanted, found[-1].id)
    return found


def _fill(database: Database, count: int) -> None:
    """One task goes the real way, and SQL multiplies its rows."""
    database.write(startup.start_up)
    database.write(_give)
    ((claim, run),) = database.write(claims.claim, ["jim"])
    database.write(model_replies.hear, claim, "[DONE] It is 42.")

    def multiply(tx: Tx) -> None:
        call = db.ModelCall(project="default", run_id=run.id, agent="jim", starts_at=tx.now, cost=1, unpriced=0)
        db.calls.add(tx, replace(call, settled=True, starts_at=tx.now - timedelta(days=2)))
        old = messages.say(tx, "default", ROOM, "bo", "Something old.")
        db.outbox.update_all(tx, pending=False)
        numbers = sa.select(sa.literal(2, sa.Integer).label("n")).cte(recursive=True)
        n = (numbers := numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n < count))).c.n

        def copy(table: Records[Any], row: int, times: int = 1, **own: Any) -> None:
            columns = list(table.c)[1:]
            values = sa.select(*(own.get(one.name, one) for one in columns)).where(table.c.id == row)
            for _ in range(times):
                tx.execute(table.table.insert().from_select(columns, values.join_from(table.table, numbers, sa.true())))

        def numbered(stem: str) -> Any:
            return sa.literal(stem) + sa.cast(n, sa.Text)

        copy(db.tasks, 1, name=numbered("job-"))
        copy(db.runs, 1, task_id=n)
        copy(db.calls, 1, run_id=n, task_id=n, root_id=n)
        copy(db.events, 1, 3, task_id=n)
        copy(db.outbox, 1, task_id=n, merge_key=numbered("task:"))
        copy(db.messages, 1, 5, task_id=n, room=numbered("task:"))
        copy(db.messages, old.id, 5)
        rooms.join(tx, ANN, ROOM)
        unread.mark(tx, ANN, unread.Wanted(ROOM), 2**62)

    database.write(multiply)
    analyse(database)
    assert database.read(db.tasks.count) == count and database.read(db.messages.count) >= 10 * (count - 1)
