"""Connects to Telegram, and runs the loops that receive and deliver."""

import asyncio
import logging
from contextlib import suppress

from telegram import Bot, BotCommand
from telegram.error import InvalidToken, TelegramError
from telegram.request import HTTPXRequest

from bot.chats import FRONTEND, Chats
from bot.delivery import Courier
from bot.handling import Handler
from bot.pacing import Backoff
from bot.polling import poll
from bot.presence import Presence
from orchestrator.chat.commands import COMMANDS
from orchestrator.ledger import outbox
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings, TelegramSettings
from orchestrator.store.store import Store

WRONG_TOKEN = "Telegram refused TELEGRAM_BOT_TOKEN. Copy the bot's token from @BotFather again."
SEND_SECONDS = 20  # generous, since a send that times out may have arrived and is then repeated

log = logging.getLogger(__name__)


class Telegram:
    def __init__(self, settings: Settings, telegram: TelegramSettings, store: Store) -> None:
        if not telegram.owner_ids:
            raise CrewlineError(
                "TELEGRAM_USER_ID is not set, so nobody could command the bot. Set it to your numeric id."
            )
        self._settings, self._telegram, self._store = settings, telegram, store

    async def run(self) -> None:
        api = (self._telegram.api_url or "https://api.telegram.org").rstrip("/")
        requests = (
            HTTPXRequest(read_timeout=SEND_SECONDS, write_timeout=SEND_SECONDS),
            HTTPXRequest(connection_pool_size=1),
        )
        bot = Bot(self._telegram.token, f"{api}/bot", f"{api}/file/bot", *requests)
        chats = Chats(self._telegram)
        try:
            await self._greet(bot)
            await self._store.write(outbox.repost_open, FRONTEND)
            async with asyncio.TaskGroup() as loops:
                loops.create_task(poll(bot, requests[1], self._store))
                loops.create_task(Handler(bot, self._store, chats, self._settings).run())
                loops.create_task(Courier(bot, self._store, chats, self._settings).run())
                loops.create_task(Presence(bot, self._store, chats).run())
                loops.create_task(self._set_menu(bot))
        except* InvalidToken:
            raise CrewlineError(WRONG_TOKEN) from None
        finally:
            for request in requests:
                await request.shutdown()

    async def _greet(self, bot: Bot) -> None:
        """Agents work on while Telegram cannot be reached, and their news waits in the outbox."""
        backoff = Backoff()
        while True:
            try:
                await bot.initialize()
                log.info("Telegram is connected, as @%s.", bot.username)
                return
            except InvalidToken:
                raise
            except TelegramError as error:
                log.warning("Telegram cannot be reached (%s). Check the network and TELEGRAM_API_URL.", error)
                await backoff.wait(error)

    async def _set_menu(self, bot: Bot) -> None:
        with suppress(TelegramError):
            await bot.set_my_commands([BotCommand(name, command.summary) for name, command in COMMANDS.items()])
