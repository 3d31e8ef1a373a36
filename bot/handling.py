"""Turns each stored update into ledger operations. Nothing here waits for an agent."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from telegram import Bot, CallbackQuery, Chat, Message, Update
from telegram.error import TelegramError

from bot import attachments, board_links, pairing, texts
from bot.attachments import Arrival, Porter
from bot.chats import FRONTEND, Chats
from bot.ordering import Progress, Queue
from bot.pasted_keys import Sieve
from bot.polling import source
from orchestrator.chat import buttons, intake
from orchestrator.chat.incoming import Incoming, reply
from orchestrator.ledger.journal import faults, outbox, receipts, updates
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.talk import with_owner
from orchestrator.ledger.talk.quotations import Quotation
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.upkeep import switches
from orchestrator.protocol import keys, tags
from orchestrator.protocol.text import clip
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.schema import Place
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

AT_ONCE = 10  # updates in one transaction
MAX_TOAST = 180  # Telegram takes 200
EDITED = "An edit changes nothing: Crewline keeps what you first sent. Send the correction as a new message."
NO_MEDIA = "Only the words of that message were read. Send its pictures and files by themselves."

log = logging.getLogger(__name__)


class Handler:
    def __init__(self, bot: Bot, store: Store, chats: Chats, settings: Settings) -> None:
        self._bot, self._store, self._chats, self._redact = bot, store, chats, settings.redact
        self._settings = settings
        self._porter, self._watch = Porter(bot, store, chats, settings), store.watch(db.updates)
        self._sieve = Sieve(bot, store, chats, settings.redact)
        self.queue = Queue(bot, source(bot), chats, self.handle, self._obey_caption, self._sieve.cleaned)
        self._made: list[Progress] = []  # committed, and still to be answered or fetched
        self._fetching: set[int] = set()

    async def receive(self, received: Mapping[str, dict[str, Any]]) -> bool:
        """Store updates, and say whether more is expected. An order to stop has taken effect when this returns."""
        kept, exposed = self._sieve.sift(received)
        self._note(progress := await self._store.write(self.queue.receive, kept))
        await self._sieve.delete(exposed)
        return progress.expects_more

    async def run(self) -> None:
        async with asyncio.TaskGroup() as beside:
            while True:
                if await self._store.glance(updates.unhandled, source(self._bot)):
                    self._made.append(await self._store.write(self.queue.work_off, most=AT_ONCE))
                made, self._made = self._made, []
                for progress in made:
                    for stored, answer in progress.answers:
                        beside.create_task(self._answer(stored, answer))
                    for stored in progress.files:
                        if stored.id not in self._fetching:
                            self._fetching.add(stored.id)
                            beside.create_task(self._fetch(stored))
                if not any(progress.unfinished for progress in made):
                    await self._watch.wait()

    def _note(self, progress: Progress) -> None:
        self._made.append(progress)
        self._watch.ring()

    async def _fetch(self, first: db.Update) -> None:
        """Bring a file in, or a whole album. Its update stays unhandled until then, so a crash only repeats this."""
        album = await self._store.read(self.queue.album, first)
        while album and first.body["message"].get("media_group_id"):
            await asyncio.sleep(attachments.ALBUM_SECONDS)
            known, album = len(album), await self._store.read(self.queue.album, first)
            if len(album) == known:
                break
        if album:
            arrival = await self._porter.bring([Message.de_json(one.body["message"], self._bot) for one in album])
            self._note(await self._store.write(self.arrived, album, arrival))
        self._fetching.remove(first.id)

    def arrived(self, tx: Tx, album: Sequence[db.Update], arrival: Arrival) -> Progress:
        """Handle files, and at once what waited for them, which may be a cancel of the task that they give."""
        for stored in album[1:]:
            updates.take(tx, stored)
        self.handle(tx, album[0], arrival)
        return self.queue.work_off(tx)

    async def _answer(self, stored: db.Update, text: str) -> None:
        """Answer a tap, a stranger or /board, if possible. A tap is already committed, and its card will show it."""
        with suppress(TelegramError):
            if query := stored.body.get("callback_query"):
                await self._bot.answer_callback_query(query["id"], clip(self._redact(text), MAX_TOAST))
            elif board_links.is_asked(self._bot, message := Message.de_json(stored.body["message"], self._bot)):
                await board_links.send(self._bot, self._settings, message, text)
            else:
                await self._bot.send_message(message.chat.id, self._redact(text))

    def handle(self, tx: Tx, stored: db.Update, arrival: Arrival | None = None) -> str | None:
        """Act on an update, unless that has been done. Returns the answer for a tap or a stranger."""
        if not updates.take(tx, stored):
            return None
        stored = db.updates.get(tx, stored.id)
        what = f"Handling your message or tap (update {stored.key})"
        with switches.as_it_was(tx, stored.read_only):
            return faults.contained(tx, what, lambda: self._act(tx, stored, arrival)) or None

    def _obey_caption(self, tx: Tx, stored: db.Update) -> None:
        """Act on a switch in a caption before its file has come, and leave the file to come without it."""
        body = stored.body["message"]
        message = Message.de_json(body, self._bot)
        sender, text = self._chats.sender(message.from_user, tx), self._text(message) or ""
        if sender and text.startswith("/") and self._chats.is_ours(tx, message.chat):
            sender = replace(sender, rank=min(sender.rank, Rank.CAPTION), refusal=intake.CAPTION)
            intake.receive(tx, Incoming(self._chats.place(tx, message.chat, message), sender, text))
            bare = {key: value for key, value in body.items() if key not in ("caption", "caption_entities")}
            updates.amend(tx, stored, {**stored.body, "message": bare})

    def _act(self, tx: Tx, stored: db.Update, arrival: Arrival | None) -> str | None:
        update = Update.de_json(stored.body, self._bot)
        if update.callback_query:
            return self._press(tx, update.callback_query)
        if update.message and board_links.is_asked(self._bot, update.message):
            return board_links.issue(tx, self._bot, self._chats, update.message)
        if update.message and (answer := pairing.admit(tx, self._chats, self._bot, update.message)):
            return answer if isinstance(answer, str) else None
        if message := update.message or update.edited_message:
            self._read(tx, message, arrival, edited=update.message is None, moot=stored.moot)
        return None

    def _press(self, tx: Tx, query: CallbackQuery) -> str | None:
        if query.message is None or not self._chats.is_ours(tx, query.message.chat):
            return None
        sender = self._chats.sender(query.from_user, tx)
        if sender is None:
            return "Only an owner can use these buttons."
        message = query.message if isinstance(query.message, Message) else None  # an old one comes as a stub
        place, data = self._chats.place(tx, query.message.chat, message), query.data or ""
        # The data that comes back need not be the button's own, and only a card of that very request may become one.
        if message and (key := re.match(r"approval:(\w+):", data)) and f"\nRequest {key[1]}" in (message.text or ""):
            approvals.adopt_card(tx, key[1], place, FRONTEND, str(message.chat.id), str(message.message_id))
        return buttons.press(tx, place, sender, data)

    def _read(self, tx: Tx, message: Message, arrival: Arrival | None, *, edited: bool, moot: bool) -> None:
        old, new = message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id
        if old != new:
            return places.move_chat(tx, FRONTEND, str(old), str(new)) if old in self._chats.groups(tx) else None
        if not self._chats.is_ours(tx, message.chat):
            return log.info("Ignoring chat %d, which is neither the home group nor an owner's.", message.chat.id)
        self._chats.heard_from(tx, message.chat)
        place, text = self._chats.place(tx, message.chat, message), self._text(message)
        sender = None if message.sender_chat else self._chats.sender(message.from_user, tx)
        if sender is None or edited:
            if not self._overhear(tx, place, message, text) and sender and text:
                _answer_edit(tx, place, message)
            return None
        if text is None and arrival is None:
            return None if texts.is_notice(message) else self._answer_unread(tx, place, message)
        if texts.has_media(message.api_kwargs.get("rich_message")):
            reply(tx, place, NO_MEDIA)
        answered = message.reply_to_message
        row = outbox.behind(tx, FRONTEND, str(message.chat.id), str(answered.message_id)) if answered else None
        quoted = bool(message.forward_origin or message.via_bot)
        incoming = Incoming(place, sender, text or "", row, quoted, drafts=message.chat.type == Chat.PRIVATE)
        incoming = replace(incoming, quotation=self._quotation(message))
        if moot and row and row.task_id:  # or it would start a follow-up of what the owner has just stopped
            news = f"{db.tasks.get(tx, row.task_id).name} is cancelled, so your reply was not passed on."
            if arrival and arrival.paths:
                news += f"\n📎 Saved in the workspace: {', '.join(arrival.paths)}"
            return reply(tx, place, news)
        return arrival.hand_over(tx, incoming, self._text) if arrival else intake.receive(tx, incoming)

    def _quotation(self, message: Message) -> Quotation | None:
        """What a reply refers to. In a topic, every other message counts as a reply to the topic's first."""
        line, earlier = self._redact(message.quote.text) if message.quote else "", message.reply_to_message
        if earlier is None or earlier.forum_topic_created:
            return Quotation("", line) if line else None
        author = "someone else"
        if earlier.from_user and message.from_user and not (earlier.forward_origin or earlier.via_bot):
            known = {self._bot.id: "the team", message.from_user.id: "the same person"}
            author = known.get(earlier.from_user.id, author)
        whole = self._redact(f"{attachments.described(earlier)}\n{texts.written(earlier)}".strip())
        return Quotation(whole, line, author) if whole or line else None

    def _overhear(self, tx: Tx, place: Place, message: Message, text: str | None) -> bool:
        """Log it, and say why nothing happened where an owner might think that something had. True if it says so."""
        if not text:
            return False
        with_owner.overhear(tx, place, f"telegram:{message.from_user.id if message.from_user else 0}", text)
        kinds = {tag.kind for tag in tags.parse(text).tags}
        if message.sender_chat and message.sender_chat.id == message.chat.id and (kinds or text.startswith("/")):
            reply(tx, place, "That was posted anonymously, so it did nothing. Post it as yourself.")
        elif tags.Kind.AUTHORIZED in kinds:
            reply(tx, place, "That grants nothing. Only a new message from an owner can authorise spending.")
        else:
            return False
        return True

    def _answer_unread(self, tx: Tx, place: Place, message: Message) -> None:
        """Answer a message in which there is nothing to act on, unless it is a command for another bot."""
        if not (written := texts.written(message)):
            reply(tx, place, attachments.cannot_read(message))
        elif not written.startswith("/"):
            reply(tx, place, "I am listening. Say what you need, or send /help.")

    def _text(self, message: Message) -> str | None:
        """The text with its code and quotations marked again, since no tag acts in those. None if not for us."""
        text = texts.written(message)
        if addressed := re.match(r"(/\w+)@(\w+)", text):
            if addressed[2].lower() != self._bot.username.lower():
                return None
            text = addressed[1] + text[addressed.end() :]
        text = re.sub(rf"(?i)^@{self._bot.username}\b[,:]?\s*", "", text)
        return keys.hide(text, self._redact) or None  # a rich message may have had a key in several pieces


def _answer_edit(tx: Tx, place: Place, message: Message) -> None:
    """Answer each edit once. Telegram also reports one when a message only gets a reaction or a preview."""
    edit = f"{message.chat.id}:{message.message_id}:{message.edit_date}"
    if message.edit_date and not receipts.find(tx, "telegram-edit", edit):
        receipts.keep(tx, "telegram-edit", edit, {"answered": True}, updates.REMEMBER)
        reply(tx, place, EDITED)
