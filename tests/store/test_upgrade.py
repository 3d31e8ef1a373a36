"""What an earlier release stored opens whole, and its work goes on.

Each written_by_*.json holds every row that the release with that schema wrote. Never edit one; add one per release.
0001: a finished task with its payment, a running task, a request that waits for the owner, a schedule and a note.
0002: `bolts` waits for an approval, `count` for the owner, `report` is in the middle of a model call, the outside
agent of `domain` holds a yes, and there is a schedule. home_of_0002 holds the other files of its backup.
"""

import json
import tomllib
import zipfile
from datetime import datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command, config

from orchestrator.agents import prompts, transcript
from orchestrator.ledger.runs import outcomes, runs
from orchestrator.settings.config import Config
from orchestrator.store import migrate
from orchestrator.store import schema as db
from orchestrator.store.backends import backend_for
from orchestrator.store.database import Database
from orchestrator.store.states import MessageKind
from tests.support.desk import Desk

HERE = Path(__file__).parent
WRITTEN = {schema: json.loads((HERE / f"written_by_{schema}.json").read_text()) for schema in ("0001", "0002")}
HOME = HERE / "home_of_0002"


def as_released(url, schema):
    backend = backend_for(url)
    with backend.engine.begin() as connection:
        alembic = config.Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", str(migrate.SCRIPTS))
        command.upgrade(alembic, schema)
        for table, rows in WRITTEN[schema].items():
            for row in rows:
                names, values = ", ".join(f'"{name}"' for name in row), ", ".join(f":{name}" for name in row)
                texts = {name: None if value is None else str(value) for name, value in row.items()}
                connection.execute(sa.text(f"INSERT INTO {table} ({names}) VALUES ({values})"), texts)
            backend.set_counter(connection, table, rows[-1]["id"])
    return backend.engine


def contents(engine, schema):
    with engine.connect() as connection:
        return {
            table: connection.execute(sa.select(sa.table(table, *map(sa.column, rows[0]))).order_by("id")).all()
            for table, rows in WRITTEN[schema].items()
        }


def upgraded(url, schema):
    engine = as_released(url, schema)
    before = contents(engine, schema)
    Database(url, Config()).close()
    assert contents(engine, schema) == before
    engine.dispose()
    return url


def test_the_first_schema_is_upgraded_whole_and_its_work_goes_on(new_database):
    url = upgraded(new_database(), "0001")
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


@pytest.fixture
def second(new_database):
    """The second schema, upgraded, with its own settings and at the time when it was written."""
    with Desk(upgraded(new_database(), "0002"), **tomllib.loads((HOME / "crewline.toml").read_text())) as desk:
        desk.now = datetime.fromisoformat(json.loads((HOME / "backup.json").read_text())["made_at"])
        yield desk


def test_the_second_schema_is_upgraded_whole_and_its_work_goes_on(second):
    desk = second
    desk.say("/approvals")
    desk.tap(desk.message("Spend $100.00?"), "Approve")
    paying = desk.claim("jim")
    (pending,) = desk.read(lambda tx: transcript.Transcript().caught_up(tx, runs.held(tx, paying))).pending
    assert isinstance(desk.spend(paying, "100", pending.key, purpose="bolts"), outcomes.Go)

    assert any("APPROVED: $5.00" in text for text in desk.mail("scout"))
    desk.say("/cancel domain")
    assert any("If you have not paid, do not." in text for text in desk.mail("scout"))

    desk.advance("1m")
    resumed = desk.claim("clawdy")
    ((call, result),) = desk.read(lambda tx: transcript.Transcript().caught_up(tx, runs.held(tx, resumed))).finished
    assert (call.name, result.text) == ("write_file", "Wrote 20 bytes.")
    assert "how far are you?" in desk.news(resumed)
    desk.reply(resumed, "[DONE] It went on.")
    assert desk.task("report").result == "It went on."

    desk.say("/retry count")
    retried = desk.claim("clawdy")
    opening = desk.read(lambda tx: prompts.opening(tx, runs.held(tx, retried)))
    assert "The last checkpoint:\njim: [STATUS:count] Counted 40 of 90 shelves." in opening
    assert "The key is under the mat." in opening

    desk.advance("1h")
    assert len(desk.rows(db.firings)) == 1


def test_old_messages_get_their_kind_from_text_and_sender(second):
    kinds = {message.text[:22]: message.kind for message in second.rows(db.messages) if message.room != "direct"}
    assert kinds["[TASK:bolts] Get bolts"] is MessageKind.TASK
    assert kinds["[ACK:bolts]"] is MessageKind.ACK
    assert kinds["[STATUS:count] Counted"] is MessageKind.CHECKPOINT
    assert kinds["[RETRY:count] The key "] is MessageKind.HINT
    assert kinds["APPROVED: $5.00, by sc"] is MessageKind.YES
    assert kinds["[STATUS:report] how fa"] is MessageKind.PLAIN  # the owner's
    assert [request.by_tag for request in second.rows(db.approvals)] == [False, True]


def test_a_backup_of_the_second_schema_restores(crew, new_database, tmp_path):
    as_released(f"sqlite:///{tmp_path}/old.db", "0002").dispose()
    with zipfile.ZipFile(tmp_path / "backup.zip", "w") as backup:
        backup.write(tmp_path / "old.db", "crewline.db")
        for path in filter(Path.is_file, HOME.rglob("*")):
            backup.write(path, path.relative_to(HOME))
    crew.env["CREWLINE_DATABASE_URL"] = new_database()
    done = crew.cli("restore", str(tmp_path / "backup.zip"))
    assert done.returncode == 0, done.stderr
    assert [task.name for task in crew.read(db.tasks.all)] == ["bolts", "count", "domain", "report"]
    assert (crew.workspace / "report.md").read_text() == "Half of the report.\n"
