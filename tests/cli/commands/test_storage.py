"""backup, restore and db copy."""

import shutil
import threading
import zipfile
from contextlib import closing

import pytest
import sqlalchemy as sa

from orchestrator.cli import client
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import Config
from orchestrator.store import copying
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from tests.servers.models import call
from tests.support.crew import eventually


def pays(amount, first=lambda: None):
    def answer(seen):
        return (
            f"[DONE] {seen.last}" if seen.step else first() or call("spend", amount=amount, payee="Acme", purpose="x")
        )

    return answer


def succeeds(crew, *arguments):
    done = crew.cli(*map(str, arguments))
    assert done.returncode == 0, done.stderr
    return done.stdout


def everything(tx):
    return {table.name: list(tx.execute(table.select().order_by(table.c.id))) for table in copying.TABLES}


def test_a_restore_does_not_repeat_a_payment_made_since_the_backup(crew, new_database, tmp_path):
    file, saved = tmp_path / "backup.zip", threading.Event()
    crew.env["CREWLINE_DATABASE_URL"] = new_database()
    crew.script("jim", pays("5.00", lambda: not saved.wait(60)))
    crew.start().owner.say("@jim [TASK:bolts] Get bolts.")
    eventually(lambda: crew.requests("jim"))
    succeeds(crew, "backup", file)
    saved.set()
    crew.tg.wait_for("bolts is DONE", "Paid $5.00")
    assert "Stop every service" in crew.cli("restore", str(file), "--replace").stderr
    crew.stop()
    assert "not empty" in crew.cli("restore", str(file)).stderr
    assert f"$5.00 to Acme, for bolts (paid, id {crew.payments[0]['id']})" in succeeds(
        crew, "restore", file, "--replace"
    )
    assert len(list(crew.home.glob("before-restore-*.zip"))) == 1
    with closing(Database(crew.env["CREWLINE_DATABASE_URL"], Config())) as database:  # rather than wait out the lease
        database.write(lambda tx: db.runs.update_all(tx, lease_until=tx.now))
    crew.start()
    crew.tg.wait_for("Paid since the backup", "$5.00 to Acme")
    crew.owner.tap(crew.tg.wait_for("Spend $5.00", "restored from a backup", button="Deny"), "Deny")
    crew.tg.wait_for("bolts is DONE", "Denied")
    assert len(crew.payments) == 1


def test_on_a_new_machine_the_files_come_back_and_an_old_button_approves_nothing(crew, tmp_path):
    (crew.workspace / ".git").mkdir()
    (crew.workspace / ".git" / "hook").touch(0o755)
    (crew.home / ".env").write_text(f"OPENAI_API_KEY={crew.models.key}\n")
    (crew.workspace / "link").symlink_to(crew.home / ".env")
    crew.script("jim", pays("100.00"))
    crew.start().owner.say("@jim [TASK:server] Renew it.")
    old = crew.tg.wait_for("Spend $100.00", button="Approve")
    button = old.keyboard[0][0]["callback_data"]
    succeeds(crew, "backup", tmp_path)
    crew.kill()
    (file,) = tmp_path.glob("crewline-*.zip")
    with zipfile.ZipFile(file) as archive:
        assert archive.namelist() == ["backup.json", "crewline.db", "crewline.toml", "workspace/.git/hook"]
    assert file.stat().st_mode & 0o777 == 0o600 and "exists already" in crew.cli("backup", str(file)).stderr

    shutil.rmtree(crew.workspace)
    for one in crew.home.glob("crewline.db*"):
        one.unlink()
    assert "1 missing files" in succeeds(crew, "restore", file)
    assert (crew.workspace / ".git" / "hook").stat().st_mode & 0o100
    crew.start()
    assert "no request" in crew.owner.tap(old, data=button).answer() and crew.payments == []
    crew.owner.tap(crew.tg.wait_for("restored from a backup", button="Approve"), "Approve")
    crew.tg.wait_for("server is DONE", "Paid $100.00")
    assert "Task 10002," in succeeds(crew, "task", "add", "more")


def test_a_damaged_backup_changes_nothing(crew, tmp_path):
    succeeds(crew, "task", "add", "count")
    succeeds(crew, "backup", file := tmp_path / "backup.zip")
    whole = file.read_bytes()
    for damaged in (whole[:-100], whole[:500] + bytes(20) + whole[520:], b""):
        file.write_bytes(damaged)
        assert "is damaged" in crew.cli("restore", str(file), "--replace").stderr
    assert "No such file" in crew.cli("restore", "none.zip").stderr and len(crew.json("task", "list")) == 1


def test_db_copy_moves_an_installation_to_postgres(crew, postgres):
    url = postgres.create_database()
    crew.script("jim", pays("100.00"))
    crew.start().owner.send_file("document", b"\x00\xff", "a.bin", "@jim [TASK:server] Renew it. 😀")
    card = crew.tg.wait_for("Spend $100.00", button="Approve")
    assert "Stop every service" in crew.cli("db", "copy", url).stderr
    crew.stop()
    before = crew.read(everything)
    assert "database in use" in crew.cli("db", "copy", f"sqlite:///{crew.home}/crewline.db").stderr
    assert f"{sum(map(len, before.values()))} rows are copied" in succeeds(crew, "db", "copy", url)
    assert url in (crew.home / ".env").read_text() and crew.read(everything) == before
    assert "was moved" in crew.cli("run", CREWLINE_DATABASE_URL=f"sqlite:///{crew.home}/crewline.db").stderr
    crew.start().owner.tap(card, "Approve")
    crew.tg.wait_for("server is DONE", "Paid $100.00")
    assert "Task 2," in succeeds(crew, "task", "add", "more")


def test_a_copy_that_differs_is_noticed_and_undone(desk, tmp_path):
    def copy(source):
        target.write(lambda tx: copying.replace(source, desk.database.backend, tx, target.backend))

    desk.start()
    with closing(Database(f"sqlite:///{tmp_path}/copy.db", Config())) as target:
        spoil = "CREATE TRIGGER spoil AFTER INSERT ON tasks BEGIN UPDATE tasks SET text = 'x'; END"
        target.write(lambda tx: tx.execute(sa.text(spoil)))
        with pytest.raises(CrewlineError, match="table tasks differs"):
            desk.read(copy)
        assert target.read(db.agents.count) == 0


@pytest.mark.parametrize("page", [0, 5])
def test_a_damaged_database_makes_way_for_a_restore(crew, tmp_path, page):
    (crew.workspace / "data").mkdir()
    (crew.workspace / "data" / "list").write_text("bolts")
    succeeds(crew, "task", "add", "count")
    succeeds(crew, "backup", file := tmp_path / "backup.zip")
    shutil.rmtree(crew.workspace / "data")
    (crew.workspace / "data").write_text("now a file")
    with (crew.home / "crewline.db").open("r+b") as database:
        database.seek(page * 4096)
        database.write(b"junk" * 1024)
    said = succeeds(crew, "restore", file, "--replace")
    assert "is damaged" in said and 'Left out: "data/list"' in said
    assert crew.task("count") and list(crew.home.glob("crewline.db.damaged-*"))


def test_a_restore_ends_no_pause(crew, tmp_path):
    succeeds(crew, "task", "add", "count")
    succeeds(crew, "backup", file := tmp_path / "backup.zip")
    succeeds(crew, "pause")
    succeeds(crew, "restore", file, "--replace")
    assert crew.json("project", "list")[0]["mode"] == "paused"


def test_an_agents_session_cannot_go_on_in_a_database_that_was_moved(crew, monkeypatch):
    for name, value in (crew.env | {"AGENT_CHAT_NAME": "ann"}).items():
        monkeypatch.setenv(name, value)
    crew.save()
    with closing((session := client.connect()).database):
        session.call("heartbeat")
        succeeds(crew, "db", "copy", "sqlite:///new.db")
        with pytest.raises(CrewlineError, match="was moved"):
            session.call("heartbeat")
    assert str(crew.home.parent / "new.db") in (crew.home / ".env").read_text()
    assert "retired by an earlier move" in crew.cli("db", "copy", f"sqlite:///{crew.home}/crewline.db").stderr


def test_a_long_copy_is_not_taken_for_a_frozen_process(postgres, desk):
    def timeout(tx):
        desk.read(lambda source: copying.replace(source, desk.database.backend, tx, database.backend))
        return tx.execute(sa.text("SHOW idle_in_transaction_session_timeout")).scalar()

    with closing(Database(postgres.create_database(), Config())) as database:
        assert database.write(timeout) == "0"


def test_a_backup_into_a_folder_that_is_not_there_yet_makes_the_folder(crew, tmp_path):
    succeeds(crew, "backup", f"{tmp_path}/saved/crew/")
    assert len(list(tmp_path.glob("saved/crew/crewline-*.zip"))) == 1
    (tmp_path / "taken").touch()
    assert "cannot be made a folder" in crew.cli("backup", f"{tmp_path}/taken/").stderr
