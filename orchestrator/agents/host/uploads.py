"""Files that people send, under names that are safe in a path, a shell command and a prompt."""

import hashlib
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import BLANKS
from orchestrator.store import workspace

FOLDER = "uploads"
MAX_STEM = 50  # characters of up to four bytes, where a name has 255
NUMBERED = 20
JOINERS = "\u200c\u200d"  # unseen, but a part of the spelling in Persian and in Indian scripts
IN_WORDS = "._-\u00b7\u05f3\u05f4\u0f0b\u30fb"  # and the marks that Catalan, Hebrew, Tibetan and Japanese words hold


def save(root: Path, name: str, data: bytes) -> str:
    """Save a file and return its path. Nothing is replaced, and the same file makes no second copy. This blocks."""
    name = unicodedata.normalize("NFC", "".join(map(_harmless, re.split(r"[/\\]", name)[-1][:1000]))).strip()
    ending = found[0] if (found := re.search(r"(?<=.)(\.tar)?\.[A-Za-z0-9]{1,10}\Z", name)) else ""
    stem = re.sub(" +", "_", name.removesuffix(ending)).strip(f"._-{JOINERS}")[:MAX_STEM] or "file"
    for mark in ("", *(f"-{number}" for number in range(2, NUMBERED + 1)), f"-{hashlib.sha256(data).hexdigest()[:12]}"):
        path = f"{FOLDER}/{stem}{mark}{ending}"
        if not (root / path).is_symlink() and workspace.write_bytes(root, path, data, replace=False):
            return path
        with suppress(CrewlineError):
            if workspace.read_bytes(root, path, len(data)) == data:
                return path
    raise CrewlineError(f"There are too many files like {stem}{ending} in {FOLDER}/. Send it under another name.")


def _harmless(character: str) -> str:
    """Keep what words are made of in any script. Drop what cannot be seen, and make a space of the rest."""
    category = unicodedata.category(character)
    if character in JOINERS + IN_WORDS or (category[0] in "LMN" and character not in BLANKS):
        return character
    return "" if category[0] == "C" and not character.isspace() else " "
