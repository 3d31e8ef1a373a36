"""Settings as they are typed on a phone: `model=openai:gpt-6 role="Writes the posts" tools=files,fetch`."""

import re
import tomllib
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

ASSIGNMENT = re.compile(
    r"""[\s,]*+([\w.-]++) ?= ?(?:"([^"]*+)"|[“„]([^”“]*+)[”“]|'([^']*+)'|‘([^’]*+)’"""
    r"""|(\[.*?\]|\{.*?\}|[^\s"'“‘\[{]\S*+))(?=,?(?:\s+[\w.-]+ ?=|\s*$))""",
    re.DOTALL,
)
REMOVE = "default"


def read(text: str, lists: Collection[str] = ()) -> dict[str, Any]:
    """The values by key, with None for "default". A key that ends in one of `lists` takes words with commas between."""
    found, at = {}, 0
    while text[at:].strip(", \n"):
        if (one := ASSIGNMENT.match(text, at)) is None:
            example = 'Write key=value, with quotes round several words, as in role="Writes the posts".'
            raise CrewlineError(f'"{one_line(text[at:], 60)}" cannot be read. {example}')
        key, value, at = one[1], one[one.lastindex or 0], one.end()
        value = value if one[6] is None else _bare(value.rstrip(","))
        is_list = key.rpartition(".")[2] in lists
        found[key] = _listed(value) if is_list and isinstance(value, str | int) else value
    return found


def _bare(word: str) -> Any:
    if word.lower() == REMOVE:
        return None
    if re.fullmatch(r"(?i:true|false)|-?\d{1,18}(\.\d+)?|[\[{].*", word, re.DOTALL):
        as_toml = re.sub("[“”]", '"', word) if word[0] in "[{" else word.lower()
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            return tomllib.loads(f"value = {as_toml}")["value"]
    return word


def _listed(value: str | int) -> list[Any]:
    return [_bare(word) for word in re.findall(r"[^\s,\[\]]+", str(value))]
