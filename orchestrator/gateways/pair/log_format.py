"""The entries of chat.log: a local time, then `SENDER -> RECEIVER: text` or `SYSTEM: text`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from orchestrator.protocol.text import BOM, WESTERN, decode_exactly, visible

SYSTEM, TEAM = "SYSTEM", "TEAM"
INDENT = "  "  # before our further lines, so that no text can start an entry
JOINT = " ⏎ "  # between them instead, for a poller that reads only the lines that name it
TIME = "0000-00-00 00:00:00"
HEAD = re.compile(r"([^\n:>]{1,64}?) *(?:->|→) *([^\n:]{1,64}):(?: |$)", re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    at: datetime | None  # with no zone; None for lines that continue an earlier entry
    sender: str
    receiver: str  # empty for SYSTEM, and for any line that names none
    text: str

    def redacted(self, redact: Callable[[str], str]) -> "Entry":
        return replace(self, text=redact(self.text))


def written(entry: Entry, *, joined: bool = False) -> str:
    head = f"{entry.sender} -> {entry.receiver}" if entry.receiver else SYSTEM
    lines = ("\t".join(map(visible, line.split("\t"))) for line in entry.text.splitlines())
    return f"{entry.at:%Y-%m-%d %H:%M:%S} {head}: " + (JOINT if joined else f"\n{INDENT}").join(lines) + "\n"


def split(data: bytes, encoding: str = "utf-8") -> list[tuple[int, Entry]]:
    """Each entry, with the offset at which it ends. PowerShell appends UTF-16 to any file, so each is decoded alone."""
    wide = "utf-16-be" if encoding == "utf-16-be" else "utf-16-le"
    starts = [(found.start(), wide if found["wide"] else "utf-8") for found in _start(wide).finditer(data)]
    if data and not (starts and starts[0][0] == 0):
        starts.insert(0, (0, encoding if b"\0" in data[:200] or encoding != "utf-8" else "utf-8"))
    ends = [*(start for start, _ in starts[1:]), len(data)][: len(starts)]
    return [(end, _entry(_decoded(data[start:end], used))) for (start, used), end in zip(starts, ends, strict=True)]


@cache
def _start(wide: str) -> re.Pattern[bytes]:
    def time(encoding: str) -> bytes:
        mark = re.escape("\ufeff".encode(encoding))
        return b"(?:" + mark + b")?" + re.escape(TIME.encode(encoding)).replace(b"0", b"[0-9]")

    after_a_line = b"(?:\\A|(?<=[\r\n])|(?<=[\r\n]\0))"
    return re.compile(after_a_line + b"(?:(?P<wide>" + time(wide) + b")|" + time("utf-8") + b")")


def _decoded(data: bytes, encoding: str) -> str:
    found = decode_exactly(data, otherwise=WESTERN) if encoding == "utf-8" and b"\0" not in data else None
    found = found or decode_exactly(data, encoding)
    return found.text.lstrip(BOM) if found else ""


def _entry(text: str) -> Entry:
    at = None
    with suppress(ValueError):
        if text[10:11] == " ":
            at, text = datetime.fromisoformat(text[: len(TIME)]).replace(tzinfo=None), text[len(TIME) :].lstrip(" \t")
    first, *rest = text.rstrip().split("\n")
    indented = all(line.startswith(INDENT) or not line.strip() for line in rest)
    text = "\n".join([first, *(line.removeprefix(INDENT) if indented else line for line in rest)])
    if at and (head := HEAD.match(text)):
        return Entry(at, head[1].strip(), head[2].strip(), text[head.end() :].strip("\n"))
    return Entry(at, SYSTEM, "", text.removeprefix(f"{SYSTEM}:").strip())
