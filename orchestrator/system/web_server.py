"""Serves HTTP inside an event loop that has other work too."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

App = Callable[[Any, Any, Any], Awaitable[None]]  # ASGI


class Server(uvicorn.Server):
    """Serves until `closing` is set. `options` are further ones of uvicorn's."""

    def __init__(self, app: App, closing: asyncio.Event, **options: Any) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            date_header=False,
            **options,
        )
        super().__init__(config)
        self._closing = closing

    async def main_loop(self) -> None:
        """Sleep until it is time to close. The loop that this replaces wakes ten times a second."""
        await self._closing.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to the service."""
        yield
