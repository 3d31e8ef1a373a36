"""The loopback model server as other makers' programs need it. It checks their key, but not their requests."""

import json
import re
from dataclasses import dataclass

from tests.servers.models import Completions, Messages, ModelServer, Raw, Responses, _Handler


@dataclass(frozen=True)
class UsageLimit(Raw):
    """A subscription is used up until this timestamp."""

    body: None = None
    until: int = 0


def text_in(content):
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_in, content)))
    if isinstance(content, dict):
        return content.get("text") or text_in(content.get("content") or content.get("output"))
    return content or ""


def names(tools):
    """Tools may be grouped in namespaces."""
    return [name for tool in tools for name in names(tool.get("tools", ())) or [tool.get("function", tool).get("name")]]


class AnyMessages(Messages):
    def read(self, body, headers):
        turns = [(message["role"], text_in(message)) for message in body["messages"]]
        return text_in(body.get("system")), names(body.get("tools", ())), turns


class AnyCompletions(Completions):
    def read(self, body, headers):
        turns = [(message["role"], text_in(message)) for message in body["messages"]]
        return "", names(body.get("tools", ())), turns


class AnyResponses(Responses):
    def read(self, body, headers):
        turns = []
        for item in body["input"]:
            role = item.get("role") or ("tool" if item["type"].endswith("_output") else "assistant")
            if role == "assistant" and turns and turns[-1][0] == role:
                turns[-1] = (role, turns[-1][1] + text_in(item))
            else:
                turns.append((role, text_in(item)))
        return body.get("instructions", ""), names([*body.get("tools", ()), *body["input"]]), turns

    def write(self, answer, body, number):
        """A call of `exec` carries JavaScript in place of JSON. `NAMESPACE.NAME` names a tool in a namespace."""
        reply = super().write(answer, body, number)
        for item in reply["output"]:
            if item.get("name") == "exec":
                item |= {"type": "custom_tool_call", "input": json.loads(item.pop("arguments"))["code"]}
            elif "." in item.get("name", ""):
                item["namespace"], item["name"] = item["name"].split(".")
        return reply

    def events(self, reply, body):
        head, end = super().events(reply, body)
        return [event for event in head if not event["type"].endswith(".delta")], end


class GenerateContent:
    """Gemini's own dialect, as far as Gemini CLI needs it."""

    dialect = "gemini"

    def read(self, body, headers):
        turns = []
        for content in body["contents"]:
            texts = [part.get("text") or json.dumps(part.get("functionResponse", "")) for part in content["parts"]]
            turns.append(("assistant" if content["role"] == "model" else "user", "\n".join(texts)))
        tools = [tool["name"] for group in body.get("tools", ()) for tool in group.get("functionDeclarations", ())]
        return text_in(body.get("systemInstruction", {}).get("parts")), tools, turns

    def write(self, answer, body, number):
        parts = [{"text": answer.text}] if answer.text else []
        parts += [{"functionCall": {"name": each.name, "args": json.loads(each.arguments)}} for each in answer.calls]
        usage = {"promptTokenCount": answer.usage.input, "candidatesTokenCount": answer.usage.output}
        usage["totalTokenCount"] = sum(usage.values())
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage}

    def events(self, reply, body):
        return [], [reply]

    def error(self, fail):
        return {"error": {"code": fail.status, "message": fail.message}}


class _NoWebSockets(_Handler):
    def do_GET(self):
        """This answer makes Codex use plain requests at once."""
        self.protocol_version = "HTTP/1.1"
        self.send(426 if "Upgrade" in self.headers else 404, {"Connection": "close"}, "")


class ProgramModels(ModelServer):
    def __init__(self, key):
        super().__init__(key)
        self._paths = {
            "/v1/messages": AnyMessages(),
            "/v1/responses": AnyResponses(),
            "/v1/chat/completions": AnyCompletions(),
            "gemini": GenerateContent(),
        }
        self._http.RequestHandlerClass = _NoWebSockets

    def _encode(self, api, answer, body):
        if not isinstance(answer, UsageLimit):
            return super()._encode(api, answer, body)
        if api.dialect != "anthropic":
            return 429, {}, {"error": {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": answer.until}}
        facts = {"status": "rejected", "reset": str(answer.until), "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in facts.items()}
        return 429, headers, {"type": "error", "error": {"type": "rate_limit_error", "message": "Limit reached."}}

    def _respond(self, path, headers, payload):
        if key := headers.get("x-api-key") or headers.get("x-goog-api-key"):
            headers = headers | {"authorization": f"Bearer {key}"}
        if named := re.match(r"/v1beta/models/(.+):(stream)?[gG]enerateContent", path):
            path, payload = "gemini", json.dumps(json.loads(payload) | {"model": named[1], "stream": bool(named[2])})
        return super()._respond(path.partition("?")[0], headers, payload)
