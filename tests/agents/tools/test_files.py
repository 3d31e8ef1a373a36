import os
import re

import pytest

from orchestrator.agents.tools.documents import paging
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store import workspace

SECRET = "plum-orchard-77"
WITH_SECRET = {"jim": {"env": ["SHOP"]}, "variables": {"SHOP": SECRET}}


async def test_write_edit_list_search_and_read(bench):
    await bench.start()
    await bench.ok("write_file", path="lists/a.csv", content="bolts,12\nnuts,12\n")
    await bench.ok("write_file", path=".git/b.csv", content="nuts")
    assert "occurs 2 times" in await bench.error("edit_file", path="lists/a.csv", old="12", new="13")
    assert "not in the file" in await bench.error("edit_file", path="lists/a.csv", old="", new="13")
    await bench.ok("edit_file", path="lists/a.csv", old="nuts,12", new="nuts,9")
    await bench.ok("edit_file", path="lists/a.csv", old=",", new=";", everywhere=True)
    assert await bench.ok("list_files") == ".git/\nlists/\nlists/a.csv (16 bytes)"
    assert await bench.ok("list_files", pattern="**/a.*") == "lists/a.csv (16 bytes)"
    assert await bench.ok("search_files", text="NUTS") == "lists/a.csv:2: nuts;9"
    assert await bench.ok("search_files", text="bolts", path="lists/a.csv") == "lists/a.csv:1: bolts;12"
    assert await bench.ok("search_files", text="nuts", pattern="*.txt") == "Nothing was found."
    assert await bench.ok("read_file", path=str(bench.workspace / "lists/a.csv"), line=2) == "nuts;9\n"
    assert "The file ends" in await bench.ok("read_file", path="lists/a.csv", line=10**30)
    assert 'no file "b.csv"' in await bench.error("read_file", path="b.csv")


async def test_no_tool_has_a_way_out(bench):
    await bench.start()
    (outside := bench.home / "private.txt").write_text("private")
    (bench.workspace / "link").symlink_to(outside)
    (bench.workspace / "up").symlink_to(bench.home)
    (bench.workspace / "dangling").symlink_to(bench.home / "new.txt")
    calls = {"write_file": {"content": "x"}, "edit_file": {"old": "p", "new": "x"}, "search_files": {"text": "p"}}
    for path in ("../private.txt", str(outside), "link", "up/private.txt", "dangling", "a/../../workspace2/x"):
        for tool in ("read_file", "list_files", "send_file", *calls):
            assert "outside the workspace" in await bench.error(tool, path=path, **calls.get(tool, {}))
    assert "private" not in await bench.ok("list_files")
    assert await bench.ok("search_files", text="private") == "Nothing was found."
    assert outside.read_text() == "private" and not (bench.home / "new.txt").exists()


@pytest.mark.parametrize("swapped", ["a", "a/file"])
@pytest.mark.parametrize("act", [workspace.read_bytes, lambda *where: workspace.write_bytes(*where, b"x")])
def test_a_link_swapped_in_after_the_check_leads_nowhere(tmp_path, monkeypatch, swapped, act):
    for side in ("in", "out"):
        (tmp_path / side / "a").mkdir(parents=True)
        (tmp_path / side / "a/file").write_text(side)
    check = workspace._parts

    def check_then_swap(root, path):
        parts = check(root, path)
        (root / swapped).rename(root / "moved")
        (root / swapped).symlink_to(tmp_path / "out" / swapped)
        return parts

    monkeypatch.setattr(workspace, "_parts", check_then_swap)
    with pytest.raises(CrewlineError):
        act(tmp_path / "in", "a/file")
    assert (tmp_path / "out/a/file").read_text() == "out"


async def test_odd_files_and_paths_are_plain_errors(bench):
    await bench.start()
    os.mkfifo(bench.workspace / "pipe")
    (bench.workspace / "loop").symlink_to("loop")
    (bench.workspace / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (bench.workspace / os.fsdecode(b"caf\xe9")).write_text("menu")
    for path in ("pipe", "pipe/x", "loop", "", ".", "a\0b", "\ud800", "x" * 300, "x/" * 600):
        assert "unexpectedly" not in await bench.error("read_file", path=path)
        assert "unexpectedly" not in await bench.error("write_file", path=path, content="x")
    assert "binary file of 16 bytes" in await bench.error("read_file", path="photo.png")
    assert await bench.ok("search_files", text="menu") == "caf?:1: menu"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
async def test_a_windows_file_is_read_plainly_and_edited_in_its_own_form(bench, encoding):
    await bench.start()
    (file := bench.workspace / "a.csv").write_bytes("Käse;3 €\r\nBrot;2 €\r\n".encode(encoding))
    guess, _, text = (await bench.ok("read_file", path="a.csv")).rpartition("]\n")
    assert text == "Käse;3 €\nBrot;2 €\n" and ("cp1252, which is a guess" in guess) == (encoding == "cp1252")
    await bench.ok("edit_file", path="a.csv", old="3 €\nBrot", new="4 €\nÖl")
    assert file.read_bytes() == "Käse;4 €\r\nÖl;2 €\r\n".encode(encoding)


def test_a_failed_write_keeps_the_old_file_and_a_good_one_its_mode(tmp_path, monkeypatch):
    (file := tmp_path / "run.sh").touch(0o700)
    workspace.write_bytes(tmp_path, "run.sh", b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CrewlineError, match="No space left"):
        workspace.write_bytes(tmp_path, "run.sh", b"new")
    assert (file.read_text(), file.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("old", 0o700, [file])


async def test_pages_add_up_to_the_file_and_cannot_split_a_secret(bench):
    await bench.start(**WITH_SECRET)
    (bench.workspace / "long").write_text(text := "x" * (paging.PAGE - 5) + SECRET + "\nrow" * 10_000)
    read, offset = "", 0
    while more := re.search(
        r"\n\[.*offset=(\d+)\.\]$", page := await bench.ok("read_file", path="long", offset=offset)
    ):
        read, offset = read + page[: more.start()], int(more[1])
    assert offset and read + page == text.replace(SECRET, "[secret]")
    assert await bench.ok("search_files", text=SECRET[:6]) == "Nothing was found."
    assert (await bench.ok("search_files", text="row")).endswith("Narrow the path or the pattern.]")


async def test_a_file_is_sent_once_and_without_secrets(bench):
    await bench.start(**WITH_SECRET)
    (bench.workspace / "a.txt").write_bytes(f"key {SECRET}\r\n".encode("utf-16"))
    (bench.workspace / "b.bin").write_bytes(b"\0\1\2" + SECRET.encode())
    (bench.workspace / "c.bin").write_bytes(bytes(range(256)))
    (bench.workspace / "empty").touch()
    with (bench.workspace / "huge").open("wb") as huge:
        huge.truncate(50_000_001)
    await bench.ok("send_file", path="a.txt", caption=f"Has {SECRET}")
    await bench.ok("send_file", path="c.bin")
    for path, why in (("b.bin", "holds a secret"), ("empty", "is empty"), ("huge", "limit is 50,000,000")):
        assert why in await bench.error("send_file", path=path)
    sent = [(file.name, file.content) for file in bench.desk.rows(db.attachments)]
    assert sent == [("a.txt", "key [secret]\r\n".encode("utf-16")), ("c.bin", bytes(range(256)))]
    bench.desk.say("/cancel job")
    assert bench.desk.message("jim sends a.txt", "Has [secret]")
