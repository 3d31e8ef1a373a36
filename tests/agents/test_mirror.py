"""A workspace on two machines."""

import os
import shutil

import pytest

from orchestrator.agents import mirror
from orchestrator.ledger import health
from orchestrator.settings.load import load
from orchestrator.store import schema as db


class Machine:
    def __init__(self, desk, home):
        self._desk, self._settings = desk, load({"CREWLINE_HOME": str(home)})
        self.root = self._settings.workspace
        self.root.mkdir(parents=True)

    def sync(self, **files):
        """Write these files, or with None delete them, and sync. Returns what is there afterwards."""
        for name, text in files.items():
            (self.root / name).unlink() if text is None else (self.root / name).write_text(text)
        mirror._sync(self._desk.database, self._settings)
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
    a, b = machines
    a.sync(one="1"), b.sync()
    shutil.rmtree(b.root)
    assert b.sync() == {"one": "1"}
    desk.write(db.files.delete)
    assert a.sync() == b.sync() == {"one": "1"} and len(desk.rows(db.files)) == 1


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
    assert '"large" has 11 bytes' in "".join(desk.read(health.faults).values())
    assert b.sync() == {} and (secret / "key").read_text() == "secret"
    assert [file.content for file in desk.rows(db.files)] == [b"planted"]
