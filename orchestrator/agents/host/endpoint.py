"""A loopback port that answers only the holder of one token, for as long as one block lasts."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any

import uvicorn

App = Callable[[Any, Any, Any], Awaitable[None]]  # ASGI

MAX_CONNECTIONS = 200
STOP_SECONDS = 1


class _Server(uvicorn.Server):
    """Serves inside another program's event loop, until `closing` is set."""

    def __init__(self, app: App, closing: asyncio.Event) -> None:
        options = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            date_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=STOP_SECONDS,
        )
        super().__init__(options)
        self._closing = closing

    async def main_loop(self) -> None:
        await self._closing.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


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
        server = asyncio.create_task(_Server(guard, closing).serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            closing.set()
            await server
