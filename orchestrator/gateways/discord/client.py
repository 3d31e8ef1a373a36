"""The connection to Discord.

An event only wakes the reader, which then asks for the history after its stored cursor. So a message that comes live
and one that was missed take the same path, and each is taken once.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

import aiohttp
import discord
import yarl

from orchestrator.gateways import dropped_files, network
from orchestrator.gateways.discord import incoming, metaline, outgoing
from orchestrator.gateways.network import sites
from orchestrator.ledger.journal import events, faults
from orchestrator.ledger.team import projects, state
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store
from orchestrator.system.git import GitFault

STEP_SECONDS = 0.25
LOOK_SECONDS = 60  # in case an event is lost
PULL_SECONDS = 2  # between two pulls that messages prompt, so that a stranger cannot flood the remote
REFUSED_SECONDS = 30  # before a channel that refused a post is tried again
RECONNECT_SECONDS = (1, 5, 15, 60)
EXAMINE_SECONDS = 30
READ = state.Key("discord:read", 0)  # by channel: the last message that was taken in
CLOSED_FOR_GOOD = (4010, 4011, 4012, 4013)  # as for a wrong token or intent, Discord says not to connect again
WRONG_TOKEN = 4004
INTENT_SECONDS = 3600.0  # that one is cured from a phone, which cannot restart Crewline
NEEDED = {
    "view_channel": "View Channel",
    "read_message_history": "Read Message History",
    "send_messages": "Send Messages",
}


class _Refused(CrewlineError):
    """Discord will not have this bot. It resets the token of one that logs in 1,000 times in a day."""

    def __init__(self, message: str, seconds: float = math.inf) -> None:
        super().__init__(message)
        self.until = time.monotonic() + seconds


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except discord.PrivilegedIntentsRequired:
        cure = "Turn on the bot's Message Content Intent in Discord's developer portal. Crewline tries once an hour."
        raise _Refused(cure, INTENT_SECONDS) from None
    except (discord.DiscordException, aiohttp.ClientError, TimeoutError) as error:
        code = error.code if isinstance(error, discord.ConnectionClosed) else None
        if isinstance(error, discord.LoginFailure) or code == WRONG_TOKEN:
            raise _Refused("Discord refuses DISCORD_BOT_TOKEN. Put a new one in .env, and restart Crewline.") from None
        if code in CLOSED_FOR_GOOD:
            raise _Refused(f"Discord closed the connection with {code}. Upgrade Crewline, and restart it.") from None
        raise CrewlineError(one_line(str(error) or type(error).__name__)) from None


def _client(settings: Settings) -> discord.Client:
    discord.http.Route.BASE = settings.config.discord.api_url.rstrip("/")
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    intents = discord.Intents(guilds=True, guild_messages=True, message_content=True)
    return discord.Client(intents=intents, max_messages=None, guild_ready_timeout=0.1)


async def examine(settings: Settings, channels: Iterable[str]) -> None:
    """Raise unless the bot can log in and use these channels. It opens no session, and posts nothing."""
    with _explained():
        async with asyncio.timeout(EXAMINE_SECONDS), _client(settings) as client:
            await client.login(settings.env["DISCORD_BOT_TOKEN"])
            for channel in channels:
                if fault := await _lacking(client, channel):
                    raise fault


async def _lacking(client: discord.Client, channel: str) -> CrewlineError | None:
    """What the bot may not do in a channel. Without Read Message History it gets no error, only no messages."""
    assert client.user is not None
    try:
        found = await client.fetch_channel(int(channel))
        if isinstance(found, discord.abc.PrivateChannel):
            return None
        guild = await client.fetch_guild(found.guild.id)
        ruling = await guild.fetch_channel(found.parent_id if isinstance(found, discord.Thread) else found.id)
        allowed = ruling.permissions_for(await guild.fetch_member(client.user.id))
    except (discord.Forbidden, discord.NotFound) as error:
        return CrewlineError(f"The bot cannot read the channel {channel} ({error.text}).")
    if isinstance(found, discord.Thread):
        allowed.send_messages = allowed.send_messages_in_threads
    if missing := [label for name, label in NEEDED.items() if not getattr(allowed, name)]:
        return CrewlineError(f"Give the bot {' and '.join(missing)} in the channel {channel}.")
    return None


async def run(settings: Settings, store: Store) -> None:
    site = _Site(settings, store)
    try:
        await dropped_files.keep_up(store, "Discord", STEP_SECONDS, site.step)
    finally:
        await site.close()


class _Site:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._client: discord.Client | None = None
        self._listening: asyncio.Task[None] | None = None
        self._watch = store.watch(db.messages, db.updates)
        self._look_at = self._pulled_at = self._reassured_at = 0.0
        self._failures = 0
        self._refused: _Refused | None = None
        self._heard: dict[str, int] = {}  # by channel: a message that came live, and not yet in the history
        self._unreadable: CrewlineError | None = None
        self._refusing: dict[str, tuple[float, CrewlineError]] = {}  # by channel: when to try again, and why

    async def step(self) -> None:
        if self._refused and time.monotonic() < self._refused.until:
            await asyncio.sleep(min(self._refused.until - time.monotonic(), LOOK_SECONDS))
            raise CrewlineError(str(self._refused))
        try:
            await self._exchange()
        except _Refused as refused:
            await self.close()
            if str(refused) != str(self._refused):
                await self._store.write(_tell_refused, str(refused))
            self._refused = refused
            raise

    async def _exchange(self) -> None:
        if self._failures:
            await asyncio.sleep(RECONNECT_SECONDS[min(self._failures, len(RECONNECT_SECONDS)) - 1])
            self._watch.ring()
        self._failures += 1
        with _explained():
            client = await self._connected()
            try:
                await dropped_files.each([partial(self._read, client), partial(self._send, client)])
            except RuntimeError:  # at a final close, discord.py shuts the session under a request
                if not (client.is_closed() and self._listening):
                    raise
                await self._listening
        self._failures = 0
        if fault := self._unreadable or next((error for _, error in self._refusing.values()), None):
            raise fault

    async def close(self) -> None:
        if self._listening:
            # On Python 3.11 the library loses a cancellation that meets a failed connection, and goes on trying.
            while self._listening.cancel():
                await asyncio.wait([self._listening], timeout=1)
            await asyncio.gather(self._listening, return_exceptions=True)
        if self._client:
            await self._client.close()
        self._client = self._listening = None

    async def _connected(self) -> discord.Client:
        if self._client and self._listening and not self._listening.done():
            return self._client
        ended = self._listening
        await self.close()
        if ended and not ended.cancelled():
            ended.result()
        client = self._client = _client(self._settings)

        async def wake(*_: object) -> None:
            self._look_at = 0

        async def hear(message: discord.Message) -> None:
            self._heard[str(message.channel.id)] = message.id
            await wake()

        async def welcome() -> None:
            self._refused = None
            await wake()

        for event, handler in (("on_message", hear), ("on_connect", welcome), ("on_resumed", wake)):
            setattr(client, event, handler)
        await client.login(self._settings.env["DISCORD_BOT_TOKEN"])
        discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL((await client.http.get_bot_gateway())[1])
        self._listening = asyncio.create_task(client.connect())
        return client

    async def _read(self, client: discord.Client) -> None:
        if time.monotonic() < self._look_at:
            return
        self._look_at, self._unreadable = time.monotonic() + LOOK_SECONDS, None
        for channel, cursor in (await self._store.read(cursors)).items():
            history = client.get_partial_messageable(int(channel)).history(limit=None, after=discord.Object(cursor))
            heard = self._heard.pop(channel, 0)
            try:
                async for message in history:
                    await self._take(client, channel, message)
                    heard = 0
                if heard > cursor and (fault := await _lacking(client, channel)):
                    self._unreadable = fault
                    self._heard.setdefault(channel, heard)
            except (discord.Forbidden, discord.NotFound) as error:
                self._unreadable = CrewlineError(f"The bot cannot read the channel {channel} ({error.text}).")
            except BaseException:
                self._look_at = 0
                raise

    async def _take(self, client: discord.Client, channel: str, message: discord.Message) -> None:
        assert client.user is not None
        author, bot, content = str(message.author.id), str(client.user.id), self._settings.redact(message.content)
        said = metaline.read(content)
        newcomer = bot in said.mentions and said.meta and not await self._store.read(incoming.is_registered, author)
        if author != bot and (newcomer or incoming.announced(content)):
            await asyncio.sleep(self._pulled_at + PULL_SECONDS - time.monotonic())
            with suppress(GitFault):  # the registry's own loop reports that
                await asyncio.to_thread(network.sync, self._settings, self._store.database)
            self._pulled_at = time.monotonic()
        await self._store.write(_receive, channel, message.id, bot, author, content)

    async def _send(self, client: discord.Client) -> None:
        if time.monotonic() >= self._reassured_at + self._settings.config.network.timeout.total_seconds() / 3:
            self._reassured_at = time.monotonic()
            await self._store.write(outgoing.reassure)
        while self._watch.take() and (posts := await self._store.read(outgoing.due)):
            now, channels = time.monotonic(), [one.channel for one in posts]
            self._refusing = {channel: self._refusing[channel] for channel in channels if channel in self._refusing}
            if posts := [one for one in posts if self._refusing.get(one.channel, (0,))[0] <= now]:
                self._watch.ring()
            await dropped_files.each(partial(self._offer, client, post) for post in posts)

    async def _offer(self, client: discord.Client, post: outgoing.Post) -> None:
        with _explained():
            try:
                await self._post(client, post)
                self._refusing.pop(post.channel, None)
            except (discord.Forbidden, discord.NotFound) as error:
                fault = CrewlineError(f"The bot cannot write in the channel {post.channel} ({error.text}).")
                self._refusing[post.channel] = time.monotonic() + REFUSED_SECONDS, fault

    async def _post(self, client: discord.Client, post: outgoing.Post) -> None:
        """Send a post's parts. Discord drops one whose nonce it has seen in the last minutes, which covers a retry."""
        allowed = discord.AllowedMentions.none()
        allowed.users = [discord.Object(int(user)) for user in post.pings]
        for at, part in enumerate(post.parts):
            if not post.channel:
                raise CrewlineError("No agent in the registry has a discord_channel_id.")
            await client.get_partial_messageable(int(post.channel)).send(
                self._settings.redact(part),
                allowed_mentions=allowed,
                nonce=dropped_files.digest(post.key, at)[:25],
                suppress_embeds=True,
            )
        await self._store.write(post.commit)


def _tell_refused(tx: Tx, cure: str) -> None:
    once = f"discord:{dropped_files.digest(cure)}:{tx.now:%F}"
    events.announce(tx, projects.DEFAULT_PROJECT, EventKind.DEAF, "⚠️ Discord is not connected", cure, once=once)


def cursors(tx: Tx) -> dict[str, int]:
    """Where to read on in each channel. Reading starts from when this site first registered an agent."""
    since = datetime.fromtimestamp(sites.SINCE.get(tx) or tx.now.timestamp(), UTC)
    start, records = discord.utils.time_snowflake(since), sites.records(tx)
    channels = [one.channel for one in records if one.channel] if any(one.ours for one in records) else []
    return {channel: READ.of(channel).get(tx) or start for channel in channels}


def _receive(tx: Tx, channel: str, number: int, bot: str, author: str, content: str) -> None:
    if number > READ.of(channel).get(tx):
        READ.of(channel).put(tx, number)
        if author != bot:
            receive = partial(incoming.receive, tx, bot, author, content)
            faults.contained(tx, f"Taking in Discord message {number}", receive)
