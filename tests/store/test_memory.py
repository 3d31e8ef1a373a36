"""What is kept between transactions never shows: every answer is that of a database with no memory in front of it."""

import itertools
import random
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
import sqlalchemy as sa

from orchestrator.ledger.money import budgets
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Waiting
from orchestrator.ledger.team import places
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store import session
from orchestrator.store.backends import backend_for
from orchestrator.store.database import Database
from orchestrator.store.mapping import lookup, records
from orchestrator.store.states import RunState, TaskState

RUNS, C = db.runs.table, db.runs.c
BY_HAND = """
import sys
from orchestrator.store.backends import backend_for
with backend_for(sys.argv[1]).engine.connect() as connection:
    connection.exec_driver_sql(sys.argv[2])
"""


class Story:
    """Does the same to the real table and to a twin that has only plain SQL, and compares every answer."""

    def __init__(self, desk, twin, seed):
        self.desk, self.twin, self.draw, self.tasks = desk, twin, random.Random(seed), []
        self.place = desk.write(places.place).id
        self.moments = [desk.now + timedelta(seconds=number) for number in range(3)]

    def value(self, name):
        newest = self.twin.scalar(sa.select(sa.func.max(C.id))) or 1
        choices = {
            "id": range(max(newest - 8, 0), newest + 2),
            "state": list(RunState),
            "task_id": [None, *self.tasks[-3:]],
            "lane": range(3),
            "agent": ("a", "b", "c\0"),
            "offered": (True, False),
            "lease_until": (None, *self.moments),
            "outages": (None, [1], [1, 2]),
        }
        return self.draw.choice(choices[name])

    def changes(self):
        names = ("state", "task_id", "lane", "agent", "offered", "lease_until", "outages")
        return {name: self.value(name) for name in self.draw.sample(names, 3)}

    def condition(self):
        name = self.draw.choice(
            ("id", "state", "state", "task_id", "task_id", "lane", "agent", "offered", "lease_until")
        )
        column, value, listed = C[name], self.value(name), [self.value(name) for _ in range(self.draw.randrange(3))]
        if name == "offered":
            return column if value else ~column
        if value is None or None in listed:
            return self.draw.choice([column.is_(None), column.is_not(None)])
        ways = [column == value] * 4 + [column != value, column.in_(listed), column.not_in(listed)]
        return self.draw.choice(ways + [column > value, column <= value, column >= value] * (column.plain is not str))

    def where(self):
        return [self.condition() for _ in range(self.draw.choice((1, 1, 2, 3)))]

    def ask(self, tx):
        where, limit = self.where(), self.draw.choice((None, 1, 3))
        order = self.draw.choice(((), (C.id.desc(),), (C.lane,), (C.lane.desc(), C.offered)))
        rows = self.twin.execute(RUNS.select().where(*where).order_by(*order, C.id).limit(limit))
        found = db.runs.all(tx, *where, order=order, limit=limit)
        assert found == [db.Run(**row._asdict()) for row in rows]
        for row in found:
            assert db.runs.get(tx, row.id) == row
            (row.outages or []).append("what a caller does to its own list")
        for where in (self.where(), [C.lane > 0], [~C.offered, C.agent == "a"]):
            count, total = self.twin.execute(sa.select(sa.func.count(), sa.func.sum(C.lane)).where(*where)).one()
            assert (db.runs.count(tx, *where), db.runs.total(tx, C.lane, *where)) == (count, total or 0)

    def act(self, tx, depth=0):
        changes, where = self.changes(), self.where()
        match self.draw.choices(range(8), (3, 10, 6, 3, 1, 0.3, 4 * (depth < 3), 14))[0]:
            case 0:
                about = {"project": "default", "place_id": self.place, "requester": "a", "assignee": "b"}
                task = db.Task(name="t", text="t", state=TaskState.DONE, closed_at=tx.now, **about)
                self.tasks.append(db.tasks.add(tx, task).id)
            case 1:
                new = db.Run(**{"project": "default", "place_id": self.place, "agent": "a", "kind": "chat"} | changes)
                self.twin.execute(
                    RUNS.insert().values(vars(new) | {"id": db.runs.add(tx, new).id, "created_at": tx.now})
                )
            case 2 if row := db.runs.last(tx, *where):
                db.runs.update(tx, row, **changes)
                self.twin.execute(RUNS.update().where(C.id == row.id).values(changes))
            case 3:
                changes |= {"fence": C.fence + 1, "reminded": C.lane != 1}
                db.runs.update_all(tx, *where, **changes)
                self.twin.execute(RUNS.update().where(*where).values(changes))
            case 4:
                db.runs.delete(tx, *where, also := self.condition())
                self.twin.execute(RUNS.delete().where(*where, also))
            case 5:
                for connection in (tx, self.twin):
                    connection.execute(RUNS.update().where(sa.or_(*where)).values(changes))
            case 6:
                with self.perhaps_undone(), tx.savepoint():
                    self.block(tx, depth + 1)
            case _:
                self.ask(tx)

    def block(self, tx, depth=0):
        for _ in range(self.draw.randrange(1, 7)):
            self.act(tx, depth)
        if self.draw.random() < (0.4 if depth else 0.03):
            raise InterruptedError

    @contextmanager
    def perhaps_undone(self):
        tasks = list(self.tasks)
        self.twin.exec_driver_sql("SAVEPOINT here")
        try:
            yield
        except InterruptedError:
            self.tasks = tasks
            self.twin.exec_driver_sql("ROLLBACK TO here")
        self.twin.exec_driver_sql("RELEASE here")

    def meddle(self, other):
        statement = RUNS.update().where(*self.where()).values(self.changes())
        for connection in (other, self.twin):
            connection.execute(statement)


@pytest.mark.parametrize("seed", range(3))
def test_any_story_reads_back_as_plain_sql_has_it(desk, seed, monkeypatch):
    for module in (lookup, records):
        monkeypatch.setattr(module, "LARGEST_GROUP", (200, 12, 4)[seed % 3])
    monkeypatch.setattr(session, "MOST_BYTES", (20_000, 150_000, 8000)[seed % 3])
    engine = backend_for(desk.url).engine
    with sa.create_engine("sqlite://", isolation_level="AUTOCOMMIT").connect() as twin, engine.connect() as other:
        RUNS.create(twin)
        story = Story(desk, twin, seed)
        for _ in range(120):
            with story.perhaps_undone():
                desk.write(story.block)
            desk.read(story.ask)
            if story.draw.random() < 0.06:
                story.meddle(other)
        assert other.execute(everything := RUNS.select().order_by(C.id)).all() == twin.execute(everything).all() != []
    engine.dispose()


def test_a_full_memory_keeps_the_newer_rows_and_the_old_ones_that_refer_to_them(desk, monkeypatch):
    def add_task(tx):
        return db.tasks.add(tx, replace(first, id=0, state=TaskState.DONE, closed_at=tx.now)).id

    run = desk.read(runs.held, desk.start("first"))
    first, asked, fetch = desk.task("first"), [], session.Session.fetch
    monkeypatch.setattr(session, "MOST_BYTES", 100_000)
    monkeypatch.setattr(session.Session, "fetch", lambda *given: asked.append(1) or fetch(*given))
    with desk.database.backend.engine.connect() as connection:

        def write(operation, *given, **more):
            with desk.database.transaction(connection, write=True, patient=True) as tx:
                return operation(tx, *given, **more)

        write(db.runs.get, run.id)
        asked.clear()
        for _ in range(150):
            write(db.runs.update, run, task_id=(newest := write(add_task)))
            write(add_task)
            assert [one.id for one in write(db.runs.all, C.task_id == newest)] == [run.id]
        assert asked == [] and write(lambda tx: len(tx.session.tables["tasks"].rows)) < 100
        assert len(write(db.tasks.all)) == 301


def test_a_budget_counts_what_another_process_has_changed_without_crewlines_lock(desk):
    claim = desk.start("sums")
    for _ in range(2):
        booked = desk.write(budgets.reserve, claim, budgets.Charge(1))
        desk.write(budgets.settle, claim, booked, budgets.Charge(1))
    subprocess.run([sys.executable, "-c", BY_HAND, desk.url, "UPDATE calls SET cost = 100000000"], check=True)
    assert isinstance(desk.write(budgets.reserve, claim, budgets.Charge(1)), Waiting)


def test_a_change_is_seen_that_was_under_way_before_the_memory_was_filled(postgres, blank_postgres):
    def values(tx):
        return [row.value for row in db.preferences.all(tx)]

    with closing(Database(url := postgres.create_database(like=blank_postgres), Config())) as database:
        with psycopg.connect(url) as slow:
            slow.execute("INSERT INTO preferences VALUES (99, now(), 'slow', 'late')")
            for name in "ab":
                database.write(db.preferences.add, db.Preference(name=name, value=name))
                assert "late" not in database.write(values)
        assert database.write(values) == ["a", "b", "late"]


def test_its_own_commit_never_passes_for_anothers_nor_hides_one(desk):
    def write(tx, shape):
        """Each list is a savepoint. In it, w writes, s makes the database see that, and x undoes it."""
        for part in shape:
            if isinstance(part, list):
                with suppress(InterruptedError), tx.savepoint():
                    write(tx, part)
            elif part == "w":
                db.preferences.add(tx, db.Preference(name=str(next(names)), value=""))
            elif part == "s":
                tx.execute(sa.select(1))
            else:
                raise InterruptedError

    names, engine = itertools.count(), backend_for(desk.url).engine
    shapes = [["w", [*"s"]], [[*"ws"], [*"sw"]], [[[*"ws"]], [*"w"]], [["s", [*"wx"]], "w"], [["w", [*"s"]]]]
    with engine.connect() as other:
        for shape in (*shapes, [["w", [*"wsx"]]], [["s", "w", [*"wsx"]]]):
            desk.write(write, shape)
            assert desk.write(lambda tx: tx.session.is_alone) == (shape in shapes)
            desk.write(write, shape)
            other.execute(db.projects.table.update().values(created_at=desk.now + timedelta(seconds=next(names))))
            assert not desk.write(lambda tx: tx.session.is_alone)
    engine.dispose()


def test_a_write_that_the_database_refuses_fails_where_it_was_made(desk):
    def add_twice(tx):
        db.preferences.add(tx, one := db.Preference(name="once", value="1"))
        with suppress(sa.exc.IntegrityError), tx.savepoint():
            db.preferences.add(tx, one)
            return "It was taken twice."
        return db.preferences.count(tx, db.preferences.c.name == "once")

    assert desk.write(add_twice) == 1
