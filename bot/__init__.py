"""Telegram only: receiving, identity, rendering, delivery. The library is loaded only when there is a token."""

import asyncio

from orchestrator.chat.frontend import Finding, FrontEnd, Grade
from orchestrator.settings.load import Settings
from orchestrator.store.database import Database
from orchestrator.store.writer import Store


def create(settings: Settings, store: Store) -> FrontEnd | None:
    if settings.telegram is None:
        return None
    from bot.frontend import Telegram

    return Telegram(settings, settings.telegram, store)


def identify(settings: Settings) -> str | None:
    if settings.telegram is None:
        return None
    from bot import checkup

    return f"@{asyncio.run(checkup.username(settings.telegram))}"


def invite(settings: Settings, database: Database) -> str | None:
    if settings.telegram is None:
        return None
    from bot import checkup, pairing

    return database.write(pairing.invitation, settings.telegram, asyncio.run(checkup.username(settings.telegram)))


def examine(settings: Settings, database: Database | None) -> list[Finding]:
    if settings.telegram is None:
        return [Finding("telegram", Grade.WARN, "No usable bot token, so only the console works. Run: crewline setup")]
    from bot import checkup

    return asyncio.run(checkup.examine(settings.telegram, database))
