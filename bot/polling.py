"""Fetches updates. The library's own poller confirms an update before it is handled, so a crash would lose it."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast
from urllib.parse import urlencode

from telegram import Bot
from telegram.error import Conflict, InvalidToken, TelegramError, TimedOut
from telegram.request import BaseRequest

from bot.chats import FRONTEND
from bot.pacing import Backoff
from bot.pairing import sealed
from orchestrator.chat.watchdog import Pulse
from orchestrator.ledger.journal import events
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import health
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

RECEIVING = "Receiving from Telegram"
POLL_SECONDS = 25
BRIEF_SECONDS = 1  # while a long message waits for its rest
STALL_SECONDS = POLL_SECONDS + 10
WANTED = json.dumps(["message", "edited_message", "callback_query"])
FAILURES_BEFORE_ALERT = 4  # a brief conflict is normal after a restart
STALLS_BEFORE_EXIT = 4
RIVAL = "Another program is polling with this bot's token. Stop it, or give Crewline a bot of its own."
WEBHOOK = (
    "A webhook is set for this bot, so its messages go to another program. Give Crewline a bot of its own, "
    "or end the webhook by opening https://api.telegram.org/bot<token>/deleteWebhook"
)
STALLED = (
    "Telegram answers other calls, but every poll hangs, even on a new connection. "
    "Check any proxy and TELEGRAM_API_URL, and start Crewline again."
)

Receive = Callable[[Mapping[str, dict[str, Any]]], Awaitable[bool]]  # stores updates by id; True if more is expected

log = logging.getLogger(__name__)


def source(bot: Bot) -> str:
    """The name under which a bot's updates are stored, since their ids are counted per bot."""
    return f"telegram:{bot.id}"


async def fetch(bot: Bot, line: BaseRequest, **query: object) -> list[dict[str, Any]]:
    """Poll for updates, and leave them unparsed: one that the library cannot read would fail every poll."""
    try:
        async with asyncio.timeout(STALL_SECONDS):
            batch = await line.post(f"{bot.base_url}/getUpdates?{urlencode(query)}", read_timeout=None)
    except TimeoutError:
        raise TimedOut from None
    return cast(list[dict[str, Any]], batch)


class Poller:
    def __init__(self, bot: Bot, line: BaseRequest, store: Store, receive: Receive) -> None:
        self._bot, self._line, self._store, self._receive = bot, line, store, receive
        self._backoff, self._conflicts, self._stalls = Backoff(), 0, 0

    async def run(self, pulse: Pulse) -> None:
        offset: dict[str, int] = {}
        expects_more = True  # such a message may be left from before a restart
        await self._store.write(health.report, FRONTEND, None)
        while True:
            # Where something cuts off long polls, a short one still gets through.
            patience = BRIEF_SECONDS if expects_more else POLL_SECONDS
            seconds = 0 if self._stalls else patience
            pulse(0)
            try:
                batch = await fetch(self._bot, self._line, timeout=seconds, allowed_updates=WANTED, **offset)
            except InvalidToken:
                raise
            except TelegramError as error:
                await self._failed(error)
                await self._backoff.wait(error, pulse)
                continue
            if self._backoff.failures and await self._store.write(health.report, FRONTEND, None):
                log.info("Telegram is healthy again.")
            self._backoff, self._conflicts, self._stalls = Backoff(), 0, 0
            if batch or expects_more:
                received = {str(update["update_id"]): sealed(update) for update in batch}
                expects_more = await self._receive(received)
            # An offset confirms what is stored. It is dropped after use, as ids may start lower after a quiet week.
            offset = {"offset": batch[-1]["update_id"] + 1} if batch else {}

    async def _failed(self, error: TelegramError) -> None:
        cause = ""
        if isinstance(error, Conflict):
            cause = WEBHOOK if "webhook" in error.message else RIVAL
            self._conflicts += 1
        log.warning("Telegram gave no updates: %s", cause or error)
        if cause and self._conflicts >= FAILURES_BEFORE_ALERT:
            if await self._store.write(_report_deafness, cause):
                log.error("Telegram is unhealthy. %s", cause)
        elif self._conflicts < FAILURES_BEFORE_ALERT <= self._backoff.failures + 1:
            await self._store.write(health.report, FRONTEND, "Polls keep failing. Check the network and the log.")
        if isinstance(error, TimedOut):
            await self._rebuild()

    async def _rebuild(self) -> None:
        """Replace a connection that may be stuck. An outage is no stall: a restart would only interrupt the agents."""
        try:
            await self._bot.get_me()
            self._stalls += 1
        except TelegramError:
            self._stalls = 0
        if self._stalls >= STALLS_BEFORE_EXIT:
            raise CrewlineError(STALLED)
        if self._stalls:
            await self._store.write(health.tell_of_stall, RECEIVING)
        await self._line.shutdown()
        await self._line.initialize()


def _report_deafness(tx: Tx, cause: str) -> bool:
    headline, once = "⚠️ Crewline cannot hear this chat", f"deaf:{tx.now:%F %H}"
    events.record(tx, places.place(tx), EventKind.DEAF, headline, cause, tell=Priority.URGENT, once=once)
    return health.report(tx, FRONTEND, cause)
