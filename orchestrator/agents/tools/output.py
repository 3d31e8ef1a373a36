"""What is too large for a prompt, or is not text, goes to a file in the workspace."""

import asyncio
import mimetypes

from orchestrator.agents.tools.base import Use
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import workspace

MAX_RESULT = 30_000
HEAD, TAIL = 8_000, 2_000  # the end of a long output is where a program says what went wrong


async def fitted(use: Use, output: str) -> str:
    """Cut an output to size. It is redacted first, since half a secret would no longer be recognised."""
    if len(output) <= MAX_RESULT:
        return use.held.settings.redact(output)
    output, path = await asyncio.to_thread(use.held.settings.redact, output), _path(use, ".txt")
    if len(output) <= MAX_RESULT:
        return output
    try:
        data = output.encode(errors="replace").replace(b"\0", b" ")
        await asyncio.to_thread(workspace.write_bytes, use.held.settings.workspace, path, data)
        rest = f"All {len(output):,} characters are in {path}"
    except CrewlineError as error:
        rest = f"The rest is lost: {error}"
    return f"{output[:HEAD]}\n\n[Cut here. {rest}]\n\n{output[-TAIL:]}"


async def saved(use: Use, data: bytes, media_type: str, number: int = 1) -> str:
    """Keep data that is not text, and say where."""
    settings, path = use.held.settings, _path(use, f"-{number}{mimetypes.guess_extension(media_type) or '.bin'}")
    data = await asyncio.to_thread(workspace.without_secrets, data, settings.redact)
    await asyncio.to_thread(workspace.write_bytes, settings.workspace, path, data)
    return f"[{len(data):,} bytes of {media_type or 'binary data'}, saved as {path}]"


def _path(use: Use, ending: str) -> str:
    return f"{workspace.OUTPUT_FOLDER}/{use.held.run.id}-{use.key}{ending}"
