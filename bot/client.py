"""The connection to the Bot API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from telegram import Bot
from telegram.request import BaseRequest, HTTPXRequest

from orchestrator.settings.load import TelegramSettings

WRONG_TOKEN = "Telegram refused TELEGRAM_BOT_TOKEN. Copy the bot's token from @BotFather again."
UNREACHABLE = "Telegram cannot be reached (%s). Check the network and TELEGRAM_API_URL."
SEND_SECONDS = 20  # generous, since a send that times out may have arrived and is then repeated


@asynccontextmanager
async def connected(telegram: TelegramSettings) -> AsyncIterator[tuple[Bot, BaseRequest]]:
    """A bot that is not initialised yet, and the line on which to poll."""
    api = (telegram.api_url or "https://api.telegram.org").rstrip("/")
    calls = HTTPXRequest(read_timeout=SEND_SECONDS, write_timeout=SEND_SECONDS)
    line = HTTPXRequest(connection_pool_size=1)
    try:
        yield Bot(telegram.token, f"{api}/bot", f"{api}/file/bot", calls, line), line
    finally:
        await calls.shutdown()
        await line.shutdown()
