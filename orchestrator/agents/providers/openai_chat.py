"""Chat Completions, as Ollama, vLLM and other compatible servers speak it."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import assert_never

import openai

from orchestrator.agents.providers import failures, ollama
from orchestrator.agents.providers.base import Reply, Request, Said, Stop, ToolCall, ToolResult, Turn, Usage
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.agents.providers.hosted import Demand, Hosted, cache_key, function, new_client, read_call
from orchestrator.agents.providers.raw import Json, count, openai_usage
from orchestrator.agents.providers.streams import CompletionStream

STOPS = {"length": Stop.TRUNCATED, "content_filter": Stop.REFUSED}
# These models refuse max_tokens, while many compatible servers ignore its successor and so would have no limit.
OPENAI_REASONER = re.compile(r"gpt-[5-9]|o\d")
# Servers that return reasoning under these names refuse a tool call that comes back without it.
REASONING = ("reasoning_content", "reasoning_details")
NO_MESSAGE = "It is a tool's output, not a message from anyone."
BYTES_PER_TOKEN = 4  # about right for English, since a request that is thought too long is not sent


def _with_an_answer_to_results(body: Json) -> Json:
    messages: list[Json] = []
    for message in body["messages"]:
        if message["role"] == "user" and messages and messages[-1]["role"] == "tool":
            messages.append({"role": "assistant", "content": "I have the results."})
        messages.append(message)
    return body | {"messages": messages}


def _with_short_ids(body: Json) -> Json:
    def shortened(part: Json, name: str) -> Json:
        if name not in part or re.fullmatch(r"[A-Za-z0-9]{9}", part[name]):
            return part
        return part | {name: hashlib.sha256(part[name].encode(errors="replace")).hexdigest()[:9]}

    body = _each_call(body, lambda call: shortened(call, "id"))
    return body | {"messages": [shortened(message, "tool_call_id") for message in body["messages"]]}


def _with_reasoning(body: Json) -> Json:
    messages = [{"reasoning_content": ""} | one if one["role"] == "assistant" else one for one in body["messages"]]
    return body | {"messages": messages}


def _with_signatures(body: Json) -> Json:
    """Mark the calls that another model made, with the value that Google gives for that."""
    unsigned = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
    return _each_call(body, lambda call: unsigned | call, first_only=True)


def _each_call(body: Json, change: Callable[[Json], Json], *, first_only: bool = False) -> Json:
    messages = []
    for message in body["messages"]:
        calls = [call if at and first_only else change(call) for at, call in enumerate(message.get("tool_calls", ()))]
        messages.append(message | {"tool_calls": calls} if calls else message)
    return body | {"messages": messages}


MISTRAL = r"(mi[sx]|dev|code|magi|mini|pix)s?tral"  # its rules are its models', whoever serves them
DEMANDS = (
    Demand(re.compile(r"role \W*user\W* after role \W*tool"), _with_an_answer_to_results, MISTRAL),
    Demand(re.compile(r"length of 9|strings with length 9"), _with_short_ids, MISTRAL),
    Demand(re.compile(r"reasoning_content\W* (field|in the thinking|is missing)"), _with_reasoning, r"deepseek\.com "),
    Demand(re.compile(r"missing a thought_signature"), _with_signatures, r"googleapis\.com "),
)


class Completions(Hosted):
    stream = CompletionStream
    may_demand = DEMANDS

    def __init__(self, endpoint: Endpoint) -> None:
        client = new_client(endpoint, openai, openai.AsyncOpenAI)
        super().__init__(endpoint, openai, client, client.chat.completions.with_raw_response.create)
        self._is_ollama = False

    async def complete(self, request: Request) -> Reply:
        """Call the model. Ollama tells its context size only once the model is loaded, which may be afterwards."""
        size = await self._context_size()
        reply = None if size and request.tokens(BYTES_PER_TOKEN) > size else await super().complete(request)
        size = size or await self._context_size()
        counted = reply.usage.input + 1 if reply and reply.usage else 0  # a request that was cut to fit fills it
        if reply and not (size and max(request.tokens(BYTES_PER_TOKEN), counted) > size):
            return reply
        what = f"has a context of {size:,} tokens, which the task does not fit"
        usage = reply.usage if reply else None
        return self.too_long(request, failures.failure(self.endpoint, what, "", ollama.CURE, usage=usage))

    async def _context_size(self) -> int | None:
        return await asyncio.to_thread(ollama.context_size, self.endpoint) if self._is_ollama else None

    def write(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system.strip() else []
        limit = "max_completion_tokens" if OPENAI_REASONER.match(self.endpoint.model) else "max_tokens"
        body: Json = {
            "messages": [*system, *_messages(request.turns)],
            limit: request.max_tokens or self.endpoint.max_tokens,
        }
        if OPENAI_REASONER.match(self.endpoint.model):  # a compatible server may refuse a field that it does not know
            body["prompt_cache_key"] = cache_key(self.endpoint, request)
        if self.endpoint.effort:
            body["reasoning_effort"] = self.endpoint.effort
        if request.on_text:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": function(tool)} for tool in request.tools]
        return body

    def read(self, data: Json, sent: Json) -> Reply:
        choice = data["choices"][0] if data["choices"] else {"message": {}}
        if data.get("error") or choice.get("finish_reason") == "error":
            raise ValueError("a gateway reported a failure under a good status")
        message = choice["message"]
        text = message.get("content") or message.get("refusal") or ""
        if not isinstance(text, str):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        raw = message.get("tool_calls") or ()
        calls = tuple(read_call(c.get("id"), c["function"].get("name"), c["function"].get("arguments")) for c in raw)

        self._is_ollama = data.get("system_fingerprint") == ollama.FINGERPRINT
        reasoning = {key: message[key] for key in REASONING if message.get(key) is not None}  # even when it is empty
        native = _message(Reply(text, calls)) | reasoning
        for kept, call in zip(native.get("tool_calls", ()), raw, strict=True):
            if "extra_content" in call:  # Gemini's signed thought
                kept["extra_content"] = call["extra_content"]
        stop = Stop.REFUSED if message.get("refusal") else STOPS.get(choice.get("finish_reason", ""), Stop.FINISHED)
        return Reply(text, calls, stop, _usage(data.get("usage")), native=native)


def _usage(usage: object) -> Usage:
    rest = count(usage, "total_tokens") - count(usage, "prompt_tokens")  # some servers count reasoning only there
    return openai_usage(usage, "prompt", max(count(usage, "completion_tokens"), rest))


def _messages(turns: Sequence[Turn]) -> Iterator[Json]:
    """The turns as messages. Only a user's message can hold a picture here, so one follows the results."""
    for _, group in groupby(turns, type):
        parts: list[Json] = []
        for turn in group:
            yield _message(turn)
            if isinstance(turn, ToolResult) and turn.picture:
                label = f"The image that call {turn.call_id} returned. {NO_MESSAGE}"
                parts.append({"type": "text", "text": label})
                parts.append({"type": "image_url", "image_url": {"url": turn.picture_url}})
        if parts:
            yield {"role": "user", "content": parts}


def _message(turn: Turn) -> Json:
    match turn:
        case Said(text):
            return {"role": "user", "content": text}
        case ToolResult(call_id, text, failed):
            return {"role": "tool", "tool_call_id": call_id, "content": f"Error: {text}" if failed else text}
        case Reply(native=native) if native:
            return dict(native)
        case Reply(text, calls):
            return {"role": "assistant", "content": text} | ({"tool_calls": [*map(_call, calls)]} if calls else {})
        case _:
            assert_never(turn)


def _call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
