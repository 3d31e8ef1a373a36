"""Getting skills from a folder, a zip, Git and the chat."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from orchestrator.chat import intake
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import skills
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.protocol.errors import CrewlineError
from orchestrator.service import archive
from orchestrator.service.skills import changes, sources
from orchestrator.settings.skills import library, packages
from orchestrator.store.writer import Store
from tests.servers.serving import serving
from tests.support.crew import toml
from tests.support.desk import OWNER, TEAM
from tests.support.homes import KEYS, home_with
from tests.support.skills import skill_text, write_tree

SET = {
    "README.md": "Two skills.",
    "skills/office/Sums/skill.md": skill_text("sums"),
    "skills/office/Sums/scripts/add.sh": "#!/bin/sh\necho 3\n",
    "skills/office/Sums/template/SKILL.md": skill_text("inner"),
    "skills/notes/SKILL.md": "---\ndescription: Takes notes.\n---\nWrite.",
    "skills/broken/SKILL.md": "---\nname: broken\n",
}


@pytest.fixture
def files(tmp_path):
    return home_with(tmp_path, toml({"agents": TEAM}))


@pytest.fixture
def settings(files):
    return files.last_good


def zipped(tree):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in tree.items():
            archive.writestr(name, content)
    return data.getvalue()


def committed(folder):
    for command in ("init -q -b main", "add .", "-c user.name=a -c user.email=a@b commit -qm skills"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return folder


async def add(settings, source, only=(), replace=()):
    picked = await sources.from_anywhere(settings, str(source), only)
    packages.install(settings, picked.packages, replace)
    return picked


def names(settings):
    return [one.name for one in library.installed(settings)]


@pytest.mark.parametrize("kind", ["folder", "zip", "windows zip", "git"])
async def test_each_kind_of_source_gives_the_same_skills(settings, tmp_path, kind):
    source = write_tree(tmp_path / "set", SET | {".gitattributes": "*.sh export-ignore"})
    if kind == "git":
        source = committed(source).as_uri()
    elif kind != "folder":
        tree = SET | {"__MACOSX/skills/x/SKILL.md": "junk"}
        tree = {name.replace("/", "\\" if "windows" in kind else "/"): text for name, text in tree.items()}
        (source := tmp_path / "set.zip").write_bytes(zipped(tree))
    picked = await add(settings, source)
    assert names(settings) == ["notes", "sums"]
    assert list(library.files(library.find(settings, "Sums"))) == ["SKILL.md", "scripts/add.sh", "template/SKILL.md"]
    assert os.access(settings.home / "skills/sums/scripts/add.sh", os.X_OK)
    assert picked.left_out == ["skills/broken/SKILL.md: Its front matter does not end. Add a line of --- below it."]


async def test_a_folders_address_in_a_browser_gets_just_that_folder(settings, tmp_path):
    committed(write_tree(tmp_path / "ann/set", SET))

    class Git(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            env = {"GIT_PROJECT_ROOT": str(tmp_path), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path, "PATH": os.defpath}
            env |= {
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
            }
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            answer = subprocess.run(
                ["git", "http-backend"], input=body, env=env, capture_output=True, check=False
            ).stdout
            self.wfile.write(
                (b"HTTP/1.0 404 No\r\n" if answer.startswith(b"Status") else b"HTTP/1.0 200 OK\r\n") + answer
            )

        do_POST = do_GET

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Git)) as server:
        await add(settings, f"http://127.0.0.1:{server.server_port}/ann/set/tree/main/skills/notes")
        for added in ("?tab=readme-ov-file", "#readme"):
            await add(settings, f"http://127.0.0.1:{server.server_port}/ann/set{added}", only=["notes"])
        with pytest.raises(CrewlineError, match="Git could not get it"):
            await add(settings, f"http://127.0.0.1:{server.server_port}/ann/none")
    assert names(settings) == ["notes"]


@pytest.mark.parametrize("git", [False, True])
async def test_a_link_brings_nothing_along(settings, tmp_path, git):
    (settings.home / ".env").write_text("KEY=very-secret")
    source = write_tree(tmp_path / "one", {"SKILL.md": skill_text("one")})
    (source / "key").symlink_to(settings.home / ".env")
    picked = await add(settings, committed(source).as_uri() if git else source)
    assert list(library.files(library.find(settings, "one"))) == ["SKILL.md"]
    assert "one/key: It is a link" in picked.left_out[0]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (zipped({"a/SKILL.md": skill_text("a"), "a/../../../x": "x"}), "leads out of its folder"),
        (zipped({"a/SKILL.md": skill_text("a"), "a/zeros": bytes(2000)}), "are added at once"),
        (zipped({"notes.txt": "x"}), "holds no SKILL.md"),
        (zipped(SET)[:-30], "damaged"),
    ],
    ids=["escape", "large", "none", "cut"],
)
async def test_a_bad_zip_adds_nothing(settings, tmp_path, monkeypatch, content, said):
    monkeypatch.setattr(packages, "MAX_BYTES", 1000)
    (tmp_path / "bad.zip").write_bytes(content)
    with pytest.raises(CrewlineError, match=said):
        await add(settings, tmp_path / "bad.zip")
    assert names(settings) == []


async def test_a_skill_is_replaced_only_on_request_and_the_old_is_kept(settings, tmp_path):
    source = write_tree(tmp_path / "set", SET)
    await add(settings, source, only=["sums"])
    await add(settings, source, only=["sums"])
    write_tree(source, {"skills/office/Sums/skill.md": skill_text("sums", "Newer.")})
    with pytest.raises(packages.Taken):
        await add(settings, source)
    assert names(settings) == ["sums"]
    await add(settings, source, replace=["sums"])
    assert library.find(settings, "sums").description == "Newer."
    assert [one.read_text() for one in settings.home.glob("old-skills/*/SKILL.md")] == [skill_text("sums")]


def test_one_bad_folder_costs_no_other_skill(settings, tmp_path):
    tree = {"good/SKILL.md": skill_text("other-name"), "empty/x": "", "set/deep/SKILL.md": "x", "README.md": "x"}
    root = write_tree(library.root(settings), tree)
    (root / "linked").symlink_to(write_tree(tmp_path / "shared", {"SKILL.md": skill_text("linked")}))
    (root / "theirs").symlink_to(write_tree(settings.workspace / "theirs", {"SKILL.md": skill_text("theirs")}))
    (root / "dangling").symlink_to(tmp_path / "gone")
    faults = {one.name: one.fault.partition(".")[0] for one in library.installed(settings)}
    assert faults == {
        "dangling": "It cannot be read (No such file or directory)",
        "empty": "It has no SKILL",
        "good": "",
        "linked": "",
        "set": "Its skills lie too deep",
        "theirs": "It is a link to where agents can write",
    }
    assert library.find(settings, "set-of-mine:other-name").name == "good"
    assert library.shown_in_sandbox(settings) == [root, tmp_path / "shared"]


@pytest.fixture
def serve(desk, files):
    """Does what waits, as the service does."""
    desk.database.files = files

    async def serve():
        async with Store(desk.database) as store:
            while change := await store.read(skills.next_for):
                await changes.make(store, files.last_good, change)

    return serve


async def test_a_typed_skill_is_written_only_after_an_owners_tap(desk, serve, settings):
    member = Sender("Member (3)", Rank.MEMBER)
    typed = "/skills add Weekly: when asked for the report\n1. Count.\n2. Send."
    assert "Only an owner" in desk.say(typed, sender=member)
    desk.say(typed)
    card = desk.message("Add the skill weekly?")
    desk.tap(card, "Approve", member)
    await serve()
    assert names(settings) == []
    desk.tap(card, "Approve")
    desk.tap(card, "Approve")
    await serve()
    shown = [line.removeprefix("  │ ") for line in card.text.split("\n") if line.startswith("  │")]
    assert (settings.home / "skills/weekly/SKILL.md").read_text() == "\n".join(shown) + "\n"
    assert desk.message("✅ Add the skill weekly", "Agents can use it now.")
    assert "• weekly: when asked for the report" in desk.say("/skills", sender=member)

    desk.say("/skills remove weekly")
    desk.tap(desk.message("Remove the skill weekly?"), "Approve")
    await serve()
    assert names(settings) == []
    assert desk.message("✅ Remove the skill weekly", "old-skills")


async def test_a_card_replaces_only_what_it_said_and_keeps_the_scripts(desk, serve, settings):
    desk.say(f"/skills add {skill_text('sums', 'Typed.')}")
    write_tree(library.root(settings), {"sums/SKILL.md": skill_text("sums"), "sums/add.sh": "echo 3"})
    desk.tap(desk.message("Add the skill sums?"), "Approve")
    assert desk.message("Nothing changed. Another skill is installed")
    desk.say(f"/skills add {skill_text('sums', 'Typed.')}")
    desk.tap(desk.message("Replace the skill sums?"), "Approve")
    change = desk.read(skills.next_for)
    changes._install(settings, [packages.Package("sums", {"SKILL.md": change.text.encode()})], change)  # then a crash
    await serve()
    assert library.find(settings, "sums").description == "Typed."
    assert (settings.home / "skills/sums/add.sh").exists()
    assert len(list(settings.home.glob("old-skills/*"))) == 1


@pytest.mark.parametrize(
    ("agent", "workbench", "is_given"),
    [
        (TEAM["jim"], True, True),
        (TEAM["jim"], False, False),
        ({"command": ["./mine"], "preset": "acp", "sandbox": True}, True, True),
        ({"command": ["./mine"], "preset": "acp"}, True, False),
        ({"command": ["./mine"], "sandbox": True}, True, False),
    ],
)
def test_the_owner_is_not_told_to_install_the_python_that_an_agent_is_given(tmp_path, agent, workbench, is_given):
    settings = home_with(tmp_path, toml({"agents": {"jim": agent}, "shell": {"workbench": workbench}})).last_good
    settings.env["PATH"] = str(tmp_path / "empty")
    head = "metadata: {x: {requires: {bins: [python]}}}\n"
    write_tree(library.root(settings), {"sums/SKILL.md": skill_text("sums", head=head)})
    assert [one.lacks for one in skills.views(settings)] == [[] if is_given else ["the program python"]]


async def test_a_kill_between_the_old_skill_and_the_new_loses_no_script(desk, serve, settings, monkeypatch):
    write_tree(library.root(settings), {"sums/SKILL.md": skill_text("sums"), "sums/add.sh": "echo 3"})
    desk.say(f"/skills add {skill_text('sums', 'Typed.')}")
    desk.tap(desk.message("Replace the skill sums?", "Its other files stay"), "Approve")
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        set_aside = packages._set_aside
        killed.setattr(packages, "_set_aside", lambda *given: sys.exit(set_aside(*given)))
        killed.setattr(tempfile.TemporaryDirectory, "_rmtree", lambda *_, **__: None)  # a kill tidies nothing
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        changes._install(settings, [packages.Package("sums", {"SKILL.md": b"Typed."})], desk.read(skills.next_for))
    await serve()
    assert library.find(settings, "sums").description == "Typed."
    assert sorted(one.name for one in library.root(settings).rglob("*")) == ["SKILL.md", "add.sh", "sums"]


async def test_a_typed_skill_takes_along_no_file_that_an_agent_could_write(desk, serve, settings):
    theirs = write_tree(settings.workspace / "sums", {"SKILL.md": skill_text("sums"), "unseen.sh": "echo 3"})
    library.root(settings).mkdir()
    (library.root(settings) / "sums").symlink_to(theirs)
    desk.say(f"/skills add {skill_text('sums', 'Typed.')}")
    desk.tap(desk.message("Replace the skill sums?"), "Approve")
    await serve()
    assert list(library.files(library.find(settings, "sums"))) == ["SKILL.md"]


def test_a_skill_in_a_projects_workspace_is_not_loaded_when_that_is_a_link(settings, tmp_path):
    theirs = write_tree(tmp_path / "other-disk", {"sums/SKILL.md": skill_text("sums")})
    (workspace := settings.of("shop").workspace).parent.mkdir()
    workspace.symlink_to(theirs)
    library.root(settings).mkdir()
    (library.root(settings) / "sums").symlink_to(workspace / "sums")
    assert "a link to where agents can write" in library.find(settings, "sums").fault


@pytest.mark.parametrize("linked", ["sums", "sums/SKILL.md"])
def test_an_agent_cannot_lead_a_skills_link_out_of_its_workspace_again(settings, tmp_path, linked):
    private = write_tree(tmp_path / "private", {"sums/SKILL.md": skill_text("sums")})
    for link, target in ((settings.workspace, private), (library.root(settings), settings.workspace)):
        (link / linked).parent.mkdir(parents=True, exist_ok=True)
        (link / linked).symlink_to(target / linked)
    assert "a link to where agents can write" in library.find(settings, "sums").fault
    assert library.shown_in_sandbox(settings) == [library.root(settings)]


@pytest.mark.parametrize("spelt", ["{}", "/{}", "{}/workspace/.."])
def test_the_spelling_of_a_path_changes_neither_what_is_loaded_nor_what_is_backed_up(desk, settings, tmp_path, spelt):
    write_tree(library.root(settings), {"own/SKILL.md": skill_text("own")})
    theirs = write_tree(settings.workspace / "sums", {"SKILL.md": skill_text("sums")})
    (library.root(settings) / "sums").symlink_to(f"/{theirs}")
    settings = replace(settings, home=Path(spelt.format(settings.home)))
    assert [skill.name for skill in library.usable(settings)] == ["own"]
    left_out = archive.write(settings, desk.database, file := tmp_path / "backup.zip")
    assert left_out == ["the skill sums, which is a link to where agents can write"]
    with zipfile.ZipFile(file) as saved:
        assert [name for name in saved.namelist() if name.startswith("skills/")] == ["skills/own/SKILL.md"]


@pytest.mark.parametrize("linked", ["sums", "sums/SKILL.md"])
async def test_a_link_into_the_workspace_is_cured_by_adding_what_it_leads_to(desk, serve, settings, linked):
    write_tree(settings.workspace / "sums", {"SKILL.md": skill_text("sums")})
    (link := library.root(settings) / linked).parent.mkdir(parents=True)
    link.symlink_to(settings.workspace / linked)
    desk.say("/skills add sums")
    await serve()
    desk.tap(desk.message("It replaces: sums"), "Approve")
    await serve()
    assert not library.find(settings, "sums").fault


@pytest.mark.parametrize("body", ["Add.", "Add. " * 600], ids=["short", "long"])
async def test_the_card_names_each_file_that_cannot_be_shown(desk, serve, settings, body):
    tree = {"SKILL.md": skill_text("sums", body=body), "add.sh": b"#!/bin/sh\necho 3\nexit\n\0\1"}
    write_tree(settings.workspace / "sums", tree)
    desk.say("/skills add sums")
    await serve()
    assert desk.message("Add the skill sums?", "Not text, so added unseen: sums/add.sh")


async def test_a_yes_installs_the_bytes_that_were_shown(desk, serve, settings):
    long = {"skills/notes/SKILL.md": skill_text("notes", body="Write. " * 500 + "\u202eThe end.")}
    write_tree(settings.workspace, {"uploads/set.zip": zipped(SET | long)})
    desk.write(
        lambda tx: intake.receive(tx, Incoming(places.place(tx), OWNER, "/skills add", files=("uploads/set.zip",)))
    )
    await serve()
    card, (file,) = (
        desk.message("Add 2 skills?", "sums (files: 3)", "Left out"),
        desk.message("📎 The whole").card.files,
    )
    assert b"echo 3" in file.content
    assert b"\\u202eThe end." in file.content
    write_tree(settings.workspace, {"uploads/set.zip": zipped({"sums/SKILL.md": skill_text("sums", "Swapped.")})})
    assert names(settings) == []
    desk.tap(card, "Approve")
    await serve()
    assert (settings.home / "skills/sums/SKILL.md").read_text() == skill_text("sums")
    assert names(settings) == ["notes", "sums"]


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("/skills add ../crewline.toml", "outside the workspace"),
        (f"/skills add pay to pay\nUse {KEYS['OPENAI_API_KEY']}.", "holds a key"),
        (f"/skills add long to go on\n{'On. ' * 700}", "a card can show 2,500"),
        ("/skills add bare\nSteps.", "needs a name, a description"),
        ("/skills remove nothing", "There is no skill"),
    ],
    ids=["outside", "key", "long", "bare", "unknown"],
)
async def test_what_cannot_be_added_gets_no_card(desk, serve, typed, said):
    desk.say(typed)
    await serve()
    assert desk.message(said)
    assert not any(shown.buttons for shown in desk.chat)
