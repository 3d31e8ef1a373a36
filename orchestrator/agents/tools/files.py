"""Files in the workspace, and no way out of it."""

import asyncio
from pathlib import Path

from orchestrator.agents.tools.base import Use, tool
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

MAX_FILE_BYTES = 1_000_000


def _inside(use: Use, path: str) -> Path:
    root = use.job.settings.workspace.resolve()
    try:
        target = (root / path).resolve()
    except (ValueError, OSError, RuntimeError):
        raise CrewlineError(f'"{one_line(path)}" is not a usable path.') from None
    if not target.is_relative_to(root):
        raise CrewlineError(f'"{one_line(path)}" is outside the workspace. Use a relative path inside it.')
    return target


@tool(repeatable=True)
async def read_file(use: Use, path: str) -> str:
    """Read a text file from the team's workspace."""

    def read() -> str:
        target = _inside(use, path)
        if not target.is_file():
            raise CrewlineError(f'There is no file "{one_line(path)}".')
        with target.open("rb") as file:
            return file.read(MAX_FILE_BYTES).decode(errors="replace")

    return await asyncio.to_thread(read)


@tool(repeatable=True)
async def write_file(use: Use, path: str, content: str) -> str:
    """Write a text file in the team's workspace, replacing any file of that name."""

    def write() -> str:
        target, data = _inside(use, path), content.encode(errors="replace")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
        except OSError as error:
            raise CrewlineError(f'"{one_line(path)}" cannot be written: {error.strerror}.') from None
        return f"Wrote {len(data):,} bytes."

    return await asyncio.to_thread(write)
