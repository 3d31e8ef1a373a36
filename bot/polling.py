"""Fetches updates. The library's own poller confirms an update before it is handled, so a crash would lose it."""

import logging

from telegram import Bot
from telegram.error import Conflict, InvalidToken, TelegramError

from bot.pacing import Backoff
from orchestrator.ledger import inbox, journal, places
from orchestrator.store.states import Priority
from orchestrator.store.store import Store
from orchestrator.store.tx import Tx

POLL_SECONDS = 25
WANTED = ("message", "edited_message", "callback_query")
CONFLICTS_BEFORE_ALERT = 4  # a brief one is normal after a restart
RIVAL = "Another program is polling with this bot's token, or a webhook is set. Stop it, or give Crewline its own bot."

log = logging.getLogger(__name__)


def source(bot: Bot) -> str:
    """Update ids are counted per bot."""
    return f"telegram:{bot.id}"


async def poll(bot: Bot, store: Store) -> None:
    offset, backoff = None, Backoff()
    while True:
        try:
            updates = await bot.get_updates(offset, timeout=POLL_SECONDS, allowed_updates=WANTED)
        except InvalidToken:
            raise
        except TelegramError as error:
            log.warning("Telegram gave no updates: %s", RIVAL if isinstance(error, Conflict) else error)
            if isinstance(error, Conflict) and backoff.failures + 1 == CONFLICTS_BEFORE_ALERT:
                await store.write(_report_deafness)
            await backoff.wait(error)
            continue
        backoff = Backoff()
        if updates:
            await store.write(inbox.store, source(bot), {str(update.update_id): update.to_dict() for update in updates})
        # An offset confirms what is stored. It is dropped after use, since ids may start lower after a quiet week.
        offset = updates[-1].update_id + 1 if updates else None


def _report_deafness(tx: Tx) -> None:
    headline, once = "⚠️ Crewline cannot hear this chat", f"deaf:{tx.now:%F %H}"
    journal.record(tx, places.place(tx), "deaf", headline, RIVAL, tell=Priority.URGENT, once=once)
