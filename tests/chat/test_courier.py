"""The courier, stepped by hand on the desk's clock, with front ends that keep their chats in memory."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest

from orchestrator.chat import buttons, intake
from orchestrator.chat.courier import Courier, Outlet
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.team import places
from orchestrator.ledger.work import tasks
from orchestrator.service import loops
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.writer import Store
from tests.support.desk import OWNER


class Memory(Outlet):
    def __init__(self, name, store):
        self.name, self.cards, self.broken, self.wait = name, [], False, 0
        self.store, self.courier = store, Courier(store, self, SimpleNamespace(redact=str))

    def address(self, tx, place):
        return place.chat or "home", ""

    def split(self, parcel, card):
        return [(card, str(hash(card)))]

    def delay(self, chat, priority):
        return self.wait

    async def put(self, parcel, piece, post):
        if self.broken:
            raise ConnectionError
        if post:
            self.cards[int(post.message)] = piece
            return post.message
        self.cards.append(piece)
        return str(len(self.cards) - 1)

    async def say(self, text):
        await self.store.write(lambda tx: intake.receive(tx, Incoming(places.place(tx, self.name, "7"), OWNER, text)))

    async def shows(self, words=""):
        await self.courier.flush()
        return [card for card in self.cards if words in f"{card.title}\n{card.text}"]


@pytest.fixture
async def chats(desk):
    async with Store(desk.database) as store:
        yield Memory("first", store), Memory("second", store)


def finish(tx, name):
    tasks.finish(tx, tasks.create(tx, places.place(tx), tasks.NewTask("Do it.", name=name)), "Done.")


def ask(desk):
    """An approval for a task from the command line, which reports to the home chat."""
    desk.write(lambda tx: tasks.create(tx, places.place(tx), tasks.NewTask("Buy it.", name="job")))
    desk.spend(desk.claim("jim"), "100.00")


def pending(desk):
    return desk.read(db.outbox.count, db.outbox.c.pending)


async def test_a_step_says_how_long_to_wait_and_follows_the_databases_clock(desk, chats):
    chat, _ = chats
    await chat.say("/status")
    chat.wait = 3
    assert (await chat.courier.step(), chat.cards) == (3, [])
    chat.wait, chat.broken = 0, True
    assert [await chat.courier.step(), await chat.courier.step()] == [0, 1]
    chat.broken = False
    assert await chat.shows() == []
    desk.now += timedelta(seconds=1)
    assert len(await chat.shows("Open tasks")) == 1


async def test_an_answer_goes_only_where_it_was_asked_and_home_news_to_each(desk, chats):
    desk.write(outbox.set_followers, ["second"])
    first, second = chats
    await first.say("/help")
    await second.say("/status")
    desk.write(finish, "report")
    for words, counts in ("Plain words", [1, 0]), ("Open tasks", [0, 1]), ("report is DONE", [1, 1]):
        assert [len(await chat.shows(words)) for chat in chats] == counts
    assert not pending(desk)


async def test_a_decision_in_one_edits_the_card_in_both(desk, chats):
    desk.write(outbox.set_followers, ["second"])
    ask(desk)
    (card,), (copy,) = [await chat.shows("$100.00") for chat in chats]
    assert card == copy and card.buttons
    desk.write(lambda tx: buttons.press(tx, places.place(tx, "second", "7"), OWNER, copy.buttons[0][0].data))
    for chat in chats:
        assert not any(shown.buttons for shown in await chat.shows("Request "))
        assert card not in chat.cards


async def test_one_that_fails_holds_up_no_other_and_catches_up_after_a_restart(desk, chats):
    desk.write(outbox.set_followers, ["second"])
    first, second = chats
    second.broken = True
    desk.write(finish, "report")
    assert [len(await chat.shows("report is DONE")) for chat in (second, first)] == [0, 1]
    second.broken = False
    desk.now += timedelta(minutes=1)
    desk.write(outbox.set_followers, ["second"])
    assert [len(await chat.shows("report is DONE")) for chat in (second, first)] == [1, 1]


async def test_one_that_starts_later_gets_only_what_still_needs_the_owner_and_only_once(desk, chats):
    first, second = chats
    desk.write(finish, "report")
    ask(desk)
    assert await first.shows("report is DONE")
    for _ in range(2):
        desk.write(outbox.set_followers, ["second"])
        assert await second.shows() == await first.shows("Request ") != []


async def test_what_nobody_delivered_goes_once_to_whichever_runs_next(desk, chats):
    desk.write(outbox.set_followers, ["second"])
    desk.write(finish, "report")
    desk.write(outbox.set_followers, [])
    assert len(await chats[1].shows("report is DONE")) == 1
    assert not pending(desk)


async def test_the_service_brings_home_news_to_every_front_end(desk, tmp_path):
    heard = {"first": asyncio.Event(), "second": asyncio.Event()}

    class Running(Memory):
        async def run(self):
            if self.name == "first":
                await self.store.write(finish, "report")
            await self.courier.run()

        async def put(self, parcel, piece, post):
            if "report is DONE" in piece.title:
                heard[self.name].set()
            return await super().put(parcel, piece, post)

    async def both():
        await asyncio.gather(*(event.wait() for event in heard.values()))

    frontends = [lambda _, store, name=name: Running(name, store) for name in heard]
    async with asyncio.timeout(30):
        await loops.serve(
            load({"CREWLINE_HOME": str(tmp_path)}), desk.database, frontends, interactive=True, until=both
        )
    assert all(event.is_set() for event in heard.values())


async def test_a_decision_that_fails_beside_a_slow_upload_is_not_given_up_for_it(desk, chats, monkeypatch):
    monkeypatch.setattr("orchestrator.chat.courier.SLOW_SECONDS", 0.001)
    chat, looks, begun, uploaded = chats[0], [], asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()

    async def put(parcel, piece, post):
        if begun.is_set() and not uploaded.is_set():
            raise TimeoutError  # the upload fills the line
        begun.set()
        await uploaded.wait()
        return await Memory.put(chat, parcel, piece, post)

    def delay(where, priority):
        if priority < 0:
            looks.append(priority)
            if len(looks) == outbox.MAX_STRIKES:
                loop.call_soon_threadsafe(uploaded.set)
        return 0

    chat.put, chat.delay, chat.paced = put, delay, True
    await chat.say("/status")
    step = asyncio.create_task(chat.courier.step())
    await begun.wait()
    ask(desk)
    while not (await asyncio.wait([step], timeout=0.01))[0]:
        desk.now += timedelta(seconds=20)
    assert max(row.strikes for row in desk.rows(db.outbox)) == 1
    desk.now += timedelta(seconds=20)
    assert len(await chat.shows("$100.00")) == 1
