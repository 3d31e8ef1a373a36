"""Delivers the outbox, one request at a time.

Telegram has no idempotency key. A send whose answer is lost is repeated, so a message can arrive twice but is not
dropped; after `outbox.MAX_STRIKES` such sends it is given up, and the owner is told so.
"""

import asyncio
import hashlib
import logging
from dataclasses import dataclass, replace

import httpx
from telegram import Bot, InlineKeyboardMarkup
from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken, RetryAfter, TelegramError

from bot.chats import FRONTEND, Chats
from bot.pacing import Backoff, Pacer, retry_seconds
from bot.rendering import Part, keyboard, render
from orchestrator.chat.card import Card, File
from orchestrator.chat.cards import cards
from orchestrator.chat.watchdog import Pulse
from orchestrator.ledger.journal import bursts, outbox
from orchestrator.ledger.team import places
from orchestrator.protocol.text import clip
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.backends import is_outage
from orchestrator.store.schema import Outgoing, Post
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx
from orchestrator.store.writer import FALLBACK_POLL_SECONDS, Store

STOP_GRACE_SECONDS = 5
NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
UPLOAD = "upload"  # the digest of a post that is a picture or a file, which is never edited
UPLOAD_SECONDS = 300
LONGEST_PROSE = 12_000  # three messages; more comes as a file
PREVIEW = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parcel:
    row: Outgoing
    chat: int
    thread: int | None
    posts: tuple[Post, ...]
    crowded: bool  # so many results wait for this place that they are to be summed up first


@dataclass(frozen=True)
class Piece:
    """One message of a card."""

    part: Part
    markup: InlineKeyboardMarkup | None = None
    photo: bytes | None = None
    file: File | None = None
    silent: bool = True

    @property
    def digest(self) -> str:
        shown = f"{self.part.text}{self.markup and self.markup.to_json()}"
        return UPLOAD if self.photo or self.file else hashlib.sha256(shown.encode(errors="replace")).hexdigest()[:16]


def pieces(card: Card, at_least: int) -> list[Piece]:
    """A card that has shrunk keeps its messages, so that its last one never keeps stale buttons."""
    if len(card.prose) > LONGEST_PROSE and not card.file:
        preview = f"{clip(card.prose, PREVIEW)}\n\nThe whole answer is in the file below."
        card = replace(card, prose=preview, file=File("answer.md", card.prose.encode(errors="replace")))
    made = [Piece(Part("", ()), photo=card.photo)] if card.photo else []
    made += [Piece(part, silent=card.silent or at > 0) for at, part in enumerate(render(card))]  # it rings once
    made[-1] = replace(made[-1], markup=keyboard(card))
    made += [Piece(Part("", ()), file=card.file)] if card.file else []
    return made + [Piece(Part("…", ()))] * (at_least - len(made))


class Courier:
    def __init__(self, bot: Bot, store: Store, chats: Chats, settings: Settings) -> None:
        self._bot, self._store, self._chats, self._redact = bot, store, chats, settings.redact
        self._pacer, self._backoff = Pacer(settings.config.telegram), Backoff()

    async def run(self, pulse: Pulse) -> None:
        watch = self._store.watch(db.outbox)
        while True:
            pulse(0)
            parcel = await self._store.read(self._next)
            if not isinstance(parcel, Parcel):
                await watch.wait(parcel)
                continue
            pulse(UPLOAD_SECONDS if parcel.row.view is View.FILE or len(parcel.row.prose) > LONGEST_PROSE else 0)
            step = asyncio.create_task(self._attempt(parcel))
            try:
                outage = await asyncio.shield(step)
            except asyncio.CancelledError:  # let a send in flight be recorded, or the next start would repeat it
                await asyncio.wait([step], timeout=STOP_GRACE_SECONDS)
                step.cancel()
                raise
            except Exception as error:  # one message that cannot be drawn must not stop those behind it
                if isinstance(error, InvalidToken) or is_outage(error):
                    raise
                log.exception("Message %d could not be delivered.", parcel.row.id)
                await self._store.write(outbox.failed, parcel.row, type(error).__name__, strike=True)
                continue
            if outage:
                await self._wait_for_telegram(outage, pulse)

    def _next(self, tx: Tx) -> Parcel | float:
        """What to send now, or else how many seconds to wait."""
        held: dict[int, float] = {}
        slowed: dict[int, float] = {}
        while found := outbox.next_for(tx, FRONTEND, skip_places=held, skip_routine=slowed):
            row, place = found
            chat, thread = self._chats.address(tx, place)
            if delay := self._pacer.delay(chat):
                held[place.id] = delay
            elif row.priority == Priority.ROUTINE and (delay := self._pacer.delay(chat, routine=True)):
                slowed[place.id] = delay
            else:
                return Parcel(
                    row, chat, thread, tuple(outbox.posts_of(tx, row, FRONTEND)), place.id in bursts.crowded_places(tx)
                )
        retry = outbox.next_retry(tx)
        return min(
            [*held.values(), *slowed.values(), (retry - tx.now).total_seconds() if retry else FALLBACK_POLL_SECONDS]
        )

    async def _attempt(self, parcel: Parcel) -> TelegramError | None:
        """Returns the error if Telegram itself seems to be away."""
        row, write = parcel.row, self._store.write
        try:
            await self._advance(parcel)
        except InvalidToken:
            raise
        except RetryAfter as error:
            self._pacer.hold(parcel.chat, retry_seconds(error))
        except ChatMigrated as error:
            await write(places.move_chat, FRONTEND, str(parcel.chat), str(error.new_chat_id))
        except (BadRequest, Forbidden) as error:
            no_access = isinstance(error, Forbidden) or any(
                words in error.message.lower() for words in ("chat not found", "rights")
            )
            cure = " Check TELEGRAM_GROUP_ID, and that the bot may write there." if no_access else ""
            log.warning("Telegram refused a message for chat %d: %s.%s", parcel.chat, error.message, cure)
            await write(outbox.failed, row, error.message, strike=not no_access)
        except TelegramError as error:
            if isinstance(error.__cause__, httpx.HTTPError) and not isinstance(error.__cause__, NEVER_LEFT):
                await write(outbox.failed, row, "no answer from Telegram", strike=True)
            elif self._backoff.failures:  # if it is this message that Telegram chokes on, the rest must pass
                await write(outbox.failed, row, self._redact(error.message))
            return error
        self._backoff = Backoff()
        return None

    async def _wait_for_telegram(self, error: TelegramError, pulse: Pulse) -> None:
        """Probe with a call that is safe to repeat, so that an outage uses up no message's strikes."""
        while True:
            log.warning("Telegram cannot be reached (%s). Messages wait.", error)
            await self._backoff.wait(error, pulse)
            try:
                await self._bot.get_me()
                return
            except InvalidToken:
                raise
            except TelegramError as again:
                error = again

    async def _advance(self, parcel: Parcel) -> None:
        """Make the one request that brings the chat closer to the card."""
        row, redact, write = parcel.row, self._redact, self._store.write
        if any(post.chat != str(parcel.chat) for post in parcel.posts):  # they were left behind in the old group
            return await write(outbox.forget_posts, row)
        if parcel.crowded:
            return await write(bursts.condense, row.place_id)
        card = await self._store.read(cards.draw, row)
        card = replace(card, title=redact(card.title), text=redact(card.text), prose=redact(card.prose))
        made = pieces(card, len(parcel.posts))
        posts = [*parcel.posts, *[None] * (len(made) - len(parcel.posts))]
        stale = [
            (piece, post) for piece, post in zip(made, posts, strict=True) if not post or post.digest != piece.digest
        ]
        if stale:
            piece, post = stale[0]
            try:
                message = await self._put(parcel, piece, post)
            finally:
                self._pacer.sent(parcel.chat)
            if message is None:
                return await write(outbox.forget_posts, row)
            await (
                write(outbox.edited, post, piece.digest)
                if post
                else write(outbox.posted, row, FRONTEND, str(parcel.chat), message, piece.digest)
            )
        return await write(outbox.delivered, row) if len(stale) <= 1 else None

    async def _put(self, parcel: Parcel, piece: Piece, post: Post | None) -> str | None:
        """Send or edit, and return the message's id. None if the message to edit is gone."""
        try:
            return await self._request(parcel, piece, post)
        except BadRequest as error:
            reason = error.message.lower()
            if post and "not modified" in reason:
                return post.message
            if post and ("to edit not found" in reason or "can't be edited" in reason):
                return None
            if parcel.thread and ("thread not found" in reason or "topic" in reason):
                return await self._put(replace(parcel, thread=None), piece, post)
            if piece.part.entities and ("entit" in reason or "url" in reason):
                return await self._put(parcel, replace(piece, part=Part(piece.part.text, ())), post)
            raise

    async def _request(self, parcel: Parcel, piece: Piece, post: Post | None) -> str:
        text, entities = piece.part.text, piece.part.entities or None
        if post:
            await self._bot.edit_message_text(
                text,
                parcel.chat,
                int(post.message),
                reply_markup=piece.markup,
                entities=entities,
                disable_web_page_preview=True,
            )
            return post.message
        if piece.photo:
            sent = await self._bot.send_photo(
                parcel.chat, piece.photo, message_thread_id=parcel.thread, disable_notification=True
            )
        elif piece.file:
            sent = await self._bot.send_document(
                parcel.chat,
                piece.file.content,
                filename=piece.file.name,
                message_thread_id=parcel.thread,
                disable_notification=True,
                write_timeout=UPLOAD_SECONDS,
            )
        else:
            # No link preview: it would fetch an address that an agent wrote, and could dress up an approval card.
            sent = await self._bot.send_message(
                parcel.chat,
                text,
                entities=entities,
                reply_markup=piece.markup,
                message_thread_id=parcel.thread,
                disable_notification=piece.silent,
                disable_web_page_preview=True,
            )
        return str(sent.message_id)
