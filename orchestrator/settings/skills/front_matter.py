"""Reads a SKILL.md as leniently as other products do. Nothing in it is run, and no field grants anything."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line, plain

MAX_NAME = 64
MAX_DESCRIPTION = 1500  # the standard says 1,024, which published skills exceed
MAX_HEAD = 30_000
FENCE = r"(?:-{3,}|-?[—–]-?)[ \t]*"  # a phone makes a long dash of two hyphens
HEAD = re.compile(rf"\s*{FENCE}\n(.*?)^(?:{FENCE}|\.\.\.[ \t]*)$\n?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Needs:
    programs: tuple[str, ...] = ()
    any_program: tuple[str, ...] = ()  # one of them is enough
    variables: tuple[str, ...] = ()
    systems: tuple[str, ...] = ()  # any, if there are none


@dataclass(frozen=True)
class Parsed:
    name: str  # empty if it gives none
    description: str
    body: str
    needs: Needs
    compatibility: str  # what it needs, in its author's words
    on_request: bool  # agents are not told of it
    warnings: tuple[str, ...]


def parse(text: str) -> Parsed:
    text, fields, warnings = plain(text), {}, []
    if head := HEAD.match(text):
        fields, text = _fields(head[1]), text[head.end() :]
    elif re.match(r"\s*---[ \t]*\n\w+:", text):
        raise CrewlineError("Its front matter does not end. Add a line of --- below it.")
    if not (description := _text(fields.get("description"))):
        description = next(filter(None, (line.strip("# \t") for line in text.split("\n"))), "")
        warnings.append("It has no description, so agents see its first line. Add one to its front matter.")
    if not description:
        raise CrewlineError("It is empty. Give it a description and instructions.")
    return Parsed(
        name=usable_name(_text(fields.get("name"))),
        description=one_line(description, MAX_DESCRIPTION),
        body=text.strip(),
        needs=_needs(fields),
        compatibility=one_line(_text(fields.get("compatibility")), 500),
        on_request=_text(fields.get("disable-model-invocation")).lower() in ("true", "yes"),
        warnings=tuple(warnings),
    )


def compose(name: str, description: str, body: str) -> str:
    """The text of a SKILL.md. A JSON string is a YAML string too."""
    return f"---\nname: {name}\ndescription: {json.dumps(description, ensure_ascii=False)}\n---\n\n{body.strip()}\n"


def usable_name(text: str) -> str:
    """A name that is safe for a folder: "PDF Tools" becomes "pdf-tools". Empty if nothing is left."""
    letters = unicodedata.normalize("NFC", one_line(text).lower())
    kept = "".join(one if one == "_" or unicodedata.category(one)[0] in "LMN" else " " for one in letters)
    return "-".join(kept.split()).encode()[: 3 * MAX_NAME].decode(errors="ignore")[:MAX_NAME].strip("-")


def _fields(head: str) -> dict[str, Any]:
    """Read front matter: key by key if the whole is no YAML, as when a description has a colon and no quotes."""
    if len(head) > MAX_HEAD:
        raise CrewlineError(f"Its front matter has {len(head):,} characters, and the limit is {MAX_HEAD:,}.")
    if (fields := _mapping(head)) is None or _is_misread(fields):
        fields = {}
        for entry in re.split(r"\n(?=[\w-]+[ \t]*:)", textwrap.dedent(head.expandtabs(2))):
            (key, _, value), read = entry.partition(":"), _mapping(entry)
            fields |= read if read and not _is_misread(read) else {key: value.strip().lstrip(">|").strip("\"'")}
    return {key.strip().lower(): value for key, value in fields.items()}


def _is_misread(fields: dict[str, Any]) -> bool:
    """To YAML, "Use when: bills come" on a line of its own is a table."""
    return isinstance(fields.get("description"), dict)


def _mapping(text: str) -> dict[str, Any] | None:
    import yaml

    with suppress(yaml.YAMLError, RecursionError):
        if isinstance(found := yaml.load(text, yaml.BaseLoader), dict):
            return found
    return None


def _text(value: object) -> str:
    if isinstance(value, list):  # such as "description: [draft]"
        return ", ".join(one for one in value if isinstance(one, str))[:MAX_HEAD]
    return value.strip() if isinstance(value, str) else ""


def _table(value: object) -> dict[str, Any]:
    if isinstance(value, str):  # the standard allows only text in `metadata`, so some put JSON there
        return _mapping(value) or {}
    return value if isinstance(value, dict) else {}


def _names(value: object) -> Iterator[str]:
    for one in (value if isinstance(value, list) else [value])[:50]:
        if isinstance(one, dict):
            one = "" if one.get("optional") == "true" else one.get("name")
        yield from (one_line(word, 100) for word in re.findall(r"[^\s,]+", _text(one))[:50])


def _needs(fields: dict[str, Any]) -> Needs:
    """What a skill says it needs. Each product keeps that under its own name in `metadata`, in the same shape."""
    metadata = _table(fields.get("metadata"))
    tables = [fields, metadata, *map(_table, list(metadata.values())[:20])]
    tables += [_table(table.get(key)) for table in tables for key in ("requires", "prerequisites")]

    def gathered(*keys: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for table in tables for key in keys for name in _names(table.get(key))))

    return Needs(
        programs=gathered("bins", "commands"),
        any_program=gathered("anyBins"),
        variables=gathered("env", "env_vars", "required_environment_variables"),
        systems=tuple(one.lower() for one in gathered("os", "platforms")),
    )
