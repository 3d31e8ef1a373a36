"""Whatever is sent arrives whole, in a sensible order, and within Telegram's limits."""

import asyncio
import time
from datetime import timedelta

import pytest
from telegram.error import RetryAfter

from bot.delivery import TelegramOutlet
from bot.pacing import Pacer
from orchestrator.chat.courier import Parcel
from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.team import places
from orchestrator.ledger.work import tasks
from orchestrator.service import home
from orchestrator.settings.config import TelegramConfig
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.states import Priority, View
from orchestrator.store.writer import Store
from tests.bot.room import SPEND
from tests.support.crew import eventually


def write(crew, operation):
    """Change the ledger from outside the service, as the command line does."""
    crew.save()
    with home.opened(load(crew.env)) as (_, database):
        return database.write(operation)


def note(crew, text, priority=Priority.ANSWER):
    write(crew, lambda tx: events.record(tx, places.place(tx), "note", "", text, tell=priority, prose=True))


def sent(crew, method):
    return [params for name, params, _ in crew.tg.calls if name == method]


@pytest.mark.parametrize("text", ["😀" * 2049, "a" * 4097], ids=["emoji", "letters"])
def test_a_long_answer_is_split_whole_and_rings_once(crew, text):
    note(crew, text)
    crew.serve().tg.wait_until(lambda: len(crew.tg.messages) == 2)
    assert "".join(message.text for message in crew.tg.messages) == text
    assert ([message.silent for message in crew.tg.messages], crew.tg.refusals) == ([False, True], [])


def test_a_very_long_answer_comes_as_a_file_with_a_preview(crew):
    text = "\n\n".join(f"Paragraph {number}." for number in range(2000))
    note(crew, text)
    crew.serve().tg.wait_until(lambda: len(crew.tg.messages) == 2)
    preview, file = crew.tg.messages
    assert (preview.text.startswith("Paragraph 0."), file.document.decode()) == (True, text)


def test_markup_that_telegram_refuses_is_sent_once_more_as_plain_text(crew):
    crew.tg.fail("sendMessage", 400, "Bad Request: can't parse entities")
    note(crew, "**Write to** Ann <ann@example.com>")
    message = crew.serve().tg.wait_for("Write to Ann <ann@example.com>")
    assert (len(sent(crew, "sendMessage")), list(message.entities)) == (2, [])


def test_after_a_429_only_the_newest_text_is_sent(crew):
    crew.config["agents"]["remote"] = {"external": True}
    crew.serve().owner.say("@remote [TASK:job] Wait.")
    card = crew.tg.wait_for("job · TASK")
    crew.tg.fail("editMessageText", 429, retry_after=2)

    def progress(text):
        write(crew, lambda tx: outbox.redraw(tx, View.TASK, db.tasks.update(tx, db.tasks.first(tx), note=text)))

    progress("first")
    crew.tg.wait_until(lambda: sent(crew, "editMessageText"))
    write(
        crew,
        lambda tx: [
            outbox.redraw(tx, View.TASK, db.tasks.update(tx, db.tasks.first(tx), note=n)) for n in ("second", "third")
        ],
    )
    crew.tg.wait_for("Latest: third")
    assert len(card.versions) == 2


def test_a_429_holds_that_chat_alone_for_the_full_wait(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    pacer = Pacer(TelegramConfig())
    pacer.hold(-1, 33)
    pacer.sent(-1)
    assert (pacer.delay(-1), pacer.delay(5)) == (33, 0)


def test_a_restart_keeps_the_wait_of_a_429(desk, crew):
    def outlet(store):
        return TelegramOutlet(None, store, None, load(crew.env))

    async def refused():
        async with Store(desk.database) as store:
            await outlet(store).recover(Parcel(None, "-1", "", (), False), RetryAfter(timedelta(seconds=600)))

    asyncio.run(refused())
    for passed, left in (100, 500), (-3600, 600), (5000, 0):
        desk.now += timedelta(seconds=passed)
        desk.read((restarted := outlet(None)).recall_waits)
        assert (left - 60 < restarted.delay("-1", Priority.DECISION) <= left, restarted.delay("5", 0)) == (True, 0)


def test_an_approval_passes_a_used_up_minute_and_a_slow_upload(crew):
    crew.config["telegram"]["group_per_minute"] = 10
    crew.script("jim", [SPEND])
    for number in range(6):
        note(crew, f"Result {number}.")
    note(crew, "Long. " * 3000)
    for number in range(6):
        note(crew, f"Later {number}.")
    upload = crew.tg.hold("sendDocument")
    crew.serve()
    assert upload.reached.wait(60)
    crew.owner.say("/task jim buy bolts")
    assert not crew.tg.wait_for("$100.00", button="Approve").silent
    upload.release()
    crew.tg.wait_until(lambda: any(message.document for message in crew.tg.messages))
    crew.script("clawdy", [SPEND])
    crew.owner.say("/task clawdy buy nuts")
    crew.tg.wait_for("Agent: clawdy", button="Approve")
    assert not [message for message in crew.tg.messages if "Later" in message.text]


def test_routine_traffic_leaves_room_for_an_alert(crew):
    crew.config["telegram"]["group_per_minute"] = 10
    for number in range(12):
        note(crew, f"Routine {number}.", Priority.ROUTINE)
    note(crew, "First alert.", Priority.URGENT)
    crew.serve().tg.wait_for("Routine 5.")
    note(crew, "Second alert.", Priority.URGENT)
    crew.tg.wait_for("Second alert.")
    assert [message.text for message in crew.tg.messages] == [
        "First alert.",
        *(f"Routine {n}." for n in range(6)),
        "Second alert.",
    ]


def test_a_burst_of_200_results_becomes_a_summary(crew):
    def finish_many(tx):
        for number in range(200):
            tasks.finish(tx, tasks.create(tx, places.place(tx), tasks.NewTask(f"job {number}")), f"No. {number}.")

    crew.serve().owner.say("/status")
    crew.tg.wait_for("Status")
    write(crew, finish_many)
    eventually(lambda: not crew.read(db.outbox.count, db.outbox.c.pending))
    _, summary = crew.tg.messages
    assert summary.text.startswith("✅ 200 tasks are DONE")
    assert summary.document.count(b"is DONE") == 200


def test_a_group_upgraded_while_crewline_was_down_still_gets_its_old_results(crew):
    write(crew, lambda tx: places.place(tx, "telegram", "-1"))
    write(crew, lambda tx: places.place(tx, "telegram", str(crew.tg.group_id)))
    write(crew, lambda tx: places.move_chat(tx, "telegram", "-1", str(crew.tg.group_id)))
    write(crew, lambda tx: events.record(tx, db.places.first(tx), "done", "An old result", tell=Priority.ANSWER))
    assert crew.serve().tg.wait_for("An old result").chat_id == crew.tg.group_id
