"""Connects to Telegram, and runs the loops that receive and deliver."""

import asyncio
import logging
from contextlib import suppress

from telegram import Bot, BotCommand
from telegram.error import InvalidToken, TelegramError

from bot.chats import FRONTEND, Chats
from bot.client import UNREACHABLE, WRONG_TOKEN, connected
from bot.delivery import TelegramOutlet
from bot.handling import Handler
from bot.pacing import Backoff
from bot.pairing import Usher, bring_cards
from bot.polling import RECEIVING, Poller
from bot.typing_status import TypingStatus
from orchestrator.chat.commands import COMMANDS
from orchestrator.chat.courier import Courier
from orchestrator.chat.watchdog import watched
from orchestrator.ledger.upkeep import health
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings, TelegramSettings
from orchestrator.store.writer import Store

log = logging.getLogger(__name__)


class Telegram:
    name = FRONTEND

    def __init__(self, settings: Settings, telegram: TelegramSettings, store: Store) -> None:
        self._settings, self._telegram, self._store = settings, telegram, store
        self._chats = Chats(telegram)

    async def run(self) -> None:
        try:
            async with connected(self._telegram) as (bot, line), asyncio.TaskGroup() as loops:
                await self._greet(bot)
                usher = Usher(bot, self._store, self._chats)
                await usher.prepare()
                handler = Handler(bot, self._store, self._chats, self._settings)
                loops.create_task(watched(self._store, RECEIVING, Poller(bot, line, self._store, handler.receive).run))
                loops.create_task(handler.run())
                loops.create_task(self._set_menu(bot))
                await usher.wait_for_owner()
                await self._store.write(bring_cards, self._chats)
                outlet = TelegramOutlet(bot, self._store, self._chats, self._settings)
                await self._store.read(outlet.recall_waits)
                courier = Courier(self._store, outlet, self._settings)
                loops.create_task(watched(self._store, "Sending to Telegram", courier.run))
                loops.create_task(TypingStatus(bot, self._store, self._chats).run())
                loops.create_task(usher.watch_privacy())
        except* InvalidToken:
            raise CrewlineError(f"{WRONG_TOKEN} `crewline setup` saves it.") from None

    async def _greet(self, bot: Bot) -> None:
        """Wait until Telegram answers. Agents work on meanwhile, and their news waits in the outbox."""
        backoff = Backoff()
        while True:
            try:
                await bot.initialize()
                log.info("Telegram is connected, as @%s.", bot.username)
                return
            except InvalidToken:
                raise
            except TelegramError as error:
                log.warning(UNREACHABLE, error)
                await self._store.write(health.report, FRONTEND, "Telegram cannot be reached. Check the network.")
                await backoff.wait(error)

    async def _set_menu(self, bot: Bot) -> None:
        with suppress(TelegramError):
            await bot.set_my_commands([BotCommand(name, command.summary) for name, command in COMMANDS.items()])
