"""The HTTP server: the agents' API, MCP, the bridge, the monitors' routes and the board, all on one port."""

import asyncio
import logging
import socket
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from orchestrator.ledger.upkeep import health
from orchestrator.settings.load import Settings
from orchestrator.store.writer import Store
from orchestrator.system.web_server import Server

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

PART = "http"
RETRY_SECONDS = 5
STOP_SECONDS = 3

log = logging.getLogger(__name__)


class _Site:
    """Hands each request to its app. The first one loads FastAPI, since most installations never get any."""

    def __init__(self, settings: Settings, store: Store, mounts: Mapping[str, str]) -> None:
        self._settings, self._store, self._mounts, self._loading = settings, store, mounts, asyncio.Lock()
        self._apps: dict[str, ASGIApp] = {}
        self.closing = asyncio.Event()

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        module = self._mounts.get(scope["path"].removeprefix("/").partition("/")[0], f"{__name__}.app")
        if module not in self._apps:
            async with self._loading:
                self._apps[module] = self._apps.get(module) or await asyncio.to_thread(self._load, module)
        await self._apps[module](scope, receive, send)

    def _load(self, module: str) -> "ASGIApp":
        app: ASGIApp = import_module(module).build(self._settings, self._store, self.closing)
        return app


async def run(settings: Settings, store: Store, mounts: Mapping[str, str] | None = None) -> None:
    """Serve until cancelled. `mounts` names, for the first part of a path, a module with a `build` like `app`'s."""
    site = _Site(settings, store, mounts or {})
    with await _listen(settings, store) as listener:
        server = Server(site, site.closing, server_header=False, timeout_graceful_shutdown=STOP_SECONDS)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await asyncio.shield(serving)
        finally:
            site.closing.set()
            await serving


async def _listen(settings: Settings, store: Store) -> socket.socket:
    """Open the port, and retry while it is taken. On Postgres that is usually another Crewline, until it dies."""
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
