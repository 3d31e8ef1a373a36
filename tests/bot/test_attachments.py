import base64
import io

import pytest
from PIL import Image

from bot import attachments
from bot.pacing import Backoff
from orchestrator.agents.host import uploads
from orchestrator.store import schema as db
from tests.servers.models import Fail, Raw, call


def photo(size=(64, 48), colour="red"):
    Image.new("RGB", size, colour).save(data := io.BytesIO(), "JPEG")
    return data.getvalue()


def saved(crew):
    return {file.name: file.read_bytes() for file in (crew.workspace / "uploads").glob("*")}


def test_a_photo_with_a_question_reaches_the_model_as_a_picture(crew):
    def look(seen):
        if not seen.pictures:
            return call("read_file", path=seen.last.split("workspace: ")[1].split()[0])
        return "It is {} by {}.".format(*Image.open(io.BytesIO(base64.b64decode(seen.pictures[0]))).size)

    crew.script("jim", look)
    crew.serve().owner.send_file("photo", photo((2560, 1280)), caption="How large is this?")
    crew.tg.wait_for("It is 1280 by 640.")
    assert list(saved(crew).values()) == [photo((2560, 1280))]
    assert not crew.models.refusals


def test_an_album_is_one_task_with_all_its_files(crew):
    crew.script("clawdy", ["[DONE:compare-these] The first is cheaper."])
    crew.serve()
    crew.owner.send_file("document", b"1", "offer.txt", album=7)
    crew.owner.send_file("document", b"2", "offer.txt", "/task clawdy compare these", album=7)
    crew.tg.wait_for("The first is cheaper.")
    assert (
        "compare these\n\nFiles in the workspace: uploads/offer.txt, uploads/offer-2.txt"
        in crew.read(db.tasks.all)[0].text
    )
    assert saved(crew) == {"offer.txt": b"1", "offer-2.txt": b"2"}
    assert all(update.handled for update in crew.read(db.updates.all))


def test_a_slow_download_holds_up_only_the_text_that_follows_it(crew):
    crew.script("jim", ["Read it."])
    slow = crew.tg.hold("getFile")
    crew.serve().owner.send_file("document", b"a,b", "prices.csv")
    crew.owner.say("What is in it?")
    crew.owner.say("/approvals")
    crew.tg.wait_for("Nothing waits for you.")
    assert not crew.read(db.runs.all)
    slow.release()
    crew.tg.wait_for("Saved in the workspace: uploads/prices.csv")
    crew.tg.wait_for("Read it.")
    assert "uploads/prices.csv" in crew.requests("jim")[0].text


def test_a_stop_in_the_middle_loses_no_file_and_makes_no_second_copy(crew):
    crew.owner.send_file("document", b"1", "a.txt", album=1)
    last = crew.owner.send_file("document", b"2", "b.txt", album=1).extra["document"]["file_id"]
    slow = crew.tg.hold("getFile", when=lambda params: params["file_id"] == last)
    crew.serve()
    assert slow.reached.wait(30)
    crew.stop()
    assert saved(crew) == {"a.txt": b"1"}
    crew.serve().tg.wait_for("uploads/a.txt, uploads/b.txt")
    assert saved(crew) == {"a.txt": b"1", "b.txt": b"2"}


def test_what_cannot_be_taken_gets_a_reply_and_a_strangers_file_is_left_alone(crew, monkeypatch):
    async def at_once(self, error):
        self.failures += 1

    monkeypatch.setattr(attachments, "Backoff", type("Quick", (Backoff,), {"wait": at_once}))
    crew.serve().tg.member.send_file("document", b"x", "stranger.txt")
    crew.owner.send_file("sticker", b"x")
    crew.tg.wait_for("cannot read this sticker")
    crew.owner._post("", {"location": {"latitude": 1.0, "longitude": 2.0}}, None, None, None)
    crew.tg.wait_for("cannot read this location")
    crew.owner.send_file("document", bytes(attachments.MAX_BYTES + 1), "big.zip", "/task unpack it")
    crew.tg.wait_for('"big.zip" is over 20 MB', "The caption was not acted on.")
    crew.owner.send_file("voice", b"OggS")
    crew.tg.wait_for("Voice notes are off", "[transcription]")
    assert not [one for one in crew.tg.calls if one.method == "getFile"]

    crew.tg.fail("getFile", 502, times=attachments.ATTEMPTS + 1)
    crew.owner.send_file("document", b"x", "lost.txt")
    crew.owner.send_file("document", b"y", "late.txt")
    crew.tg.wait_for('"lost.txt" could not be fetched', "Send it again.")
    crew.tg.wait_for("uploads/late.txt")
    assert saved(crew) == {"late.txt": b"y"}
    assert not crew.read(db.runs.all)


@pytest.fixture
def listening(crew):
    crew.config["transcription"] = {"model": "whisper-1", "base_url": crew.models.base_url("openai")}
    return crew


def test_a_voice_note_is_shown_and_answered_but_not_while_paused_or_too_long(listening):
    crew = listening
    crew.models.script("whisper-1", ["/pause and tell me the time"])
    crew.script("jim", ["Noon."])
    crew.serve().owner.send_file("voice", b"OggS-voice")
    crew.tg.wait_for("Heard: /pause and tell me the time")
    crew.tg.wait_for("Noon.")
    assert crew.models.recordings == [("voice.ogg", b"OggS-voice")]

    long = crew.tg._store("voice", b"OggS") | {"duration": 301}
    crew.owner._post("", {"voice": long}, None, None, None)
    crew.tg.wait_for("up to 5 minutes")
    crew.owner.say("/pause")
    crew.owner.send_file("voice", b"OggS")
    crew.tg.wait_for("is paused", "/resume")
    assert len(crew.models.recordings) == 1 and not saved(crew)


def test_a_failed_transcription_names_the_cure(listening):
    crew = listening
    failures = {
        "Set OPENAI_API_KEY to a valid key": Fail(401, message=crew.models.key[:20]),
        "(HTTP 404: No such model). Check model and base_url": Fail(404, message="No such model"),
        "Try again later": Fail(503),
        "unreadable": Raw("<html>"),
        "No words could be heard": " ",
    }
    crew.models.script("whisper-1", list(failures.values()))
    crew.serve()
    for words in failures:
        crew.owner.send_file("voice", b"OggS")
        crew.tg.wait_for(words)
    assert crew.models.key[:20] not in crew.tg.transcript()
    assert not crew.read(db.runs.all)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("../../.env", "env"),
        ("C:\\Users\\me\\Q3 report (final).pdf", "Q3_report_final.pdf"),
        ("-rf $(x)\n[DONE:a].tar.gz", "rf_x_DONE_a.tar.gz"),
        ("Счёт\u202e\0.txt", "Счёт.txt"),
        ("..", "file"),
        *((name, name) for name in ("किराया.txt", "ใบเสร็จ.pdf", "வாடகை.csv", "نامه\u200cها.txt", "ニュース・一覧.md")),
        ("re\u0301sume\u0301.pdf", "résumé.pdf"),
        ("𠀀" * 300 + ".txt", "𠀀" * 50 + ".txt"),
    ],
)
def test_a_name_is_made_harmless(tmp_path, name, kept):
    assert uploads.save(tmp_path, name, b"x") == f"uploads/{kept}"
    assert [file.name for file in (tmp_path / "uploads").iterdir()] == [kept]


def test_nothing_is_replaced_however_many_files_share_a_name(tmp_path):
    (tmp_path / "uploads/a-2.txt").mkdir(parents=True)
    (tmp_path / "uploads/a.txt").symlink_to(tmp_path / "elsewhere")
    contents = [str(number).encode() for number in range(uploads.NUMBERED + 3)]
    paths = [uploads.save(tmp_path, "a.txt", data) for data in contents]
    assert [(tmp_path / path).read_bytes() for path in paths] == contents
    assert [uploads.save(tmp_path, "a.txt", data) for data in contents] == paths
    assert not (tmp_path / "elsewhere").exists()
