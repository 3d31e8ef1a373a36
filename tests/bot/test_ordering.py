"""Orders to stop pass the queue, and the outcome is that of handling every update in its turn."""

import random
from itertools import count
from types import SimpleNamespace

import pytest
from telegram import Bot, Message

from bot import ordering
from bot.attachments import Arrival
from bot.chats import Chats
from bot.handling import Handler
from bot.polling import source
from orchestrator.ledger.journal import outbox, updates
from orchestrator.ledger.runs import runs
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from tests.support.desk import copy_of_sqlite
from tests.support.till import Till

GROUP, OWNER, STRANGER, CARD = -100, 1, 9, 7777
ENV = {"TELEGRAM_BOT_TOKEN": "5:token", "TELEGRAM_GROUP_ID": str(GROUP), "TELEGRAM_USER_ID": str(OWNER)}
FILE = {"document": {"file_id": "f", "file_unique_id": "f", "file_name": "list.txt"}}
FORWARD = {"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Ann"}}


class Named(Bot):
    id, username = 5, "crew_bot"


def message(number, sender=OWNER, **content):
    person = {"id": sender, "is_bot": False, "first_name": "Someone"}
    return {"message_id": number, "date": 1, "chat": {"id": GROUP, "type": "supergroup"}, "from": person, **content}


def say(text, **more):
    return {"message": {"text": text, **more}}


def send(caption, **more):
    return {"message": {"caption": caption, **FILE, **more}}


REPLY = {"reply_to_message": message(CARD, text="server")}
SWITCHES = [say("/pause"), say("/readonly"), say("/resume"), say("/PAUSE@crew_bot now"), send("/pause")]
NO_ORDERS = [say("/pause", sender=STRANGER), say("/pause", **FORWARD), {"edited_message": {"text": "/pause"}}]
OTHERS = [
    *(say(f"/task {words}") for words in ("count bolts", "count bolts", "server", "the server", "after=server paint")),
    *(say(f"/cancel {name}") for name in ("count-bolts", "count-bolts-2", "server", "read-list")),
    say("[TASK:server] Once more."),
    say("Hello."),
    say("Hurry.", **REPLY),
    say("/cancel", **REPLY),
    send("/task read the list"),
    send("Use this.", **REPLY),
    {"tap": "task:1:0:stop"},
    {"tap": "approval:{}:yes"},
    {"tap": "approval:{}:no"},
]


class Room:
    """A ledger in which the task "server" asks for $100, and Telegram's handler with no network."""

    def __init__(self, till, home):
        self.till, self.bot, self._numbers = till, Named("5:token"), count(1)
        settings = load(ENV | {"CREWLINE_HOME": str(home)})
        self.handler = Handler(self.bot, SimpleNamespace(watch=str), Chats(settings.telegram), settings)
        self.claim = till.start("server")
        till.spend(self.claim, "100")
        self.key = till.asked.key
        till.write(outbox.posted, till.message("server · ACK").row, "telegram", str(GROUP), str(CARD))

    def _bodies(self, batch):
        for one in batch:
            ((kind, content),), number = one.items(), next(self._numbers)
            if kind == "tap":
                tap = {"id": "1", "from": message(0)["from"], "chat_instance": "1", "message": message(CARD)}
                body = {"callback_query": tap | {"data": content.format(self.key)}}
            else:
                body = {kind: message(number, **content)}
            yield str(number), {"update_id": number, **body}

    def _arrival(self, stored):
        return Arrival((Message.de_json(stored.body["message"], self.bot),), ("uploads/list.txt",))

    def in_turn(self, batch):
        for stored in self.till.write(updates.store, source(self.bot), dict(self._bodies(batch))):
            has_file = "document" in stored.body.get("message", {})
            self.till.write(self.handler.handle, stored, self._arrival(stored) if has_file else None)

    def receive(self, batch):
        return self.till.write(self.handler.queue.receive, dict(self._bodies(batch)))

    def work(self, most=None, fetch=False):
        progress = self.till.write(self.handler.queue.work_off, most=most)
        for stored in progress.files if fetch else ():
            self.till.write(self.handler.arrived, [stored], self._arrival(stored))

    @property
    def unhandled(self):
        return self.till.read(db.updates.count, ~db.updates.c.handled)

    @property
    def mode(self):
        return self.till.rows(db.projects)[0].mode

    @property
    def outcome(self):
        rows = self.till.rows
        return {
            "mode": self.mode,
            "tasks": [(task.name, task.text, task.state) for task in rows(db.tasks)],
            "requests": [(request.state, request.decided_by) for request in rows(db.approvals)],
            "talk": [run.prompt for run in rows(db.runs) if run.kind == "chat"],
            "errors": [event.headline for event in rows(db.events) if event.kind == "error"],
        }


@pytest.fixture
def rooms(tmp_path_factory, tmp_path):
    with Till(copy_of_sqlite(tmp_path_factory)) as one, Till(copy_of_sqlite(tmp_path_factory)) as other:
        yield Room(one, tmp_path), Room(other, tmp_path)


@pytest.mark.parametrize("seed", [*range(20), 118])
def test_passing_changes_no_outcome(rooms, seed):
    (room, plain), dice = rooms, random.Random(seed)
    for _ in range(4):
        batch = [dice.choice(dice.choice([SWITCHES, NO_ORDERS, *[OTHERS] * 5])) for _ in range(dice.randint(1, 6))]
        room.receive(batch)
        plain.in_turn(batch)
        if (switches := [one for one in batch if one in SWITCHES]) and switches[-1] != say("/resume"):
            assert room.mode == plain.mode != "normal"
        room.work(most=dice.choice([0, 0, 2, None]), fetch=dice.random() < 0.3)
    while room.unhandled:
        room.work(fetch=True)
    assert room.outcome == plain.outcome | {"errors": []}


@pytest.mark.parametrize(
    "order", [say("/pause"), send("/pause"), say("/readonly"), say("/cancel server"), OTHERS[-3], OTHERS[-1]]
)
def test_an_order_to_stop_takes_effect_as_it_is_stored_and_leaves_the_queue_as_it_is(rooms, order):
    room, _ = rooms
    before = room.outcome
    room.receive([send("/task read the list"), *[say("/task count bolts"), say("Hello.")] * 20, order])
    assert room.outcome != before and len(room.outcome["tasks"]) == 1
    assert room.unhandled == (42 if order == send("/pause") else 41)


@pytest.mark.parametrize("behind_a_file", [False, True])
@pytest.mark.parametrize(
    "batch",
    [
        [say("/task count bolts"), say("/cancel count-bolts")],
        [say("/task count bolts"), say("/readonly"), say("/task paint")],
        [say("/readonly"), say("/task count bolts"), say("/pause")],
        [say("/pause"), say("/resume")],
        [say("/resume"), say("/pause")],
        [{"tap": "approval:{}:yes"}, {"tap": "approval:{}:no"}],
        [send("Use this.", **REPLY), say("/task count bolts"), say("/cancel server")],
    ],
    ids=["cancel", "readonly", "refused", "resumed", "paused", "approved", "reply"],
)
def test_what_is_passed_keeps_its_meaning(rooms, batch, behind_a_file):
    room, plain = rooms
    batch = [send("/task read the list"), *batch] if behind_a_file else batch
    room.receive(batch)
    plain.in_turn(batch)
    while room.unhandled:
        room.work(fetch=True)
    assert room.outcome == plain.outcome


def test_no_payment_starts_once_a_pause_is_stored_even_after_a_restart(rooms):
    room, _ = rooms
    room.receive([{"tap": "approval:{}:yes"}, *NO_ORDERS])
    room.work()
    claim = room.till.claim("jim")
    assert room.mode == "normal"
    room.receive([say("Hello."), say("/pause")])
    with pytest.raises(runs.Paused):
        room.till.spend(claim, "100")
    room.till.configure()
    assert (room.till.claim("jim"), room.till.states, room.unhandled) == (None, ["reserved"], 1)


def test_storing_waits_for_handling_once_the_backlog_is_at_its_limit(rooms, monkeypatch):
    monkeypatch.setattr(ordering, "BACKLOG", 3)
    rooms[0].receive([say("Hello.")] * 5)
    assert rooms[0].unhandled == 3
