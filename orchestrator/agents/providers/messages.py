"""Anthropic's Messages API."""

import hashlib
import json
from typing import assert_never

import anthropic

from orchestrator.agents.providers.base import Reply, Request, Said, Stop, ToolResult, Turn, Usage
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.agents.providers.history import GO_ON
from orchestrator.agents.providers.hosted import Hosted, Json, client_options, count, read_call

STOPS = {
    "max_tokens": Stop.TRUNCATED,
    "schema_enforcement_failed": Stop.TRUNCATED,
    "pause_turn": Stop.PAUSED,
    "refusal": Stop.REFUSED,
    "model_context_window_exceeded": Stop.OVERFLOW,
}


class Messages(Hosted):
    """A thinking block is refused once anything before it has changed, so `native` records what it came after."""

    def __init__(self, endpoint: Endpoint) -> None:
        client = anthropic.AsyncAnthropic(**client_options(endpoint, anthropic))
        super().__init__(endpoint, anthropic, client, client.messages.with_raw_response.create)

    def write(self, request: Request) -> Json:
        messages: list[Json] = []
        body = {"messages": messages, "max_tokens": self.endpoint.max_tokens, "cache_control": {"type": "ephemeral"}}
        if request.system.strip():
            body["system"] = request.system
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": dict(tool.parameters)}
                for tool in request.tools
            ]
        prefix = _Prefix(body)
        unchanged = False
        for turn in request.turns:
            if isinstance(turn, Reply):
                unchanged = turn.native and turn.native["after"] == prefix.digest()
                messages.append(
                    {"role": "assistant", "content": turn.native["content"] if unchanged else _blocks(turn)}
                )
            elif messages and messages[-1]["role"] == "user":
                messages[-1]["content"] += _blocks(turn)
            else:
                messages.append({"role": "user", "content": _blocks(turn)})
        if messages[-1]["role"] == "assistant" and not unchanged:  # rebuilt, a paused reply would be a prefill
            messages.append({"role": "user", "content": _blocks(GO_ON)})
        return body

    def read(self, data: Json, sent: Json) -> Reply:
        # The service can send a blank text block or end on a thought, but accepts neither back.
        blocks = [block for block in data["content"] or () if block["type"] != "text" or block["text"].strip()]
        while blocks and blocks[-1]["type"].endswith("thinking"):
            blocks.pop()
        calls = [block for block in blocks if block["type"] == "tool_use"]
        fresh, output, read, written = (
            count(data, "usage", f"{kind}_tokens")
            for kind in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        return Reply(
            text="\n\n".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=tuple(read_call(call.get("id"), call.get("name"), call.get("input")) for call in calls),
            stop=STOPS.get(data.get("stop_reason", ""), Stop.FINISHED),
            usage=Usage(fresh + read + written, output, read, written),
            native={"after": _Prefix(sent).digest(), "content": blocks},
        )


class _Prefix:
    """A digest of a body that is still growing, which hashes each message once."""

    def __init__(self, body: Json) -> None:
        self._messages, self._hashed = body["messages"], 0
        self._hash = hashlib.sha256(json.dumps([body.get("system"), body.get("tools")], sort_keys=True).encode())

    def digest(self) -> str:
        for message in self._messages[self._hashed :]:
            self._hash.update(json.dumps(message, sort_keys=True).encode())
        self._hashed = len(self._messages)
        return self._hash.hexdigest()


def _blocks(turn: Turn) -> list[Json]:
    match turn:
        case Said(text):
            return [{"type": "text", "text": text}]
        case ToolResult(call_id, text, failed):
            return [{"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed}]
        case Reply(text, calls):
            uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls]
            return [{"type": "text", "text": text}, *uses] if text else uses
        case _:
            assert_never(turn)
