"""What the three HTTP dialects share: one call through an SDK, and a reply that is safe to store."""

import asyncio
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

from orchestrator.agents.providers import failures
from orchestrator.agents.providers.base import Reply, Request, Stop, ToolCall, Usage
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.agents.providers.history import tidy, unique_id
from orchestrator.agents.providers.raw import Json, encodable

CONNECT_SECONDS = 10


class Hosted(ABC):
    """A dialect writes a request's body and reads a reply's. The SDKs do not validate replies, so it reads raw JSON."""

    def __init__(self, endpoint: Endpoint, sdk: ModuleType, client: Any, create: Callable[..., Awaitable[Any]]) -> None:
        self.endpoint, self._sdk, self._client, self._create = endpoint, sdk, isolated(client), create

    @abstractmethod
    def write(self, request: Request) -> Json:
        """The body for a request whose turns are tidy."""

    @abstractmethod
    def read(self, data: Json, sent: Json) -> Reply:
        """The reply in a response's body. A body of the wrong shape raises whatever it causes."""

    async def complete(self, request: Request) -> Reply:
        endpoint = self.endpoint
        body = self.write(replace(request, turns=tuple(tidy(request.turns, endpoint.label))))
        try:
            async with asyncio.timeout(endpoint.timeout):  # the SDK's timeout starts again with every byte
                response = (await self._create(model=endpoint.model, **encodable(body))).http_response
        except self._sdk.APIStatusError as error:
            if error.status_code == 400 and failures.OVERFLOW.search(error.response.text):
                return Reply("", stop=Stop.OVERFLOW, usage=Usage(), model=endpoint.label)
            raise failures.refused(endpoint, error.response) from None
        except self._sdk.APIConnectionError as error:
            raise failures.broken(endpoint, error.__cause__ or error) from None
        except TimeoutError as error:
            raise failures.broken(endpoint, error) from None
        try:
            reply = self.read(encodable(json.loads(response.text)), body)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise failures.unreadable(endpoint, response.text) from None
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
    """The SDKs have no option against taking headers, credentials among them, from the process environment."""
    client._custom_headers = {}
    client.organization = client.project = client.admin_api_key = None
    return client


def cache_key(endpoint: Endpoint, request: Request) -> str:
    """OpenAI sends calls with one key to one cache. A run's system prompt is frozen, so its calls share a key."""
    return hashlib.sha256(json.dumps([endpoint.agent, request.system]).encode()).hexdigest()[:32]


def read_call(call_id: object, name: object, arguments: object) -> ToolCall:
    """Local servers leave out ids, and send arguments as an object or not at all."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(str(call_id or ""), str(name or ""), text if text.strip() else "{}")


def _storable(reply: Reply, request: Request) -> Reply:
    if reply.usage == Usage():  # no call is free of tokens, so the server did not count them
        reply = replace(reply, usage=None)
    if reply.stop is not Stop.FINISHED and (reply.calls or reply.stop is not Stop.PAUSED):
        return replace(reply, calls=(), native=None)  # any call or thought may be half-written
    used = {call.id for turn in request.turns if isinstance(turn, Reply) for call in turn.calls}
    calls = tuple(replace(call, id=unique_id(call.id, used)) for call in reply.calls)
    return reply if calls == reply.calls else replace(reply, calls=calls, native=None)
