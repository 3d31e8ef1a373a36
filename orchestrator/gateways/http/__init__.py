"""The HTTP server: the agents' API, MCP, the bridge and the monitors' routes, all on one port."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

import uvicorn

from orchestrator.ledger.upkeep import health
from orchestrator.settings.load import Settings
from orchestrator.store.writer import Store

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

PART = "http"
RETRY_SECONDS = 5
STOP_SECONDS = 3

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    closing: asyncio.Event

    async def main_loop(self) -> None:
        """Its own wakes ten times a second."""
        await self.closing.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the service's."""
        yield


class _Site:
    """FastAPI is loaded by the first request, since most installations never get one."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store, self._loading = settings, store, asyncio.Lock()
        self._app: ASGIApp | None = None
        self.closing = asyncio.Event()

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        async with self._loading:
            self._app = self._app or await asyncio.to_thread(self._load)
        await self._app(scope, receive, send)

    def _load(self) -> "ASGIApp":
        app: ASGIApp = import_module(f"{__name__}.app").build(self._settings, self._store, self.closing)
        return app


async def run(settings: Settings, store: Store) -> None:
    site = _Site(settings, store)
    options = uvicorn.Config(
        site,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    with await _listen(settings, store) as listener:
        server = _Server(options)
        server.closing = site.closing
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await asyncio.shield(serving)
        finally:
            site.closing.set()
            await serving


async def _listen(settings: Settings, store: Store) -> socket.socket:
    """A port that is taken must not stop the team. On Postgres it is usually another Crewline's, until that dies."""
    host, port, warned = settings.config.http.host, settings.port, False
    while True:
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            if not warned:
                warned, cause = True, (error.strerror or "").partition(" (")[0]
                fault = f"Outside agents cannot reach {host}:{port} ({cause}). Check ACP_BRIDGE_PORT and http.host."
                log.warning(fault)
                await store.write(health.report, PART, None if store.database.backend.shared else fault)
            await asyncio.sleep(RETRY_SECONDS)
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await store.write(health.report, PART, None)
            return listener
