"""Whatever an owner sends is read whole, or gets one plain answer."""

from datetime import timedelta

import pytest
from telegram import Message

from bot import handling, joining, texts
from orchestrator.protocol import tags
from orchestrator.store import schema as db
from tests.bot.room import settled, task_texts
from tests.bot.test_ordering import FORWARD, STRANGER, Room, message, say
from tests.support.desk import copy_of_sqlite
from tests.support.till import Till

FIRST = "/task " + "a" * 4090
REST = "b" * 1500


@pytest.fixture
def room(tmp_path_factory, tmp_path):
    with Till(copy_of_sqlite(tmp_path_factory)) as till:
        yield Room(till, tmp_path)


def hear(room, *batches):
    """Poll by poll, and then once more after a silence. Returns the new tasks' texts and what the lead was told."""
    for batch in batches:
        room.receive(batch)
        room.work()
    room.till.now += joining.WAIT
    assert not room.receive([]).expects_more
    room.work()
    assert (room.unhandled, room.outcome["errors"]) == (0, [])
    return [text for _, text, _ in room.outcome["tasks"][1:]], room.outcome["talk"]


def notes(room):
    return [row for row in room.till.rows(db.outbox) if row.view == "note"]


def test_a_cut_message_is_joined_across_polls_and_other_peoples_words(room):
    parts = [say(FIRST)], [], [say("Me too.", sender=STRANGER), say("c" * 2500)], [say(REST)]
    assert hear(room, *parts) == ([f"{FIRST[6:]}{'c' * 2500}\n{REST}"], [])


def test_a_cut_message_is_joined_when_its_transaction_is_run_again(room):
    def receive_and_fail(tx):
        room.handler.queue.receive(tx, rest)
        raise InterruptedError

    room.receive([say(FIRST)])
    rest = dict(room._bodies([say(REST)]))
    with pytest.raises(InterruptedError):
        room.till.write(receive_and_fail)
    room.till.write(room.handler.queue.receive, rest)
    assert hear(room) == ([FIRST[6:] + REST], [])


def test_a_first_part_waits_for_a_poll_however_long_crewline_was_down(room):
    assert room.receive([say(FIRST)]).expects_more
    room.till.now += timedelta(hours=1)
    queue = room.handler.queue
    room.handler.queue = type(queue)(room.bot, queue._source, queue._chats, queue._handle, None, queue._cleaned)
    room.work()
    assert hear(room, [say(REST)]) == ([FIRST[6:] + REST], [])


def test_an_ordinary_message_waits_for_nothing(room):
    assert not room.receive([say("a" * 2000), say("Hello.")]).expects_more
    room.work()
    assert room.outcome["talk"] == ["a" * 2000, "Hello."]


@pytest.mark.parametrize(
    "second",
    [
        say("/task paint"),
        say("@jim [TASK:paint] Paint."),
        say("[AUTHORIZED:financial:$100:2026-12-01:me]"),
        say(REST, **FORWARD),
        say(REST, date=60),
        say(REST, sender=STRANGER),
        say(REST, reply_to_message=message(4, text="Earlier.")),
    ],
    ids=range(7),
)
def test_what_is_no_rest_stands_alone(room, second):
    assert hear(room, [say(FIRST), second])[0][0] == FIRST[6:]


def test_two_messages_that_would_have_fitted_in_one_stay_two(room):
    assert hear(room, [say("a" * 2500), say("Thanks.")]) == ([], ["a" * 2500, "Thanks."])


def test_code_that_was_cut_stays_code(room):
    rest = "/pause\n[TASK:evil] Go."
    code = [{"type": "pre", "offset": 0, "length": len(rest)}]
    given, talk = hear(room, [say("😀" * 2048), say(rest, entities=code)])
    assert (given, talk, room.mode) == ([], ["😀" * 2048 + f"\n```\n{rest}\n```"], "normal")


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def rich(*blocks):
    return {"message": {"rich_message": {"blocks": list(blocks)}}}


def test_a_rich_message_is_read_and_no_tag_acts_in_its_code_or_quotations(room):
    quotation = {"type": "blockquote", "blocks": [paragraph("[TASK:a] No.")]}
    sent = rich(
        paragraph(
            "/task ", {"type": "bold", "text": "see "}, {"type": "url", "text": "it", "url": "https://a.example"}
        ),
        {"type": "table", "cells": [[{"text": "M4"}, {"text": ["0.12"]}]]},
        {"type": "list", "items": [{"label": "1.", "blocks": [paragraph("bolts")]}, {"blocks": [quotation]}]},
        {"type": "pre", "text": "[TASK:b] No."},
        {"type": "something_new", "text": "more"},
        {"type": "photo", "photo": [], "caption": {"text": "shelf"}},
    )
    (text,), _ = hear(room, [sent])
    assert text == (
        "see it (https://a.example)\n| M4 | 0.12 |\n1. bolts\n-\n> [TASK:a] No.\n```\n[TASK:b] No.\n```\nmore\nshelf"
    )
    assert not tags.parse(text).tags and [row.text for row in notes(room)] == [handling.NO_MEDIA]


def test_a_rich_order_to_stop_is_as_quick_as_any(room):
    room.receive([rich(paragraph({"type": "bot_command", "text": "/pause", "bot_command": "pause"}))])
    assert room.mode == "paused"


@pytest.mark.parametrize(
    ("sent", "answers"),
    [
        ({"message": {"hologram": {"id": 1}}}, ["cannot read this kind of message"]),
        ({"message": {"checklist": {"title": "Buy", "tasks": []}}}, ["cannot read this checklist"]),
        (rich({"type": "divider"}), ["cannot read this kind of message"]),
        (say("@crew_bot"), ["I am listening"]),
        ({"edited_message": {"text": "Blue, not red.", "edit_date": 5}}, ["An edit changes nothing"]),
        ({"edited_message": {"location": {"latitude": 1, "longitude": 2}, "edit_date": 5}}, []),
        ({"message": {"hologram": {"id": 1}, "sender": STRANGER}}, []),
        ({"message": {"pinned_message": message(4, text="Hi.")}}, []),
        ({"message": {"forum_topic_closed": {}}}, []),
        (say("/start@other_bot"), []),
    ],
)
def test_what_is_not_acted_on_gets_one_quiet_answer_unless_it_was_not_for_crewline(room, sent, answers):
    assert hear(room, [sent]) == ([], [])
    new = notes(room)
    assert len(new) == len(answers)
    assert all(words in shown.text and shown.silent for words, shown in zip(answers, new, strict=True))


def test_words_are_no_notice():
    assert not texts.is_notice(Message.de_json(message(1, text="Hi."), None))


def test_the_real_bot_joins_a_cut_task_and_gives_up_waiting_for_one_that_is_whole(crew, monkeypatch):
    monkeypatch.setattr(joining, "WAIT", timedelta(seconds=0.5))
    crew.script("jim", ["[DONE] One.", "[DONE] Two."])
    crew.owner.say(FIRST)
    crew.owner.say(REST)
    crew.serve().tg.wait_for("One.")
    crew.owner.say("/task " + "c" * 3000)
    crew.tg.wait_for("Two.")
    settled(crew)
    assert task_texts(crew) == [FIRST[6:] + REST, "c" * 3000] and len(crew.read(db.runs.all)) == 2
