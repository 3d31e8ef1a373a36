"""Cuts keys out of an update before it is stored, and deletes the message that held them."""

import asyncio
from collections.abc import Mapping
from typing import Any

from telegram import Bot, Message
from telegram.error import TelegramError

from bot import joining
from bot.chats import Chats
from orchestrator.ledger.journal import events, faults
from orchestrator.protocol import keys
from orchestrator.protocol.text import Redactor, utf16_length
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

Body = dict[str, Any]

WORDS = {"text": "entities", "caption": "caption_entities"}
HANDLES = ("id", "file_id", "file_unique_id", "chat_instance", "data", "callback_data")  # nobody typed these
DELETE_SECONDS = 5
DELETED = "I have deleted it from the chat."
NOT_DELETED = "I could not delete it, so please do. In a group I need the admin right to delete messages."


class Sieve:
    def __init__(self, bot: Bot, store: Store, chats: Chats, known: Redactor) -> None:
        self._bot, self._store, self._chats, self._known = bot, store, chats, known

    def sift(self, received: Mapping[str, Body]) -> tuple[dict[str, Body], dict[str, Body]]:
        """The updates to store, and the messages to delete. Neither holds a key."""
        kept, exposed = {}, {}
        for number, update in received.items():
            kept[number] = clean = self.cleaned(update)
            kind = "message" if "message" in update else "edited_message"
            if _own_part(update.get(kind)) != _own_part(clean.get(kind)):
                exposed[number] = clean[kind]
                if "text" in clean[kind] and keys.is_all(clean[kind]["text"]):
                    del kept[number]
                clean[kind][joining.SENT_UNITS] = joining.size(update[kind])
        return kept, exposed

    async def delete(self, exposed: Mapping[str, Body]) -> None:
        """Delete messages with keys, and say so. Their updates are not confirmed yet, so a crash only repeats this."""
        for number, message in exposed.items():
            if await self._store.read(self._chats.is_ours, message["chat"]["id"]):
                try:
                    async with asyncio.timeout(DELETE_SECONDS):
                        await self._bot.delete_message(message["chat"]["id"], message["message_id"])
                    outcome = DELETED
                except (TelegramError, TimeoutError):
                    outcome = NOT_DELETED
                await self._store.write(self._tell, number, message, outcome)

    def _tell(self, tx: Tx, number: str, body: Body, outcome: str) -> None:
        def tell() -> None:
            message = Message.de_json(body, self._bot)
            is_stranger = self._chats.sender(message.from_user, tx) is None  # who must not be able to flood the chat
            once = f"key:{tx.now:%F %H}" if is_stranger else f"key:{number}:{body['message_id']}"
            place, detail = self._chats.place(tx, message.chat, message), f"{outcome} {keys.ADVICE}"
            events.record(tx, place, EventKind.PRIVACY, keys.WARNING, detail, tell=Priority.ANSWER, once=once)

        faults.contained(tx, f"Warning of a key (update {number})", tell)

    def cleaned(self, part: Any) -> Any:
        if isinstance(part, str):
            return keys.hide(part, self._known)
        if isinstance(part, list):
            return [self.cleaned(one) for one in part]
        if not isinstance(part, dict):
            return part
        clean = {name: one if name in HANDLES else self.cleaned(one) for name, one in part.items()}
        for words, marks in WORDS.items():
            if clean.get(marks) and clean.get(words) != part.get(words):
                text = part[words]
                cut = [
                    (utf16_length(text[:start]), utf16_length(text[:end]))
                    for start, end in keys.find(text, self._known)
                ]
                clean[marks] = [_moved(mark, cut) for mark in clean[marks]]
        earlier, quote = part.get("reply_to_message") or {}, (part.get("quote") or {}).get("text")
        if quote and _touches_key(quote, earlier.get("text") or earlier.get("caption") or "", self._known):
            clean["quote"] = {"text": keys.HIDDEN, "position": 0}
        return clean


def _touches_key(quote: str, whole: str, known: Redactor) -> bool:
    """Whether a quotation holds a piece of a key, which may lack the start or the name by which a key is known."""
    return quote in whole and keys.hide(quote, known) not in keys.hide(whole, known)


def _own_part(message: Body | None) -> Body:
    """A message without the earlier one that it answers, quotes or pins."""
    others = ("reply_to_message", "quote", "external_reply", "pinned_message", "chat", "from")
    return {name: part for name, part in (message or {}).items() if name not in others}


def _moved(mark: Body, cut: list[keys.Span]) -> Body:
    """An entity where its words now are, so that a quotation stays one. Both count in UTF-16, as Telegram does."""

    def moved(at: int, within: int) -> int:
        shift = 0
        for start, end in cut:
            if at <= start:
                break
            if at < end:
                return start + shift + within
            shift += len(keys.HIDDEN) - (end - start)
        return at + shift

    start, end = moved(mark["offset"], 0), moved(mark["offset"] + mark["length"], len(keys.HIDDEN))
    return {**mark, "offset": start, "length": end - start}
