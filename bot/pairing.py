"""Pairing: a link makes whoever opens it the owner, and an owner chooses the home group."""

import logging
import re
from typing import Any

from telegram import Bot, Chat, ChatMember, Message, User
from telegram.error import TelegramError

from bot.chats import FRONTEND, Chats
from bot.pacing import Backoff
from orchestrator.chat.card import Card
from orchestrator.chat.incoming import reply
from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.team import days, places, state, tokens
from orchestrator.ledger.upkeep import pairing, sessions
from orchestrator.ledger.upkeep.pairing import Guess
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text
from orchestrator.settings.load import TelegramSettings
from orchestrator.store import schema as db
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

START = re.compile(r"/start(?:@(\w+))?(?:\s+([\w-]+))?\s*", re.IGNORECASE)
HOME = "home"  # after /start, from an owner: make this group the home
CHECKED = state.text("privacy").of(FRONTEND)
NO_CODE = "This bot has no owner yet. If it is yours, open the link that Crewline printed when it started."
NO_OWNER = "The bot has no owner yet, so nothing is obeyed or sent. A pairing link is on standard output."
WRONG_CODE = "That link is wrong, used or expired. If this bot is yours, `crewline pair` prints a new one."
EXPOSED = (
    "That was forwarded or posted anonymously, so it cannot pair. Everyone here has seen the link, so it has ended. "
    "Take a new one from Crewline's terminal or from `crewline pair`, and open it as yourself: "
    'in a private chat, or with "Remain anonymous" turned off.'
)
PRIVACY = (
    "Privacy mode is on, so in the group the bot hears only commands and replies to it, and misses plain words. "
    "Make the bot an admin of the group. Or send /setprivacy to @BotFather, choose Disable, and then remove the bot "
    "from the group and add it again."
)

log = logging.getLogger(__name__)


def group_link(username: str, payload: str = HOME) -> str:
    return f"https://t.me/{username}?startgroup={payload}"


def invitation(tx: Tx, telegram: TelegramSettings, username: str) -> str:
    if telegram.owner_ids:
        raise CrewlineError("TELEGRAM_USER_ID names the owners, so there is no pairing. Change it, or unset it.")
    code, replacing = pairing.issue(tx, FRONTEND), pairing.owner(tx, FRONTEND)
    return (
        f"\nOpen one of these links to become the owner of @{username}"
        f"{f', in place of user {replacing}' if replacing else ''}:\n\n"
        f"  in a group:         {group_link(username, code)}\n"
        f"  in a private chat:  https://t.me/{username}?start={code}\n\n"
        f"Keep them secret. They work once, within {duration_text(pairing.LIFETIME)}. For new ones: crewline pair\n"
    )


def sealed(update: dict[str, Any]) -> dict[str, Any]:
    """The update as it is stored: with the hash in place of a pairing code."""
    message = update.get("message") or {}
    start = START.fullmatch(text := message.get("text", ""))
    if not start or start[2] in (None, HOME):
        return update
    return {**update, "message": {**message, "text": text[: start.start(2)] + tokens.digest(start[2]), "entities": []}}


def admit(tx: Tx, chats: Chats, bot: Bot, message: Message) -> str | bool:
    """Act on a new message if it is about pairing. False if it is not; text is an answer for an outsider."""
    start, user = START.fullmatch(message.text or ""), message.from_user
    if start and (start[1] or bot.username).lower() != bot.username.lower():
        return False
    payload, in_group = start[2] if start else None, message.chat.type != Chat.PRIVATE
    if user is None or message.sender_chat or message.forward_origin or message.via_bot:
        return EXPOSED if payload and in_group and pairing.spend(tx, FRONTEND, payload) else False
    owners = chats.owners(tx)
    invited = not chats.settings.owner_ids and pairing.expiry(tx, FRONTEND) is not None
    if invited and (payload not in (None, HOME) or (start and not owners and not in_group)):
        verdict = pairing.redeem(tx, FRONTEND, str(user.id), payload or "")
        if verdict is Guess.RIGHT:
            sessions.end_lapsed(tx)
            return _settle(tx, chats, bot, message, user)
        if user.id not in owners:
            return verdict is Guess.IGNORED or (WRONG_CODE if payload else NO_CODE)
    added = message.group_chat_created or any(member.id == bot.id for member in message.new_chat_members)
    if user.id not in owners or not (start or added):
        return False
    pairing.let_in(tx)
    if chats.group(tx) == message.chat.id:
        return bool(payload)  # a link adds the bot and then sends this, and one welcome is enough
    if payload == HOME and chats.settings.group_id:
        return f"TELEGRAM_GROUP_ID sets the home. To move it here, set that to {message.chat.id}, or unset it."
    # A bare /start may be meant for another bot, so it moves nothing.
    moving = in_group and (payload == HOME or (chats.group(tx) is None and (added or payload)))
    return _settle(tx, chats, bot, message, user) if moving else False


def _settle(tx: Tx, chats: Chats, bot: Bot, message: Message, user: User) -> bool:
    if message.chat.type != Chat.PRIVATE and not chats.settings.group_id:
        pairing.choose_home(tx, FRONTEND, str(message.chat.id), by=str(user.id))
    pairing.let_in(tx)
    bring_cards(tx, chats)
    group, name, zone = chats.group(tx), one_line(user.full_name, 40), days.zone(tx)
    if group is None:
        where = f"News comes to this chat. To use a group, add the bot to it: {group_link(bot.username)}"
    elif group == message.chat.id:
        where = "This group is home. Your private chat with the bot works too."
    else:
        where = f"Home is the group {group}{', as TELEGRAM_GROUP_ID says' if chats.settings.group_id else ''}."
    lines = (
        where,
        f"The time zone is {zone.key}, where it is {tx.now.astimezone(zone):%a %H:%M}. "
        "If that is wrong, send /timezone and yours, as in /timezone Europe/Berlin",
        "Say what you need, or give a task with /task. /help lists the rest.",
    )
    place = chats.place(tx, message.chat, message)
    events.record(tx, place, EventKind.PAIRED, f"{name} ({user.id}) is an owner, and home is chat {chats.home(tx)}")
    reply(tx, place, Card(f"👋 Paired: {name} is the owner", "\n\n".join(lines)))
    return True


def bring_cards(tx: Tx, chats: Chats) -> None:
    """Show the cards that wait for the owner, if they are only in the console or in a chat that is no longer ours."""
    pairing.leave_chats(tx, FRONTEND, keep=lambda chat: chats.is_ours(tx, int(chat)))
    chats.bring_strays_home(tx)
    outbox.repost_open(tx, FRONTEND)


async def hears_everything(bot: Bot, group: int) -> bool:
    if (await bot.get_me()).can_read_all_group_messages:
        return True
    return (await bot.get_chat_member(group, bot.id)).status == ChatMember.ADMINISTRATOR


class Usher:
    """The service's side of pairing."""

    def __init__(self, bot: Bot, store: Store, chats: Chats) -> None:
        self._bot, self._store, self._chats = bot, store, chats
        self._watch = store.watch(db.preferences, db.tokens)

    async def prepare(self) -> None:
        """Notice a new bot. People's ids are the same for every bot, so it keeps the owner and the home."""
        if await self._store.write(pairing.change_bot, FRONTEND, str(self._bot.id)):
            name = self._bot.username
            log.warning("The bot is now @%s. Add it to your group (%s), or send it /start.", name, group_link(name))

    async def wait_for_owner(self) -> None:
        shown, mourned = False, None
        while True:
            owners, expiry, now = await self._store.read(
                lambda tx: (self._chats.owners(tx), pairing.expiry(tx, FRONTEND), tx.now)
            )
            if owners:
                return
            if expiry is None or not shown:
                log.info(NO_OWNER)
                # Not through the log, which is kept and passed around.
                print(await self._store.write(invitation, self._chats.settings, self._bot.username), flush=True)
                shown = True
            elif expiry <= now and expiry != mourned:
                log.warning("The pairing link has expired. `crewline pair` prints a new one.")
                mourned = expiry
            await self._watch.wait()

    async def watch_privacy(self) -> None:
        """Check each new home group once, and post the cure there."""
        backoff = Backoff()
        while True:
            group, checked = await self._store.read(lambda tx: (self._chats.group(tx), CHECKED.get(tx)))
            if group is None or checked == (subject := f"{self._bot.id} {group}"):
                await self._watch.wait()
                continue
            try:
                await self._store.write(_note_privacy, subject, await hears_everything(self._bot, group))
            except TelegramError as error:  # polling and delivery name the cause
                await backoff.wait(error)


def _note_privacy(tx: Tx, subject: str, hears: bool) -> None:
    CHECKED.put(tx, subject)
    if not hears:
        headline = "⚠️ The bot cannot hear everything"
        events.record(tx, places.place(tx), EventKind.PRIVACY, headline, PRIVACY, tell=Priority.ANSWER)
