"""The daily backup, by the real process that writes it."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from orchestrator.ledger.upkeep import backups as record
from orchestrator.ledger.upkeep import health
from orchestrator.service import backups
from orchestrator.settings.load import load
from orchestrator.store import migrate
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.writer import Store
from tests.support.crew import eventually


def test_the_service_backs_up_keeps_seven_and_the_backup_restores(crew, other, new_database, monkeypatch):
    monkeypatch.setattr(backups, "LOOK_SECONDS", 0.05)
    crew.env["CREWLINE_DATABASE_URL"] = new_database()
    crew.script("jim", ["[DONE] Seven."])
    assert crew.cli("task", "add", "Count the bolts.").returncode == 0
    (folder := crew.home / "backups").mkdir()
    earlier = [f"daily-2020010{day}-000000.zip" for day in range(1, 9)]
    for name in (*earlier, "mine.zip"):
        (folder / name).touch()
    crew.serve()
    eventually(lambda: crew.read(record.MADE.get), 60)
    *kept, newest, mine = sorted(folder.iterdir())
    assert [one.name for one in (*kept, mine)] == [*earlier[2:], "mine.zip"] and newest.stat().st_mode & 0o077 == 0
    assert other.cli("restore", str(newest)).returncode == 0
    assert [task.text for task in other.read(db.tasks.all)] == ["Count the bolts."]


def test_one_service_a_day_does_it_and_one_that_was_cut_off_is_reported(desk):
    assert desk.write(record.begin) and not desk.write(record.begin) and not desk.read(record.failure)
    desk.now += timedelta(hours=1)
    begun = desk.write(record.begin)
    assert "The daily backup failed. It was cut off." in desk.say("/digest") and desk.read(health.failing) == []
    desk.write(record.finish, begun, None)
    desk.now += timedelta(hours=13)
    assert not desk.write(record.begin)
    desk.now += timedelta(hours=1)
    assert desk.write(record.begin) and "backup" not in desk.say("/digest")


async def test_a_failure_is_kept_with_its_cause_and_deletes_nothing(crew, monkeypatch):
    crew.config["backup"] = {"keep": 1}
    crew.save()
    settings, now = load(crew.env), datetime.now(UTC)
    (folder := crew.home / "backups").touch()
    with closing(Database(settings.database_url, settings.config, lambda: now)) as database:
        async with Store(database) as store:
            await backups.make_if_due(store, settings)
            assert "Check backup.folder. There is no earlier one." in await store.read(record.failure)
            folder.unlink(), folder.mkdir()
            (old := folder / "daily-20200101-000000.zip").touch()
            now += timedelta(hours=1)
            monkeypatch.setattr(migrate, "HEAD", "0000")
            await backups.make_if_due(store, settings)
            assert "upgraded while it ran" in await store.read(record.failure) and list(folder.iterdir()) == [old]
