"""A strict loopback server for the three model dialects: it refuses what the real services refuse.

with ModelServer() as server:
    server.script("claude-sonnet-5-5", [call("spend", amount="5.00"), "[DONE:x] paid"])
    server.script("gpt-6.1-terra", lambda seen: f"You said {seen.last}")
"""

import base64
import email
import hashlib
import itertools
import json
import re
import socketserver
import threading
import traceback
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from orchestrator.agents.providers.base import Usage
from tests.servers.serving import start

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
USUAL = Usage(input=100, output=20)


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str = "{}"
    id: str | None = None  # None for a new one


def call(tool, /, **arguments):
    return Call(tool, json.dumps(arguments))


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: Sequence[Call] = ()
    stop: str = "finished"  # or truncated, refused, overflow, and on Messages paused
    usage: Usage | None = USUAL  # None leaves it out
    thinks: bool = True
    found: Sequence[str] = ()  # one web search for each address, which the text then cites
    searching: bool = False  # on Messages, end on a search that the next answer finishes


@dataclass(frozen=True)
class Fail:
    status: int
    retry_after: float | str | None = None
    message: str = "Scripted failure."
    code: str | None = None


@dataclass(frozen=True)
class Cut:
    """Drop the connection with no answer."""


@dataclass(frozen=True)
class Streamed:
    """An answer to a request for a stream, with something in its way."""

    answer: Answer
    fault: str | None = None  # before its end comes: "error" (an event), "cut" (mid-body) or "close" (cleanly)
    until: threading.Event | None = None  # keep the end back until this is set


@dataclass(frozen=True)
class Events:
    head: list
    end: list
    how: Streamed


@dataclass(frozen=True)
class Raw:
    body: object  # bytes and text go out as they are, anything else as JSON
    status: int = 200


@dataclass(frozen=True)
class Seen:
    """A request, in the same shape for every dialect."""

    dialect: str  # the prefix in a model's name: anthropic, openai or openai-chat
    model: str
    system: str
    tools: list[str]
    turns: list[tuple[str, str]]
    body: dict = field(repr=False)
    headers: dict = field(repr=False)

    @property
    def pictures(self):
        """In base64."""
        return re.findall(r'(?:"data": "|;base64,)([^"]*)', json.dumps(self.body))

    @property
    def first(self):
        return next((text for role, text in self.turns if role == "user"), "")

    @property
    def last(self):
        since = itertools.takewhile(lambda turn: turn[0] != "assistant", reversed(self.turns))
        return "\n".join(text for _, text in reversed(list(since)))

    @property
    def text(self):
        return "\n".join(text for _, text in self.turns)

    @property
    def step(self):
        return sum(role == "assistant" for role, _ in self.turns)


@dataclass
class Refusal(Exception):
    reason: str
    status: int = 400
    body: object = field(default=None, repr=False)


def need(condition, reason, status=400):
    if not condition:
        raise Refusal(reason, status)


def shaped(value, required, optional=""):
    missing, unknown = set(required.split()) - set(value), set(value) - set(f"{required} {optional}".split())
    need(not missing, f"Missing required fields: {sorted(missing)}")
    need(not unknown, f"Extra inputs are not permitted: {sorted(unknown)}")


def filled(text):
    need(isinstance(text, str) and text.strip(), "Text content must be non-empty")
    return text


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content or ())


def seen_in(content, kind):
    """The text of content that may hold images, which this dialect calls `kind`."""
    if isinstance(content, str) or not content:
        return text_of(content)
    for part in content:
        if part["type"] != kind:
            continue
        if kind == "image":
            shaped(part, "type source", "cache_control")
            shaped(part["source"], "type media_type data")
            url = "data:{media_type};{type},{data}".format(**part["source"])
        else:
            shaped(part, "type image_url", "detail" if kind == "input_image" else "")
            url = part["image_url"] if kind == "input_image" else part["image_url"]["url"]
        head, _, data = url.partition(",")
        start = {"data:image/jpeg;base64": b"\xff\xd8\xff", "data:image/png;base64": b"\x89PNG"}[head]
        need(base64.b64decode(data, validate=True).startswith(start), "The image does not match its media type")
        need(len(data) <= 5 * 1024 * 1024, "The image exceeds 5 MB")
    return text_of([part for part in content if part["type"] != kind])


def pieces(text):
    return [text[at : at + 7] for at in range(0, len(text or ""), 7)]


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def tool_names(tools, schema):
    names = [tool["name"] for tool in tools]
    need(all(map(NAME.fullmatch, names)) and len(set(names)) == len(names), "Tool names must be valid and unique")
    need(all(tool[schema].get("type") == "object" for tool in tools), "A tool's schema must be of type object")
    for tool in tools:
        need(not {"anyOf", "oneOf", "allOf", "enum", "not"} & set(tool[schema]), "A schema has a choice at the top")
        sound(tool[schema])
    return names


def sound(schema):
    """What OpenAI, Anthropic or Gemini refuses in a tool's schema."""
    need(isinstance(schema, dict), "A schema must be an object")
    need(schema.get("type") != "array" or isinstance(schema.get("items"), dict), "Array schema missing items")
    need(isinstance(required := schema.get("required", []), list), "'required' is not of type 'array'")
    need(set(required) <= set(schema.get("properties", ())), "A required property is not defined")
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *schema.get("$defs", {}).values()]
    for one in inner + ([schema["items"]] if "items" in schema else []):
        sound(one)


def effort(value, known="none minimal low medium high xhigh max"):
    need(value is None or value in known.split(), f"Unsupported value for effort: {value}")


class Calls:
    """The rule of every dialect: a call is answered once, before anything else is said."""

    def __init__(self):
        self.seen, self.open = set(), set()

    def made(self, call_id, name, arguments):
        need(NAME.fullmatch(call_id) and len(call_id) <= 40, f"Invalid tool call id {call_id!r}")
        need(call_id not in self.seen, f"Tool call ids must be unique: {call_id}")
        need(NAME.fullmatch(name), f"Invalid tool name {name!r}")
        need(isinstance(arguments, dict), "Tool call arguments must be an object")
        self.seen.add(call_id)
        self.open.add(call_id)

    def answered(self, call_id):
        need(call_id in self.open, f"No tool call found for the result {call_id}")
        self.open.remove(call_id)

    def settled(self):
        need(not self.open, f"No tool result found for the calls {sorted(self.open)}")


class Messages:
    dialect = "anthropic"
    stops = {  # noqa: RUF012
        "truncated": "max_tokens",
        "refused": "refusal",
        "paused": "pause_turn",
        "overflow": "model_context_window_exceeded",
    }

    def __init__(self):
        self.paused = set()

    def read(self, body, headers):
        need(headers.get("anthropic-version") == "2026-10-21", "anthropic-version: header is missing or unknown")
        optional = "system tools tool_choice cache_control thinking output_config metadata stop_sequences stream"
        shaped(body, "model max_tokens messages", optional)
        shaped(body.get("output_config", {}), "", "effort format")
        effort(body.get("output_config", {}).get("effort"), "low medium high xhigh max")
        need(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "Forced tool_choice is not supported")
        own = [tool for tool in body.get("tools", ()) if "type" not in tool]
        for tool in body.get("tools", ()):
            if tool in own:
                shaped(tool, "name input_schema", "description strict cache_control")
            else:
                shaped(tool, "type name", "max_uses allowed_domains blocked_domains user_location cache_control")
                need((tool["type"], tool["name"]) == ("web_search_20250305", "web_search"), "Unknown server tool")
                need(all(other["name"] != "web_search" for other in own), "Tool names must be unique")
        self.open_searches(body)
        messages, turns, calls = body["messages"], [], Calls()
        need(messages and messages[0]["role"] == "user", "The first message must be the user's")
        for index, message in enumerate(messages):
            shaped(message, "role content")
            content = message["content"]
            need(content, "All messages must have non-empty content")
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if message["role"] == "assistant":
                calls.settled()
                turns.append(("assistant", self.assistant(blocks, calls, self.signer(body, messages[:index]))))
            else:
                need(message["role"] == "user", f"Unexpected role {message['role']}")
                turns += [self.user(block, calls) for block in blocks]
                calls.settled()
        resumed = digest(messages[-1]["content"]) in self.paused
        need(messages[-1]["role"] == "user" or resumed, "This model does not support assistant message prefill")
        system = filled(text_of(body["system"])) if "system" in body else ""
        return system, tool_names(own, "input_schema"), turns

    def open_searches(self, body):
        """The searches that have no result yet. Nothing but tool results may follow one."""
        begun = []
        for message in body["messages"]:
            for block in () if isinstance(message["content"], str) else message["content"]:
                if block["type"] == "server_tool_use":
                    need(any("type" in tool for tool in body.get("tools", ())), "Tool 'web_search' not found")
                    begun.append(block["id"])
                elif block["type"] == "web_search_tool_result":
                    need(block["tool_use_id"] in begun, "A search result lacks its server_tool_use block")
                    begun.remove(block["tool_use_id"])
                elif block["type"] == "text":
                    need(not begun, "A server_tool_use block lacks its web_search_tool_result block")
        return begun

    def search(self, answer, body, number):
        """The blocks that come before the text."""
        allowed = sum(tool.get("max_uses", 99) for tool in body.get("tools", ()) if "type" in tool)
        need(len(answer.found) + answer.searching <= allowed, "The script searches more than the request allows")
        blocks = []
        for index, url in enumerate(answer.found):
            name = f"srvtoolu_{number}_{index}"
            page = {"type": "web_search_result", "url": url, "title": "A page", "encrypted_content": digest(url)}
            blocks.append({"type": "server_tool_use", "id": name, "name": "web_search", "input": {"query": "prices"}})
            blocks.append({"type": "web_search_tool_result", "tool_use_id": name, "content": [page]})
        return blocks

    def signer(self, body, earlier):
        return lambda thought: digest(body["model"], body.get("system"), body.get("tools"), earlier, thought)

    def user(self, block, calls):
        if block["type"] == "tool_result":
            shaped(block, "type tool_use_id", "content is_error cache_control")
            calls.answered(block["tool_use_id"])
            return "tool", filled(seen_in(block.get("content"), "image"))
        calls.settled()
        shaped(block, "type text", "cache_control")
        return "user", filled(block["text"])

    def assistant(self, blocks, calls, sign):
        need(blocks[-1]["type"] != "thinking", "The final block in an assistant message cannot be thinking")
        for block in blocks:
            if block["type"] == "thinking":
                shaped(block, "type thinking signature")
                need(block["signature"] == sign(block["thinking"]), "Thinking is bound to a different conversation")
            elif block["type"] == "tool_use":
                shaped(block, "type id name input", "caller cache_control")
                calls.made(block["id"], block["name"], block["input"])
            elif block["type"] == "server_tool_use":
                shaped(block, "type id name input", "caller cache_control")
            elif block["type"] == "web_search_tool_result":
                shaped(block, "type tool_use_id content", "caller cache_control")
                need(all(page["encrypted_content"] == digest(page["url"]) for page in block["content"]), "Bad result")
            else:
                shaped(block, "type text", "citations cache_control")
        return "\n".join(filled(block["text"]) for block in blocks if block["type"] == "text")

    def write(self, answer, body, number):
        thought = f"Thought {number}."
        content = [
            {"type": "web_search_tool_result", "tool_use_id": name, "content": []} for name in self.open_searches(body)
        ]
        searches = len(content) + len(answer.found)
        if answer.thinks:
            signature = self.signer(body, body["messages"])(thought)
            content.append({"type": "thinking", "thinking": thought, "signature": signature})
        content += self.search(answer, body, number)
        if answer.text:
            citations = [{"type": "web_search_result_location", "url": url} for url in answer.found]
            content.append({"type": "text", "text": answer.text, "citations": citations or None})
        if answer.searching:
            content.append({"type": "server_tool_use", "id": f"srvtoolu_{number}", "name": "web_search", "input": {}})
        for each in answer.calls:
            arguments = {}
            with suppress(ValueError):  # this dialect cannot carry broken JSON
                arguments = json.loads(each.arguments)
            content.append({"type": "tool_use", "id": each.id, "name": each.name, "input": arguments})
        if answer.stop == "paused":
            self.paused.add(digest(content))
        stop = self.stops.get(answer.stop, "tool_use" if answer.calls else "end_turn")
        usage = answer.usage and {
            "input_tokens": answer.usage.input - answer.usage.cache_read - answer.usage.cache_write,
            "output_tokens": answer.usage.output,
            "cache_read_input_tokens": answer.usage.cache_read or None,
            "cache_creation_input_tokens": answer.usage.cache_write or None,
            "server_tool_use": {"web_search_requests": searches, "web_fetch_requests": 0} if searches else None,
        }
        return {"type": "message", "role": "assistant", "content": content, "stop_reason": stop, "usage": usage}

    def events(self, reply, body):
        """Those that carry the content, and those that end the stream."""
        usage = reply["usage"]
        opening = reply | {"content": [], "stop_reason": None, "usage": usage and usage | {"output_tokens": 1}}
        head = [{"type": "message_start", "message": opening}, {"type": "ping"}]
        for index, block in enumerate(reply["content"]):
            start, deltas = dict(block), []
            for name in ("thinking", "signature", "text"):
                if name in block:
                    start[name] = ""
                    parts = [block[name]] if name == "signature" else pieces(block[name])
                    deltas += [{"type": f"{name}_delta", name: part} for part in parts]
            if "input" in block:
                start["input"], written = {}, json.dumps(block["input"]) if block["input"] else ""
                written = written[:-1] if reply["stop_reason"] == "max_tokens" else written
                deltas += [{"type": "input_json_delta", "partial_json": part} for part in ["", *pieces(written)]]
            if block.get("citations"):
                start["citations"] = []
                deltas += [{"type": "citations_delta", "citation": each} for each in block["citations"]]
            head.append({"type": "content_block_start", "index": index, "content_block": start})
            head += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            head.append({"type": "content_block_stop", "index": index})
        counts = usage and dict.fromkeys(usage) | {"output_tokens": usage["output_tokens"]}
        end = {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": counts}
        return head, [end, {"type": "message_stop"}]

    def error(self, fail):
        details = {"details": {"error_code": fail.code}} if fail.code else {}
        kind = "api_error" if fail.status >= 500 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": fail.message, **details}}


class OpenAI:
    def error(self, fail):
        kind = "server_error" if fail.status >= 500 else "invalid_request_error"
        return {"error": {"message": fail.message, "type": kind, "param": None, "code": fail.code}}

    def usage(self, usage, sent, received):
        return usage and {
            f"{sent}_tokens": usage.input,
            f"{received}_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            f"{sent}_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        }


class Responses(OpenAI):
    dialect = "openai"

    def __init__(self):
        self.reasoned = {}  # the id of an item that followed a reasoning item -> the id of that one

    def read(self, body, headers):
        optional = "instructions tools tool_choice max_output_tokens store include reasoning text parallel_tool_calls"
        optional += " metadata prompt_cache_key prompt_cache_options safety_identifier max_tool_calls stream"
        shaped(body, "model input", optional)
        effort(body.get("reasoning", {}).get("effort"))
        need(len(body.get("prompt_cache_key", "")) <= 64, "Invalid 'prompt_cache_key': string too long")
        own = [tool for tool in body.get("tools", ()) if tool["type"] != "web_search"]
        for tool in body.get("tools", ()):
            if tool in own:
                shaped(tool, "type name parameters", "description strict")
            else:
                shaped(tool, "type", "filters search_context_size user_location external_web_access")
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        need(items, "Input must not be empty")
        turns, calls = [], Calls()
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            kind = item.get("type", "message")
            need(self.reasoned.get(item.get("id")) in (None, before.get("id")), "Item lacks its reasoning item")
            if kind == "function_call_output":
                shaped(item, "type call_id output", "id status")
                calls.answered(item["call_id"])
                turns.append(("tool", seen_in(item["output"], "input_image")))
            elif kind == "message" and item["role"] != "assistant":
                shaped(item, "role content", "type")
                calls.settled()
                turns.append(("user", filled(text_of(item["content"]))))
            else:
                if not turns or turns[-1][0] != "assistant":
                    calls.settled()
                    turns.append(("assistant", ""))
                turns[-1] = ("assistant", turns[-1][1] + self.assistant(kind, item, after, body, calls))
        calls.settled()
        return body.get("instructions", ""), tool_names(own, "parameters"), turns

    def searches_allowed(self, body):
        return any(tool["type"] == "web_search" for tool in body.get("tools", ())) and body.get("max_tool_calls", 99)

    def assistant(self, kind, item, after, body, calls):
        if kind == "reasoning":
            shaped(item, "type id summary", "encrypted_content content")
            sealed = item.get("encrypted_content")
            need(sealed or body.get("store", True), "Items are not persisted when `store` is set to false", 404)
            need(sealed in (None, digest(body["model"], item["id"])), "The encrypted content could not be verified")
            need(self.reasoned.get(after.get("id")) == item["id"], "Reasoning lacks its required following item")
        elif kind == "web_search_call":
            shaped(item, "type id status action", "results")
            need(self.searches_allowed(body), "A web_search_call item needs the web_search tool")
        elif kind == "function_call":
            shaped(item, "type call_id name arguments", "id status")
            calls.made(item["call_id"], item["name"], json.loads(item["arguments"]))
        else:
            shaped(item, "role content", "type id status phase")
            return text_of(item["content"])
        return ""

    def write(self, answer, body, number):
        need(len(answer.found) <= self.searches_allowed(body), "The script searches more than the request allows")
        output = [{"type": "web_search_call", "action": {"type": "search", "query": "prices"}} for _ in answer.found]
        if answer.text or answer.stop == "refused":
            where = {"start_index": 0, "end_index": len(answer.text)}
            citations = [{"type": "url_citation", "url": url, "title": "A page", **where} for url in answer.found]
            part = {"type": "output_text", "text": answer.text, "annotations": citations}
            if answer.stop == "refused":
                part = {"type": "refusal", "refusal": answer.text or "I cannot help with that."}
            output.append({"type": "message", "role": "assistant", "content": [part]})
        output += [
            {"type": "function_call", "call_id": each.id, "name": each.name, "arguments": each.arguments}
            for each in answer.calls
        ]
        status = "incomplete" if answer.stop == "truncated" else "completed"
        output = [{**item, "id": f"item_{number}_{index}", "status": status} for index, item in enumerate(output)]
        if answer.thinks:
            name = self.reasoned[f"item_{number}_0"] = f"rs_{number}"
            sealed = digest(body["model"], name)
            output.insert(0, {"type": "reasoning", "id": name, "summary": [], "encrypted_content": sealed})
        details = {"reason": "max_output_tokens"} if answer.stop == "truncated" else None
        usage = self.usage(answer.usage, "input", "output")
        return {"object": "response", "status": status, "incomplete_details": details, "output": output, "usage": usage}

    def events(self, reply, body):
        head = [
            {"type": "response.created", "response": reply | {"status": "in_progress", "output": [], "usage": None}}
        ]
        for item in reply["output"]:
            text = "".join(part.get("text", "") for part in item.get("content", ()))
            for kind, whole in ("output_text", text), ("function_call_arguments", item.get("arguments")):
                head += [{"type": f"response.{kind}.delta", "delta": part} for part in pieces(whole)]
            head.append({"type": "response.output_item.done", "item": item})
        return head, [{"type": f"response.{reply['status']}", "response": reply}]


class Completions(OpenAI):
    dialect = "openai-chat"

    def read(self, body, headers):
        optional = "tools tool_choice max_tokens max_completion_tokens reasoning_effort temperature top_p stop seed"
        optional += " stream stream_options" if body.get("stream") else ""
        shaped(body, "model messages", f"{optional} parallel_tool_calls response_format store prompt_cache_key")
        need("prompt_cache_key" not in body or re.match(r"gpt-|o\d", body["model"]), "Unknown field: prompt_cache_key")
        effort(body.get("reasoning_effort"))
        need(body.get("tools") != [], "Invalid 'tools': empty array")
        if re.match(r"gpt-[56]", body["model"]):
            need("max_tokens" not in body, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead")
        if re.match(r"gpt-5\.6|gpt-6-sol", body["model"]) and "tools" in body:
            reason = "Function tools with reasoning_effort are not supported here. Please use /v1/responses instead"
            need(body.get("reasoning_effort") == "none", reason)
        for tool in body.get("tools", ()):
            shaped(tool, "type function")
            shaped(tool["function"], "name parameters", "description strict")
        system, turns, calls = "", [], Calls()
        for message in body["messages"]:
            role = message["role"]
            text = seen_in(message.get("content"), "image_url" if role == "user" else None)
            if role == "tool":
                shaped(message, "role tool_call_id content")
                calls.answered(message["tool_call_id"])
            elif role == "assistant":
                calls.settled()
                shaped(message, "role", "content tool_calls refusal reasoning_content")
                need(message.get("tool_calls", text), "An assistant message needs content or a non-empty tool_calls")
                for each in message.get("tool_calls", ()):
                    shaped(each, "id type function", "extra_content")
                    calls.made(each["id"], each["function"]["name"], json.loads(each["function"]["arguments"]))
            else:
                calls.settled()
                shaped(message, "role content")
                filled(text)
                if role != "user":
                    need(role in ("system", "developer") and not turns, "A system message must come first")
                    system += text
                    continue
            turns.append((role, text))
        calls.settled()
        need(turns and turns[-1][0] != "assistant", "The last message must be the user's or a tool's")
        return system, tool_names([tool["function"] for tool in body.get("tools", ())], "parameters"), turns

    def write(self, answer, body, number):
        message = {"role": "assistant", "content": answer.text or None, "refusal": None}
        if answer.stop == "refused":
            message |= {"content": None, "refusal": answer.text or "I cannot help with that."}
        if answer.calls:
            message["tool_calls"] = [
                {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
                for each in answer.calls
            ]
        finish = "length" if answer.stop == "truncated" else "tool_calls" if answer.calls else "stop"
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return {
            "object": "chat.completion",
            "choices": choices,
            "usage": self.usage(answer.usage, "prompt", "completion"),
        }

    def events(self, reply, body):
        def chunk(delta, finish=None):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            return {"choices": choices, "usage": None, "system_fingerprint": reply.get("system_fingerprint")}

        (choice,) = reply["choices"]
        message = choice["message"]
        deltas = [{"role": "assistant", "content": "", "reasoning_content": message.get("reasoning_content")}]
        deltas += [{name: part} for name in ("content", "refusal") for part in pieces(message[name])]
        for index, each in enumerate(message.get("tool_calls", ())):
            parts = [each | {"function": each["function"] | {"arguments": ""}}]
            parts += [{"function": {"arguments": part}} for part in pieces(each["function"]["arguments"])]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        counted = body.get("stream_options", {}).get("include_usage")
        usage = [{"choices": [], "usage": reply["usage"]}] if counted else []
        return [*map(chunk, deltas)], [chunk({}, choice["finish_reason"]), *usage, "[DONE]"]


class Compatible:
    """A service that speaks Chat Completions with rules of its own. Set one as a server's `service`."""

    lists_to_anyone, prefix = False, ""

    def bad_key(self, offered):
        return Refusal(f"Incorrect API key: {offered}", 401)

    def check(self, body):
        for message in body["messages"]:
            need("reasoning_content" not in message, "property 'reasoning_content' is unsupported")

    def amend(self, reply):
        return reply


class OpenRouter(Compatible):
    lists_to_anyone = True


class DeepSeek(Compatible):
    def check(self, body):
        for message in body["messages"] if "tools" in body else ():
            reason = "The `reasoning_content` in the thinking mode must be passed back to the API."
            need(message["role"] != "assistant" or "reasoning_content" in message, reason)

    def amend(self, reply):
        reply["choices"][0]["message"]["reasoning_content"] = ""
        return reply


class Mistral(Compatible):
    def check(self, body):
        super().check(body)
        for before, message in itertools.pairwise(body["messages"]):
            need((before["role"], message["role"]) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
            for name in (each["id"] for each in message.get("tool_calls", ())):
                reason = f"Tool call id was {name} but must be a-z, A-Z, 0-9, with a length of 9."
                need(re.fullmatch(r"[A-Za-z0-9]{9}", name), reason)


class Gemini(Compatible):
    prefix = "models/"

    def bad_key(self, offered):
        return Refusal("API key not valid. Please pass a valid API key.", 400)

    def check(self, body):
        super().check(body)
        for calls in filter(None, (message.get("tool_calls") for message in body["messages"])):
            need("extra_content" in calls[0], "Function call is missing a thought_signature in functionCall parts.")

    def amend(self, reply):
        for each in reply["choices"][0]["message"].get("tool_calls", ())[:1]:
            each["extra_content"] = {"google": {"thought_signature": digest(each["id"])}}
        return reply


@dataclass
class Groq(Compatible):
    tokens_a_minute: int = 8000

    def check(self, body):
        super().check(body)
        limit, asked = self.tokens_a_minute, len(json.dumps(body)) // 4 + body["max_tokens"]
        reason = f"Request too large for model `m` on tokens per minute (TPM): Limit {limit}, Requested {asked}, please"
        need(asked <= limit, f"{reason} reduce your message size and try again.", 413)


@dataclass
class Ollama(Compatible):
    context: int = 4096
    loaded: str = ""

    def check(self, body):
        need("reasoning_effort" not in body, f'"{body["model"]}" does not support thinking')
        self.loaded = body["model"]

    def amend(self, reply):
        return reply | {"system_fingerprint": "fp_ollama"}

    def running(self):
        name = self.loaded if ":" in self.loaded else f"{self.loaded}:latest"
        return {"models": [{"name": name, "model": name, "context_length": self.context}] if self.loaded else []}


class ModelServer:
    """`requests` holds each valid request. `refusals` holds each one that broke a rule or found no script to answer."""

    def __init__(self, key="sk-loopback-0123456789abcdef"):
        self.key = key  # None accepts any, as a local server does
        self.service: Compatible | None = None
        self.workspace = None  # the one that Anthropic's callers must name, if their key is not tied to one
        self.requests: list[Seen] = []
        self.refusals: list[Refusal] = []
        self.recordings = []  # the name and content of each file sent to be transcribed
        self._scripts = {}
        self._numbers = itertools.count(1)
        self._paths = {"/v1/messages": Messages(), "/v1/responses": Responses(), "/v1/chat/completions": Completions()}
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.respond, self._http.look_up = self._respond, self._look_up
        self.url = f"http://127.0.0.1:{self._http.server_address[1]}"

    def __enter__(self):
        self._stop = start(self._http)
        return self

    def __exit__(self, *exc):
        self._stop()

    def base_url(self, model):
        """The base_url for a model named with its prefix."""
        return self.url if model.startswith("anthropic") else f"{self.url}/v1"

    def script(self, model, answers):
        """Answer for `model` from a function of the request, or from a list of answers and such functions."""
        self._scripts[model] = answers if callable(answers) else deque(answers)

    def _look_up(self, path, headers):
        if path == "/api/ps" and isinstance(self.service, Ollama):
            return 200, self.service.running()
        return 404, "404 page not found"

    def _admit(self, headers):
        if self.key is not None and (offered := headers.get("authorization", "")) != f"Bearer {self.key}":
            raise (self.service or Compatible()).bad_key(offered)
        if self.workspace and "anthropic-version" in headers:
            named = headers.get("anthropic-workspace-id")
            need(named, "anthropic-workspace-id is required when authenticating with an identity-linked API key")
            need(named == self.workspace, "anthropic-workspace-id header must be a valid workspace ID.")

    def _respond(self, path, headers, payload):
        """The status, headers and body to send, or None to drop the connection."""
        api, body = self._paths.get(path), None
        try:
            need(api or path == "/v1/audio/transcriptions", f"No such path: {path}", 404)
            self._admit(headers)
            if not api:
                return self._transcribe(headers, payload)
            try:
                body = json.loads(payload)
                json.dumps(body, ensure_ascii=False, allow_nan=False).encode()  # no lone surrogate, no NaN
                seen = Seen(api.dialect, body.get("model"), *api.read(body, headers), body, headers)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise Refusal(f"Malformed request: {error!r}") from error
            if self.service and api.dialect == "openai-chat":
                self.service.check(body)
            self.requests.append(seen)
            answer = self._answer(seen)
        except Refusal as refusal:
            refusal.body = body
            self.refusals.append(refusal)
            answer = Fail(refusal.status, message=refusal.reason)
        return self._encode(api or OpenAI(), answer, body)

    def _transcribe(self, headers, payload):
        """A script's text is what was heard."""
        form = email.message_from_bytes(f"Content-Type: {headers['content-type']}\r\n\r\n".encode() + payload)
        need(form.is_multipart(), "Could not parse multipart form")
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        shaped(parts, "model file", "language prompt response_format temperature")
        name = parts["file"].get_filename() or ""
        need(re.search(r"\.(flac|mp3|mp4|mpeg|mpga|m4a|ogg|wav|webm)$", name), "Invalid file format")
        self.recordings.append((name, parts["file"].get_payload(decode=True)))
        answer = self._answer(Seen("transcription", parts["model"].get_payload(), "", [], [], {}, headers))
        return (200, {}, {"text": answer.text}) if isinstance(answer, Answer) else self._encode(OpenAI(), answer, {})

    def _answer(self, seen):
        answer = self._scripts.get(seen.model)
        need(answer, f"The model {seen.model} does not exist, or has no answers left", 404)
        if isinstance(answer, deque):
            answer = answer.popleft()
        try:
            answer = answer(seen) if callable(answer) else answer
        except Exception as error:
            raise Refusal(f"The script failed: {traceback.format_exc()}") from error
        need(isinstance(answer, str | Call | Answer | Fail | Cut | Raw | Streamed), f"The script answered {answer!r}")
        return (
            Answer(answer)
            if isinstance(answer, str)
            else Answer(calls=[answer])
            if isinstance(answer, Call)
            else answer
        )

    def _encode(self, api, answer, body):
        how = answer if isinstance(answer, Streamed) else Streamed(answer)
        match answer := how.answer:
            case Cut():
                return None
            case Raw():
                return answer.status, {}, answer.body
            case Fail():
                headers = {} if answer.retry_after is None else {"Retry-After": str(answer.retry_after)}
                return answer.status, headers, api.error(answer)
            case Answer(stop="overflow") if api.dialect != "anthropic":
                return 400, {}, api.error(Fail(400, message="Your input is too long.", code="context_length_exceeded"))
        number = next(self._numbers)
        calls = [
            Call(each.name, each.arguments, f"tool_{number}_{index}" if each.id is None else each.id)
            for index, each in enumerate(answer.calls)
        ]
        try:
            reply = api.write(Answer(**vars(answer) | {"calls": calls}), body, number)
        except Refusal as refusal:
            self.refusals.append(refusal)
            return 400, {}, api.error(Fail(400, message=refusal.reason))
        reply = {"id": f"reply_{number}", "model": body["model"], **reply}
        if self.service and api.dialect == "openai-chat":
            reply = self.service.amend(reply)
        if not body.get("stream"):
            return 200, {}, reply
        head, end = api.events(reply, body)
        if how.fault:
            end = [api.error(Fail(529, message="Overloaded"))] if how.fault == "error" else []
        return 200, {}, Events(head, end, how)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    server_bind = socketserver.TCPServer.server_bind  # without the name lookup, which can take seconds


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.look_up(self.path, {name.lower(): value for name, value in self.headers.items()})
        self.send(status, {}, body)

    def do_POST(self):
        with suppress(ConnectionError):  # a test may kill the caller at any moment
            length = int(self.headers.get("Content-Length", 0))
            payload = self.rfile.read(length)
            headers = {name.lower(): value for name, value in self.headers.items()}
            if len(payload) == length and (response := self.server.respond(self.path, headers, payload)):
                self.send(*response)

    def stream(self, events):
        def write(some):
            for event in some:
                name = f"event: {event['type']}\n" if "type" in event else ""
                data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
                self.wfile.write(f"{name}data: {data}\n\n".encode())

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        if events.how.fault == "cut":
            self.send_header("Content-Length", 10**9)
        self.end_headers()
        write(events.head)
        if events.how.until:
            events.how.until.wait(60)
        write(events.end)

    def send(self, status, headers, body):
        if isinstance(body, Events):
            return self.stream(body)
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *args):
        pass
