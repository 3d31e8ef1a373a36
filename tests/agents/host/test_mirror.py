"""A workspace on two machines."""

import os
import shutil

import pytest

from orchestrator.agents.host import agreed, mirror
from orchestrator.ledger.upkeep import restoring
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from tests.support.desk import TEAM


class Machine:
    def __init__(self, desk, home):
        self._desk, self._settings = desk, load({"CREWLINE_HOME": str(home)})
        self.root = self._settings.workspace
        self.root.mkdir(parents=True)

    def sync(self, only=None, **files):
        """Write these files, or with None delete them, and sync. Returns what is there afterwards."""
        for name, text in files.items():
            (self.root / name).unlink() if text is None else (self.root / name).write_text(text)
        mirror._sync(self._desk.database, self._settings, only)
        return {file.name: file.read_text() for file in self.root.iterdir() if file.is_file()}


@pytest.fixture
def machines(desk, tmp_path):
    return Machine(desk, tmp_path / "a"), Machine(desk, tmp_path / "b")


def test_files_changes_and_deletions_travel(machines):
    a, b = machines
    (a.root / "run").touch(0o755)
    a.sync(one="1", two="2")
    assert b.sync() == {"one": "1", "two": "2", "run": ""} and os.access(b.root / "run", os.X_OK)
    b.sync(one="I", two=None, run=None)
    assert a.sync() == b.sync() == {"one": "I"}
    a.sync(two="again")
    assert b.sync() == {"one": "I", "two": "again"}


def test_a_conflict_keeps_both_and_a_change_beats_a_deletion(machines):
    a, b = machines
    a.sync(plan="0", kept="0", also="0"), b.sync()
    a.sync(plan="a", kept="changed", also=None)
    b.sync(plan="b", kept=None, also="changed")
    expected = {"plan": "b", "plan.conflict-ca978112": "a", "kept": "changed", "also": "changed"}
    assert a.sync() == b.sync() == expected


def test_a_wiped_workspace_or_database_is_filled_anew(desk, machines):
    desk.configure(agents={"jim": TEAM["jim"], "ann": TEAM["jim"] | {"project": "shop"}})
    a, b = machines
    a.sync(one="1"), b.sync()
    shutil.rmtree(b.root)
    assert b.sync() == {"one": "1"}
    desk.write(db.files.delete)
    desk.write(db.files.add, db.File(project="shop", path="its", digest="d", content=b""))  # which was refilled first
    assert a.sync() == {"one": "1"} and len(desk.rows(db.files)) == 2
    assert b.sync() == {"one": "1"} and len(desk.rows(db.files)) == 2


def test_links_stay_behind_and_lead_nowhere_and_a_large_file_is_named(desk, machines, tmp_path, monkeypatch):
    a, b = machines
    monkeypatch.setattr(mirror, "MAX_BYTES", 10)
    (secret := tmp_path / "outside").mkdir()
    (secret / "key").write_text("secret")
    (a.root / "link").symlink_to(secret / "key")
    (a.root / "folder").mkdir()
    (a.root / "folder" / "key").write_text("planted")
    (b.root / "folder").symlink_to(secret)
    a.sync(large="x" * 11)
    a.sync()
    assert len(desk.messages("is not wholly synced", '"large" has 11 bytes')) == 1
    assert b.sync() == {} and (secret / "key").read_text() == "secret"
    assert [file.content for file in desk.rows(db.files)] == [b"planted"]


def test_a_file_from_a_backup_does_not_replace_a_newer_one_unseen(desk, machines):
    a, b = machines
    b.sync(report="a week of work"), a.sync()
    shutil.rmtree(a.root / ".crewline")
    desk.write(restoring.take_precautions, desk.now)
    a.sync(report="from the backup"), b.sync()
    assert sorted(b.sync().values()) == ["a week of work", "from the backup"]


def test_a_file_can_become_a_folder_and_back_and_its_mode_travels(machines):
    a, b = machines
    a.sync(out="a file"), b.sync()
    (a.root / "out").unlink()
    (a.root / "out" / "deep").mkdir(parents=True)
    a.sync(**{"out/deep/result": "42"}), b.sync()
    assert (b.root / "out/deep/result").read_text() == "42"
    shutil.rmtree(a.root / "out")
    a.sync(out="a file again")
    assert b.sync() == {"out": "a file again"}
    for mode in (0o744, 0o644):
        (a.root / "out").chmod(mode)
        a.sync(), b.sync()
        assert (b.root / "out").stat().st_mode & 0o100 == mode & 0o100


def test_a_step_that_names_its_file_looks_at_no_other_and_a_restart_forgets_nothing(desk, machines, monkeypatch):
    a, b = machines
    monkeypatch.setattr(agreed, "MOST_LATEST", 3)
    a.sync(**{f"file{number}": "0" for number in range(6)}), b.sync(), b.sync(file0="from b"), a.sync(file1="1")
    b.sync(file2="from b")
    with monkeypatch.context() as patch:
        looked_at, settle = [], mirror._settle
        patch.setattr(mirror, "_settle", lambda *given: looked_at.append(given[2]) or settle(*given))
        assert a.sync(only=["file3"], file3="from a", file4="unnoticed")["file2"] == "from b"
    assert "file3" in looked_at and not {"file4", "file5"} & {*looked_at}
    mirror._known.clear()
    b.sync(file1=None, file0="again")
    expected = {"file0": "again", "file2": "from b", "file3": "from a", "file4": "unnoticed", "file5": "0"}
    assert a.sync() == b.sync() == expected
