"""Telegram's end of the courier: sends and edits messages, and makes sense of what goes wrong."""

import hashlib
import logging
from dataclasses import dataclass, replace
from typing import Any

import httpx
from telegram import Bot, InlineKeyboardMarkup, LinkPreviewOptions
from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken, RetryAfter, TelegramError

from bot.chats import FRONTEND, Chats
from bot.pacing import Backoff, Pacer, retry_seconds
from bot.rendering import Part, keyboard, render
from orchestrator.chat.card import Card, File
from orchestrator.chat.courier import LONGEST_PROSE, UPLOAD_SECONDS, Outlet, Parcel
from orchestrator.chat.watchdog import Pulse
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.team import places, state
from orchestrator.protocol.text import clip
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Place, Post
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
UPLOAD = "upload"  # the digest of a post that is a picture or a file, which is never edited
PREVIEW = 1000
# A link preview would fetch an address that an agent wrote, and could dress up an approval card.
NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
WAITS = state.Key[list[float]]("telegram-wait", [])  # by chat: when its last 429 came, and the seconds asked for

log = logging.getLogger(__name__)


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
        shown = f"{self.part.text}{self.markup.to_json() if self.markup else None}"
        return UPLOAD if self.photo or self.file else hashlib.sha256(shown.encode(errors="replace")).hexdigest()[:16]


def pieces(card: Card, at_least: int) -> list[Piece]:
    """Split a card into messages. One that has shrunk keeps them all, so that the last never keeps stale buttons."""
    if len(card.prose) > LONGEST_PROSE and not card.file:
        preview = f"{clip(card.prose, PREVIEW)}\n\nThe whole answer is in the file below."
        card = replace(card, prose=preview, file=File("answer.md", card.prose.encode(errors="replace")))
    made = [Piece(Part(""), photo=card.photo)] if card.photo else []
    made += [Piece(part, silent=card.silent or at > 0) for at, part in enumerate(render(card))]  # it rings once
    made[-1] = replace(made[-1], markup=keyboard(card))
    made += [Piece(Part(""), file=card.file)] if card.file else []
    return made + [Piece(Part("…"))] * (at_least - len(made))


def _keep_wait(tx: Tx, chat: str, seconds: float) -> None:
    WAITS.of(chat).put(tx, [tx.now.timestamp(), seconds])


class TelegramOutlet(Outlet[Piece]):
    name, paced = FRONTEND, True

    def __init__(self, bot: Bot, store: Store, chats: Chats, settings: Settings) -> None:
        self._bot, self._store, self._chats, self._redact = bot, store, chats, settings.redact
        self._pacer, self._backoff = Pacer(settings.config.telegram), Backoff()
        self._outage: TelegramError | None = None

    def recall_waits(self, tx: Tx) -> None:
        """Sit out what is left of a 429 from before a restart. A clock that went back does not lengthen it."""
        for chat, (since, seconds) in WAITS.get_all(tx).items():
            self._pacer.hold(int(chat), seconds - max(0.0, tx.now.timestamp() - since))

    def address(self, tx: Tx, place: Place) -> tuple[str, str]:
        chat, thread = self._chats.address(tx, place)
        return str(chat), str(thread or "")

    def split(self, parcel: Parcel, card: Card) -> list[tuple[Piece, str]]:
        return [(piece, piece.digest) for piece in pieces(card, len(parcel.posts))]

    def delay(self, chat: str, priority: int) -> float:
        return self._pacer.delay(int(chat), priority)

    async def put(self, parcel: Parcel, piece: Piece, post: Post | None) -> str | None:
        try:
            message = await self._put(int(parcel.chat), int(parcel.topic) if parcel.topic else None, piece, post)
        finally:
            self._pacer.sent(int(parcel.chat))
        self._backoff = Backoff()
        return message

    async def recover(self, parcel: Parcel, error: Exception) -> bool:
        row, write = parcel.row, self._store.write
        match error:
            case InvalidToken():
                raise error
            case RetryAfter():
                self._pacer.hold(int(parcel.chat), retry_seconds(error))
                await write(_keep_wait, parcel.chat, retry_seconds(error))
            case ChatMigrated():
                await write(places.move_chat, FRONTEND, parcel.chat, str(error.new_chat_id))
            case BadRequest() | Forbidden():
                reason = error.message.lower()
                no_access = isinstance(error, Forbidden) or "chat not found" in reason or "rights" in reason
                if no_access and await write(self._chats.bring_home, int(parcel.chat), error.message):
                    return True
                cure = " Check TELEGRAM_GROUP_ID, and that the bot may write there." if no_access else ""
                log.warning("Telegram refused a message for chat %s: %s.%s", parcel.chat, error.message, cure)
                await write(outbox.failed, row, error.message, strike=not no_access)
            case TelegramError():
                if isinstance(error.__cause__, httpx.HTTPError) and not isinstance(error.__cause__, NEVER_LEFT):
                    await write(outbox.failed, row, "no answer from Telegram", strike=True)
                elif self._backoff.failures:  # if it is this message that Telegram chokes on, the rest must pass
                    await write(outbox.failed, row, self._redact(error.message))
                self._outage = error
                return True
            case _:
                return False
        self._backoff = Backoff()
        return True

    async def wait_until_reachable(self, pulse: Pulse) -> None:
        """Probe with a call that is safe to repeat, so that an outage uses up no message's strikes."""
        while self._outage:
            log.warning("Telegram cannot be reached (%s). Messages wait.", self._outage)
            await self._backoff.wait(self._outage, pulse)
            try:
                await self._bot.get_me()
                self._outage = None
            except InvalidToken:
                raise
            except TelegramError as error:
                self._outage = error

    async def _put(self, chat: int, thread: int | None, piece: Piece, post: Post | None) -> str | None:
        """Send or edit, and try again without a topic or formatting that Telegram refuses."""
        try:
            return await (self._edit(chat, piece, post) if post else self._send(chat, thread, piece))
        except BadRequest as error:
            reason = error.message.lower()
            if post and "not modified" in reason:
                return post.message
            if post and ("to edit not found" in reason or "can't be edited" in reason):
                return None
            if thread and ("thread not found" in reason or "topic" in reason):
                return await self._put(chat, None, piece, post)
            if piece.part.entities and ("entit" in reason or "url" in reason):
                return await self._put(chat, thread, replace(piece, part=Part(piece.part.text)), post)
            raise

    async def _edit(self, chat: int, piece: Piece, post: Post) -> str:
        text, entities = piece.part.text, piece.part.entities or None
        await self._bot.edit_message_text(
            text, chat, int(post.message), reply_markup=piece.markup, entities=entities, link_preview_options=NO_PREVIEW
        )
        return post.message

    async def _send(self, chat: int, thread: int | None, piece: Piece) -> str:
        how: dict[str, Any] = {"message_thread_id": thread, "disable_notification": piece.silent}
        if piece.photo:
            sent = await self._bot.send_photo(chat, piece.photo, **how)
        elif file := piece.file:
            sent = await self._bot.send_document(
                chat, file.content, filename=file.name, write_timeout=UPLOAD_SECONDS, **how
            )
        else:
            text, entities = piece.part.text, piece.part.entities or None
            sent = await self._bot.send_message(
                chat, text, entities=entities, reply_markup=piece.markup, link_preview_options=NO_PREVIEW, **how
            )
        return str(sent.message_id)
