"""Files for the browser. Whatever an agent has made is only ever saved, or shown as a plain picture."""

import asyncio
import re
from urllib.parse import quote

from fastapi import APIRouter, Response

from orchestrator.board.visit import Visit
from orchestrator.chat.cards import audit_file
from orchestrator.ledger.owner import files, money
from orchestrator.ledger.owner.overviews import tasks
from orchestrator.ledger.team import days

# By their first bytes, since a name proves nothing. SVG is not among them: it can hold a script.
PICTURES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
INERT = "sandbox allow-downloads; default-src 'none'"

router = APIRouter(prefix="/board")


@router.get("/sent/{task}/{file}")
async def send_a_tasks_file(visit: Visit, task: int, file: int) -> Response:
    content = await visit.read(lambda tx, asker: tasks.get_sent_file(tx, asker, f"#{task}", file))
    return _download(content.name, await asyncio.to_thread(lambda: content.data))


@router.get("/file")
async def send_a_workspace_file(visit: Visit, path: str) -> Response:
    on_disk = await visit.read(lambda tx, asker: files.get_file(tx, asker, path))
    content = await asyncio.to_thread(on_disk, visit.gate.settings)
    return _download(content.name, await asyncio.to_thread(lambda: content.data))


@router.get("/money/audit.csv")
async def send_the_audit_trail(visit: Visit) -> Response:
    entries, today = await visit.read(lambda tx, asker: (money.audit(tx, asker), days.day_start(tx).date()))
    text = await asyncio.to_thread(lambda: visit.gate.settings.redact(audit_file.as_csv(entries)))
    return _download(f"crewline-audit-{today}.csv", text.encode(errors="replace"), "text/csv")


def _download(name: str, data: bytes, kind: str = "application/octet-stream") -> Response:
    kind = next((picture for start, picture in PICTURES.items() if re.match(start, data, re.DOTALL)), kind)
    saved = f"attachment; filename*=UTF-8''{quote(name, safe='', errors='replace')}"
    headers = {"Content-Disposition": saved, "Content-Security-Policy": INERT}
    return Response(data, media_type=kind, headers=headers)
