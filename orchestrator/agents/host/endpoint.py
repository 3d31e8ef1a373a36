"""A loopback port that answers only the holder of one token, for as long as one block lasts."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

from orchestrator.system.web_server import App, Server

MAX_CONNECTIONS = 200
STOP_SECONDS = 1


@asynccontextmanager
async def serving(app: App, token: str) -> AsyncIterator[int]:
    """Pass each POST that bears the token to `app`. Gives the port."""
    closing, wanted = asyncio.Event(), f"Bearer {token}".encode()

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        if closing.is_set() or not secrets.compare_digest(dict(scope["headers"]).get(b"authorization", b""), wanted):
            status = HTTPStatus.UNAUTHORIZED
        elif scope["method"] != "POST":
            status = HTTPStatus.METHOD_NOT_ALLOWED
        else:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": status.value, "headers": [(b"allow", b"POST")]})
        await send({"type": "http.response.body", "body": status.phrase.encode()})
        return None

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = Server(guard, closing, limit_concurrency=MAX_CONNECTIONS, timeout_graceful_shutdown=STOP_SECONDS)
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            closing.set()
            await running
