"""Migrations, constraints and column types, on both databases."""

import inspect
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import Config
from orchestrator.store import migrate
from orchestrator.store import schema as db
from orchestrator.store.backends import backend_for
from orchestrator.store.database import Database
from orchestrator.store.mapping.records import metadata
from orchestrator.store.states import TaskState

FIRST_START = """
import sys, alembic.command
from orchestrator.store.database import Database
print("ready", flush=True)
sys.stdin.read()
Database(sys.argv[1], None).close()
"""


def shape(engine):
    """What Alembic's comparison leaves out: the conditions of checks and of partial indexes."""
    inspector = sa.inspect(engine)
    return {
        (table, item["name"], item.get("sqltext"), *map(str, item.get("dialect_options", {}).values()))
        for table in metadata.tables
        for item in [*inspector.get_check_constraints(table), *inspector.get_indexes(table)]
    }


def test_migrations_produce_the_declared_schema(desk, new_database):
    migrated, declared = desk.database.backend.engine, backend_for(new_database()).engine
    with migrated.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert [context.get_current_revision()] == ScriptDirectory(str(migrate.SCRIPTS)).get_heads() == [migrate.HEAD]
    for index in (index for table in metadata.sorted_tables for index in table.indexes):
        index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]
    metadata.create_all(declared)
    assert shape(migrated) == shape(declared)
    declared.dispose()


def test_simultaneous_first_starts_take_turns(new_database):
    command = [sys.executable, "-c", FIRST_START, new_database()]
    starts = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for start in starts:
        with start.stdout:
            assert start.stdout.readline() == b"ready\n"
    for start in starts:
        start.stdin.close()
    assert [start.wait(60) for start in starts] == [0, 0, 0]


def test_a_migration_that_is_cut_short_leaves_nothing_behind(new_database, monkeypatch):
    url, upgrade = new_database(), inspect.unwrap(migrate.upgrade)  # Alembic itself, and not a replay

    def cut_short(connection):
        upgrade(connection)
        raise OSError("The power failed.")

    monkeypatch.setattr(migrate, "upgrade", cut_short)
    with pytest.raises(CrewlineError, match="The power failed"):
        Database(url, Config())
    engine = backend_for(url).engine
    assert sa.inspect(engine).get_table_names() == []
    engine.dispose()


def test_a_database_from_a_newer_release_is_refused(desk):
    desk.write(lambda tx: tx.execute(sa.text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(CrewlineError, match=r"from a newer Crewline .* Upgrade Crewline"):
        Database(desk.url, Config())


def test_invariants_are_constraints(desk):
    desk.spend(desk.start(), "5")
    desk.say("/schedule every 1h jim check the prices")
    desk.advance("61m")
    desk.write(db.updates.add, db.Update(source="telegram:1", key="7", body={}))
    task, run = desk.rows(db.tasks)[-1], desk.rows(db.runs)[-1]
    refused = [
        (db.tasks, task),  # one open task per name and project
        (db.tasks, replace(task, name="other", state=TaskState.DONE)),  # closed, with no time of closing
        (db.tasks, replace(task, name="other", parent_id=999)),
        (db.runs, run),  # one holder per task
        (db.firings, desk.rows(db.firings)[0]),
        (db.updates, desk.rows(db.updates)[0]),
        (db.payments, replace(desk.rows(db.payments)[0], key="another")),  # one payment per approval
    ]
    for table, row in refused:
        with pytest.raises(sa.exc.IntegrityError):
            desk.write(table.add, row)
    desk.write(db.projects.add, db.Project(name="second"))
    desk.write(db.tasks.add, replace(task, project="second"))
    desk.write(db.tasks.add, replace(task, state=TaskState.DONE, closed_at=desk.now))


def test_times_come_back_as_the_same_moment_in_utc(desk):
    desk.start()
    repeated_hour = datetime(2027, 10, 31, 2, 30, 0, 123456, ZoneInfo("Europe/Berlin"), fold=1)
    stored = desk.write(db.tasks.update, desk.task(), deadline=repeated_hour).deadline
    assert (stored, stored.tzinfo) == (datetime(2027, 10, 31, 1, 30, 0, 123456, UTC), UTC)
    assert desk.read(db.tasks.count, db.tasks.c.deadline > repeated_hour.replace(fold=0)) == 1


def test_the_databases_clock_is_utc_whatever_the_sessions_zone(new_database, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    database, before = Database(new_database(), Config()), datetime.now(UTC)
    made = database.write(db.projects.add, db.Project(name="new")).created_at
    database.close()
    assert abs(made - before) < timedelta(hours=1)


def test_any_text_can_be_stored(desk):
    odd = "a\x00b\ud800"
    stored = desk.write(db.updates.add, db.Update(source=odd, key="1", body={"z": odd, "a": 2**70}))
    assert (stored.source, list(stored.body.items())) == ("a\ufffdb\ufffd", [("z", odd), ("a", 2**70)])
