"""What the three HTTP dialects share: one call through an SDK, and a reply that is safe to store."""

import asyncio
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from types import ModuleType
from typing import Any

import httpx2

from orchestrator.agents.providers import failures
from orchestrator.agents.providers.base import Reply, Request, Stop, ToolCall, ToolResult, Turn, Usage
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.agents.providers.history import tidy, unique_id
from orchestrator.agents.providers.raw import Json, encodable
from orchestrator.agents.providers.streams import Stream
from orchestrator.protocol.signatures import ToolSpec

CONNECT_SECONDS = 10
UNSEEN = "[This model's server refused the image, so you cannot see it. Say so, and do not guess what it shows.]"


class Hosted(ABC):
    """A dialect writes a request's body and reads a reply's. The SDKs do not validate replies, so it reads raw JSON."""

    stream: Callable[[], Stream]

    def __init__(self, endpoint: Endpoint, sdk: ModuleType, client: Any, create: Callable[..., Awaitable[Any]]) -> None:
        self.endpoint, self._sdk, self._client, self._create = endpoint, sdk, isolated(client), create
        self._streams = True
        self._unseen: set[int] = set()  # hashes of the pictures in a request that was refused

    @abstractmethod
    def write(self, request: Request) -> Json:
        """The body for a request whose turns are tidy."""

    @abstractmethod
    def read(self, data: Json, sent: Json) -> Reply:
        """The reply in a response's body. A body of the wrong shape raises whatever it causes."""

    async def complete(self, request: Request) -> Reply:
        return await self._complete(request, frozenset(self._unseen))

    async def _complete(self, request: Request, unseen: frozenset[int]) -> Reply:
        """Call the model. A call refused for its stream or pictures has cost nothing, and is made again without."""
        if not self._streams:
            request = replace(request, on_text=None)
        try:
            reply = await self._call(replace(request, turns=tuple(_without(turn, unseen) for turn in request.turns)))
        except self._sdk.APIStatusError as error:
            status, said = error.status_code, error.response.text
            pictures = {hash(turn.picture) for turn in request.turns if isinstance(turn, ToolResult) and turn.picture}
            if status == 400 and failures.OVERFLOW.search(said):
                return Reply("", stop=Stop.OVERFLOW, usage=Usage(), model=self.endpoint.label)
            if request.on_text and failures.refuses_streams(status, said):
                self._streams = False
            elif pictures - unseen and failures.refuses_pictures(status, said):
                unseen |= pictures
            else:
                raise failures.refused(self.endpoint, error.response) from None
            return await self._complete(request, unseen)
        self._unseen |= unseen  # only now is it known that the pictures were the cause
        return reply

    async def _call(self, request: Request) -> Reply:
        endpoint, stream, text = self.endpoint, self.stream(), ""
        body = self.write(replace(request, turns=tuple(tidy(request.turns, endpoint.label))))
        sent = encodable(body) | ({"stream": True} if request.on_text else {})
        try:
            async with asyncio.timeout(endpoint.timeout):  # the SDK's timeout starts again with every byte
                response = (await self._create(model=endpoint.model, **sent)).http_response
                async with aclosing(response):
                    if request.on_text and "event-stream" in response.headers.get("content-type", ""):
                        data = await stream.read(response.aiter_bytes(), request.on_text)
                    else:  # also where a server ignores the wish for a stream
                        await response.aread()
                        data = json.loads(text := response.text)
            reply = self.read(encodable(data), body)
        except self._sdk.APIConnectionError as error:
            raise failures.broken(endpoint, error.__cause__ or error) from None
        except (TimeoutError, httpx2.RequestError) as error:
            raise failures.broken(endpoint, error) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise failures.unreadable(endpoint, text or stream.last) from None
        if request.on_text and reply.usage == Usage():  # each such call would be charged its worst case
            self._streams = False
        return _storable(replace(reply, model=endpoint.label), request)

    async def close(self) -> None:
        await self._client.close()


def client_options(endpoint: Endpoint, sdk: ModuleType) -> Json:
    return {
        "api_key": endpoint.key or "none",  # given no key, an SDK searches the environment and the home folder
        "base_url": endpoint.url,
        "max_retries": 0,
        "timeout": sdk.Timeout(endpoint.timeout, connect=CONNECT_SECONDS),
        # No proxy can reach this machine's loopback.
        "http_client": sdk.DefaultAsyncHttpxClient(trust_env=not endpoint.loopback, follow_redirects=False),
    }


def isolated(client: Any) -> Any:
    """Drop the headers and credentials that an SDK took from the environment. It has no option against that."""
    client._custom_headers = {}
    client.organization = client.project = client.admin_api_key = None
    return client


def cache_key(endpoint: Endpoint, request: Request) -> str:
    """The key by which OpenAI picks a cache. A run's system prompt is frozen, so its calls share one."""
    return hashlib.sha256(json.dumps([endpoint.agent, request.system]).encode()).hexdigest()[:32]


def function(tool: ToolSpec) -> Json:
    return {**vars(tool), "parameters": dict(tool.parameters)}


def read_call(call_id: object, name: object, arguments: object) -> ToolCall:
    """Read a tool call. Local servers leave out ids, and send arguments as an object or not at all."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(str(call_id or ""), str(name or ""), text if text.strip() else "{}")


def _without(turn: Turn, pictures: frozenset[int]) -> Turn:
    if isinstance(turn, ToolResult) and hash(turn.picture) in pictures:
        return replace(turn, text=f"{turn.text}\n{UNSEEN}", picture="")
    return turn


def _storable(reply: Reply, request: Request) -> Reply:
    if reply.usage == Usage():  # no call is free of tokens, so the server did not count them
        reply = replace(reply, usage=None)
    if reply.stop is not Stop.FINISHED and (reply.calls or reply.stop is not Stop.PAUSED):
        return replace(reply, calls=(), native=None)  # any call or thought may be half-written
    used = {call.id for turn in request.turns if isinstance(turn, Reply) for call in turn.calls}
    calls = tuple(replace(call, id=unique_id(call.id, used)) for call in reply.calls)
    return reply if calls == reply.calls else replace(reply, calls=calls, native=None)
