"""A strict Discord on loopback: the REST routes and the gateway that a bot needs to read and write a channel."""

import asyncio
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import WSMsgType, web

from tests.support.crew import eventually

EPOCH = 1_420_070_400_000
GUILD_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 15
VIEW_CHANNEL, SEND_MESSAGES, READ_MESSAGE_HISTORY = 1 << 10, 1 << 11, 1 << 16


@dataclass(frozen=True)
class User:
    id: str
    bot: bool = True

    @property
    def token(self):
        return f"loopback.token-of-the-bot.{self.id}"

    def wire(self):
        return {"id": self.id, "username": f"user{self.id}", "discriminator": "0", "avatar": None, "bot": self.bot}


@dataclass(frozen=True)
class Message:
    id: int
    author: User
    content: str
    pinged: frozenset = field(default_factory=frozenset)  # user ids, and "everyone"
    nonce: str | None = None


class DiscordServer:
    """One channel. `refusals` holds each request that Discord would refuse. While `down`, every request gets a 503."""

    guild, channel = "800000000000000001", "900000000000000001"

    def __init__(self):
        self.messages, self.refusals, self.down, self.swallows, self.allows_content = [], [], False, 0, True
        self.denied, self.logins, self.closes_with = 0, 0, None  # the permissions that the channel takes from everyone
        self._users, self._sockets, self._loop = {}, {}, asyncio.new_event_loop()

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._listen())
        return self

    def __exit__(self, *_):
        self.disconnect()
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        print(*(f"{one.author.id}: {one.content[:400]}" for one in self.messages), sep="\n")

    def user(self, number, bot=True):
        return self._users.setdefault(str(number), User(str(number), bot))

    def say(self, author, content):
        return self._call(self._post(author, content, {"parse": ["users", "everyone"]}))

    def said(self, *words):
        return [one for one in self.messages if all(word in one.content for word in words)]

    def wait_for(self, *words):
        return eventually(lambda: self.said(*words))[0]

    def disconnect(self):
        async def close():
            for socket in list(self._sockets):
                await socket.close(code=4000)

        self._call(close())

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _listen(self):
        app = web.Application()
        app.add_routes([web.get("/", self._gateway), web.route("*", "/api/v10/{path:.*}", self._rest)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"http://{self._address}/api/v10"

    def _by_token(self, token):
        return next((one for one in self._users.values() if one.bot and one.token == token), None)

    def _refuse(self, status, code, message):
        self.refusals.append(message)
        return _json({"code": code, "message": message}, status)

    async def _rest(self, request):
        if self.down:
            return _json({"code": 0, "message": "503: Service Unavailable"}, 503)
        if not (user := self._by_token(request.headers.get("Authorization", "").removeprefix("Bot "))):
            return self._refuse(401, 0, "401: Unauthorized")
        match request.method, request.match_info["path"].split("/"):
            case "GET", ["users", "@me"]:
                return _json(user.wire())
            case "GET", ["oauth2", "applications", "@me"]:
                details = {"name": "bot", "description": "", "icon": None, "verify_key": "", "owner": user.wire()}
                return _json({"id": user.id, "bot_public": False, "bot_require_code_grant": False, **details})
            case "GET", ["gateway", "bot"]:
                limit = {"total": 1000, "remaining": 999, "reset_after": 1, "max_concurrency": 1}
                return _json({"url": f"ws://{self._address}", "shards": 1, "session_start_limit": limit})
            case _, ["channels", channel, *_] if channel != self.channel:
                return self._refuse(404, 10003, "Unknown Channel")
            case _, ["channels", *_] if self.denied & VIEW_CHANNEL:
                return self._refuse(403, 50001, "Missing Access")
            case "GET", ["channels", _]:
                overwrites = [{"id": self.guild, "type": 0, "allow": "0", "deny": str(self.denied)}]
                details = {"type": 0, "name": "agents", "position": 0, "permission_overwrites": overwrites}
                return _json({"id": self.channel, "guild_id": self.guild, **details})
            case "GET", ["guilds", self.guild]:
                granted = str(VIEW_CHANNEL | SEND_MESSAGES | READ_MESSAGE_HISTORY)
                everyone = {"id": self.guild, "name": "@everyone", "permissions": granted, "colors": {}}
                return _json({"id": self.guild, "name": "Agents", "owner_id": "1", "roles": [everyone]})
            case "GET", ["guilds", self.guild, "members", user.id]:
                return _json({"user": user.wire(), "roles": [], "flags": 0, "joined_at": None})
            case "GET", ["channels", _, "messages"] if self.denied & READ_MESSAGE_HISTORY:
                return _json([])
            case "POST", ["channels", _, "messages"] if self.denied & SEND_MESSAGES:
                return self._refuse(403, 50013, "Missing Permissions")
            case "GET", ["channels", _, "messages"]:
                if not 1 <= (limit := int(request.query.get("limit", 50))) <= 100:
                    return self._refuse(400, 50035, "Invalid Form Body: limit")
                later = [one for one in self.messages if one.id > int(request.query["after"])]
                return _json([self._wire(one) for one in reversed(later[:limit])])
            case "POST", ["channels", _, "messages"]:
                return await self._create(request, user, await request.json())
        return self._refuse(404, 0, f"404: Not Found: {request.path}")

    async def _create(self, request, user, body):
        content, nonce = body.get("content") or "", body.get("nonce")
        allowed = body.get("allowed_mentions", {"parse": ["users", "everyone"]})
        if not content.strip():
            return self._refuse(400, 50006, "Cannot send an empty message")
        if len(content.encode("utf-16-le")) > 4000:
            return self._refuse(400, 50035, "Invalid Form Body: content must be 2000 or fewer in length")
        if len(str(nonce or "")) > 25 or len(allowed.get("users", ())) > 100:
            return self._refuse(400, 50035, "Invalid Form Body: nonce or allowed_mentions")
        same = (one for one in self.messages if body.get("enforce_nonce") and (one.author, one.nonce) == (user, nonce))
        message = next(same, None) or await self._post(user, content, allowed, nonce)
        if self.swallows:
            self.swallows -= 1
            request.transport.abort()
        return _json(self._wire(message))

    async def _post(self, author, content, allowed, nonce=None):
        parse, listed = allowed.get("parse", ()), {str(one) for one in allowed.get("users", ())}
        pinged = {one for one in re.findall(r"<@!?(\d+)>", content) if "users" in parse or one in listed}
        pinged |= {"everyone"} if "everyone" in parse and re.search("@(everyone|here)", content) else set()
        number = max([int(time.time() * 1000 - EPOCH) << 22, *(one.id + 1 for one in self.messages[-1:])])
        self.messages.append(message := Message(number, author, content.strip(), frozenset(pinged), nonce))
        for socket in list(self._sockets):
            await self._dispatch(socket, "MESSAGE_CREATE", self._wire(message))
        return message

    def _wire(self, message):
        return {
            "id": str(message.id),
            "channel_id": self.channel,
            "author": message.author.wire(),
            "type": 0,
            "content": message.content,
            "timestamp": datetime.now(UTC).isoformat(),
            "edited_timestamp": None,
            "tts": False,
            "pinned": False,
            "mention_everyone": "everyone" in message.pinged,
            **{name: [] for name in ("mentions", "mention_roles", "attachments", "embeds")},
        }

    async def _dispatch(self, socket, event, data):
        if not socket.closed:
            self._sockets[socket] = self._sockets.get(socket, 0) + 1
            with suppress(ConnectionResetError):  # its client has just died
                await socket.send_json({"op": 0, "t": event, "s": self._sockets[socket], "d": data})

    async def _gateway(self, request):
        """A resumed session is sent none of what it missed, as when Discord's buffer has overflowed."""
        if self.down:
            return web.Response(status=503)
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41_250}})
        async for frame in socket:
            sent = frame.json() if frame.type is WSMsgType.TEXT else {"op": None}
            self.logins += sent["op"] == 2
            if sent["op"] == 1:
                await socket.send_json({"op": 11})
            elif sent["op"] not in (2, 6) or not (user := self._by_token(sent["d"]["token"])):
                await socket.close(code=4004)
            elif self.closes_with:
                await socket.close(code=self.closes_with)
            elif sent["op"] == 6:
                await self._dispatch(socket, "RESUMED", {})
            elif sent["d"]["intents"] & MESSAGE_CONTENT and not self.allows_content:
                await socket.close(code=4014)
            elif sent["d"]["intents"] & GUILD_MESSAGES:
                session = {"session_id": "1", "resume_gateway_url": f"ws://{self._address}"}
                application = {"id": user.id, "flags": 0}
                ready = {"v": 10, "user": user.wire(), "guilds": [], "application": application, **session}
                await self._dispatch(socket, "READY", ready)
        self._sockets.pop(socket, None)
        return socket


def _json(body, status=200):
    return web.Response(body=json.dumps(body), status=status, headers={"Content-Type": "application/json"})
