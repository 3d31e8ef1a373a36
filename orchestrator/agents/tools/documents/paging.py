"""A long text or a document, one page at a time."""

import asyncio
import base64

from orchestrator.agents.tools import pictures
from orchestrator.agents.tools.base import Shown
from orchestrator.agents.tools.documents import conversion
from orchestrator.agents.tools.documents.order import Converted, scan_mark
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, one_line
from orchestrator.settings.load import Settings

PAGE = 25_000  # with the notes, under output.MAX_RESULT, so that reading a long file does not make another
MAX_NOTES = 3_000


def part(text: str, line: int = 1, offset: int = 0) -> str:
    """The page that starts `offset` characters after a line's start, and how to read on."""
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


def notes(settings: Settings, converted: Converted) -> str:
    """The lines that say what a document's text leaves out."""
    return clip("\n".join(f"[{one_line(settings.redact(note), 600)}]" for note in converted.notes), MAX_NOTES)


async def of_document(
    settings: Settings, name: str, data: bytes, *, line: int = 1, offset: int = 0, page: int = 0, password: str = ""
) -> str | Shown:
    """A page of a document's text, under its notes. The first scan in it comes along as a picture."""
    converted = await conversion.document(settings, name, data, page=page, password=password)
    text = await asyncio.to_thread(lambda: part(settings.redact(converted.text), line, offset))
    if not converted.text:
        text = "[The document has no text to show.]"
    text = f"{notes(settings, converted)}\n{text}".lstrip("\n")
    if scan := next((one for one in converted.scans if scan_mark(one) in text or not converted.text), 0):
        converted = await conversion.document(settings, name, data, page=scan, password=password)
        text = text.replace(scan_mark(scan), f"[Page {scan} is a scan or a drawing. It is the attached picture.]")
    if not converted.picture:
        return text
    shown = await asyncio.to_thread(pictures.shown, base64.b64decode(converted.picture))
    return Shown(text, shown.picture) if shown else f"{text}\n[The picture is damaged.]"
