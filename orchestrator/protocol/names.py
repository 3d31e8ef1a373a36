"""The names of agents, projects and rooms. An error's text continues a sentence that starts with the name."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

CONSTITUTION = "AGENT_CONSTITUTION.md"  # in CREWLINE_HOME, where no agent's tools can rewrite it, and in the registry
MAX_CONSTITUTION = 20_000
DEFAULT_PROJECT = "default"
RESERVED_NAMES = ("owner", "member", "crewline", "schedule", "system")


def lower(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().lower())


def agent_name(text: str) -> str:
    name = lower(text)
    if not re.fullmatch(r"[^\W\d_][\w-]{0,31}", name):
        raise ValueError('is not a usable name: use 1 to 32 letters, digits, "-" and "_", starting with a letter')
    if name in RESERVED_NAMES:
        raise ValueError(f"is a reserved name: choose any but {listed(RESERVED_NAMES)}")
    return name


def place_name(text: str) -> str:
    """Check the name of a project or a room. It is safe as the name of a folder."""
    if not re.fullmatch(r"[^\W_](?:[\w.-]{0,62}[\w-])?", name := lower(text)):
        raise ValueError('is not a usable name: use 1 to 64 letters, digits, ".", "-" and "_", starting with no mark')
    return name


def checked(kind: Callable[[str], str], text: str) -> str:
    """Check a name that comes from anywhere but the settings."""
    try:
        return kind(text)
    except ValueError as error:
        raise CrewlineError(f'"{one_line(text, 64)}" {error}.') from None


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
