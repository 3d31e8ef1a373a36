"""The connection to one MCP server, made when it is first needed and again whenever it is found dead."""

import asyncio
import importlib
import logging
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx2

from orchestrator.agents.host.proxy import Refused
from orchestrator.agents.tools.base import Arguments, HeldRun, OutcomeUnknown
from orchestrator.agents.tools.mcp import server_start
from orchestrator.ledger.runs import runs
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db

if TYPE_CHECKING:
    from mcp import Client, types

CONNECT_SECONDS = 30
IDLE_SECONDS = 900  # for a run's own server
MAX_TOOLS = 1000
STDERR_BYTES = 20_000

Which = tuple[str, str, Path | None]  # a server's name, its settings, and the folder that it is told of

log = logging.getLogger(__name__)


class Servers:
    """A worker's connections. A server whose settings have changed gets a new one, so no call is cut off.

    A server in the sandbox is started for each run that calls it. Its shared connection only learns its tools.
    """

    def __init__(self) -> None:
        self._connections: dict[Which, Connection] = {}
        self._own: dict[tuple[int, Which], tuple[Connection, asyncio.Task[None]]] = {}  # by run, with its keeper

    def get(self, name: str, settings: Settings) -> "Connection":
        if (which := _which(name, settings)) not in self._connections:
            if settings.config.mcp[name].sandbox:
                settings = settings.inside(None)  # it outlives any checkout
            self._connections[which] = Connection(name, settings, only_lists=settings.config.mcp[name].sandbox)
        return self._connections[which]

    def of_run(self, name: str, held: HeldRun) -> "Connection":
        """The connection that takes this run's calls."""
        if not held.settings.config.mcp[name].sandbox:
            return self.get(name, held.settings)
        if (key := (held.run.id, _which(name, held.settings))) not in self._own:
            connection = Connection(name, held.settings)
            keeper = asyncio.create_task(_keep(connection, held))
            keeper.add_done_callback(lambda _: self._own.pop(key))
            self._own[key] = connection, keeper
        return self._own[key][0]

    async def close(self, still_used: Iterable[Settings] = ()) -> None:
        kept = {_which(name, settings)[:2] for settings in still_used for name in settings.config.mcp}
        closing = [self._connections.pop(which) for which in [*self._connections] if which[:2] not in kept]
        keepers = [keeper for (_, which), (_, keeper) in self._own.items() if which[:2] not in kept]
        for keeper in keepers:
            keeper.cancel()
        await asyncio.gather(*(connection.close() for connection in closing), *keepers, return_exceptions=True)


def _which(name: str, settings: Settings) -> Which:
    config = settings.config.mcp[name]
    rules = settings.config.fetch.allow if config.sandbox else ()  # its proxy goes by them
    return name, f"{config.model_dump_json()}{rules}", server_start.root_for(settings, name)


async def _keep(connection: "Connection", held: HeldRun) -> None:
    """Keep a run's own server through the run's short waits, and end it with the run."""
    watch = held.store.watch(db.runs)
    try:
        while await held.store.read(db.runs.count, db.runs.c.id == held.run.id, runs.LIVE):
            await watch.wait()
            await connection.rest()
    finally:
        await connection.close()


class Connection:
    def __init__(self, name: str, settings: Settings, *, only_lists: bool = False) -> None:
        self.name, self._settings, self._config = name, settings, settings.config.mcp[name]
        self.tools: list[types.Tool] = []  # as last listed
        self.fault = ""  # why the last attempt to connect failed
        self.refused = Refused()  # by its sandbox
        self._only_lists = only_lists
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._calls = 0
        self._used_at = time.monotonic()

    async def check(self) -> None:
        """Find out whether the server is there and what it offers. Callers share one attempt, which outlives them."""
        self._used_at = time.monotonic()
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        await asyncio.shield(self._checking)

    async def call(self, tool: str, arguments: Arguments) -> "types.CallToolResult":
        if self._client is None:
            raise CrewlineError(f"The MCP server {self.name} is not connected, so nothing was sent. Try again.")
        self._calls += 1
        try:
            async with asyncio.timeout(self._config.timeout.total_seconds()):
                return await self._client.call_tool(tool, arguments)
        except TimeoutError:
            cause = f"did not answer within {duration_text(self._config.timeout)}"
        except Exception as error:
            cause = f"failed during the call ({self._cause(error)})"
        finally:
            self._calls, self._used_at = self._calls - 1, time.monotonic()
        raise OutcomeUnknown(f"The MCP server {self.name} {cause}. The call may have had its effect.")

    async def rest(self) -> None:
        """End the server if it has long been unused. The next check starts it again."""
        if not self._calls and time.monotonic() > self._used_at + IDLE_SECONDS:
            await self._hang_up()

    async def close(self) -> None:
        if self._checking:
            self._checking.cancel()
            await asyncio.wait([self._checking])
        await self._hang_up()

    async def _check(self) -> None:
        if self._client and self._calls:  # a busy server may be slow to list, and hanging up would cut the call off
            return
        if self._client:
            with suppress(Exception):
                async with asyncio.timeout(CONNECT_SECONDS):
                    await self._list(self._client)
                return
        await self._hang_up()
        await asyncio.to_thread(importlib.import_module, "mcp")  # it takes over a second
        settled, self._closing = asyncio.Event(), asyncio.Event()
        self._holder = asyncio.create_task(self._hold(settled))
        await settled.wait()

    async def _hang_up(self) -> None:
        if self._holder:
            self._closing.set()
            if self._client is None:
                self._holder.cancel()
            await asyncio.wait([self._holder])

    async def _hold(self, settled: asyncio.Event) -> None:
        """Keep the connection open. One task must enter and leave the SDK's client, and is cancelled if it breaks."""
        from mcp import Client

        with tempfile.TemporaryFile("a+") as stderr:  # not our own, which would skip the log's redaction
            try:
                async with AsyncExitStack() as stack:
                    transport = await self._transport(stack, stderr)
                    async with asyncio.timeout(CONNECT_SECONDS) as deadline:
                        async with Client(
                            transport, cache=None, validate_tool_results=False, **self._roots()
                        ) as client:
                            await self._list(client)
                            deadline.reschedule(None)
                            self._client, self.fault = client, ""
                            settled.set()
                            if not self._only_lists:
                                await self._closing.wait()
            except Exception as error:
                start = max(0, os.fstat(stderr.fileno()).st_size - STDERR_BYTES)
                said = self._settings.redact(os.pread(stderr.fileno(), STDERR_BYTES, start).decode(errors="replace"))
                self.fault = f"{self._cause(error)}. {one_line(said[-300:], 300)}".strip()
                log.warning("The MCP server %s is not available: %s", self.name, self.fault)
            finally:
                self._client = None
                settled.set()

    async def _transport(self, stack: AsyncExitStack, stderr: Any) -> Any:
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        settings, config = self._settings, self._config
        if config.command:
            launch = await stack.enter_async_context(server_start.prepare(settings, self.name))
            (program, *words), env, self.refused = launch.argv, launch.env, launch.refused
            return stdio_client(StdioServerParameters(command=program, args=words, env=env, cwd=settings.home), stderr)
        assert config.url is not None
        proxied = httpx2.URL(config.url).scheme == "https"  # a proxy could read the headers of plain http
        http = httpx2.AsyncClient(headers=settings.filled(config.headers), timeout=None, trust_env=proxied)
        return streamable_http_client(config.url, http_client=await stack.enter_async_context(http))

    def _roots(self) -> dict[str, Any]:
        from mcp import types

        if (root := server_start.root_for(self._settings, self.name)) is None:
            return {}

        async def list_roots(_: object) -> types.ListRootsResult:
            return types.ListRootsResult.model_validate({"roots": [{"uri": root.resolve().as_uri()}]})

        return {"list_roots_callback": list_roots}

    async def _list(self, client: "Client") -> None:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and len(tools) < MAX_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        self.tools = tools[:MAX_TOOLS]

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no answer within {CONNECT_SECONDS}s"
        return one_line(self._settings.redact(str(error)), 300).rstrip(".") or type(error).__name__
