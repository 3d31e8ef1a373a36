"""OpenAI's Responses API, with nothing stored at OpenAI."""

from typing import assert_never

import openai

from orchestrator.agents.providers import search
from orchestrator.agents.providers.base import Reply, Request, Said, Stop, ToolResult, Turn
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.agents.providers.hosted import Hosted, cache_key, function, new_client, read_call
from orchestrator.agents.providers.raw import Json, count, openai_usage
from orchestrator.agents.providers.streams import ResponseStream

# By the reason of an incomplete response, or the error code of a failed one.
STOPS = {
    "content_filter": Stop.REFUSED,
    "invalid_prompt": Stop.REFUSED,
    "bio_policy": Stop.REFUSED,
    "misalignment_policy_violation": Stop.REFUSED,
    "context_length_exceeded": Stop.OVERFLOW,
}


class Responses(Hosted):
    stream = ResponseStream

    def __init__(self, endpoint: Endpoint) -> None:
        client = new_client(endpoint, openai, openai.AsyncOpenAI)
        super().__init__(endpoint, openai, client, client.responses.with_raw_response.create)

    def write(self, request: Request) -> Json:
        searching = self.endpoint.web_search and bool(request.tools)
        body: Json = {
            "input": [item for turn in request.turns for item in _items(turn, searching)],
            "max_output_tokens": request.max_tokens or self.endpoint.max_tokens,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": cache_key(self.endpoint, request),
        }
        if self.endpoint.effort:
            body["reasoning"] = {"effort": self.endpoint.effort}
        if request.system.strip():
            body["instructions"] = request.system
        if request.tools:
            # Strict mode, the default here, would make every optional argument required.
            tools = search.beside(request.tools, searching)
            body["tools"] = [{"type": "function", "strict": False, **function(tool)} for tool in tools]
        if searching:
            body["tools"].append({"type": "web_search"})
            body["max_tool_calls"] = search.MAX_USES
        return body

    def read(self, data: Json, sent: Json) -> Reply:
        items = list(data["output"] or ())
        while items and items[-1]["type"] == "reasoning":  # it is accepted back only with what it led to
            items.pop()
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        calls = [item for item in items if item["type"] == "function_call"]
        replayable = all(item.get("encrypted_content") for item in items if item["type"] == "reasoning")
        usage = data.get("usage")
        texts = (search.cited(part.get("text") or part.get("refusal") or "", part.get("annotations")) for part in parts)
        return Reply(
            text="\n\n".join(filter(None, texts)),
            calls=tuple(read_call(call.get("call_id"), call.get("name"), call.get("arguments")) for call in calls),
            stop=Stop.REFUSED if any(part.get("refusal") for part in parts) else _stop(data, sent),
            usage=openai_usage(usage, "input", count(usage, "output_tokens"), _searches(items)),
            native=items if replayable else None,
        )


def _stop(data: Json, sent: Json) -> Stop:
    match data.get("status"):
        case "completed" | None:  # Ollama says so even of a reply that it cut off at the limit
            at_limit = count(data, "usage", "output_tokens") == sent["max_output_tokens"]
            return Stop.TRUNCATED if at_limit else Stop.FINISHED
        case "incomplete":
            return STOPS.get((data.get("incomplete_details") or {}).get("reason", ""), Stop.TRUNCATED)
        case _:
            return STOPS[data["error"]["code"]]  # any other failure is the server's own, and no reply


def _searches(items: list[Json]) -> int:
    return sum(item.get("type") == "web_search_call" for item in items)


def _items(turn: Turn, searching: bool) -> list[Json]:
    match turn:
        case Said(text):
            return [{"role": "user", "content": text}]
        case ToolResult(call_id, text, failed, picture):
            output: str | list[Json] = f"Error: {text}" if failed else text
            if picture:
                image = {"type": "input_image", "image_url": turn.picture_url, "detail": "auto"}
                output = [{"type": "input_text", "text": text}, image]
            return [{"type": "function_call_output", "call_id": call_id, "output": output}]
        case Reply(native=native) if native and (searching or not _searches(native)):
            return list(native)
        case Reply(text, calls):
            uses = [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]
            return [{"role": "assistant", "content": text}, *uses] if text else uses
        case _:
            assert_never(turn)
