"""Telegram's end of the courier: sends and edits messages, and makes sense of what goes wrong."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import httpx
from telegram import Bot, InlineKeyboardMarkup, InputMediaDocument, InputMediaPhoto, LinkPreviewOptions, Message
from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken, RetryAfter, TelegramError
from telegramify_markdown import utf16_len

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
MAX_CAPTION = 1024
MAX_ALBUM = 10
MAX_PICTURE = 10_000_000
PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n|RIFF....WEBP", re.DOTALL)
# A link preview would fetch an address that an agent wrote, and could dress up an approval card.
NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
WAITS = state.Key[list[float]]("telegram-wait", [])  # by chat: when its last 429 came, and the seconds asked for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Piece:
    """One request's part of a card: a message, a file or an album. With files, the text is their caption."""

    part: Part
    markup: InlineKeyboardMarkup | None = None
    files: tuple[File, ...] = ()
    as_pictures: bool = False
    silent: bool = True

    @property
    def digest(self) -> str:
        shown = f"{self.part.text}{self.markup.to_json() if self.markup else None}"
        return UPLOAD if self.files else hashlib.sha256(shown.encode(errors="replace")).hexdigest()[:16]


def pieces(card: Card, at_least: int, *, may_caption: bool = True) -> list[Piece]:
    """Split a card into messages. One that has shrunk keeps them all, so that the last never keeps stale buttons."""
    if len(card.prose) > LONGEST_PROSE:
        preview = f"{clip(card.prose, PREVIEW)}\n\nThe whole answer is in the file below."
        card = replace(card, prose=preview, files=(File("answer.md", card.prose.encode(errors="replace")), *card.files))
    texts = [Piece(part, silent=card.silent or at > 0) for at, part in enumerate(render(card))]  # it rings once
    texts[-1] = replace(texts[-1], markup=keyboard(card))
    chart = [Piece(Part(""), files=(File("chart.png", card.photo),), as_pictures=True)] if card.photo else []
    made, albums = [*chart, *texts], _albums(card.files)
    if may_caption and albums and len(made) == 1 and not card.buttons and utf16_len(made[0].part.text) <= MAX_CAPTION:
        made, albums = [replace(albums[0], part=made[0].part, silent=card.silent)], albums[1:]
    made += albums
    return made + [Piece(Part("…"))] * (at_least - len(made))


def _albums(files: Sequence[File]) -> list[Piece]:
    """Pictures and then documents, since one album cannot hold both."""
    made = []
    for as_pictures in True, False:
        same = [file for file in files if _is_picture(file) == as_pictures]
        for at in range(0, len(same), MAX_ALBUM):
            made.append(Piece(Part(""), files=tuple(same[at : at + MAX_ALBUM]), as_pictures=as_pictures))
    return made


def _is_picture(file: File) -> bool:
    return len(file.content) <= MAX_PICTURE and bool(PICTURE.match(file.content))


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
        # After a refusal the words go by themselves, so that no file can keep a result from the owner.
        may_caption = parcel.posts[0].digest == UPLOAD if parcel.posts else not parcel.row.failures
        return [(piece, piece.digest) for piece in pieces(card, len(parcel.posts), may_caption=may_caption)]

    def delay(self, chat: str, priority: int) -> float:
        return self._pacer.delay(int(chat), priority)

    async def put(self, parcel: Parcel, piece: Piece, post: Post | None) -> str | None:
        try:
            sent = await self._put(int(parcel.chat), int(parcel.topic) if parcel.topic else None, piece, post)
        finally:
            self._pacer.sent(int(parcel.chat))
        self._backoff = Backoff()
        for other in sent[:-1]:  # each file of an album is a message that counts, and that can be replied to
            self._pacer.sent(int(parcel.chat))
            await self._store.write(outbox.posted, parcel.row, FRONTEND, parcel.chat, other, outbox.IN_ALBUM)
        return sent[-1] if sent else None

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

    async def _put(self, chat: int, thread: int | None, piece: Piece, post: Post | None) -> list[str]:
        """Send or edit, and return the messages' ids. A topic, formatting or picture that is refused is given up."""
        try:
            if post:
                return [await self._edit(chat, piece, post)]
            return [str(sent.message_id) for sent in await self._send(chat, thread, piece)]
        except BadRequest as error:
            reason = error.message.lower()
            if post and "not modified" in reason:
                return [post.message]
            if post and ("to edit not found" in reason or "can't be edited" in reason):
                return []
            if thread and ("thread not found" in reason or "topic" in reason):
                return await self._put(chat, None, piece, post)
            if piece.part.entities and ("entit" in reason or "url" in reason):
                return await self._put(chat, thread, replace(piece, part=Part(piece.part.text)), post)
            if piece.as_pictures and "chat not found" not in reason:
                return await self._put(chat, thread, replace(piece, as_pictures=False), post)
            raise

    async def _edit(self, chat: int, piece: Piece, post: Post) -> str:
        text, entities = piece.part.text, piece.part.entities or None
        await self._bot.edit_message_text(
            text, chat, int(post.message), reply_markup=piece.markup, entities=entities, link_preview_options=NO_PREVIEW
        )
        return post.message

    async def _send(self, chat: int, thread: int | None, piece: Piece) -> Sequence[Message]:
        how: dict[str, Any] = {"message_thread_id": thread, "disable_notification": piece.silent}
        text, entities, bot = piece.part.text or None, piece.part.entities or None, self._bot
        if not piece.files:
            how |= {"entities": entities, "reply_markup": piece.markup, "link_preview_options": NO_PREVIEW}
            return [await bot.send_message(chat, piece.part.text, **how)]
        how["write_timeout"] = UPLOAD_SECONDS
        caption: dict[str, Any] = {"caption": text, "caption_entities": entities}
        if len(piece.files) == 1:
            send = bot.send_photo if piece.as_pictures else bot.send_document
            return [await send(chat, piece.files[0].content, filename=piece.files[0].name, **caption, **how)]
        # An album of pictures shows its first caption, and each document its own, so the last reads as that of all.
        kind, captioned = (InputMediaPhoto, 0) if piece.as_pictures else (InputMediaDocument, len(piece.files) - 1)
        media = [
            kind(file.content, filename=file.name, **(caption if at == captioned else {}))
            for at, file in enumerate(piece.files)
        ]
        return await bot.send_media_group(chat, media, **how)
