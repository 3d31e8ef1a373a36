"""Anthropic's Messages API."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import assert_never

import anthropic

from orchestrator.agents.providers import search
from orchestrator.agents.providers.base import Reply, Request, Said, Stop, ToolResult, Turn
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.agents.providers.history import GO_ON
from orchestrator.agents.providers.hosted import Hosted, new_client, read_call
from orchestrator.agents.providers.raw import Json, anthropic_usage
from orchestrator.agents.providers.streams import MessageStream

SEARCH = {"type": "web_search_20250305", "name": search.NAME, "max_uses": search.MAX_USES}
STOPS = {
    "max_tokens": Stop.TRUNCATED,
    "schema_enforcement_failed": Stop.TRUNCATED,
    "pause_turn": Stop.PAUSED,
    "refusal": Stop.REFUSED,
    "model_context_window_exceeded": Stop.OVERFLOW,
}


class Messages(Hosted):
    """Anthropic's dialect. It refuses a thinking block after any change, so `native` records what came before."""

    stream = MessageStream

    def __init__(self, endpoint: Endpoint) -> None:
        client = new_client(endpoint, anthropic, anthropic.AsyncAnthropic)
        create = partial(client.messages.with_raw_response.create, extra_headers=endpoint.headers)
        super().__init__(endpoint, anthropic, client, create)

    def write(self, request: Request) -> Json:
        messages: list[Json] = []
        body = {
            "messages": messages,
            "max_tokens": request.max_tokens or self.endpoint.max_tokens,
            "cache_control": {"type": "ephemeral"},
        }
        if effort := self.endpoint.effort:
            body["output_config"] = {"effort": "low" if effort in ("none", "minimal") else effort}
        if request.system.strip():
            body["system"] = request.system
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": dict(tool.parameters)}
                for tool in search.beside(request.tools, self.endpoint.web_search)
            ] + ([SEARCH] if self.endpoint.web_search else [])
        prefix = _Prefix(body)
        unchanged = False
        for at, turn in enumerate(request.turns, 1):
            if isinstance(turn, Reply):
                unchanged = turn.native and turn.native["after"] == prefix.digest()
                unchanged = unchanged and not _strands_a_search(turn, request.turns[at:])
                content = turn.native["content"] if unchanged else _blocks(turn)
                messages.append({"role": "assistant", "content": content})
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
        return Reply(
            text=_text(data["content"] or ()),
            calls=tuple(read_call(call.get("id"), call.get("name"), call.get("input")) for call in calls),
            stop=STOPS.get(data.get("stop_reason", ""), Stop.FINISHED),
            usage=anthropic_usage(data),
            native={"after": _Prefix(sent).digest(), "content": blocks} if blocks else None,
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


def _text(blocks: Sequence[Json]) -> str:
    """A reply's text. Where it cites, it comes in pieces that are cut in the middle of a sentence."""
    paragraphs = []
    for _, run in groupby(blocks, lambda block: block["type"]):
        texts = [block for block in run if block["type"] == "text"]
        pieces = [search.cited(block["text"], block.get("citations")) for block in texts]
        paragraphs += ["".join(pieces)] if any(block.get("citations") for block in texts) else pieces
    return "\n\n".join(text for text in paragraphs if text.strip())


def _strands_a_search(reply: Reply, later: Sequence[Turn]) -> bool:
    """Whether a search stays unfinished. The next reply must finish it, with only tool results between."""
    blocks = reply.native["content"]
    begun = {block["id"] for block in blocks if block["type"] == "server_tool_use"}
    if not begun - {block.get("tool_use_id") for block in blocks}:
        return False
    following = next((at for at, turn in enumerate(later) if not isinstance(turn, ToolResult)), None)
    if following is None:
        return False
    turn = later[following]
    return not (isinstance(turn, Reply) and turn.native) or _strands_a_search(turn, later[following + 1 :])


def _blocks(turn: Turn) -> list[Json]:
    match turn:
        case Said(text):
            return [{"type": "text", "text": text}]
        case ToolResult(call_id, text, failed, picture):
            image = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": picture}}
            content = [{"type": "text", "text": text}, image] if picture else text
            return [{"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}]
        case Reply(text, calls):
            uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls]
            return uses if uses and not text else [{"type": "text", "text": text or "(interrupted)"}, *uses]
        case _:
            assert_never(turn)
