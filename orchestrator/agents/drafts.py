"""Saves an answer while it is being written, for a chat that can show it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from orchestrator.agents.tools.base import HeldRun
from orchestrator.ledger.talk import with_owner

SAVE_SECONDS = 1.0
MAX_DRAFT = 3500  # characters from the end, which fit one message
WORD = "".join(map(chr, range(ord("!"), ord("~") + 1)))


@asynccontextmanager
async def drafting(held: HeldRun) -> AsyncIterator[Callable[[str], None]]:
    """Gives a function to call with the text so far, as often as it grows."""
    latest, changed = "", asyncio.Event()

    def on_text(text: str) -> None:
        nonlocal latest
        latest = text
        changed.set()

    async def save() -> None:
        while await changed.wait():
            changed.clear()
            # The last word may be the start of a secret, which cannot be recognised yet.
            if (text := held.settings.redact(latest).rstrip(WORD).strip()) or not latest:
                shown = text if len(text) <= MAX_DRAFT else f"…{text[-MAX_DRAFT:]}"
                await held.store.write(with_owner.show_draft, held.claim, shown)
                await asyncio.sleep(SAVE_SECONDS)

    saving = asyncio.create_task(save())
    try:
        yield on_text
    finally:
        saving.cancel()
        await asyncio.gather(saving, return_exceptions=True)  # a draft that was not saved is no loss
