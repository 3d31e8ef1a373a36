"""Answers /board in the asker's private chat. The link does not go through the outbox, so no table ever holds it."""

import re
from contextlib import suppress

from telegram import Bot, Chat, InlineKeyboardButton, InlineKeyboardMarkup, Message, WebAppInfo
from telegram.error import TelegramError

from bot.chats import Chats
from bot.delivery import NO_PREVIEW
from orchestrator.chat.incoming import reply
from orchestrator.ledger.upkeep import sessions
from orchestrator.protocol.times import duration_text
from orchestrator.settings.load import Settings
from orchestrator.store.tx import Tx

COMMAND = re.compile(r"\s*/board(?:@(\w+))?\s*", re.IGNORECASE)
OFF = "The board is off, since http.enabled is false in crewline.toml."
ONLY_HERE = "That address works only on Crewline's own machine. To open it on a phone, ask me how to reach the board."


def is_asked(bot: Bot, message: Message) -> bool:
    """Whether this is the command, typed by the person who sent it."""
    found = COMMAND.fullmatch(message.text or "")
    is_own = not (message.sender_chat or message.forward_origin or message.via_bot)
    return bool(found and is_own and (found[1] or bot.username).lower() == bot.username.lower())


def issue(tx: Tx, bot: Bot, chats: Chats, message: Message) -> str | None:
    """The link's path, for an owner or a member. A member's private chat is good for this alone."""
    sender, in_group = chats.sender(message.from_user, tx), message.chat.type != Chat.PRIVATE
    if sender is None or (in_group and not chats.is_ours(tx, message.chat)):
        return None
    if not tx.config.http.enabled:
        if chats.is_ours(tx, message.chat):
            reply(tx, chats.place(tx, message.chat, message), OFF)
        return None
    if in_group:
        where = f"The link goes to your private chat. If none comes, send /board to @{bot.username} there."
        reply(tx, chats.place(tx, message.chat, message), where)
    return sessions.issue_link(tx, sender)


async def send(bot: Bot, settings: Settings, message: Message, path: str) -> None:
    """Send the link in private. That fails if they have never written to the bot, as the group's answer warns."""
    assert message.from_user is not None
    http, markup = settings.config.http, None
    address = http.address(settings.port)
    lines = [f"This link signs you in to the board. It works once, within {duration_text(sessions.LINK_LIFETIME)}."]
    lines += [address + path] if http.url else [address + path, ONLY_HERE]
    if http.is_https:
        button = InlineKeyboardButton("Open in Telegram", web_app=WebAppInfo(f"{address}/board/telegram"))
        markup = InlineKeyboardMarkup([[button]])
    with suppress(TelegramError):
        await bot.send_message(
            message.from_user.id,
            "\n\n".join(lines),
            reply_markup=markup,
            link_preview_options=NO_PREVIEW,
            disable_notification=True,
        )
