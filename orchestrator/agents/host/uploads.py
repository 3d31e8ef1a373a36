"""Files that people send, under names that are safe in a path, a shell command and a prompt."""

import hashlib
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from orchestrator.agents.host import workspace
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

FOLDER = "uploads"
MAX_STEM = 50  # characters of up to four bytes, where a name has 255
NUMBERED = 20


def save(root: Path, name: str, data: bytes) -> str:
    """Save a file and return its path. Nothing is replaced, and the same file makes no second copy. This blocks."""
    name = unicodedata.normalize("NFC", one_line(re.split(r"[/\\]", name)[-1], 1000))
    ending = found[0] if (found := re.search(r"(?<=.)(\.tar)?\.[A-Za-z0-9]{1,10}\Z", name)) else ""
    stem = re.sub(r"[^\w.-]+", "_", name.removesuffix(ending)).strip("._-")[:MAX_STEM] or "file"
    for mark in ("", *(f"-{number}" for number in range(2, NUMBERED + 1)), f"-{hashlib.sha256(data).hexdigest()[:12]}"):
        path = f"{FOLDER}/{stem}{mark}{ending}"
        if not (root / path).is_symlink() and workspace.write_bytes(root, path, data, replace=False):
            return path
        with suppress(CrewlineError):
            if workspace.read_bytes(root, path, len(data)) == data:
                return path
    raise CrewlineError(f"There are too many files like {stem}{ending} in {FOLDER}/. Send it under another name.")
