"""What an earlier release stored opens whole, and its work goes on.

written_by_0001.json holds every row that the release with that schema wrote: a finished task with its payment, a
running task, a request that waits for the owner, a schedule and a note. Never edit it; add a file for each new schema.
"""

import json
from pathlib import Path

import sqlalchemy as sa
from alembic import command, config

from orchestrator.ledger.runs import outcomes
from orchestrator.settings.config import Config
from orchestrator.store import migrate
from orchestrator.store import schema as db
from orchestrator.store.backends import backend_for
from orchestrator.store.database import Database
from tests.support.desk import Desk

WRITTEN = json.loads(Path(__file__).with_name("written_by_0001.json").read_text())


def as_released(url):
    backend = backend_for(url)
    with backend.engine.begin() as connection:
        alembic = config.Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", str(migrate.SCRIPTS))
        command.upgrade(alembic, "0001")
        for table, rows in WRITTEN.items():
            for row in rows:
                names, values = ", ".join(f'"{name}"' for name in row), ", ".join(f":{name}" for name in row)
                texts = {name: None if value is None else str(value) for name, value in row.items()}
                connection.execute(sa.text(f"INSERT INTO {table} ({names}) VALUES ({values})"), texts)
            backend.set_counter(connection, table, rows[-1]["id"])
    return backend.engine


def contents(engine):
    with engine.connect() as connection:
        return {
            table: connection.execute(sa.select(sa.table(table, *map(sa.column, rows[0]))).order_by("id")).all()
            for table, rows in WRITTEN.items()
        }


def test_the_first_schema_is_upgraded_whole_and_its_work_goes_on(new_database):
    engine = as_released(url := new_database())
    before = contents(engine)
    Database(url, Config()).close()
    assert contents(engine) == before
    engine.dispose()

    with Desk(url, money={"command": ["./pay"]}) as desk:
        assert "Bolts cost 12 ¢." in desk.say("/task prices")
        assert "Prefer metric sizes." in desk.say("/notes")
        desk.say("/approvals")
        desk.tap(desk.message("Spend $100.00?"), "Approve")
        assert isinstance(desk.spend(desk.claim("jim"), "100"), outcomes.Go)
        desk.advance("1m")
        desk.reply(desk.claim("clawdy"), "[DONE] It went on.")
        assert desk.message("running is DONE")
        desk.advance("1h")
        assert len(desk.rows(db.firings)) == 1
