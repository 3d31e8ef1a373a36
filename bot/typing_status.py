"""Shows that an agent is answering: "typing…", and in a private chat the answer so far.

All of it is best effort. It has its own loop and its own pace, and is silent while a real message waits.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, replace

from telegram import Bot
from telegram.constants import ChatAction
from telegram.error import BadRequest, RetryAfter

from bot.chats import FRONTEND, Chats
from bot.pacing import Pacer, retry_seconds
from bot.rendering import render
from orchestrator.chat.card import Card
from orchestrator.ledger.talk import with_owner
from orchestrator.settings.config import TelegramConfig
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

TICK_SECONDS = 0.2  # with one request a tick, this stays far below the 30 a second that a bot may make
TYPING_SECONDS = 4.5  # Telegram shows it for 5
DRAFT_SECONDS = 20.0  # and a draft for 30
FAILURE_SECONDS = 30.0
PACE = TelegramConfig.model_validate({"pace": "1s", "group_per_minute": 6})  # of a group's 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sign:
    run_id: int
    chat: int
    thread: int | None
    draft: str  # blank for "typing…"


class TypingStatus:
    def __init__(self, bot: Bot, store: Store, chats: Chats) -> None:
        self._bot, self._store, self._chats, self._pacer = bot, store, chats, Pacer(PACE)
        self._shown_until: dict[Sign, float] = {}
        self._no_drafts: set[int] = set()  # runs whose draft Telegram refused

    async def run(self) -> None:
        watch = self._store.watch(db.runs, db.outbox)
        while True:
            signs = await self._store.glance(self._signs)
            self._no_drafts &= {sign.run_id for sign in signs}
            signs = [replace(sign, draft="") if sign.run_id in self._no_drafts else sign for sign in signs]
            self._shown_until = {sign: self._shown_until.get(sign, 0.0) for sign in signs}
            for sign in sorted(signs, key=self._shown_until.__getitem__):
                if self._shown_until[sign] <= time.monotonic() and not self._pacer.delay(sign.chat):
                    await self._show(sign)
                    break
            await asyncio.sleep(TICK_SECONDS)
            if not signs:
                await watch.wait()

    def _signs(self, tx: Tx) -> list[Sign]:
        signs = [
            Sign(run.id, *self._chats.address(tx, place), run.draft or "")
            for run, place in with_owner.under_way(tx, FRONTEND)
        ]
        busy = {self._chats.address(tx, place)[0] for place in with_owner.awaiting(tx, FRONTEND)} if signs else ()
        return [sign for sign in signs if sign.chat not in busy]

    async def _show(self, sign: Sign) -> None:
        self._pacer.sent(sign.chat)
        self._shown_until[sign] = time.monotonic() + (DRAFT_SECONDS if sign.draft else TYPING_SECONDS)
        try:
            if sign.draft:
                part = render(Card(prose=sign.draft))[-1]
                await self._bot.send_message_draft(
                    sign.chat, sign.run_id, part.text, message_thread_id=sign.thread, entities=part.entities or None
                )
            else:
                await self._bot.send_chat_action(sign.chat, ChatAction.TYPING, message_thread_id=sign.thread)
        except RetryAfter as error:
            self._pacer.hold(sign.chat, max(retry_seconds(error), FAILURE_SECONDS))
        except Exception as error:  # whatever matters here, the courier meets too, and reports
            log.debug("Chat %d was not shown that an answer is coming: %s", sign.chat, error)
            if sign.draft and isinstance(error, BadRequest):
                self._no_drafts.add(sign.run_id)
            else:
                self._pacer.hold(sign.chat, FAILURE_SECONDS)
