"""Following and appending to a file that others append to, truncate and rotate."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.gateways.dropped_files import digest
from orchestrator.protocol.text import unicode_of

MARK = 256  # bytes before an offset, by which a file is known again under any name
CHUNK = 1_000_000


@dataclass(frozen=True)
class Position:
    offset: int = 0
    mark: str = digest(b"")


@dataclass(frozen=True)
class Chunk:
    start: int
    before: bytes
    data: bytes
    encoding: str

    def position(self, used: int) -> Position:
        return Position(self.start + used, digest((self.before + self.data[:used])[-MARK:]))


def read(path: Path, start: int) -> Chunk:
    try:
        with path.open("rb") as file:
            encoding = unicode_of(file.read(2))
            file.seek(max(start - MARK, 0))
            return Chunk(start, file.read(min(start, MARK)), file.read(CHUNK), encoding)
    except FileNotFoundError:
        return Chunk(start, b"", b"", "utf-8")


def tail(path: Path) -> Chunk:
    return read(path, max(size(path) - CHUNK, 0) // 2 * 2)


def size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


def unread(path: Path, position: Position) -> Chunk:
    """What follows the position. After a rotation, that is the rest of the old file, and then all of each newer one."""
    if (chunk := read(path, position.offset)).position(0) == position:
        return chunk
    for other in sorted(path.parent.glob(f"{path.stem}*")):
        if other.is_file() and (chunk := read(other, position.offset)).position(0) == position:
            return chunk if chunk.data else read(_rotated_after(path, other), 0)
    return read(path, 0)


def _rotated_after(path: Path, older: Path) -> Path:
    numbered = (one for one in path.parent.iterdir() if re.fullmatch(rf"{re.escape(path.name)}[.\d-]+", one.name))
    newer = [(at, one) for one in numbered if size(one) and (at := one.stat().st_mtime_ns) > older.stat().st_mtime_ns]
    return min(newer)[1] if newer else path


def append(path: Path, text: str, unless_after: int | None = None) -> None:
    """Append text in one write, so that no other line lands inside it. After a crash, it may be there already."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        encoding = unicode_of(os.pread(file.fileno(), 2, 0))
        data, length = text.encode(encoding, errors="replace"), os.fstat(file.fileno()).st_size
        if unless_after is not None and data in os.pread(file.fileno(), len(data) + CHUNK, unless_after):
            return
        ended = not length or b"\n" in os.pread(file.fileno(), 2, max(length - 2, 0)).rstrip(b"\0")[-1:]
        data = data if ended else "\n".encode(encoding) + data
        while data:
            data = data[file.write(data) :]
        os.fsync(file.fileno())
