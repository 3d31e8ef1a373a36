"""Files that other programs drop, and files written for them.

Folders are scanned rather than watched, because change events do not arrive from synced and network folders.
"""

import asyncio
import hashlib
import logging
import os
import secrets
import stat
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from orchestrator.ledger import health
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode, one_line
from orchestrator.store.store import Store

MAX_BYTES = 1_000_000
SET_ASIDE = "set-aside"
UNFINISHED = (".tmp", ".part", ".swp", "~")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dropped:
    path: Path
    size: int
    modified: int  # nanoseconds


class Scanner:
    """A file counts once two scans have found it the same, since not every writer renames a finished file."""

    def __init__(self) -> None:
        self._before: dict[Path, set[Dropped]] = {}

    def settled(self, folder: Path) -> list[Dropped]:
        found = set()
        with os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if not (
                        entry.name.startswith(".")
                        or entry.name.endswith(UNFINISHED)
                        or entry.is_dir(follow_symlinks=False)
                    ):
                        state = entry.stat(follow_symlinks=False)
                        found.add(Dropped(Path(entry.path), state.st_size, state.st_mtime_ns))
        same, self._before[folder] = found & self._before.get(folder, set()), found
        return sorted(same, key=lambda one: (len(one.path.name), one.path.name))  # numbers in order


def read(path: Path, limit: int = MAX_BYTES) -> str:
    """A link is not followed, since it could lead to a secret. Raises FileNotFoundError if the file has gone."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise CrewlineError("It is not an ordinary file.")
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise CrewlineError(
            "It is a link." if path.is_symlink() else f"It cannot be read ({error.strerror})."
        ) from None
    if len(data) > limit:
        raise CrewlineError(f"It has more than {limit:,} bytes.")
    if (text := decode(data)) is None:
        raise CrewlineError("It is not text. Save it as UTF-8.")
    return text


def write(path: Path, text: str) -> None:
    """Readers see all of the file or none of it, and it survives a power cut."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x", encoding="utf-8", errors="replace", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def move(path: Path, folder: Path) -> Path:
    """Nothing is overwritten: a name that is taken gets a number."""
    folder.mkdir(parents=True, exist_ok=True)
    names = (path.name if n == 1 else f"{path.stem[:100]}.{n}{path.suffix[:10]}" for n in count(1))
    return path.rename(next(target for name in names if not os.path.lexists(target := folder / name)))


def set_aside(path: Path, folder: Path, reason: str) -> None:
    moved = move(path, folder)
    write(moved.with_name(f"{moved.name[:100]}.why.txt"), f"{reason}\n")


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]


async def keep_up(store: Store, what: str, seconds: float, step: Callable[[], Awaitable[object]]) -> None:
    """Repeat a step for good. A folder that is away or full shows in /status, and stops nothing else."""
    reported: str | None = ""
    while True:
        fault = None
        try:
            await step()
        except OSError as error:
            fault = f"{what} cannot be used: {error.strerror} ({one_line(Path(error.filename or '.').name, 60)})."
        except CrewlineError as error:
            fault = f"{what} cannot be used. {error}"
        if fault != reported and await store.write(health.report, what, reported := fault) and fault:
            log.warning("%s", fault)
        await asyncio.sleep(seconds)
