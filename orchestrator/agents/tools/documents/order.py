"""What the service asks of the converter, what it gets back, and the limits that both know."""

from dataclasses import dataclass, field
from typing import Literal

MAX_MEMORY = 1_500_000_000
MAX_SECONDS = 120
MAX_UNPACKED = 500_000_000
MAX_CHARACTERS = 10_000_000
MAX_PAGES = 5_000

# Of a web page. Its content is all but its menus, footer and side bars.
Part = Literal["main text", "content", "whole page"]


@dataclass(frozen=True)
class Order:
    kind: Literal["document"] | Part = "document"
    page: int = 0  # a page of a PDF, or a picture in another document, to look at
    password: str = ""
    url: str = ""  # what a web page's links are relative to


@dataclass(frozen=True)
class Converted:
    text: str = ""
    notes: list[str] = field(default_factory=list)  # what the text leaves out, or might mislead about
    scans: list[int] = field(default_factory=list)  # the pages that can only be looked at
    picture: str = ""  # an image file in base64
    error: str = ""  # the rest of a sentence that begins with the file's name


class Unreadable(Exception):
    """Why a document cannot be read, as the rest of a sentence that begins with its name."""


def scan_mark(page: int) -> str:
    """The line that stands for a scanned page in a document's text."""
    return f"[Page {page} is a scan or a drawing. Look at it with page={page}.]"


def some(names: list[str], most: int = 20) -> str:
    """A list in words, which stays short."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
