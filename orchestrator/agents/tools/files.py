"""The tools for files in the workspace."""

import asyncio
import os
import stat
import threading
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from itertools import islice
from pathlib import PurePath

from orchestrator.agents.tools import pictures
from orchestrator.agents.tools.base import Arguments, HeldRun, Shown, Use, ledger_tool, tool
from orchestrator.ledger.journal import events
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Told
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, decode_exactly, one_line, plain
from orchestrator.settings.load import Settings
from orchestrator.store import workspace
from orchestrator.store.tx import Tx

PAGE = 25_000  # under output.MAX_RESULT, so that reading a long file does not make another
MAX_LISTED = 500
MAX_MATCHES = 100
MAX_VISITED = 20_000
MAX_SEARCHED_BYTES = 200_000_000
MAX_CAPTION = 900

_changing = threading.Lock()  # or two agents that edit one file could undo each other


@tool(repeatable=True)
async def read_file(use: Use, path: str, line: int = 1, offset: int = 0) -> str | Shown:
    """Read a text file from the team's workspace, or look at a photo or another image there. A long file comes in
    pages: start at a `line`, or skip `offset` characters."""

    def read() -> str | Shown:
        data = workspace.read_bytes(use.held.settings.workspace, path)
        if picture := pictures.shown(data):
            return picture
        text = _readable(use.held.settings, path, data)
        if line < 1 or offset < 0:
            raise CrewlineError("`line` starts at 1, and `offset` at 0.")
        lines = text.count("\n") + 1
        start = offset + (len(text) - len(text.split("\n", line - 1)[-1]) if line <= lines else len(text))
        if start >= len(text):
            return f"[The file ends after {lines:,} lines, {len(text):,} characters.]" if text else "[An empty file.]"
        if (end := start + PAGE) >= len(text):
            return text[start:]
        end = text.rfind("\n", start + PAGE // 2, end) + 1 or end
        return f"{text[start:end]}\n[{len(text) - end:,} more characters. Read on with only offset={end}.]"

    return await asyncio.to_thread(read)


@tool(repeatable=True, writes=True)
async def write_file(use: Use, path: str, content: str) -> str:
    """Write a text file in the team's workspace, replacing any file of that name. Folders are made as needed."""

    def write() -> str:
        with _changing:
            workspace.write_bytes(use.held.settings.workspace, path, data := content.encode(errors="replace"))
        return f"Wrote {len(data):,} bytes."

    return await asyncio.to_thread(write)


@tool(repeatable=False)
async def edit_file(use: Use, path: str, old: str, new: str, everywhere: bool = False) -> str:
    """Replace exact text in a workspace file. `old` must occur just once, unless `everywhere` is true."""

    def edit() -> str:
        with _changing:
            text, encoding = _text(path, workspace.read_bytes(use.held.settings.workspace, path))
            before, after = old, new
            if "\r\n" in text and (windows := plain(old).replace("\n", "\r\n")) in text:
                before, after = windows, plain(new).replace("\n", "\r\n")
            if not (count := text.count(before) if before else 0):
                raise CrewlineError("`old` is not in the file. Read it, and copy the text exactly.")
            if count > 1 and not everywhere:
                raise CrewlineError(f"`old` occurs {count:,} times. Add the text around it, or set `everywhere`.")
            if len(text) + count * (len(after) - len(before)) > workspace.MAX_FILE_BYTES:
                raise CrewlineError(f"The file would grow past {workspace.MAX_FILE_BYTES:,} bytes.")
            try:
                data = text.replace(before, after).encode(encoding)
            except UnicodeError:
                raise CrewlineError(f"The file is {encoding}, which cannot hold `new`. Write it afresh.") from None
            workspace.write_bytes(use.held.settings.workspace, path, data)
        return f"Replaced it in {count:,} places." if count > 1 else "Replaced it."

    return await asyncio.to_thread(edit)


@tool(repeatable=True)
async def list_files(use: Use, path: str = ".", pattern: str = "*") -> str:
    """List what is in a workspace folder and below it, with sizes. `pattern` picks names, as in "*.csv"."""

    def lines() -> Iterator[str]:
        for name, found in _named(use.held.settings, path, pattern):
            size = f"{found.st_size:,} bytes" if stat.S_ISREG(found.st_mode) else "a link or special file"
            yield f"{name}/" if stat.S_ISDIR(found.st_mode) else f"{name} ({size})"

    return await asyncio.to_thread(_at_most, MAX_LISTED, lines())


@tool(repeatable=True)
async def search_files(use: Use, text: str, path: str = ".", pattern: str = "*") -> str:
    """Find the lines that contain `text` in the workspace's text files. It is plain text, and case does not count.
    `path` is a file or folder, and `pattern` picks names, as in "*.csv"."""
    if not (wanted := text.lower()):
        raise CrewlineError("Give the text to search for.")

    def lines() -> Iterator[str]:
        searched = 0
        for name, found in _named(use.held.settings, path, pattern):
            if found.st_size > workspace.MAX_FILE_BYTES:
                yield f"[{name} is too large to search.]"
                continue
            if (searched := searched + found.st_size) > MAX_SEARCHED_BYTES:
                raise _TooMuch
            try:
                content = _readable(use.held.settings, name) if stat.S_ISREG(found.st_mode) else ""
            except CrewlineError:
                continue
            for number, line in enumerate(content.split("\n"), 1):
                if (at := line.lower().find(wanted)) >= 0:
                    yield f"{name}:{number}: {clip(line[max(0, at - 100) :], 200)}"

    return await asyncio.to_thread(_at_most, MAX_MATCHES, lines())


@ledger_tool
def send_file(tx: Tx, use: Use, path: str, caption: str = "") -> Told:
    """Send a workspace file of up to 50 MB to the owner. In a task, it comes with your result."""
    redact = use.held.settings.redact
    name = one_line(redact(PurePath(path).name)) or "file"
    events.send_file(tx, runs.held(tx, use.held.claim), name, use.prepared, clip(redact(caption), MAX_CAPTION))
    return Told(f"{name} is on its way to the owner ({len(use.prepared):,} bytes).")


async def _load(held: HeldRun, arguments: Arguments) -> bytes:
    data = await asyncio.to_thread(workspace.read_bytes, held.settings.workspace, arguments["path"])
    if not data:
        raise CrewlineError(f'"{one_line(arguments["path"])}" is empty, so there is nothing to send.')
    return await asyncio.to_thread(workspace.without_secrets, data, held.settings.redact)


send_file = replace(send_file, prepare=_load)


def _text(path: str, data: bytes) -> tuple[str, str]:
    if found := decode_exactly(data):
        return found
    raise CrewlineError(
        f'"{one_line(path)}" is a binary file of {len(data):,} bytes, not text. A shell command may be able to read it.'
    )


def _readable(settings: Settings, path: str, data: bytes | None = None) -> str:
    """A file's text, redacted as a whole, or pages and searches would give a secret away piece by piece."""
    data = workspace.read_bytes(settings.workspace, path) if data is None else data
    return settings.redact(plain(_text(path, data)[0]))


class _TooMuch(Exception):
    """A listing or a search has reached one of its limits."""


def _named(settings: Settings, path: str, pattern: str) -> Iterator[tuple[str, os.stat_result]]:
    entries, pattern = workspace.walk(settings.workspace, path), pattern.lower().removeprefix("**/") or "*"
    for name, found in islice(entries, MAX_VISITED):
        if fnmatch(name.lower(), pattern) or fnmatch(name.lower(), f"*/{pattern}"):
            yield name, found
    if next(entries, None):
        raise _TooMuch


def _at_most(limit: int, lines: Iterator[str]) -> str:
    kept: list[str] = []
    try:
        for line in lines:
            if len(kept) == limit:
                raise _TooMuch
            kept.append(line)
    except _TooMuch:
        kept.append("[Stopped here, and there may be more. Narrow the path or the pattern.]")
    return "\n".join(kept) or "Nothing was found."
