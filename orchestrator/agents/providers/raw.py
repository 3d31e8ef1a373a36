"""JSON as a server or a program sent it, which nothing has validated."""

import json
import re
from typing import Any

from orchestrator.agents.providers.base import Usage
from orchestrator.protocol.model_text import pruned

Json = dict[str, Any]
MAX_DEPTH = 100  # well past what a tool accepts, so that arguments which were cut here are refused
MOST_TOKENS = 10**12  # a figure beyond this is no count, and its cost might not fit in the database
SURROGATE = re.compile("[\ud800-\udfff]")


def parsed(text: str) -> Json:
    """Read JSON, without whatever is nested too deep to store."""
    data: Json = json.loads(pruned(text, MAX_DEPTH))
    return data


def encodable(value: Json) -> Json:
    """A copy without lone surrogates, which UTF-8 cannot carry."""
    copy: Json = json.loads(SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return copy


def count(data: object, *path: str) -> int:
    """The number of tokens at `path`, or 0."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return max(data, 0) if isinstance(data, int) and data <= MOST_TOKENS else 0


def openai_usage(usage: object, given: str, output: int, searches: int = 0) -> Usage:
    """Usage in either of OpenAI's dialects. `given` is its word for the input."""
    read, written = (count(usage, f"{given}_tokens_details", kind) for kind in ("cached_tokens", "cache_write_tokens"))
    return Usage(count(usage, f"{given}_tokens"), output, read, written, searches)


def anthropic_usage(message: Json) -> Usage:
    """Usage in Anthropic's dialect, which leaves cached tokens out of its figure for the input."""
    kinds = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, output, read, written = (count(message, "usage", f"{kind}_tokens") for kind in kinds)
    searches = count(message, "usage", "server_tool_use", "web_search_requests")
    return Usage(fresh + read + written, output, read, written, searches)
