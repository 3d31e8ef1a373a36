"""The tools for files in the workspace."""

import asyncio
import os
import stat
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from itertools import islice
from pathlib import PurePath
from typing import TypeVar

from orchestrator.agents.tools import editing, pictures
from orchestrator.agents.tools.base import Arguments, HeldRun, Shown, Use, ledger_tool, tool
from orchestrator.agents.tools.documents import conversion, paging
from orchestrator.ledger.journal import events
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Told
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import STRAY, Decoded, clip, decode_exactly, one_line
from orchestrator.settings.load import Settings
from orchestrator.store import workspace
from orchestrator.store.tx import Tx

MAX_LISTED = 500
MAX_MATCHES = 100
MAX_DOUBTS = 20
MAX_VISITED = 20_000
MAX_SEARCHED_BYTES = 200_000_000
MAX_SEARCH_SECONDS = 120
MAX_CAPTION = 900

Item = TypeVar("Item")

_changing = threading.Lock()  # or two agents that edit one file could undo each other


@tool(repeatable=True)
async def read_file(
    use: Use, path: str, line: int = 1, offset: int = 0, page: int = 0, encoding: str = "", password: str = ""
) -> str | Shown:
    """Read a text, PDF, Word, Excel or PowerPoint file from the team's workspace, or look at an image there. A long
    file comes in parts: start at a `line`, or skip `offset` characters. `page` shows a PDF's page as a picture.
    `encoding` corrects a wrong guess, and `password` opens a PDF."""
    settings = use.held.settings
    data = await asyncio.to_thread(workspace.read_bytes, settings.workspace, path)
    if _is_document(data, encoding):
        return await paging.of_document(settings, path, data, line=line, offset=offset, page=page, password=password)

    def read() -> str | Shown:
        if picture := pictures.shown(data):
            return picture
        if page > 1:
            raise CrewlineError("Only a PDF has a `page`. Read on with `offset` or `line`.")
        found = _text(path, data, encoding)
        # Redacted as a whole, or pages and searches would give a secret away piece by piece.
        return f"{_doubt(found)}\n{paging.part(settings.redact(found.text), line, offset)}".removeprefix("\n")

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
async def edit_file(use: Use, path: str, old: str, new: str, everywhere: bool = False, encoding: str = "") -> str:
    """Replace exact text in a workspace text file. `old` must occur just once, unless `everywhere` is true."""

    def edit() -> str:
        with _changing:
            data = workspace.read_bytes(use.held.settings.workspace, path)
            if _is_document(data, encoding or "utf-8"):
                raise CrewlineError(f'"{one_line(path)}" is no text file. Change a document with a Python script.')
            found = _text(path, data, encoding)
            data, count = editing.replaced(data, found, old, new, everywhere=everywhere)
            workspace.write_bytes(use.held.settings.workspace, path, data)
        done = f"Replaced it in {count:,} places." if count > 1 else "Replaced it."
        return f"{done} It was written as {found.encoding}, a guess." if found.guessed and not new.isascii() else done

    return await asyncio.to_thread(edit)


@tool(repeatable=True)
async def list_files(use: Use, path: str = ".", pattern: str = "*") -> str:
    """List what is in a workspace folder and below it, with sizes. `pattern` picks names, as in "*.csv"."""

    def lines() -> Iterator[str]:
        for name, found in _named(use.held.settings, path, pattern):
            size = f"{found.st_size:,} bytes" if stat.S_ISREG(found.st_mode) else "a link or special file"
            yield f"{name}/" if stat.S_ISDIR(found.st_mode) else f"{name} ({size})"

    return await _at_most(MAX_LISTED, _on_a_thread(lines()))


@tool(repeatable=True)
async def search_files(use: Use, text: str, path: str = ".", pattern: str = "*") -> str:
    """Find the lines that contain `text` in the workspace's text files and documents. It is plain text, and case does
    not count. `path` is a file or folder, and `pattern` picks names, as in "*.csv"."""
    if not (wanted := text.lower()):
        raise CrewlineError("Give the text to search for.")
    settings, ends = use.held.settings, time.monotonic() + MAX_SEARCH_SECONDS
    doubts: list[str] = []  # what was not searched, so that finding nothing is not taken for proof

    def files() -> Iterator[str | tuple[str, bytes]]:
        """The lines that are found in text files, and the documents, which have to be converted first."""
        searched = 0
        for name, found in _named(settings, path, pattern):
            if found.st_size > workspace.MAX_FILE_BYTES:
                yield f"[{name} is too large to search.]"
                continue
            if (searched := searched + found.st_size) > MAX_SEARCHED_BYTES or time.monotonic() > ends:
                raise _TooMuch
            with suppress(CrewlineError):
                data = workspace.read_bytes(settings.workspace, name) if stat.S_ISREG(found.st_mode) else b""
                if conversion.is_document(data):
                    yield name, data
                else:
                    yield from _in_text(settings, name, _text(name, data), wanted, doubts)

    async def lines() -> AsyncIterator[str]:
        async for one in _on_a_thread(files()):
            for line in [one] if isinstance(one, str) else await _in_document(settings, *one, wanted, doubts):
                yield line

    found = await _at_most(MAX_MATCHES, lines())
    more = [f"[And {len(doubts) - MAX_DOUBTS:,} more such files.]"] if len(doubts) > MAX_DOUBTS else []
    return "\n".join([found, *doubts[:MAX_DOUBTS], *more])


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


def _is_document(data: bytes, encoding: str) -> bool:
    """Whether to convert a file. RTF is text too, so with an encoding its source is meant."""
    return conversion.is_document(data) and not (encoding and data.startswith(b"{"))


def _text(path: str, data: bytes, encoding: str = "") -> Decoded:
    try:
        found = decode_exactly(data, encoding)
    except (LookupError, ValueError):
        raise CrewlineError(f'There is no encoding "{one_line(encoding, 40)}". Try utf-8, cp1252 or cp932.') from None
    if found is None and encoding:
        raise CrewlineError(f'"{one_line(path)}" is not {one_line(encoding, 40)}. Try another encoding, or none.')
    if found is None:
        raise CrewlineError(
            f'"{one_line(path)}" is a binary file of {len(data):,} bytes, not text. '
            "A shell command may be able to read it."
        )
    return found


def _doubt(found: Decoded) -> str:
    if found.guessed:
        return (
            f"[This is not sound UTF-8, and was read as {found.encoding}, which is a guess. "
            'If letters look wrong, give an `encoding`, such as "utf-8".]'
        )
    return f"[Some bytes are not {found.encoding}, and show as \ufffd.]" if STRAY.search(found.exact) else ""


def _matches(name: str, text: str, wanted: str) -> list[str]:
    found = ((number, line, line.lower().find(wanted)) for number, line in enumerate(text.split("\n"), 1))
    lines = (f"{name}:{number}: {clip(line[max(0, at - 100) :], 200)}" for number, line, at in found if at >= 0)
    return list(islice(lines, MAX_MATCHES + 1))


def _in_text(settings: Settings, name: str, found: Decoded, wanted: str, doubts: list[str]) -> list[str]:
    lines = _matches(name, settings.redact(found.text), wanted)
    if found.guessed and (lines or not wanted.isascii()):
        doubts.append(f"[{name} was read as {found.encoding}, which is a guess.]")
    return lines


async def _in_document(settings: Settings, name: str, data: bytes, wanted: str, doubts: list[str]) -> list[str]:
    try:
        read = await conversion.document(settings, name, data)
    except CrewlineError as error:
        doubts.append(f"[Not searched: {clip(settings.redact(str(error)), 300)}]")
        return []
    if read.notes:
        doubts.append(f"[{name}: {one_line(settings.redact(' '.join(read.notes)), 200)}]")

    def search() -> list[str]:
        unmarked = str.maketrans("", "", "\\*")  # Markdown's own marks would break a phrase up
        text = settings.redact(settings.redact(read.text).translate(unmarked))
        return _matches(name, text, wanted.translate(unmarked) or wanted)

    return await asyncio.to_thread(search)


class _TooMuch(Exception):
    """A listing or a search has reached one of its limits."""


def _named(settings: Settings, path: str, pattern: str) -> Iterator[tuple[str, os.stat_result]]:
    entries, pattern = workspace.walk(settings.workspace, path), pattern.lower().removeprefix("**/") or "*"
    for name, found in islice(entries, MAX_VISITED):
        if fnmatch(name.lower(), pattern) or fnmatch(name.lower(), f"*/{pattern}"):
            yield name, found
    if next(entries, None):
        raise _TooMuch


async def _on_a_thread(items: Iterator[Item]) -> AsyncIterator[Item]:
    while (item := await asyncio.to_thread(lambda: next(items, None))) is not None:
        yield item


async def _at_most(limit: int, lines: AsyncIterator[str]) -> str:
    kept: list[str] = []
    try:
        async for line in lines:
            if len(kept) == limit:
                raise _TooMuch
            kept.append(line)
    except _TooMuch:
        kept.append("[Stopped here, and there may be more. Narrow the path or the pattern.]")
    return "\n".join(kept) or "Nothing was found."
