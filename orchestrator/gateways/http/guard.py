"""What every request must pass: a token, and the limits on rate, size and waiting."""

import asyncio
import json
import math
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from fastapi import HTTPException, Request, Response

from orchestrator.gateways.operations.base import Identify, Unauthorized
from orchestrator.ledger.team.authority import Forbidden
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode
from orchestrator.settings.load import Settings
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

MAX_BODY = 1_000_000
BODY_SECONDS = 30
MAX_AT_ONCE = 150  # requests of one token
DATABASE_SECONDS = 30
STRANGERS = "(no valid token)"  # they share one rate, so that guesses cannot use up an agent's

T = TypeVar("T")
ByToken = Callable[[str], Identify]


class Guard:
    def __init__(self, settings: Settings, store: Store, closing: asyncio.Event) -> None:
        self.settings, self.store, self._closing = settings, store, closing
        self._buckets: dict[str, tuple[float, float]] = {}  # requests left, and when that was so
        self._open: Counter[str] = Counter()

    async def identify(self, request: Request, by_token: ByToken) -> tuple[Identify, str]:
        identify = by_token(token := bearer(request))
        try:
            if not token:
                raise Unauthorized("No token was sent. Send it as: Authorization: Bearer TOKEN")
            return identify, (await self.read(identify)).name
        except (Unauthorized, Forbidden):
            self.count(STRANGERS)
            raise

    async def read(self, query: Callable[[Tx], T]) -> T:
        return await promptly(self.store.read(query))

    def count(self, who: str) -> None:
        rate, now = self.settings.config.http.requests_per_minute, time.monotonic()
        left, then = self._buckets.get(who, (rate, now))
        if (left := min(rate, left + (now - then) * rate / 60)) < 1:
            pause = {"Retry-After": str(math.ceil((1 - left) * 60 / rate))}
            raise HTTPException(429, f"At most {rate} requests a minute (http.requests_per_minute). Slow down.", pause)
        self._buckets[who] = left - 1, now

    @contextmanager
    def admitted(self, who: str) -> Iterator[None]:
        self.count(who)
        if self._open[who] >= MAX_AT_ONCE:
            raise HTTPException(429, f"At most {MAX_AT_ONCE} requests at once.", {"Retry-After": "1"})
        self._open[who] += 1
        try:
            yield
        finally:
            self._open[who] -= 1

    async def while_wanted(self, request: Request, work: Awaitable[T]) -> T:
        """Await work, and cancel it if the caller hangs up, or it would go on to claim a task or mark mail as read."""
        working = asyncio.ensure_future(work)
        ends = [asyncio.create_task(_hung_up(request)), asyncio.create_task(self._closing.wait())]
        try:
            await asyncio.wait([working, *ends], return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise HTTPException(503, "Crewline is stopping. Try again shortly.", {"Retry-After": "5"})
            return working.result()
        finally:
            for task in (working, *ends):
                task.cancel()


async def promptly(database_work: Awaitable[T]) -> T:
    """Ask the store for a caller, who is not kept waiting for as long as the store would wait."""
    try:
        async with asyncio.timeout(DATABASE_SECONDS):
            return await database_work
    except TimeoutError:
        raise HTTPException(503, "The database is away. Try again shortly.", {"Retry-After": "5"}) from None


async def _hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def bears(request: Request, token: str) -> bool:
    """Whether a request has this bearer token. It compares the bytes that were sent, in constant time."""
    return secrets.compare_digest(bearer(request).encode("latin-1"), token.encode(errors="replace"))


async def raw_body(request: Request, limit: int = MAX_BODY) -> bytes:
    data = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                data += chunk
                if len(data) > limit:
                    raise HTTPException(413, f"A body has at most {limit:,} bytes.")
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    return bytes(data)


async def json_body(request: Request) -> dict[str, Any]:
    """The body as JSON, whatever its content type. A string may hold a raw newline, as shell scripts write those."""
    data = await raw_body(request)
    try:
        body = json.loads((decode(data) or "?") if data.strip() else "{}", strict=False)
    except (ValueError, RecursionError) as error:
        raise CrewlineError(f"The body is not JSON ({getattr(error, 'msg', 'it is too large or too deep')}).") from None
    if not isinstance(body, dict):
        raise CrewlineError("The body must be one JSON object.")
    return body


def json_response(body: object) -> Response:
    """A JSON answer. It is in ASCII, which can carry any text at all."""
    return Response(json.dumps(body) + "\n", media_type="application/json")
