"""Telegram only: receiving, identity, rendering, delivery."""

from orchestrator.chat.frontend import FrontEnd
from orchestrator.settings.load import Settings
from orchestrator.store.store import Store


def create(settings: Settings, store: Store) -> FrontEnd | None:
    if settings.telegram is None:
        return None
    from bot.frontend import Telegram

    return Telegram(settings, settings.telegram, store)
