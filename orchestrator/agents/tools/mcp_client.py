"""The connection to one MCP server, made when it is first needed and again whenever it is found dead."""

import asyncio
import importlib
import logging
import os
import tempfile
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any

import httpx2

from orchestrator.agents.host import agent_code
from orchestrator.agents.tools.base import Arguments, OutcomeUnknown
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text
from orchestrator.settings.load import Settings

if TYPE_CHECKING:
    from mcp import Client, types

CONNECT_SECONDS = 30
MAX_TOOLS = 1000
STDERR_BYTES = 20_000

log = logging.getLogger(__name__)


class Servers:
    """A worker's connections. A server whose settings have changed gets a new one, so no call is cut off."""

    def __init__(self) -> None:
        self._connections: dict[tuple[str, str], Connection] = {}

    def get(self, name: str, settings: Settings) -> "Connection":
        if (which := _which(name, settings)) not in self._connections:
            self._connections[which] = Connection(name, settings)
        return self._connections[which]

    async def close(self, still_used: Iterable[Settings] = ()) -> None:
        kept = {_which(name, settings) for settings in still_used for name in settings.config.mcp}
        closing = [self._connections.pop(which) for which in self._connections.keys() - kept]
        await asyncio.gather(*(connection.close() for connection in closing))


def _which(name: str, settings: Settings) -> tuple[str, str]:
    return name, settings.config.mcp[name].model_dump_json()


class Connection:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._settings, self._config = name, settings, settings.config.mcp[name]
        self.tools: list[types.Tool] = []  # as last listed
        self.fault = ""  # why the last attempt to connect failed
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._calls = 0

    async def check(self) -> None:
        """Find out whether the server is there and what it offers. Callers share one attempt, which outlives them."""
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
            self._calls -= 1
        raise OutcomeUnknown(f"The MCP server {self.name} {cause}. The call may have had its effect.")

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
        """The SDK's client must be entered and left by one task, and cancels that task when the transport breaks."""
        from mcp import Client

        with tempfile.TemporaryFile("a+") as stderr:  # not our own, which would skip the log's redaction
            try:
                async with AsyncExitStack() as stack:
                    transport = await self._transport(stack, stderr)
                    async with asyncio.timeout(CONNECT_SECONDS) as deadline:
                        async with Client(transport, cache=None, validate_tool_results=False) as client:
                            await self._list(client)
                            deadline.reschedule(None)
                            self._client, self.fault = client, ""
                            settled.set()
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
            agent_code.check_server(settings, self.name)  # a link may have changed since the start
            program, *words = config.command
            env = settings.child_env(config.env)
            return stdio_client(StdioServerParameters(command=program, args=words, env=env, cwd=settings.home), stderr)
        assert config.url is not None
        proxied = httpx2.URL(config.url).scheme == "https"  # a proxy could read the headers of plain http
        http = httpx2.AsyncClient(headers=settings.filled(config.headers), timeout=None, trust_env=proxied)
        return streamable_http_client(config.url, http_client=await stack.enter_async_context(http))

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
