import asyncio
import io

import pytest
from PIL import Image
from telegram import (
    Bot,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    InputMediaDocument,
    InputMediaPhoto,
    MessageEntity,
    ReplyParameters,
)
from telegram.error import BadRequest, ChatMigrated, Conflict, EndPointNotFound, InvalidToken, NetworkError, RetryAfter

from tests.servers.telegram import TelegramServer


def png(width, height):
    Image.new("1", (width, height)).save(data := io.BytesIO(), "PNG")
    return data.getvalue() + b"\r\n--\xff\x00\r\n"


PNG = png(8, 8)
pytestmark = pytest.mark.filterwarnings("ignore::telegram.warnings.PTBDeprecationWarning")


@pytest.fixture
def tg():
    with TelegramServer() as server:
        yield server


@pytest.fixture
async def bot(tg):
    async with Bot(tg.token, f"{tg.url}/bot", f"{tg.url}/file/bot") as client:
        yield client


def buttons(data="yes", label="✅ Approve"):
    return InlineKeyboardMarkup([[InlineKeyboardButton(label, callback_data=data)]])


async def test_the_bot_learns_about_itself_and_the_group(tg, bot):
    assert bot.username == tg.bot_username
    assert (await bot.get_chat(tg.group_id)).type == "group"
    assert (await bot.get_chat_member(tg.group_id, tg.owner.id)).status == "creator"
    assert await bot.set_my_commands([("status", "What needs you")])
    assert await bot.send_chat_action(tg.group_id, "typing")
    assert await bot.send_message_draft(tg.owner.id, 1, "Thinking")
    assert not tg.refusals


async def test_a_wrong_token_or_method_is_refused(tg, bot):
    with pytest.raises(InvalidToken):
        async with Bot("1:wrong", f"{tg.url}/bot"):
            pass
    with pytest.raises(EndPointNotFound):
        await bot.do_api_request("sendPigeon")


async def test_an_update_comes_until_it_is_confirmed(tg, bot):
    said = tg.owner.say("/status@crewline_test_bot now")
    [update] = await bot.get_updates()
    assert list(update.message.parse_entities(["bot_command"]).values()) == ["/status@crewline_test_bot"]
    assert await bot.get_updates() == (update,)
    assert not await bot.get_updates(update.update_id + 1)
    assert not await bot.get_updates()
    tg.redeliver(said)
    assert await bot.get_updates(update.update_id + 1) == (update,)
    assert not await bot.get_updates(update.update_id + 1)
    assert not tg.unconfirmed


async def test_a_stale_offset_loses_updates(tg, bot):
    tg.next_update_id = 5
    tg.owner.say("Hello")
    assert not await bot.get_updates(900_000_000)
    assert not tg.unconfirmed


async def test_allowed_updates_are_remembered(tg, bot):
    await bot.get_updates(allowed_updates=["edited_message"])
    await bot.get_updates()
    tg.owner.edit(tg.owner.say("Helo"), "Hello")
    assert [update.edited_message.text for update in await bot.get_updates()] == ["Hello"]


async def test_a_rival_ends_the_earlier_poll_and_gets_the_next_update(tg, bot):
    first = asyncio.create_task(bot.get_updates(timeout=30, allowed_updates=["message"]))
    await asyncio.to_thread(tg.wait_until, lambda: tg.allowed_updates)
    async with Bot(tg.token, f"{tg.url}/bot") as rival:
        second = asyncio.create_task(rival.get_updates(timeout=30))
        with pytest.raises(Conflict, match="other getUpdates"):
            await first
        tg.member.say("Hello")
        assert (await second)[0].message.from_user.id == tg.member.id


async def test_a_webhook_stops_polling_until_it_is_deleted(tg, bot):
    tg.webhook = "https://example.com/hook"
    assert (await bot.get_webhook_info()).url == tg.webhook
    with pytest.raises(Conflict, match="webhook"):
        await bot.get_updates()
    await bot.delete_webhook()
    assert await bot.get_updates() == ()


async def test_topics_replies_forwards_and_anonymous_admins_look_as_on_telegram(tg, bot):
    tg.owner.say("In a topic", topic=55)
    tg.owner.say("A reply in General", reply_to=tg.member.say("Passed on", forwarded=True))
    tg.owner.say("Guess who", anonymous=True)
    topical, forwarded, reply, anonymous = (update.message for update in await bot.get_updates())
    assert (topical.message_thread_id, topical.is_topic_message, topical.chat.is_forum) == (55, True, True)
    assert topical.reply_to_message.forum_topic_created
    assert forwarded.forward_origin.sender_user.id != tg.member.id
    assert (reply.message_thread_id, bool(reply.is_topic_message)) == (forwarded.id, False)
    assert (anonymous.from_user.id, anonymous.sender_chat.id) == (1087968824, tg.group_id)
    await bot.send_message(tg.group_id, "Answer", message_thread_id=55, disable_notification=True)
    assert (tg.messages[0].topic, tg.messages[0].silent) == (55, True)


async def test_a_card_is_tapped_answered_and_edited(tg, bot):
    await bot.send_message(tg.group_id, "Pay $100?", reply_markup=buttons())
    card = tg.wait_for("Pay", "$100", button="Approve")
    tap = tg.owner.tap(card, "Approve")
    [update] = await bot.get_updates()
    assert update.callback_query.data == "yes"
    with pytest.raises(BadRequest, match=r"(?i)too_long"):
        await update.callback_query.answer("x" * 201)
    await update.callback_query.answer("Approved")
    assert tap.answer() == "Approved"
    with pytest.raises(BadRequest, match="too old"):
        await update.callback_query.answer()
    with pytest.raises(BadRequest, match="not modified"):
        await bot.edit_message_text("Pay $100?\n", card.chat_id, card.id, reply_markup=buttons())
    await bot.edit_message_reply_markup(card.chat_id, card.id, reply_markup=buttons(label="Undo"))
    assert card.buttons == ["Undo"]
    await bot.edit_message_text("Paid", card.chat_id, card.id)
    assert (card.versions, card.buttons) == (["Pay $100?", "Paid"], [])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"chat_id": 42}, "chat not found"),
        ({"text": " \n"}, "text is empty"),
        ({"text": "😀" * 2049}, "message is too long"),
        ({"entities": [MessageEntity("bold", 0, 9)]}, "bounds_invalid"),
        ({"entities": [MessageEntity("bold", 1, 2)]}, "bounds_invalid"),
        ({"entities": [MessageEntity("bold", 0, 2)] * 101}, "entities_too_long"),
        ({"entities": [MessageEntity("text_link", 0, 2, url="docs/a.md")]}, "wrong http url"),
        ({"reply_markup": buttons("é" * 33)}, "button_data_invalid"),
        ({"message_thread_id": 1}, "thread not found"),
        ({"message_thread_id": 56}, "thread not found"),
        ({"reply_parameters": ReplyParameters(99)}, "to be replied not found"),
        ({"api_kwargs": {"colour": "red"}}, "unknown parameter colour"),
    ],
)
async def test_a_bad_message_is_refused(tg, bot, change, complaint):
    tg.add_topic(55)
    with pytest.raises(BadRequest, match=f"(?i){complaint}"):
        await bot.send_message(**{"chat_id": tg.group_id, "text": "😀 Hi"} | change)
    assert (len(tg.refusals), tg.messages) == (1, [])


async def test_other_bad_calls_are_refused(tg, bot):
    said = tg.owner.say("Mine")
    for complaint, call in {
        "to edit not found": lambda: bot.edit_message_text("New", tg.group_id, 99),
        "can't be edited": lambda: bot.edit_message_text("New", tg.group_id, said.id),
        "caption is too long": lambda: bot.send_photo(tg.group_id, PNG, "x" * 1025),
        "image_process_failed": lambda: bot.send_photo(tg.group_id, PNG[:8]),
        "invalid_dimensions": lambda: bot.send_photo(tg.group_id, png(9000, 1001)),
        "too big for a photo": lambda: bot.send_photo(tg.group_id, PNG + bytes(11_000_000)),
        "media_invalid": lambda: bot.send_media_group(tg.group_id, [InputMediaPhoto(PNG)]),
        "too many": lambda: bot.send_media_group(tg.group_id, [InputMediaPhoto(PNG) for _ in range(11)]),
        "can't be mixed": lambda: bot.send_media_group(tg.group_id, [InputMediaPhoto(PNG), InputMediaDocument(b"a")]),
        "peer_invalid": lambda: bot.send_message_draft(tg.group_id, 1, "Thinking"),
        "command_invalid": lambda: bot.set_my_commands([("Give-to", "Reassign")]),
        "invalid file_id": lambda: bot.get_file("nothing"),
    }.items():
        with pytest.raises(BadRequest, match=f"(?i){complaint}"):
            await call()


async def test_files_travel_both_ways(tg, bot):
    await bot.send_photo(tg.group_id, PNG, "Chart", reply_markup=buttons())
    await bot.send_document(tg.owner.id, b"a,b\r\n", filename="prices.csv")
    chart, table = tg.messages
    assert (chart.photo, chart.text, chart.buttons) == (PNG, "Chart", ["✅ Approve"])
    assert (table.document, table.file_name) == (b"a,b\r\n", "prices.csv")
    for kind in "document", "photo", "voice", "sticker":
        tg.owner.send_file(kind, kind.encode(), name="a.txt", album="7")
    document, photo, voice, sticker = (update.message for update in await bot.get_updates())
    assert (document.document.file_name, photo.media_group_id) == ("a.txt", "7")
    files = [await each.get_file() for each in (document.document, photo.photo[-1], voice.voice, sticker.sticker)]
    assert [await file.download_as_bytearray() for file in files] == [b"document", b"photo", b"voice", b"sticker"]


async def test_a_migrated_group_names_its_successor(tg, bot):
    old, new = tg.group_id, tg.migrate()
    left, arrived = (update.message for update in await bot.get_updates())
    assert (left.chat_id, left.migrate_to_chat_id) == (old, new)
    assert (arrived.chat_id, arrived.migrate_from_chat_id) == (new, old)
    with pytest.raises(ChatMigrated) as raised:
        await bot.send_message(old, "Hello")
    await bot.send_message(raised.value.new_chat_id, "Hello")


async def test_rates_are_enforced_on_request(tg, bot):
    tg.enforce_rates = True
    with pytest.raises(RetryAfter):
        for _ in range(21):
            await bot.send_message(tg.group_id, "Hello")
    await bot.send_message(tg.owner.id, "Another chat")


async def test_injected_faults_are_not_refusals(tg, bot):
    tg.fail("sendMessage", 429, retry_after=33, when=lambda params: params["text"] == "Two")
    await bot.send_message(tg.group_id, "One")
    with pytest.raises(RetryAfter, match="33"):
        await bot.send_message(tg.group_id, "Two")
    tg.swallow("sendMessage")
    with pytest.raises(NetworkError):
        await bot.send_message(tg.group_id, "Two")
    held = tg.hold("sendMessage")
    sending = asyncio.create_task(bot.send_message(tg.group_id, "Three"))
    assert await asyncio.to_thread(held.reached.wait, 30)
    assert [message.text for message in tg.messages] == ["One", "Two"]
    held.release()
    await sending
    assert [call.status for call in tg.calls if call.method == "sendMessage"] == [200, 429, 0, 200]
    assert not tg.refusals


def test_a_wait_in_vain_shows_the_chat(tg):
    tg.owner.say("Anyone there?")
    with pytest.raises(AssertionError, match=r"Owner in chat -\d+:\n    Anyone there\?"):
        tg.wait_for("Yes", timeout=0)
