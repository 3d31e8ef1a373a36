"""Telegram's part of `crewline setup` and `crewline doctor`. It sends no message and confirms no update."""

from collections.abc import Awaitable

from telegram import Bot, ChatMember
from telegram.error import BadRequest, ChatMigrated, Conflict, Forbidden, InvalidToken, TelegramError
from telegram.request import BaseRequest

from bot import pairing, polling
from bot.chats import FRONTEND, Chats
from bot.client import UNREACHABLE, WRONG_TOKEN, connected
from orchestrator.chat.frontend import CHAT_ROLE, Finding, Grade, Result
from orchestrator.ledger.upkeep import health
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import TelegramSettings
from orchestrator.store.database import Database

LISTEN_SECONDS = 4  # a rival whose poll has been cut off usually comes back within this


async def username(telegram: TelegramSettings) -> str:
    async with connected(telegram) as (bot, _):
        await _sign_in(bot)
        return bot.username


async def _sign_in(bot: Bot) -> None:
    try:
        await bot.initialize()
    except InvalidToken:
        raise CrewlineError(WRONG_TOKEN) from None
    except TelegramError as error:
        raise CrewlineError(UNREACHABLE % one_line(error.message.replace(bot.token, "[secret]"))) from None


async def examine(telegram: TelegramSettings, database: Database | None) -> list[Finding]:
    chats = Chats(telegram)
    owners = database.read(chats.owners) if database else telegram.owner_ids
    group = database.read(chats.group) if database else telegram.group_id
    async with connected(telegram) as (bot, line):
        try:
            await _sign_in(bot)
        except CrewlineError as error:
            return [Finding("token", Grade.FAIL, f"{error} The other checks of Telegram need it.")]
        found = [Finding("token", Grade.OK, f"The bot is @{bot.username}.")]
        if owners:
            found.append(Finding("owner", Grade.OK, f"User {', '.join(map(str, sorted(owners)))}."))
        elif database:
            found.append(Finding("owner", Grade.FAIL, "Nobody has paired. Run crewline, and open the link it prints."))
        if group:
            found.append(joined := await _graded("group", _group(bot, group)))
            if joined.grade is Grade.OK:
                found.append(await _graded("privacy mode", _privacy(bot, group)))
        elif owners and database:
            found.append(await _graded("group", _private_chat(bot, min(owners))))
        return [*found, await _graded("polling", _polling(bot, line, database))]


async def _graded(subject: str, check: Awaitable[Result]) -> Finding:
    try:
        return Finding(subject, *await check)
    except TelegramError as error:
        return Finding(subject, Grade.FAIL, UNREACHABLE % error.message)


async def _group(bot: Bot, group: int) -> Result:
    cure = f"Add it with {pairing.group_link(bot.username)} and check TELEGRAM_GROUP_ID if that is set."
    try:
        chat, member = await bot.get_chat(group), await bot.get_chat_member(group, bot.id)
    except ChatMigrated as moved:
        return Grade.WARN, f"The group is now {moved.new_chat_id}. Crewline follows it when it next runs."
    except (BadRequest, Forbidden) as error:
        return Grade.FAIL, f"The bot is not in the group {group} ({error.message}). {cure}"
    if member.status in (ChatMember.LEFT, ChatMember.BANNED):
        return Grade.FAIL, f"The bot was removed from the group {group}. {cure}"
    rights = chat.permissions if member.status == ChatMember.MEMBER else member
    if getattr(rights, "can_send_messages", None) is False:
        return Grade.FAIL, f"The bot may not write in the group {group}. Allow it in the group's permissions."
    return Grade.OK, f'The bot is in "{one_line(chat.title or "", 60)}" ({group}).'


async def _private_chat(bot: Bot, owner: int) -> Result:
    try:
        await bot.get_chat(owner)
    except (BadRequest, Forbidden):
        return Grade.FAIL, f"There is none, and the owner has no chat with the bot. Send /start to @{bot.username}."
    link = pairing.group_link(bot.username)
    return Grade.OK, f"None, so news goes to the owner's private chat. To choose one: {link}"


async def _privacy(bot: Bot, group: int) -> Result:
    if await pairing.hears_everything(bot, group):
        return Grade.OK, "The bot hears every message in the group."
    return Grade.FAIL, pairing.PRIVACY


async def _polling(bot: Bot, line: BaseRequest, database: Database | None) -> Result:
    if (await bot.get_webhook_info()).url:  # not shown, since it often holds a secret
        return Grade.FAIL, polling.WEBHOOK
    if database is None:
        return Grade.WARN, "No webhook is set. Without the database, a rival cannot be told from Crewline itself."
    with database.role(CHAT_ROLE) as idle:  # held, so that a service that starts now waits
        if not idle:  # a poll from here would cut off its poll
            fault = database.read(health.faults).get(FRONTEND)
            return (Grade.FAIL, fault) if fault else (Grade.OK, "Crewline is running, and reports no rival.")
        try:
            await polling.fetch(bot, line, timeout=LISTEN_SECONDS, limit=1)  # with no offset, nothing is confirmed
        except Conflict:
            return Grade.FAIL, polling.RIVAL
    return Grade.OK, "No webhook is set, and no other program was heard polling."
