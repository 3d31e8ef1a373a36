"""What the three HTTP dialects share: one call through an SDK, and a reply that is safe to store."""

import asyncio
import hashlib
import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

import httpx2

from orchestrator.agents.providers import failures
from orchestrator.agents.providers.base import ProviderError, Reply, Request, Stop, ToolCall, ToolResult, Turn, Usage
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.agents.providers.history import tidy, unique_id
from orchestrator.agents.providers.raw import MAX_DEPTH, Json, encodable, parsed
from orchestrator.agents.providers.streams import Stream
from orchestrator.protocol import model_text
from orchestrator.protocol.signatures import ToolSpec

CONNECT_SECONDS = 10
LEAST_ROOM = 256  # tokens; a lower limit on a reply is not worth a call
EFFORT_FIELDS = ("output_config", "reasoning", "reasoning_effort")
UNSEEN = "[This model's server refused the image, so you cannot see it. Say so, and do not guess what it shows.]"

Client = TypeVar("Client")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demand:
    """A rule that only some servers have. It is met once a refusal names it, or from the start where it is known."""

    refusal: re.Pattern[str]
    meet: Callable[[Json], Json]  # changes a request's body
    known_at: str = ""  # a pattern for the host and the model, with a space between


WITHOUT_EFFORT = Demand(failures.NO_EFFORT, lambda body: {key: body[key] for key in body if key not in EFFORT_FIELDS})


class Hosted(ABC):
    """A provider behind HTTP. A subclass writes its dialect's requests, and reads its replies as unvalidated JSON."""

    stream: Callable[[], Stream]
    may_demand: tuple[Demand, ...] = ()

    def __init__(self, endpoint: Endpoint, sdk: ModuleType, client: Any, create: Callable[..., Awaitable[Any]]) -> None:
        self.endpoint, self._sdk, self._client, self._create = endpoint, sdk, client, create
        where = f"{endpoint.host} {endpoint.model}".lower()
        self.demands = {one for one in self.may_demand if one.known_at and re.search(one.known_at, where)}
        self._streams, self._begins_in_thought = True, False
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
        """Call the model. A refused call has cost nothing, and is made again wherever it can be put to suit."""
        if not self._streams:
            request = replace(request, on_text=None)
        met = frozenset(self.demands)
        try:
            reply = await self._call(replace(request, turns=tuple(_without(turn, unseen) for turn in request.turns)))
        except self._sdk.APIStatusError as error:
            status, said = error.status_code, error.response.text
            pictures = {hash(turn.picture) for turn in request.turns if isinstance(turn, ToolResult) and turn.picture}
            if status == 400 and failures.BAD_CALL.search(said):
                return Reply("", stop=Stop.MISWRITTEN, model=self.endpoint.label)
            if self._learn(status, said) != met:
                pass
            elif shorter := self._shorter(request, status, said):
                request = replace(request, max_tokens=shorter)
            elif rate := failures.OVER_THE_RATE.search(said):
                return self.too_long(request, failures.over_the_rate(self.endpoint, int(rate[1])))
            elif status == 400 and failures.OVERFLOW.search(said):
                return Reply("", stop=Stop.OVERFLOW, usage=Usage(), model=self.endpoint.label)
            elif request.on_text and failures.refuses_streams(status, said):
                self._streams = False
            elif pictures - unseen and failures.refuses_pictures(status, said):
                unseen |= pictures
            else:
                raise failures.refused(self.endpoint, error.response) from None
            return await self._complete(request, unseen)
        self._unseen |= unseen  # only now is it known that the pictures were the cause
        return reply

    def too_long(self, request: Request, error: ProviderError) -> Reply:
        """Ask for a shorter history, or raise the error if it is as short as it gets."""
        if not any(isinstance(turn, Reply) for turn in request.turns):
            raise error from None
        return Reply("", stop=Stop.OVERFLOW, usage=error.usage or Usage(), model=self.endpoint.label)

    def _learn(self, status: int, said: str) -> set[Demand]:
        """Add the demands that a refusal names, and return all that are known."""
        named = {one for one in self.may_demand if status in (400, 422, 500) and one.refusal.search(said)}
        if self.endpoint.effort and status in (400, 422) and WITHOUT_EFFORT.refusal.search(said):
            log.warning("%s refuses agents.%s.effort, so it is left out.", self.endpoint.label, self.endpoint.agent)
            named.add(WITHOUT_EFFORT)
        self.demands |= named
        return self.demands

    def _shorter(self, request: Request, status: int, said: str) -> int | None:
        """A lower limit on the reply, if the one that was sent may be why it was refused."""
        sent, usual = request.max_tokens or self.endpoint.max_tokens, self.endpoint.max_tokens
        if rate := failures.OVER_THE_RATE.search(said):  # Groq and OpenAI count the limit as tokens used
            room = sent - max(int(rate[2]) - int(rate[1]), sent // 10)
            return room if room >= LEAST_ROOM else None
        if sent > usual and status in (400, 402, 422):  # more than this model or this balance allows
            return max(sent // 2, usual)
        return None

    def _body(self, request: Request) -> Json:
        body = self.write(replace(request, turns=tuple(tidy(request.turns, self.endpoint.label))))
        for demand in (*self.may_demand, WITHOUT_EFFORT):
            if demand in self.demands:
                body = demand.meet(body)
        return body

    def _show(self, on_text: Callable[[str], None], text: str) -> None:
        """Pass on a draft. Where replies have begun in a thought, nothing is shown before this one's has ended."""
        if not self._begins_in_thought or model_text.without_thoughts(text) != text:
            on_text(model_text.draft_of(text))

    async def _call(self, request: Request) -> Reply:
        endpoint, stream, text, body = self.endpoint, self.stream(), "", self._body(request)
        sent = encodable(body) | ({"stream": True} if request.on_text else {})
        if (times := (request.max_tokens or 0) / endpoint.max_tokens) > 1:  # a longer reply needs longer
            endpoint = replace(endpoint, timeout=endpoint.timeout * times)
            sent["timeout"] = self._sdk.Timeout(endpoint.timeout, connect=CONNECT_SECONDS)
        try:
            async with asyncio.timeout(endpoint.timeout):  # the SDK's timeout starts again with every byte
                response = (await self._create(model=endpoint.model, **sent)).http_response
                async with aclosing(response):
                    if request.on_text and "event-stream" in response.headers.get("content-type", ""):
                        data = await stream.read(response.aiter_bytes(), partial(self._show, request.on_text))
                    else:  # also where a server ignores the wish for a stream
                        await response.aread()
                        data = parsed(text := response.text)
            reply = self.read(encodable(data), body)
        except self._sdk.APIConnectionError as error:
            raise failures.broken(endpoint, error.__cause__ or error) from None
        except (TimeoutError, httpx2.RequestError) as error:
            raise failures.broken(endpoint, error) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise failures.unreadable(endpoint, text or stream.last) from None
        if request.on_text and reply.usage == Usage():  # each such call would be charged its worst case
            self._streams = False
        self._begins_in_thought |= model_text.begins_in_thought(reply.text)
        return _storable(replace(reply, text=model_text.without_thoughts(reply.text), model=endpoint.label), request)

    async def close(self) -> None:
        await self._client.close()


def new_client(endpoint: Endpoint, sdk: ModuleType, kind: Callable[..., Client]) -> Client:
    """Make a client of an SDK that uses the endpoint's key, and nothing that it finds by itself."""
    client = kind(
        api_key=endpoint.key or "none",  # given no key, an SDK searches the environment and the home folder
        base_url=endpoint.url,
        max_retries=0,
        timeout=sdk.Timeout(endpoint.timeout, connect=CONNECT_SECONDS),
        # No proxy can reach this machine's loopback.
        http_client=sdk.DefaultAsyncHttpxClient(trust_env=not endpoint.loopback, follow_redirects=False),
    )
    # It has taken these from the environment, and has no option against that.
    found: Any = client
    found._custom_headers = {}
    found.organization = found.project = found.admin_api_key = None
    return client


def cache_key(endpoint: Endpoint, request: Request) -> str:
    """The key by which OpenAI picks a cache. A run's system prompt is frozen, so its calls share one."""
    return hashlib.sha256(json.dumps([endpoint.agent, request.system]).encode()).hexdigest()[:32]


def function(tool: ToolSpec) -> Json:
    return {**vars(tool), "parameters": dict(tool.parameters)}


def read_call(call_id: object, name: object, arguments: object) -> ToolCall:
    """Read a tool call. Local servers leave out ids, and send arguments as an object or not at all."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(str(call_id or ""), str(name or ""), model_text.pruned(text, MAX_DEPTH) if text.strip() else "{}")


def _without(turn: Turn, pictures: frozenset[int]) -> Turn:
    if isinstance(turn, ToolResult) and hash(turn.picture) in pictures:
        return replace(turn, text=f"{turn.text}\n{UNSEEN}", picture="")
    return turn


def _storable(reply: Reply, request: Request) -> Reply:
    if reply.usage == Usage():  # no call is free of tokens, so the server did not count them
        reply = replace(reply, usage=None)
    tools = [tool.name for tool in request.tools]
    if reply.stop is Stop.FINISHED and not reply.calls and model_text.has_written_call(reply.text, tools):
        reply = replace(reply, stop=Stop.MISWRITTEN)
    if reply.stop is not Stop.FINISHED and (reply.calls or reply.stop is not Stop.PAUSED):
        return replace(reply, calls=(), native=None)  # any call or thought may be half-written
    used = {call.id for turn in request.turns if isinstance(turn, Reply) for call in turn.calls}
    calls = tuple(replace(call, id=unique_id(call.id, used)) for call in reply.calls)
    return reply if calls == reply.calls else replace(reply, calls=calls, native=None)
