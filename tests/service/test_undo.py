"""Seeing and taking back what a task changed in the plain workspace."""

import asyncio
import errno
import os

import pytest

from orchestrator.agents.host import mirror, writers
from orchestrator.ledger.journal import file_changes
from orchestrator.ledger.owner import changes, repos, undo, work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import shared_files
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.service import undos
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store import workspace
from orchestrator.store.history import index
from orchestrator.store.writer import Store
from tests.support.desk import OWNER, TEAM
from tests.support.skills import write_tree

ASKER = Asker(OWNER, "default")


class Office:
    """Tasks whose steps the test makes by hand."""

    def __init__(self, desk, store, settings):
        self.desk, self.store, self.settings, self.root, self.claims = desk, store, settings, settings.workspace, {}

    def step(self, name="job", agent="jim", path=None):
        if name not in self.claims:
            self.claims[name] = self.desk.start(name, agent)
        return writers.step(self.store, self.settings, self.desk.read(runs.held, self.claims[name]), path)

    def put(self, **tree):
        write_tree(self.root, tree)

    def close(self, name="job"):
        self.desk.reply(self.claims[name], "[DONE] It is done.")

    def listed(self, name="job"):
        return {one.path: f"{one.change} {one.standing}" for one in self.desk.read(work.show_task, ASKER, name).files}

    def details(self, name="job"):
        self.desk.tap(self.desk.messages(f"{name} · ")[0], "Details")
        return self.desk.chat[-1]

    def serve(self):
        while plan := self.desk.read(undo.next_plan):
            self.desk.write(undo.finish, plan, undos.carry_out(self.desk.database, self.settings, plan))
        return self.desk.chat[-1].text

    def undo(self, name="job"):
        self.desk.write(undo.undo_task, ASKER, name)
        return self.serve()

    def tree(self, under=""):
        top = next(self.root.glob(under)) if under else self.root
        files = (one for one in top.rglob("*") if one.is_file())
        return {
            at: one.read_text()
            for one in files
            if not (at := str(one.relative_to(top))).startswith((index.UNDONE, ".crewline"))
        }


@pytest.fixture
async def office(desk, tmp_path):
    settings = load({"CREWLINE_HOME": str(tmp_path), "OPENAI_API_KEY": "the-models-key"})
    settings.workspace.mkdir()
    async with Store(desk.database) as store:
        yield Office(desk, store, settings)


async def test_undo_puts_everything_back_once_and_keeps_what_it_replaces(office, desk):
    write_tree(office.root, before := {"a": "1\n", ".b": "2", "dir/c": "3", "d": "4", "same": "5"})
    (office.root / ".b").chmod(0o600)
    async with office.step():
        for gone in (".b", "dir/c", "d"):
            (office.root / gone).unlink()
        (office.root / "dir").rmdir()
        write_tree(office.root, {"a": "one\n", "dir": "file", "d/e": "in a folder", "same": "5", "scratch": "x"})
    async with office.step():
        office.put(a="uno\n")
        (office.root / "scratch").unlink()
    assert "Undo" not in "".join(office.details().buttons)
    office.close()
    card = office.details()
    assert "Files changed\ndeleted: .b\nchanged: a\ndeleted: d\nadded: d/e\nadded: dir\ndeleted: dir/c" in card.text
    assert "Only an owner" in desk.tap(card, "Undo", Sender("Member (3)", Rank.MEMBER))
    assert "Taking back" in desk.tap(card, "Undo")
    assert "already" in desk.tap(card, "Undo")
    assert "Left" not in office.serve()
    assert (office.tree(), (office.root / ".b").stat().st_mode & 0o777) == (before, 0o600)
    assert office.tree(".undone/*") == {"a": "uno\n", "dir": "file", "d/e": "in a folder"}

    office.put(a="uno\n")
    assert "undone already" in desk.tap(card, "Undo")
    assert (len(desk.messages("↩️ Undo of job")), office.listed()["a"]) == (1, "changed undone")


async def test_what_the_owner_and_later_tasks_change_is_left_and_listed(office):
    office.put(own="0", between="0", after="0", later="0", theirs="0")
    async with office.step():
        office.put(own="1", between="1", after="1", later="1")
    office.put(between="owner's", theirs="owner's")
    async with office.step():
        office.put(between="1")
    office.close()
    office.put(after="owner's")
    async with office.step("next"):
        office.put(later="2")
    office.close("next")
    said = office.undo()
    assert office.tree() == {"own": "0", "between": "1", "after": "owner's", "later": "2", "theirs": "owner's"}
    assert "between: somebody else changed it in between" in said
    assert "after: it has changed since" in said
    assert "later: next has changed it since" in said
    assert "theirs" not in said
    office.undo("next")
    office.undo()
    assert office.tree()["later"] == "0"


async def test_the_lead_proposes_an_undo_that_only_a_tap_begins(office, desk):
    async with office.step():
        office.put(a="1")
    office.close()
    desk.write(changes.propose, ASKER, changes.Change(undo.undo_task.name, {"name": "job"}))
    assert desk.read(undo.next_plan) is None
    desk.tap(desk.message("Take back the file changes of job?", "added: a"), "Approve")
    office.serve()
    assert office.tree() == {}


async def test_only_what_changes_while_two_commands_run_is_in_doubt(office):
    async with office.step("one"):
        office.put(first="1")
        async with office.step("two", "clawdy"):
            office.put(either="?")
        async with office.step("two", path="./x/../written"):
            office.put(written="2", meanwhile="1")
        write_tree(office.root, {"uploads/sent.pdf": "?", "tool-output/1.txt": "x", "node_modules/a/b.js": "x"})
    assert office.listed("one") == {
        "first": "added own",
        "meanwhile": "added own",
        "either": "added unsure",
        "uploads/sent.pdf": "added unsure",
    }
    assert office.listed("two") == {"either": "added unsure", "written": "added own"}
    office.close("one")
    assert "either: it may be somebody else's change" in office.undo("one")
    assert {"either", "written", "uploads/sent.pdf"} < set(office.tree())


async def test_what_one_of_its_subtasks_did_is_surely_the_jobs(office, desk):
    desk.configure(agents=TEAM | {"ann": TEAM["jim"]})
    desk.reply(desk.start(), "@clawdy [TASK:left] Go left.\n@ann [TASK:right] Go right.")
    office.claims = {"left": desk.claim("clawdy"), "right": desk.claim("ann")}
    async with office.step("left"), office.step("right"):
        office.put(map="x")
    assert (office.listed("left"), office.listed()) == ({"map": "added unsure"}, {"map": "added own"})
    desk.say("/cancel job")
    office.undo()
    assert office.tree() == {}


async def test_a_file_from_another_machine_is_not_the_tasks(office, desk):
    desk.configure(workspace={"sync": True})
    async with office.step():
        desk.write(shared_files.offer, db.File(project="default", path="theirs", digest="d", content=b"x"), "")
        await mirror.sync(office.store, office.settings.under(desk.database.config))
    assert (office.tree(), office.listed()) == ({"theirs": "x"}, {})


async def test_a_stopped_step_still_lists_its_files_and_a_killed_one_does_with_doubt(office, monkeypatch):
    written = asyncio.Event()

    async def step():
        async with office.step():
            office.put(stopped="1")
            written.set()
            await asyncio.Event().wait()

    running = asyncio.create_task(step())
    await written.wait()
    running.cancel()
    await asyncio.wait([running])
    with monkeypatch.context() as killed:
        killed.setattr(writers, "_end", lambda *_: None)
        async with office.step():
            office.put(killed="?")
    async with office.step("two", "clawdy", path="other"):
        office.put(other="2")
    office.put(owners="3")
    async with office.step():
        pass
    assert office.listed() == {"stopped": "added own", "killed": "added unsure"}


@pytest.mark.parametrize(("function", "calls"), [("move", 1), ("write_bytes", 0), ("write_bytes", 1)])
async def test_an_undo_that_is_killed_goes_on(office, monkeypatch, function, calls):
    office.put(a="0", b="0")
    async with office.step():
        office.put(a="1", b="1", c="1")
    office.close()
    with monkeypatch.context() as killed:  # another task's command dies with the service
        killed.setattr(writers, "_end", lambda *_: None)
        async with office.step("other", "clawdy"):
            pass
    real, left = getattr(workspace, function), iter(range(calls))

    def dying(*arguments, **options):
        if next(left, None) is None:
            raise SystemExit
        return real(*arguments, **options)

    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(writers, "_is_alive", lambda file: file.suffix == ".step")
        killed.setattr(workspace, function, dying)
        office.undo()
    async with office.step("other"):
        pass
    assert "Left" not in office.serve()
    assert (office.tree(), office.tree(".undone/*")) == ({"a": "0", "b": "0"}, {"a": "1", "b": "1", "c": "1"})
    assert office.listed("other") == {}


async def test_a_file_that_cannot_be_put_back_stays_and_can_be_undone_later(office, monkeypatch):
    office.put(a="0")
    async with office.step():
        office.put(a="1")
    office.close()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full)
        assert "No space left" in office.undo()
    assert office.tree() == {"a": "1"}
    office.undo()
    assert office.tree() == {"a": "0"}


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_BYTES"])
async def test_a_moved_file_of_which_no_version_is_kept_is_moved_back(office, desk, monkeypatch, limit):
    monkeypatch.setattr(index, limit, 5)
    office.put(film="too large")
    async with office.step():
        (office.root / "tidy").mkdir()
        (office.root / "film").rename(office.root / "tidy/film")
    office.close()
    desk.write(undo.undo_task, ASKER, "job")
    undos.carry_out(desk.database, office.settings, desk.read(undo.next_plan))  # then a crash
    assert "Left" not in office.serve()
    assert office.tree() == {"film": "too large"}


@pytest.mark.parametrize("moves", [["a c"], ["b d", "a b"], ["a d", "b a"]], ids=str)
async def test_such_a_file_also_moves_back_from_another_files_place(office, monkeypatch, moves):
    monkeypatch.setattr(index, "MAX_FILE_BYTES", 5)
    office.put(**(before := {"a": "too large", "b": "also too large", "c": "small"}))
    async with office.step():
        for source, target in map(str.split, moves):
            (office.root / source).rename(office.root / target)
    office.close()
    assert "Left" not in office.undo()
    assert office.tree() == before


async def test_large_files_and_links_are_listed_and_never_lost_or_followed(office, monkeypatch, tmp_path):
    monkeypatch.setattr(index, "MAX_FILE_BYTES", 5)
    outside = write_tree(tmp_path / "outside", {"f": "1"})
    write_tree(office.root, {"large": "too large", "target": "0", "dir/f": "0"})
    async with office.step():
        write_tree(office.root, {"large": "larger still", "new": "too large", "dir/f": "1", os.fsdecode(b"\xff"): "x"})
        (office.root / "link").symlink_to("target")
        (office.root / "out").symlink_to(outside)
        os.mkfifo(office.root / "pipe")
    office.close()
    (office.root / "dir").rename(office.root / "moved")
    (office.root / "dir").symlink_to(outside)
    assert set(office.listed()) == {"large", "new", "link", "out", "dir/f"}
    assert "large: its earlier version was not kept" in office.undo()
    assert office.tree() == {"large": "larger still", "target": "0", "moved/f": "1", os.fsdecode(b"\xff"): "x"}
    assert (office.tree(".undone/*")["new"], (outside / "f").read_text()) == ("too large", "1")


async def test_a_step_reads_only_the_files_that_it_changed(office, monkeypatch):
    monkeypatch.setattr(index, "SETTLED_NS", -(10**9))
    write_tree(office.root, {f"{n % 30}/{n}": str(n) for n in range(1000)})
    async with office.step():
        pass
    real, read = workspace.read_bytes, []
    monkeypatch.setattr(workspace, "read_bytes", lambda root, path, limit: read.append(path) or real(root, path, limit))
    async with office.step():
        write_tree(office.root, {"7/7": "seven"})
    assert (read, office.listed()) == (["7/7"], {"7/7": "changed own"})


@pytest.mark.parametrize("fault", ["many", "damaged"])
async def test_a_fault_costs_the_list_and_not_the_step(office, monkeypatch, fault):
    office.put(a="0", b="0")
    if fault == "many":
        monkeypatch.setattr(index, "MAX_FILES", 1)
    else:
        write_tree(index.folder_of(office.settings), {"versions.db": "no database " * 20})
    async with office.step():
        office.put(a="1")
    assert office.listed() == {}
    assert "Some changed files may not be listed" in office.details().text


async def test_old_changes_and_their_versions_are_forgotten(office, desk):
    office.put(a="0")
    async with office.step():
        office.put(a="1")
    office.close()
    desk.now += file_changes.KEPT_FOR * 2
    async with office.step("new"):
        office.put(a="2")
    os.utime(index.folder_of(office.settings) / "tidied", (0, 0))
    async with office.step("new"):
        pass
    with index.opened(office.settings) as kept:
        assert sorted(kept._sql("SELECT content FROM contents")) == [(b"1",), (b"2",)]
    assert (office.listed(), office.listed("new")) == ({}, {"a": "changed own"})


async def test_the_diff_has_only_the_tasks_own_lines_and_no_secret(office, desk):
    office.put(a="one\n", picture=b"\0\1")
    async with office.step():
        office.put(a="one\ntwo\n", key="the-models-key", picture=b"\0\2")
    office.put(a="one\ntwo\nowner's\n")
    async with office.step():
        office.put(a="one\ntwo\nowner's\nthree\n")
    shown = desk.read(repos.show_diff, ASKER, "job")(office.settings)
    added = [line for line in shown.diff.split("\n") if line.startswith("+") and not line.startswith("+++")]
    assert added == ["+two", "+three", "+[secret]"]
    assert "a/picture and b/picture differ" in shown.diff
    assert "changed: a (others changed it in between)" in shown.summary
