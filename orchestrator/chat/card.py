"""What a front end shows: text plus buttons."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Button:
    label: str
    data: str  # at most 64 bytes; comes back in a Press
    style: Literal["primary", "success", "danger"] | None = None


@dataclass(frozen=True)
class File:
    name: str
    content: bytes


@dataclass(frozen=True)
class Card:
    """One message for the owner. Only `prose`, a model's own writing, is read as Markdown; the rest stays as it is."""

    title: str = ""
    text: str = ""
    prose: str = ""
    buttons: tuple[tuple[Button, ...], ...] = ()
    photo: bytes | None = None  # a PNG
    files: tuple[File, ...] = ()
    story: tuple[str, ...] = ()  # all that has befallen a task, for a front end that cannot edit; `text` has its end
    copyable: tuple[str, ...] = ()  # parts of `text`, in their order, that a tap should copy
    silent: bool = False  # arrives without a sound
