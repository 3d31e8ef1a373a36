"""Delivers the outbox to one front end, one request at a time, except that a decision passes a slow one.

A chat has no idempotency key. A send whose answer is lost is repeated, so a message can arrive twice but is not
dropped; after `outbox.MAX_STRIKES` such sends it is given up, and the owner is told so.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Generic, Protocol, TypeVar

from orchestrator.chat.card import Card
from orchestrator.chat.cards import browser, cards
from orchestrator.chat.watchdog import Pulse
from orchestrator.ledger.journal import bursts, outbox, task_files
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.backends import is_outage
from orchestrator.store.schema import Outgoing, Place, Post
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx
from orchestrator.store.writer import FALLBACK_POLL_SECONDS, Store

STOP_GRACE_SECONDS = 5
UPLOAD_SECONDS = 300
SLOW_SECONDS = 1.0  # a request that takes longer holds up no decision
LONGEST_PROSE = 12_000  # a front end may upload more than this as a file

P = TypeVar("P")  # one message of a card, in the front end's own form

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parcel:
    """An outbox row, where it goes, and the messages that show it so far."""

    row: Outgoing
    chat: str
    topic: str
    posts: Sequence[Post]
    crowded: bool  # so many results wait for this place that they are to be summed up first
    uploads: bool = False


class Outlet(Protocol[P]):
    """What a front end supplies to its courier. A subclass inherits the methods that have a body."""

    name: str
    paced: bool = False  # if so, urgent rows go first, and a backlog of results is summed up

    def address(self, tx: Tx, place: Place) -> tuple[str, str]:
        """The chat and the topic to send to."""

    def split(self, parcel: Parcel, card: Card) -> Sequence[tuple[P, str]]:
        """The messages that show a card, no fewer than its posts, each with a digest that changes when it does."""

    async def put(self, parcel: Parcel, piece: P, post: Post | None) -> str | None:
        """Send a piece, or edit `post` to show it. Returns the message's id, or None if `post` is gone."""

    def delay(self, chat: str, priority: int) -> float:
        """The seconds until this chat may get a message of this priority. A more urgent one never waits longer."""
        return 0

    async def recover(self, parcel: Parcel, error: Exception) -> bool:
        """Deal with an error, or raise to stop the service. False counts it against the row."""
        return False

    async def wait_until_reachable(self, pulse: Pulse) -> None:
        """Sit out an outage that `recover` has noticed."""
        return


class Courier(Generic[P]):
    def __init__(self, store: Store, outlet: Outlet[P], settings: Settings) -> None:
        self._store, self._outlet, self._settings = store, outlet, settings
        self._turn = asyncio.Lock()

    async def run(self, pulse: Pulse = lambda _: None) -> None:
        """Deliver until cancelled."""
        watch = self._store.watch(db.outbox)
        while True:
            await self._outlet.wait_until_reachable(pulse)
            pulse(0)
            step = asyncio.create_task(self.step(pulse))
            try:
                seconds = await asyncio.shield(step)
            except asyncio.CancelledError:  # let a send in flight be recorded, or the next start would repeat it
                await asyncio.wait([step], timeout=STOP_GRACE_SECONDS)
                step.cancel()
                raise
            if seconds:
                await watch.wait(seconds)

    async def flush(self) -> None:
        """Deliver all that may go now."""
        await self._store.write(lambda _: None)  # so that a glance sees what other processes have written
        while not await self.step():
            pass

    async def step(self, pulse: Pulse = lambda _: None) -> float:
        """Make the next request and return 0, or else return the seconds until one may be due. It never sleeps."""
        async with self._turn:
            parcel = await self._store.glance(self._next)
            if not isinstance(parcel, Parcel):
                return parcel
            if parcel.uploads:
                pulse(UPLOAD_SECONDS)
            attempt = asyncio.create_task(self._attempt(parcel))
            try:
                while not (await asyncio.wait([attempt], timeout=SLOW_SECONDS))[0]:
                    await self._let_decision_pass(parcel)
                attempt.result()
            finally:
                attempt.cancel()
            return 0

    async def _let_decision_pass(self, slow: Parcel) -> None:
        """Send a card that asks for a decision while a slow request is still under way.

        One that has been lost once waits its turn, or an upload that fills the line would use up its strikes.
        """
        parcel = await self._store.glance(self._next)
        if not isinstance(parcel, Parcel) or parcel.row.strikes:
            return
        if parcel.row.priority == Priority.DECISION and slow.row.priority != Priority.DECISION:
            await self._attempt(parcel)

    async def _attempt(self, parcel: Parcel) -> None:
        try:
            await self._advance(parcel)
        except Exception as error:  # one message that cannot be drawn must not stop those behind it
            if is_outage(error):
                raise
            if not await self._outlet.recover(parcel, error):
                log.exception("Message %d could not be delivered.", parcel.row.id)
                await self._store.write(outbox.failed, parcel.row, type(error).__name__, strike=True)

    def _next(self, tx: Tx) -> Parcel | float:
        """What to send now, or else how many seconds to wait."""
        outlet = self._outlet
        waiting: dict[int, int] = {}
        delays: list[float] = []
        while found := outbox.next_for(tx, outlet.name, waiting=waiting, by_priority=outlet.paced):
            row, place = found
            chat, topic = outlet.address(tx, place)
            if delay := outlet.delay(chat, row.priority):
                waiting[place.id] = row.priority
                delays.append(delay)
            else:
                crowded = outlet.paced and row.priority != Priority.DECISION and place.id in bursts.crowded_places(tx)
                return Parcel(row, chat, topic, outbox.posts_of(tx, row, outlet.name), crowded, _uploads(tx, row))
        retry = outbox.next_retry(tx)
        return min([*delays, (retry - tx.now).total_seconds() if retry else FALLBACK_POLL_SECONDS])

    async def _advance(self, parcel: Parcel) -> None:
        if any(post.chat != parcel.chat for post in parcel.posts):  # they were left behind in another chat
            await self._store.write(outbox.forget_posts, parcel.row, self._outlet.name)
        elif parcel.crowded:
            await self._store.write(bursts.condense, parcel.row.place_id)
        else:
            await self._deliver(parcel)

    async def _deliver(self, parcel: Parcel) -> None:
        """Make the one request that brings the chat closer to the card."""
        row, name, redact, write = parcel.row, self._outlet.name, self._settings.redact, self._store.write
        look = self._store.glance if row.view in (View.TASK, View.NOTE) else self._store.read  # the others can be slow
        card = await look(cards.draw, row)
        if row.view is View.WORKSPACE:
            card = await browser.fill(self._store, self._settings, row, card)
        card = replace(card, title=redact(card.title), text=redact(card.text), prose=redact(card.prose))
        if row.view is View.AUDIT:  # it holds agents' words, as a card does
            files = tuple(replace(file, content=redact(file.content.decode()).encode()) for file in card.files)
            card = replace(card, files=files)
        stale = [
            (piece, digest, post)
            for (piece, digest), post in zip_longest(self._outlet.split(parcel, card), parcel.posts)
            if post is None or post.digest != digest
        ]
        if stale:
            piece, digest, post = stale[0]
            message = await self._outlet.put(parcel, piece, post)
            if message is None:
                await write(outbox.forget_posts, row, name)
                return
            if post:
                await write(outbox.edited, post, digest)
            else:
                await write(outbox.posted, row, name, parcel.chat, message, digest)
        if len(stale) <= 1:
            await write(outbox.delivered, row)


def _uploads(tx: Tx, row: Outgoing) -> bool:
    is_file = row.view in (View.FILE, View.AUDIT, View.WORKSPACE) or len(row.prose) > LONGEST_PROSE
    return is_file or bool(task_files.of_result(tx, row))
