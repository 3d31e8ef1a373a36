"""Put a streamed reply together again, as the very JSON that the same call gives without streaming.

So a dialect reads both in one way. A stream that reports an error or ends early raises ValueError.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable

from orchestrator.agents.providers.raw import Json, parsed


class Stream(ABC):
    def __init__(self) -> None:
        self.last = ""  # the latest event, which explains a failure
        self.done = False  # the server said [DONE]

    @abstractmethod
    def add(self, event: Json) -> str:
        """Take an event in, and return the text that it adds to the answer."""

    @abstractmethod
    def whole(self) -> Json | None:
        """The whole reply, or None unless it is complete."""

    async def read(self, chunks: AsyncIterator[bytes], on_text: Callable[[str], None]) -> Json:
        text = ""
        async for data in _events(chunks):
            if data == "[DONE]":
                self.done = True
                break
            self.last = data
            if (event := parsed(data)).get("error") or event.get("type") == "error":
                raise ValueError("an error under a good status")
            if more := self.add(event):
                on_text(text := text + more)
        if (whole := self.whole()) is None:
            self.last = "the stream ended early"
            raise ValueError(self.last)
        return whole


class MessageStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, str] = {}

    def add(self, event: Json) -> str:
        match event["type"]:
            case "message_start":
                self._message = event["message"]
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "message_delta":  # its counts are totals, and null where the first event's still hold
                counts = {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
        return ""

    def _extend(self, index: int, delta: Json) -> str:
        block = self._blocks[index]
        if delta["type"] == "input_json_delta":
            self._inputs[index] = self._inputs.get(index, "") + delta["partial_json"]
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            _merge(block, {name: value for name, value in delta.items() if name != "type"})
        return str(delta.get("text", ""))

    def whole(self) -> Json | None:
        if (stop := self._message.get("stop_reason")) is None:
            return None
        for index, written in self._inputs.items():
            if written and stop in ("tool_use", "end_turn", "pause_turn"):  # else it may be cut short, and is dropped
                self._blocks[index]["input"] = parsed(written)
        return self._message | {"content": list(self._blocks.values())}


class ResponseStream(Stream):
    _response: Json | None = None

    def add(self, event: Json) -> str:
        if event["type"] in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event["response"]
        return str(event["delta"]) if event["type"] == "response.output_text.delta" else ""

    def whole(self) -> Json | None:
        return self._response


class CompletionStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._finish: str | None = None
        self._usage: Json | None = None
        self._server: str | None = None

    def add(self, event: Json) -> str:
        self._usage = event.get("usage") or self._usage
        self._server = event.get("system_fingerprint") or self._server
        choice = (event.get("choices") or [{}])[0]
        self._finish, delta = choice.get("finish_reason") or self._finish, choice.get("delta") or {}
        if isinstance(parts := delta.get("content"), list):  # Mistral's thoughts come among its text
            delta["content"] = "".join(part["text"] for part in parts if part["type"] == "text")
        _merge(self._message, delta)
        return text if isinstance(text := delta.get("content"), str) else ""

    def whole(self) -> Json | None:
        if not self._finish or not (self._usage or self.done):  # the usage comes last
            return None
        choice = {"message": self._message, "finish_reason": self._finish}
        return {"choices": [choice], "usage": self._usage, "system_fingerprint": self._server}


def _merge(whole: Json, part: Json) -> None:
    """Add a part to the whole. Texts are joined, but not labels, which some servers repeat in every part."""
    for name, value in part.items():
        known = whole.get(name)
        if isinstance(value, list):
            whole[name] = items = known or []
            for item in value:
                if same := next((one for one in reversed(items) if _continues(one, item)), None):
                    _merge(same, item)
                else:
                    items.append(item)
        elif isinstance(value, dict) and known:
            _merge(known, value)
        elif isinstance(value, str) and known:
            whole[name] = known if name in ("id", "type", "role", "name", "format") else known + value
        elif value is not None:
            whole[name] = value


def _continues(item: Json, part: Json) -> bool:
    """Whether a part goes on with an item. Some servers give all calls one index, so a new id starts anew too."""
    differs = any(part.get(name) and part[name] != item.get(name) for name in ("id", "type"))
    return item.get("index") == part.get("index") and not differs


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    """The data of each server-sent event. Lines are split as bytes, since text would also split at U+2028."""
    rest, data = bytearray(), []
    async for chunk in chunks:
        rest += chunk
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    data.append(line[5:].strip().decode(errors="replace"))
                elif data and not line.strip():
                    yield "\n".join(data)
                    data = []
