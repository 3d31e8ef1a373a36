"""Joins a long message that Telegram has cut into several. Nothing marks the parts, so it goes by size and time."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from telegram import MessageEntity

from bot import texts
from bot.rendering import MAX_UNITS
from orchestrator.ledger.journal import updates
from orchestrator.protocol import tags
from orchestrator.protocol.text import utf16_length
from orchestrator.store.schema import Update
from orchestrator.store.tx import Tx

SHORTEST = MAX_UNITS // 2  # an app may cut at any break in the second half
TOGETHER = MAX_UNITS - 100  # two messages that are shorter than this would have been sent as one
WAIT = timedelta(seconds=3)
APART_SECONDS = 10  # by Telegram's clock, which also holds for what came while Crewline was down
LAST_PART = "last_part"  # in an update's body: the size and date of what was last joined to it
SENT_UNITS = "sent_units"  # in a message: the size of its text before a key was cut out
COMMAND = re.compile(r"(?:@\w+[,:]?\s*)?/\w+(?:@\w+)?:?(?!\S)")


def may_go_on(stored: Update) -> bool:
    return _last_part(stored)[0] >= SHORTEST


def awaits_rest(stored: Update, heard_at: datetime | None) -> bool:
    """Whether more may still come. Only a poll can say no, so that an outage or a restart parts nothing."""
    if not may_go_on(stored):
        return False
    since = datetime.fromisoformat(stored.body[LAST_PART]["at"]) if LAST_PART in stored.body else stored.created_at
    return heard_at is None or since <= heard_at < since + WAIT


def join(tx: Tx, unhandled: Iterable[Update], cleaned: Callable[[Any], Any]) -> None:
    """Add each later part to its first, and leave nothing of it. A key that lay across the cut is `cleaned` away."""
    begun: dict[object, Update] = {}
    for stored in unhandled:
        if not (message := stored.body.get("message")):
            continue
        if first := begun.pop(line := _line(message), None):
            if _continues(first, message):
                updates.take(tx, stored)
                updates.amend(tx, stored, {})
                stored = updates.amend(tx, first, cleaned(_joined(tx, first, message)))
            else:
                updates.amend(tx, first, {**first.body, LAST_PART: {"units": 0, "date": 0}})
        if may_go_on(stored):
            begun[line] = stored


def size(message: dict[str, Any]) -> int:
    """The length of a message's text as it was sent, in UTF-16 units."""
    return message.get(SENT_UNITS) or utf16_length(str(message.get("text") or ""))


def _last_part(stored: Update) -> tuple[int, int]:
    if last := stored.body.get(LAST_PART):
        return last["units"], last["date"]
    message = stored.body.get("message") or {}
    if "rich_message" in message:  # it has a higher limit, and is not cut
        return 0, 0
    return size(message), message.get("date", 0)


def _line(message: dict[str, Any]) -> object:
    topic = message.get("message_thread_id") if message.get("is_topic_message") else None
    return (message.get("chat") or {}).get("id"), topic, (message.get("from") or {}).get("id")


def _voice(message: dict[str, Any]) -> object:
    """Whose words they are. Parts that differ in this differ in authority."""
    origin = {key: value for key, value in message.get("forward_origin", {}).items() if key != "date"}
    return origin, message.get("via_bot"), message.get("sender_chat")


def answered(message: dict[str, Any]) -> int | None:
    """The message that it replies to. In a topic, every other one counts as a reply to the topic's first."""
    earlier = message.get("reply_to_message") or {}
    return None if "forum_topic_created" in earlier else earlier.get("message_id")


def _continues(first: Update, message: dict[str, Any]) -> bool:
    (units, date), start, text = _last_part(first), first.body["message"], message.get("text")
    if not text or "rich_message" in message or _voice(message) != _voice(start):
        return False
    if units + size(message) < TOGETHER or not 0 <= message["date"] - date <= APART_SECONDS:
        return False
    opening = texts.marked_up(text, MessageEntity.de_list(message.get("entities", []), None)).partition("\n")[0]
    parsed = tags.parse(opening)
    stands_alone = COMMAND.match(opening) or parsed.problems or (parsed.tags and not parsed.prose)
    return answered(message) in (None, answered(start)) and not stands_alone


def _joined(tx: Tx, first: Update, rest: dict[str, Any]) -> dict[str, Any]:
    start = first.body["message"]
    # A full part was cut wherever the limit fell. A shorter one was cut at a break, which Telegram has trimmed.
    text = start["text"] + ("" if _last_part(first)[0] >= MAX_UNITS else "\n")
    moved = [{**entity, "offset": entity["offset"] + utf16_length(text)} for entity in rest.get("entities", ())]
    whole = {**start, "text": text + rest["text"], "entities": [*start.get("entities", ()), *moved]}
    last = {"units": size(rest), "date": rest["date"], "at": tx.now.isoformat()}
    return {**first.body, "message": whole, LAST_PART: last}
