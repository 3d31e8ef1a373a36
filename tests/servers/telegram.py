"""A strict Bot API server on a loopback port, and the people in its chats.

It refuses what Telegram refuses, in Telegram's words. It is stricter where Telegram would hide a mistake: unknown
parameters, `parse_mode`, and entities beyond the hundredth. Waits block the calling thread, so a test whose bot
shares its event loop calls them through `asyncio.to_thread`.
"""

import inspect
import io
import itertools
import json
import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from PIL import Image

from tests.servers.serving import pauses, start

MEGABYTE = 1024 * 1024
ANONYMOUS_ADMIN = {"id": 1087968824, "is_bot": True, "first_name": "Group", "username": "GroupAnonymousBot"}
STRANGER = {"id": 7000000099, "is_bot": False, "first_name": "Stranger"}
# Parameters that arrive as JSON. All others are plain text.
JSON_PARAMETER = re.compile(
    r"(chat|user|draft|message|message_thread)_id|offset|limit|timeout|cache_time|allowed_updates|commands|scope|media"
    r"|(caption_)?entities|reply_markup|reply_parameters|link_preview_options|(disable|drop|show|protect)_\w+"
)
ENTITY_TYPE = re.compile(
    r"mention|hashtag|cashtag|bot_command|url|email|phone_number|bold|italic|underline|strikethrough|spoiler"
    r"|(expandable_)?blockquote|code|pre|text_link|text_mention|custom_emoji|date_time"
)
CHAT_ACTION = re.compile(
    r"typing|upload_(photo|document)|(record|upload)_(video|voice|video_note)|choose_sticker|find_location"
)
LINK = re.compile(r"(https?://([^\s/@]+@)?[\w-]+(\.[\w-]+)+\.?(:\d{1,5})?([/?#]\S*)?|tg://\S+|mailto:\S+@\S+)", re.I)
NOT_MODIFIED = (
    "message is not modified: specified new message content and reply markup are exactly the same as a current "
    "content and reply markup of the message"
)
ADMIN_FLAGS = (
    "can_be_edited is_anonymous can_manage_chat can_delete_messages can_manage_video_chats can_restrict_members "
    "can_promote_members can_change_info can_invite_users can_post_stories can_edit_stories can_delete_stories"
)
RIVAL = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
WEBHOOK = "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"


class Call(NamedTuple):
    method: str
    params: dict
    status: int  # 0 if the answer was swallowed


class Refusal(NamedTuple):
    method: str
    params: dict
    status: int
    description: str


class Upload(NamedTuple):
    name: str
    content: bytes


class ApiError(Exception):
    def __init__(self, status, description="", **parameters):
        self.status, self.description = status, description or HTTPStatus(status).phrase
        self.parameters = _present(parameters)


def _require(condition, complaint, **parameters):
    if not condition:
        raise ApiError(400, f"Bad Request: {complaint}", **parameters)


def _present(fields):
    return {name: value for name, value in fields.items() if value}


def _units(text):
    return len(text.encode("utf-16-le")) // 2


@dataclass(eq=False)
class Chat:
    id: int
    type: str
    topics: set = field(default_factory=set)
    messages: dict = field(default_factory=dict)
    sent_at: list = field(default_factory=list)
    migrated_to: int | None = None

    def wire(self):
        name = {"first_name": "Private"} if self.type == "private" else {"title": "Crew"}
        return _present({"id": self.id, "type": self.type, "is_forum": self.id < 0 and bool(self.topics), **name})


@dataclass(eq=False)
class Message:
    """A message as it now stands. `text` is the caption of a file; `photo` and `document` hold its bytes."""

    id: int
    chat: Chat = field(repr=False)
    sender: dict = field(repr=False)
    text: str = ""
    entities: list = field(default_factory=list, repr=False)
    keyboard: list = field(default_factory=list, repr=False)
    topic: int | None = None
    reply_to: "Message | None" = field(default=None, repr=False)
    silent: bool = False
    photo: bytes | None = field(default=None, repr=False)
    document: bytes | None = field(default=None, repr=False)
    file_name: str | None = None
    extra: dict = field(default_factory=dict, repr=False)  # further fields, as the Bot API spells them
    update: dict | None = field(default=None, repr=False)
    deleted: bool = False

    def __post_init__(self):
        self.chat_id, self.versions, self.date = self.chat.id, [self.text], int(time.time())

    @property
    def buttons(self):
        return [button["text"] for row in self.keyboard for button in row]

    @property
    def media(self):
        return next((kind for kind in ("document", "photo", "voice", "sticker") if kind in self.extra), None)

    def rewrite(self, text, entities):
        if text != self.text:
            self.versions.append(text)
        self.text, self.entities = text, entities
        self.extra["edit_date"] = int(time.time())

    def wire(self, nested=False):
        text, entities = ("caption", "caption_entities") if self.media else ("text", "entities")
        fields = {"message_id": self.id, "date": self.date, "chat": self.chat.wire(), "from": self.sender}
        fields |= {text: self.text, entities: self.entities, **self.extra}
        fields["reply_markup"] = self.keyboard and {"inline_keyboard": self.keyboard}
        parent = self.reply_to
        if self.topic:
            fields |= {"message_thread_id": self.topic, "is_topic_message": True}
            parent = parent or (self.id != self.topic and self.chat.messages[self.topic])
        elif parent and self.chat.type == "supergroup":  # a plain chain of replies has a thread id too
            fields["message_thread_id"] = parent.wire(nested=True).get("message_thread_id", parent.id)
        if parent and not nested:
            fields["reply_to_message"] = parent.wire(nested=True)
        return _present(fields)

    def __str__(self):
        place = f"chat {self.chat_id}" + (f", topic {self.topic}" if self.topic else "")
        notes = [self.media, self.silent and "silent", self.reply_to and f"reply to #{self.reply_to.id}"]
        head = ", ".join(filter(None, [f"#{self.id} {self.sender['first_name']} in {place}", *notes]))
        lines = [*self.text.splitlines(), *(" ".join(f"[{key['text']}]" for key in row) for row in self.keyboard)]
        return "\n    ".join([f"{head}:", *lines])


@dataclass(eq=False)
class Tap:
    server: "TelegramServer" = field(repr=False)
    update: dict | None = None
    text: str | None = None
    alert: bool = False
    expired: bool = False

    def answer(self, timeout=30):
        """The text with which the bot answers this press."""
        self.server.wait_until(lambda: self.text is not None, timeout, "an answer to the button")
        return self.text

    def expire(self):
        """Make the press too old to answer."""
        self.expired = True


@dataclass(eq=False)
class Fault:
    """Trouble for the coming calls of one method. `release` ends it."""

    method: str
    kind: str
    times: float = 1
    when: Callable[[dict], bool] | None = None
    error: tuple = ()
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self.released.set()

    def strikes(self, method, params):
        active = method == self.method and self.times > 0 and not self.released.is_set()
        if not active or (self.when and not self.when(params)):
            return False
        self.times -= 1
        self.reached.set()
        return True


class Person:
    """Someone in the group. Their private chat with the bot is `chat=person.id`."""

    def __init__(self, server, id, name, status):
        self._server, self.id, self.name, self.status = server, id, name, status
        self.user = {"id": id, "is_bot": False, "first_name": name}
        server.add_chat(id, "private")

    def say(
        self, text, *, chat=None, topic=None, reply_to=None, forwarded=False, anonymous=False, entities=None, quote=None
    ):
        extra = {"forward_origin": {"type": "user", "date": 1, "sender_user": STRANGER}} if forwarded else {}
        if quote:
            extra["quote"] = {"text": quote, "position": _units(reply_to.text[: reply_to.text.index(quote)])}
        return self._post(text, extra, chat, topic, reply_to, anonymous, entities)

    def send_file(self, kind, content, name=None, caption="", album=None, *, chat=None, topic=None, reply_to=None):
        extra = {kind: self._server._store(kind, content, name), "media_group_id": album and str(album)}
        return self._post(caption or "", extra, chat, topic, reply_to)

    def add_bot(self, chat=None, *, anonymous=False):
        return self._post("", {"new_chat_members": [self._server._me]}, chat, None, None, anonymous)

    def open_link(self, link, group=None, *, anonymous=False):
        """Follow a t.me link to the bot. A `startgroup` link first adds the bot to the group."""
        name = self._server.bot_username
        kind, payload = re.fullmatch(rf"https://t\.me/{name}\?(start|startgroup)=([\w-]{{1,64}})", link, re.A).groups()
        if kind == "start":
            return self.say(f"/start {payload}", chat=self.id)
        self.add_bot(group, anonymous=anonymous)
        return self.say(f"/start@{name} {payload}", chat=group, anonymous=anonymous)

    def edit(self, message, text):
        with self._server._changed:
            message.rewrite(text, _commands(text))
            self._server._push("edited_message", message.wire())
        return message

    def tap(self, message, label_part="", *, data=None):
        """Press the button whose label contains the text. With `data`, send that, whatever buttons there are."""
        server = self._server
        with server._changed:
            if data is None:
                found = [key for row in message.keyboard for key in row if label_part in key["text"]]
                assert found, f"No button says {label_part!r} on\n{message}"
                data = min(found, key=lambda key: key["text"] != label_part)["callback_data"]
            query = {"id": str(next(server._ids)), "from": self.user, "chat_instance": str(message.chat_id)}
            update = server._push("callback_query", query | {"message": message.wire(), "data": data})
            tap = server._taps[query["id"]] = Tap(server, update)
            server._story.append(f"({self.name} taps {label_part or data!r} on #{message.id})")
        return tap

    def _post(self, text, extra, chat_id, topic, reply_to, anonymous=False, entities=None):
        server = self._server
        if reply_to and reply_to in server.messages:
            server.before_reply(reply_to)
        with server._changed:
            chat = server._chats[chat_id or (reply_to.chat_id if reply_to else server.group_id)]
            topic = topic or (reply_to.topic if reply_to else None)
            if topic and topic not in chat.topics:
                server.add_topic(topic, chat.id)
            sender = ANONYMOUS_ADMIN if anonymous else self.user
            extra["sender_chat"] = anonymous and chat.wire()
            given = [entity if isinstance(entity, dict) else entity.to_dict() for entity in entities or ()]
            entities = _commands(text, given) + given
            message = server._add(
                chat, sender, text=text, entities=entities, topic=topic, reply_to=reply_to, extra=extra
            )
            message.update = server._push("message", message.wire())
        return message


def _commands(text, entities=()):
    """Telegram marks a command wherever it stands, except in code."""
    code = [range(e["offset"], e["offset"] + e["length"]) for e in entities if e["type"] in ("code", "pre")]
    return [
        {"type": "bot_command", "offset": offset, "length": len(match[0])}
        for match in re.finditer(r"(?<![\w/<>])/[A-Za-z0-9_]{1,64}(@[A-Za-z0-9_]{3,32})?(?![\w/<>])", text)
        for offset in [_units(text[: match.start()])]
        if not any(offset in span for span in code)
    ]


class TelegramServer:
    """The group starts as a basic group. `webhook`, `privacy_mode` and `bot_status` change what the bot is told."""

    token = "8000000001:TEST-token-for-the-loopback-server_0"
    bot_username = "crewline_test_bot"

    def __init__(self, *, enforce_rates=False):
        self.enforce_rates, self.webhook, self.privacy_mode = enforce_rates, "", False
        self.bot_status = "member"
        self.group_id, self.next_update_id = -4000000001, 1000
        self.messages, self.calls, self.refusals, self.unconfirmed = [], [], [], []
        self.commands, self.allowed_updates = [], []
        self._changed = threading.Condition()
        self._chats, self._taps, self._files = {}, {}, {}
        self._faults, self._story = [], []
        self._ids = itertools.count(5000)
        self._poll, self._closed = None, False
        self.before_reply = lambda message: None  # is called when somebody is about to reply to the bot
        self.add_chat(self.group_id, "group")
        self.owner = Person(self, 7000000001, "Owner", "creator")
        self.second_owner = Person(self, 7000000002, "Second owner", "member")
        self.member = Person(self, 7000000003, "Member", "member")

    def __enter__(self):
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.telegram = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._stop = start(self._http)
        return self

    def __exit__(self, *_):
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for fault in self._faults:
            fault.release()
        self._stop()

    # What a test sees

    def wait_for(self, *substrings, button=None, timeout=30) -> Message:
        """The bot's first message that now holds all the substrings, and a button whose label contains `button`."""

        def fits(message):
            has_button = button is None or any(button in label for label in message.buttons)
            return has_button and all(part in message.text for part in substrings)

        def first():
            with self._changed:
                return next(filter(fits, self.messages), None)

        return self.wait_until(first, timeout, f"a message with {substrings}" + (f" and [{button}]" if button else ""))

    def wait_until(self, predicate, timeout=30, what="the condition"):
        """The predicate's first true value. It runs unlocked and now and then, so it may look at other things too."""
        __tracebackhide__ = True
        deadline, pause = time.monotonic() + timeout, pauses()
        while True:
            seen = len(self.calls)
            if value := predicate():
                return value
            if time.monotonic() >= deadline:
                refused = "".join(f"\nRefused {each.method}: {each.description}" for each in self.refusals)
                raise AssertionError(f"Waited {timeout} s for {what}. The chat:\n{self.transcript()}{refused}")
            with self._changed:
                if len(self.calls) == seen:
                    self._changed.wait(next(pause))

    def transcript(self) -> str:
        with self._changed:
            return "\n".join(map(str, self._story))

    # What a test arranges

    def add_chat(self, id, type="supergroup"):
        self._chats[id] = Chat(id, type)
        return id

    def add_topic(self, id, chat=None):
        """Open a topic. A group becomes a forum under the id that it has."""
        with self._changed:
            chat = self._chats[chat or self.group_id]
            assert id != 1, "General is topic=None"
            assert id in chat.topics or id not in chat.messages, f"#{id} is already a message: pick a higher topic id"
            chat.type = "supergroup" if chat.type == "group" else chat.type
            chat.topics.add(id)
            created = {"forum_topic_created": {"name": f"Topic {id}", "icon_color": 7322096}}
            chat.messages[id] = Message(id, chat, self.owner.user, topic=id, extra=created)
        return id

    def migrate(self) -> int:
        """Upgrade the group to a supergroup, which `group_id` then names."""
        with self._changed:
            old = self._chats[self.group_id]
            self.group_id = old.migrated_to = self.add_chat(old.id - 10**12)
            new = self._chats[self.group_id]
            for chat, extra in (old, {"migrate_to_chat_id": new.id}), (new, {"migrate_from_chat_id": old.id}):
                self._push("message", self._add(chat, self.owner.user, extra=extra).wire())
        return new.id

    def redeliver(self, message_or_tap):
        """Offer the same update again. The next poll gets it, whatever its offset."""
        with self._changed:
            self.unconfirmed.append(update := _Update(message_or_tap.update))
            update.repeat = True
            self._changed.notify_all()

    def fail(self, method, status, description="", *, times=1, retry_after=None, when=None) -> Fault:
        """Answer with an error, `times` times (None: until released), where `when(params)` holds."""
        description = description or (f"Too Many Requests: retry after {retry_after}" if retry_after else "")
        return self._plan(method, "fail", times, when, (status, description, retry_after))

    def swallow(self, method, *, times=1, when=None) -> Fault:
        """Perform the next call, then cut the connection without answering."""
        return self._plan(method, "swallow", times, when)

    def hold(self, method, *, times=1, when=None) -> Fault:
        """Keep the next call waiting, not yet performed, until `release`."""
        return self._plan(method, "hold", times, when)

    def _plan(self, method, kind, times, when, error=()):
        self._faults.append(fault := Fault(method, kind, math.inf if times is None else times, when, error))
        return fault

    # State

    @property
    def _me(self):
        return {"id": int(self.token.split(":")[0]), "is_bot": True, "first_name": "Bot", "username": self.bot_username}

    def _add(self, chat, sender, **fields):
        id = next(n for n in itertools.count(len(chat.messages) - len(chat.topics) + 1) if n not in chat.messages)
        message = chat.messages[id] = Message(id, chat, sender, **fields)
        self._story.append(message)
        return message

    def _push(self, kind, content):
        update = _Update({"update_id": self.next_update_id, kind: content})
        if not self.allowed_updates or kind in self.allowed_updates:
            self.next_update_id += 1
            self.unconfirmed.append(update)
            self._changed.notify_all()
        return update

    def _store(self, kind, content, name=None):
        """Keep a file, and describe it as a message would."""
        id = f"file_{next(self._ids)}"
        self._files[id] = content
        file = {"file_id": id, "file_unique_id": f"unique_{id}", "file_size": len(content)}
        size = {"width": 512, "height": 512}
        if kind == "photo":  # sizes come smallest first
            return [self._store("thumbnail", b"thumbnail"), file | size]
        details = {
            "thumbnail": {"width": 90, "height": 90},
            "document": _present({"file_name": name}),
            "voice": {"duration": 1, "mime_type": "audio/ogg"},
            "sticker": size | {"type": "regular", "is_animated": False, "is_video": False},
        }
        return file | details[kind]

    # Requests

    def _serve(self, token, method, params):
        """The status and body of the answer, or None for no answer."""
        with self._changed:
            fault = next((fault for fault in self._faults if fault.strikes(method, params)), None)
        kind = fault and fault.kind
        if kind == "hold":
            fault.released.wait()
        with self._changed:
            try:
                if kind == "fail":
                    status, description, retry_after = fault.error
                    raise ApiError(status, description, retry_after=retry_after)
                status, body = 200, {"ok": True, "result": self._perform(token, method, params)}
            except ApiError as error:
                status, body = error.status, {"ok": False, "error_code": error.status, "description": error.description}
                body |= _present({"parameters": error.parameters})
                # A killed bot leaves a poll behind, and its successor ends it. That is nobody's mistake.
                if kind != "fail" and error.description != RIVAL:
                    self.refusals.append(Refusal(method, params, status, error.description))
            self.calls.append(Call(method, params, 0 if kind == "swallow" else status))
            self._changed.notify_all()
            return None if kind == "swallow" or self._closed else (status, json.dumps(body).encode())

    def _perform(self, token, method, params):
        if token != self.token:
            raise ApiError(401)
        if not (perform := getattr(self, f"_api_{method}", None)):
            raise ApiError(404)
        known = set(inspect.signature(perform).parameters)
        if "options" in known:
            known |= set(inspect.signature(self._send).parameters) - {"fields", "paced"}
        for name in params:
            _require(name in known - {"options"}, f"unknown parameter {name}")
        return perform(**params)

    def _download(self, token, path):
        content = self._files.get(path.removeprefix("files/")) if token == self.token else None
        with self._changed:
            self.calls.append(call := Call("download", {"file_path": path}, 404 if content is None else 200))
        return call.status, content or b""

    def _chat(self, chat_id, thread=None):
        _require(chat_id, "chat_id is empty")
        _require(chat := self._chats.get(chat_id), "chat not found")
        moved = chat.migrated_to
        _require(not moved, "group chat was upgraded to a supergroup chat", migrate_to_chat_id=moved)
        _require(not thread or thread in chat.topics, "message thread not found")
        return chat

    def _pace(self, chat):
        """One message a second in a chat, with a short burst; 20 a minute in a group; 30 a second in all."""
        if not self.enforce_rates:
            return
        now = time.monotonic()
        everywhere = sorted(moment for each in self._chats.values() for moment in each.sent_at[-30:])
        limits = [(chat.sent_at, 3, 3), (everywhere, 30, 1), (chat.sent_at if chat.id < 0 else [], 20, 60)]
        waits = [sent[-most] + seconds - now for sent, most, seconds in limits if len(sent) >= most]
        if (wait := math.ceil(max(waits, default=0))) > 0:
            raise ApiError(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        chat.sent_at.append(now)

    def _send(
        self,
        fields,
        chat_id=None,
        message_thread_id=None,
        reply_parameters=None,
        reply_markup=None,
        disable_notification=False,
        protect_content=False,
        paced=True,
    ):
        chat, parent = self._chat(chat_id, message_thread_id), None
        if reply_parameters:
            parent = chat.messages.get(reply_parameters["message_id"])
            _require(parent or reply_parameters.get("allow_sending_without_reply"), "message to be replied not found")
        fields |= {"keyboard": _keyboard(reply_markup), "topic": message_thread_id, "silent": disable_notification}
        if paced:
            self._pace(chat)
        self.messages.append(message := self._add(chat, self._me, reply_to=parent, **fields))
        return message.wire()

    def _file_fields(self, kind, file, caption, entities):
        _require(file, f"there is no {kind} in the request")
        if isinstance(file, str):
            _require(file in self._files, "wrong file identifier/HTTP URL specified")
            file = Upload(file, self._files[file])
        _require(file.content, "file must be non-empty")
        if len(file.content) > 50 * MEGABYTE:
            raise ApiError(413, "Request Entity Too Large")
        if kind == "photo":
            _check_photo(file.content)
        fields = _formatted(caption, entities, 1024, "message caption is too long")
        extra = {kind: self._store(kind, file.content, file.name)}
        return fields | {kind: file.content, "file_name": file.name, "extra": extra}

    def _editable(self, chat_id, message_id):
        _require(message := self._chat(chat_id).messages.get(message_id), "message to edit not found")
        _require(message.sender == self._me, "message can't be edited")
        return message

    def _edit(self, message, reply_markup, text, entities):
        keyboard = _keyboard(reply_markup)
        _require((text, entities, keyboard) != (message.text, message.entities, message.keyboard), NOT_MODIFIED)
        self._pace(message.chat)
        message.keyboard = keyboard
        message.rewrite(text, entities)
        return message.wire()

    # The Bot API. A method's signature lists the parameters that it accepts; `options` are those of `_send`.

    def _api_getMe(self):
        return self._me | {"can_join_groups": True, "can_read_all_group_messages": not self.privacy_mode}

    def _api_getUpdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        if self.webhook:
            raise ApiError(409, WEBHOOK)
        if allowed_updates is not None:
            self.allowed_updates = allowed_updates
        if offset < 0:
            del self.unconfirmed[:offset]
        self.unconfirmed[:] = [each for each in self.unconfirmed if each.repeat or each["update_id"] >= offset]
        self._poll = poll = object()
        self._changed.notify_all()
        self._changed.wait_for(lambda: self.unconfirmed or self._poll is not poll or self._closed, timeout)
        if self._poll is not poll:
            raise ApiError(409, RIVAL)
        batch = self.unconfirmed[: max(1, min(limit, 100))]
        for update in batch:
            update.repeat = False
        return batch

    def _api_deleteWebhook(self, drop_pending_updates=False):
        self.webhook = ""
        if drop_pending_updates:
            self.unconfirmed.clear()
        return True

    def _api_getWebhookInfo(self):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": len(self.unconfirmed)}

    def _api_sendMessage(self, text="", entities=(), link_preview_options=None, **options):
        return self._send(_message_text(text, entities, "message is too long"), **options)

    def _api_sendPhoto(self, photo=None, caption="", caption_entities=(), **options):
        return self._send(self._file_fields("photo", photo, caption, caption_entities), **options)

    def _api_sendDocument(self, document=None, caption="", caption_entities=(), **options):
        return self._send(self._file_fields("document", document, caption, caption_entities), **options)

    def _api_sendMediaGroup(self, media=(), **options):
        """An album is sent whole or not at all."""
        _require(2 <= len(media) <= 10, "too many messages to send as an album" if media[10:] else "MEDIA_INVALID")
        _require(len({item["type"] for item in media}) == 1, "document can't be mixed with other media types")
        _require("reply_markup" not in options, "unknown parameter reply_markup")
        files = [item["media"] for item in media]
        if sum(len(file.content) for file in files if isinstance(file, Upload)) > 50 * MEGABYTE:
            raise ApiError(413, "Request Entity Too Large")
        album = [
            self._file_fields(item["type"], item["media"], item.get("caption", ""), item.get("caption_entities", ()))
            for item in media
        ]
        group = {"media_group_id": str(next(self._ids))}
        return [
            self._send(fields | {"extra": fields["extra"] | group}, paced=not at, **options)
            for at, fields in enumerate(album)
        ]

    def _api_editMessageText(
        self, chat_id=None, message_id=None, text="", entities=(), link_preview_options=None, reply_markup=None
    ):
        message = self._editable(chat_id, message_id)
        _require(not message.media, "there is no text in the message to edit")
        return self._edit(message, reply_markup, **_message_text(text, entities, "MESSAGE_TOO_LONG"))

    def _api_deleteMessage(self, chat_id=None, message_id=None):
        message = (chat := self._chat(chat_id)).messages.get(message_id)
        _require(message and not message.deleted, "message to delete not found")
        may = chat.type == "private" or message.sender == self._me or self.bot_status == "administrator"
        _require(may, "message can't be deleted")
        message.deleted = True
        return True

    def _api_editMessageReplyMarkup(self, chat_id=None, message_id=None, reply_markup=None):
        message = self._editable(chat_id, message_id)
        return self._edit(message, reply_markup, message.text, message.entities)

    def _api_answerCallbackQuery(self, callback_query_id=None, text="", show_alert=False, cache_time=0):
        tap = self._taps.get(callback_query_id)
        is_open = tap and tap.text is None and not tap.expired
        _require(is_open, "query is too old and response timeout expired or query ID is invalid")
        _require(_units(text) <= 200, "MESSAGE_TOO_LONG")
        tap.alert, tap.text = show_alert, text
        return True

    def _api_sendChatAction(self, chat_id=None, action="", message_thread_id=None):
        self._chat(chat_id, message_thread_id)
        _require(CHAT_ACTION.fullmatch(action), "wrong parameter action in request")
        return True

    def _api_sendMessageDraft(self, chat_id=None, draft_id=0, text="", entities=(), message_thread_id=None):
        _require(self._chat(chat_id, message_thread_id).type == "private", "TEXTDRAFT_PEER_INVALID")
        _require(draft_id, "RANDOM_ID_INVALID")
        _formatted(text, entities, 4096, "message is too long")
        return True

    def _api_setMyCommands(self, commands=(), scope=None, language_code=""):
        _require(len(commands) <= 100, "BOT_COMMANDS_TOO_MUCH")
        for command in commands:
            _require(re.fullmatch("[a-z0-9_]{1,32}", command["command"]), "BOT_COMMAND_INVALID")
            _require(1 <= len(command["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        self.commands = list(commands)
        return True

    def _api_getChat(self, chat_id=None):
        gifts = "unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription", "gifts_from_channels"
        details = {"accent_color_id": 0, "max_reaction_count": 11, "accepted_gift_types": dict.fromkeys(gifts, False)}
        return self._chat(chat_id).wire() | details

    def _api_getChatMember(self, chat_id=None, user_id=None):
        self._chat(chat_id)
        members = {person.id: (person.user, person.status) for person in (self.owner, self.second_owner, self.member)}
        members[self._me["id"]] = self._me, self.bot_status
        _require(user_id in members, "member not found")
        user, status = members[user_id]
        details = {"creator": {"is_anonymous": False}, "administrator": dict.fromkeys(ADMIN_FLAGS.split(), False)}
        return {"user": user, "status": status} | details.get(status, {})

    def _api_getFile(self, file_id=None):
        _require(file_id in self._files, "invalid file_id")
        _require((size := len(self._files[file_id])) <= 20 * MEGABYTE, "file is too big")
        file = {"file_id": file_id, "file_unique_id": f"unique_{file_id}"}
        return file | {"file_size": size, "file_path": f"files/{file_id}"}


class _Update(dict):
    """Any higher offset confirms an update, even one never fetched. Only a repeat is safe until it is offered."""

    repeat = False


def _check_photo(content):
    _require(len(content) <= 10 * MEGABYTE, f"file of size {len(content)} bytes is too big for a photo")
    try:
        short, long = sorted(Image.open(io.BytesIO(content)).size)
    except OSError:
        raise ApiError(400, "Bad Request: IMAGE_PROCESS_FAILED") from None
    _require(short + long <= 10_000 and long <= 20 * short, "PHOTO_INVALID_DIMENSIONS")


def _message_text(text, entities, too_long):
    _require(text.strip(), "message text is empty")
    _require(re.search(r"[^\s\0\u200b-\u200f\u2800\u3164\ufeff]", text), "text must be non-empty")
    return _formatted(text, entities, 4096, too_long)


def _formatted(text, entities, limit, too_long):
    """Check text and entities, and trim blank edges as Telegram does."""
    _require(_units(text.strip()) <= limit, too_long)
    _require(len(entities) <= 100, "ENTITIES_TOO_LONG")
    borders = {0, *itertools.accumulate(map(_units, text))}
    lead, length, kept = len(text) - len(text.lstrip()), _units(text.strip()), []
    for entity in entities:
        start, end, url = entity["offset"], entity["offset"] + entity["length"], entity.get("url", "")
        _require(ENTITY_TYPE.fullmatch(entity["type"]), "can't parse MessageEntity: Unsupported type specified")
        _require(start < end and {start, end} <= borders, "ENTITY_BOUNDS_INVALID")
        _require(entity["type"] != "text_link" or LINK.fullmatch(url), f"entity URL '{url}' is invalid: Wrong HTTP URL")
        start, end = max(start - lead, 0), min(end - lead, length)
        if start < end:
            kept.append(entity | {"offset": start, "length": end - start})
    return {"text": text.strip(), "entities": kept}


def _keyboard(markup):
    rows = [row for row in (markup or {}).get("inline_keyboard", ()) if row]
    _require(sum(map(len, rows)) <= 100, "reply markup is too long")
    for button in itertools.chain(*rows):
        data, url = button.get("callback_data"), button.get("url")
        if web_app := button.get("web_app"):
            url = web_app["url"]
            _require(url.startswith("https://"), f"inline keyboard button Web App URL '{url}' is invalid")
        _require(button.get("text", "").strip(), "BUTTON_TEXT_INVALID")
        _require(data or url, "can't parse inline keyboard button: Text buttons are unallowed in the inline keyboard")
        _require(not data or len(data.encode()) <= 64, "BUTTON_DATA_INVALID")
        _require(not url or LINK.fullmatch(url), f"inline keyboard button URL '{url}' is invalid: Wrong HTTP URL")
    return rows


def _parameters(content_type, body):
    if content_type.startswith("application/json"):
        return json.loads(body)
    if content_type.startswith("multipart/"):
        params = dict(_multipart(body, content_type.partition("boundary=")[2].strip('"')))
    else:
        params = dict(parse_qsl(body.decode(), keep_blank_values=True))
    for name in filter(JSON_PARAMETER.fullmatch, params):
        with suppress(ValueError):
            params[name] = json.loads(params[name])
    for item in params.get("media", ()):
        item["media"] = params.pop(item["media"].removeprefix("attach://"), item["media"])
    return params


def _multipart(body, boundary):
    for part in (b"\r\n" + body).split(f"\r\n--{boundary}".encode())[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        names = dict(re.findall(r'; (name|filename)="(.*?)"', head.decode()))
        yield names["name"], Upload(names["filename"], content) if "filename" in names else content.decode()


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # tests kill the bot in the middle of requests
            super().handle()

    def do_POST(self):
        telegram, url = self.server.telegram, urlsplit(self.path)
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        route = re.fullmatch(r"(/file)?/bot([^/]*)/(.*)", unquote(url.path))
        if telegram._closed or len(body) < length:
            answer = None
        elif not route:
            answer = 404, b'{"ok": false, "error_code": 404, "description": "Not Found"}'
        elif route[1]:
            answer = telegram._download(route[2], route[3])
        else:
            params = _parameters(self.headers.get("Content-Type", ""), body or url.query.encode())
            answer = telegram._serve(route[2], route[3], params)
        if answer is None:
            self.close_connection = True
            return
        self.send_response(answer[0])
        self.send_header("Content-Length", str(len(answer[1])))
        self.end_headers()
        self.wfile.write(answer[1])

    do_GET = do_POST

    def log_message(self, *_):
        """Request lines hold the token."""
