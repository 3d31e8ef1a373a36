"""Fetches updates. The library's own poller confirms an update before it is handled, so a crash would lose it."""

import asyncio
import json
import logging
from typing import Any, cast
from urllib.parse import urlencode

from telegram import Bot
from telegram.error import Conflict, InvalidToken, TelegramError, TimedOut
from telegram.request import BaseRequest

from bot.pacing import Backoff
from orchestrator.ledger import inbox, journal, places
from orchestrator.store.states import Priority
from orchestrator.store.store import Store
from orchestrator.store.tx import Tx

POLL_SECONDS = 25
STALL_SECONDS = POLL_SECONDS + 10
WANTED = ("message", "edited_message", "callback_query")
CONFLICTS_BEFORE_ALERT = 4  # a brief one is normal after a restart
RIVAL = "Another program is polling with this bot's token, or a webhook is set. Stop it, or give Crewline its own bot."

log = logging.getLogger(__name__)


def source(bot: Bot) -> str:
    """Update ids are counted per bot."""
    return f"telegram:{bot.id}"


async def poll(bot: Bot, line: BaseRequest, store: Store) -> None:
    offset, conflicts, backoff = 0, 0, Backoff()
    while True:
        try:
            updates = await _fetch(bot, line, offset)
        except InvalidToken:
            raise
        except TelegramError as error:
            log.warning("Telegram gave no updates: %s", RIVAL if isinstance(error, Conflict) else error)
            conflicts += isinstance(error, Conflict)
            if isinstance(error, Conflict) and conflicts >= CONFLICTS_BEFORE_ALERT:
                await store.write(_report_deafness)
            await backoff.wait(error)
            continue
        conflicts, backoff = 0, Backoff()
        if updates:
            await store.write(inbox.store, source(bot), {str(update["update_id"]): update for update in updates})
        # An offset confirms what is stored. It is dropped after use, since ids may start lower after a quiet week.
        offset = updates[-1]["update_id"] + 1 if updates else 0


async def _fetch(bot: Bot, line: BaseRequest, offset: int) -> list[dict[str, Any]]:
    """Updates are parsed only once they are stored. One that the library cannot read would else fail every poll."""
    query = {"timeout": POLL_SECONDS, "allowed_updates": json.dumps(WANTED)} | ({"offset": offset} if offset else {})
    try:
        async with asyncio.timeout(STALL_SECONDS):
            updates = await line.post(f"{bot.base_url}/getUpdates?{urlencode(query)}", read_timeout=None)
    except (TimeoutError, TimedOut):
        await line.shutdown()  # its one connection may be stuck, so the next poll gets a new client
        await line.initialize()
        raise TimedOut from None
    return cast(list[dict[str, Any]], updates)


def _report_deafness(tx: Tx) -> None:
    headline, once = "⚠️ Crewline cannot hear this chat", f"deaf:{tx.now:%F %H}"
    journal.record(tx, places.place(tx), "deaf", headline, RIVAL, tell=Priority.URGENT, once=once)
