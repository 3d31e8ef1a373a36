"""Files on their way to the owner: with a result, and through /files."""

import io

from PIL import Image

from bot.delivery import pieces
from orchestrator.chat.card import Card, File
from orchestrator.store import schema as db
from tests.bot.room import heard, settled
from tests.servers.models import Answer, call


def picture(size=(64, 48)):
    Image.new("RGB", size, "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def sending(crew, files):
    for name, content in files.items():
        (crew.workspace / name).write_bytes(content)
    return Answer(calls=[call("send_file", path=name) for name in files])


def test_a_result_and_its_files_are_one_album_that_a_reply_can_quote(crew):
    files = {"a.png": picture(), "b.png": picture((48, 64))}
    crew.script("jim", [sending(crew, files), "[DONE] Two **charts**.\nThe second is tall.", "[DONE] Wider."])
    crew.serve().owner.say("/task draw")
    first = crew.tg.wait_for("draw is DONE", "Two charts.")
    settled(crew)
    album = [one for one in crew.tg.messages if one.media]
    assert [one.photo for one in album] == list(files.values()) and album[0] is first
    assert [one.method for one in crew.tg.calls if one.params.get("disable_notification") is False] == [
        "sendMediaGroup"
    ]
    crew.owner.say("Why?", reply_to=first, quote="The second is tall.")
    crew.tg.wait_for("draw-again is DONE")
    assert "quotes these words:\n> The second is tall." in crew.requests("jim")[-1].text
    assert (crew.read(db.tasks.all)[1].text, crew.tg.refusals) == ("Why?", [])


def test_a_refused_picture_comes_as_a_document_and_a_refused_file_costs_no_result(crew):
    strip, notes = sending(crew, {"strip.png": picture((900, 10))}), sending(crew, {"notes.txt": b"x"})
    crew.script("jim", [strip, "[DONE] A strip.", notes, "[DONE] Notes."])
    crew.serve().owner.say("/task draw")
    result = crew.tg.wait_for("A strip.")
    assert (result.document, result.file_name, result.silent) == (picture((900, 10)), "strip.png", False)
    assert [one.description for one in crew.tg.refusals] == ["Bad Request: PHOTO_INVALID_DIMENSIONS"]
    crew.tg.fail("sendDocument", 400, "Bad Request: not enough rights to send documents to the chat", times=None)
    crew.owner.say("/task write")
    assert not crew.tg.wait_for("write is DONE", "Notes.").silent


def test_words_that_fit_no_caption_go_first_and_only_they_ring():
    files = (*(File(f"{n}.txt", b"x") for n in range(11)), File("a.png", picture()))
    made = pieces(Card("Done", prose="word " * 300, files=files), 0)
    assert [(len(one.files), one.as_pictures, one.silent) for one in made] == [
        (0, False, False),
        (1, True, True),
        (10, False, True),
        (1, False, True),
    ]


def test_files_browses_the_workspace_and_sends_a_file(crew):
    folder = crew.workspace / ("отчёты" * 15)
    folder.mkdir()
    for number in range(12):
        (folder / f"किराया-{number}.txt").write_text(f"No. {number}, {crew.tg.token}")
    (crew.home / "private.txt").write_text("private")
    (crew.workspace / "link").symlink_to(crew.home / "private.txt")
    crew.serve().owner.say("/files")
    card = crew.tg.wait_for("📁 Workspace")
    assert len(card.buttons) == 1
    assert "Only an owner" in crew.tg.member.tap(card, "отчёты").answer()
    crew.owner.tap(card, "отчёты")
    crew.tg.wait_for("page 1 of 2")
    crew.owner.tap(card, "Next")
    assert crew.tg.wait_for("page 2 of 2") is card
    name = card.buttons[0].split()[0]
    crew.owner.tap(card, name)
    sent = crew.tg.wait_for(f"📎 {name}")
    assert (sent.file_name, sent.document.endswith(b", [secret]"), sent.silent) == (name, True, True)
    (folder / name).unlink()
    crew.owner.tap(card, name)
    crew.tg.wait_for("There is no file")
    assert "out of date" in crew.owner.tap(card, data=f"files:1:{'0' * 16}:get").answer()
    for path in ("link", "../private.txt"):
        crew.owner.say(f"/files {path}")
        crew.tg.wait_for(f'"{path}" is outside the workspace')
    assert crew.tg.refusals == []


def test_the_lead_sees_what_a_reply_answers_and_the_prompt_is_only_what_was_typed(crew):
    crew.script("jim", ["Acme is cheap.\nZenith is quick.", "Two days."])
    crew.serve().owner.say("Who sells bolts?")
    answer = crew.tg.wait_for("Zenith is quick.")
    crew.owner.say("/new")
    crew.owner.say("How quick?", reply_to=answer, quote="Zenith is quick.")
    crew.tg.wait_for("Two days.")
    heard(crew)
    seen, turn = crew.requests("jim")[-1].text, crew.read(db.runs.all)[-1]
    assert seen.count("> Zenith is quick.") == 2 and "> Acme is cheap." in seen
    assert (turn.prompt, turn.seen_outside) == ("How quick?", True)


def test_the_owners_api_lists_and_gives_each_projects_own_files(crew):
    crew.config["projects"] = {"shop": {}}
    (shop := crew.home / "workspaces/shop").mkdir(parents=True)
    (shop / "a.bin").write_bytes(b"\xff\x00")
    owner = crew.caller(crew.owner_token())
    crew.serve()
    assert owner.ask("/v1/owner/files")["entries"] == []
    (entry,) = owner.get("/v1/owner/files", params={"project": "shop"}).json()["entries"]
    found = owner.get("/v1/owner/files/content", params={"project": "shop", "path": entry["path"]})
    assert (entry["size"], found.json()) == (2, {"name": "a.bin", "base64": "/wA="})
    refused = owner.get("/v1/owner/files/content", params={"path": "../workspaces/shop/a.bin"})
    assert refused.status_code == 400 and "outside the workspace" in refused.json()["error"]
