"""Reading and writing in the workspace, with no way out of it. These functions block, so call them on a thread.

A path is resolved first, and then opened one folder at a time without following links. So a link that a running
command swaps in after the check leads nowhere.
"""

import os
import secrets
import stat
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import WESTERN, decode_exactly, one_line

MAX_FILE_BYTES = 50_000_000  # also the most that a Telegram bot can send
MAX_PATH = 1000
OUTPUT_FOLDER = "tool-output"
DRAFT = ".crewline-"  # starts the name of a file that is being written
FOLDER = os.O_RDONLY | os.O_DIRECTORY

Entry = tuple[str, os.stat_result]  # with its path from the root


def read_bytes(root: Path, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    with _explained(path, "read"):
        *folders, name = _parts(root, path) or ["."]
        with _folder(root, folders) as folder:
            _check_regular(path, os.stat(name, dir_fd=folder, follow_symlinks=False))
            opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            _check_regular(path, found := os.fstat(opened))
            if found.st_size > limit:
                raise CrewlineError(
                    f'"{one_line(path)}" has {found.st_size:,} bytes, and the limit is {limit:,}. Split or compress it.'
                )
            with os.fdopen(opened, "rb", closefd=False) as file:
                return file.read(found.st_size)
        finally:
            os.close(opened)


def without_secrets(data: bytes, redact: Callable[[str], str]) -> bytes:
    """Take the secrets out of a file's text. Other data would break, so it is refused if it holds one."""
    found = decode_exactly(data, otherwise=WESTERN)  # whatever it really is, this gives its other bytes back
    if found and (redacted := redact(found.exact)) != found.exact:
        data = redacted.encode(found.encoding, "surrogateescape")
    if (not found or found.encoding != "utf-8") and redact(raw := data.decode(errors="replace")) != raw:
        raise CrewlineError("The file holds a secret that cannot be taken out of it, so it is not passed on.")
    return data


def write_bytes(
    root: Path, path: str, data: bytes, *, replace: bool = True, executable: bool | None = None, mode: int | None = None
) -> bool:
    """Create or replace a file, and any folders above it. A reader sees the old content or the new, never a part.

    False if the name is taken and `replace` is off.
    """
    with _explained(path, "written"):
        *folders, name = _parts(root, path) or ["."]
        with _folder(root, folders, create=True) as folder:
            old, draft = None, f"{DRAFT}{secrets.token_hex(8)}"
            with suppress(FileNotFoundError):
                old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if not replace:
                    return False
                _check_regular(path, old)
            try:
                opened = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
                with os.fdopen(opened, "wb") as file:
                    if mode is not None:
                        os.fchmod(file.fileno(), mode & 0o777)
                    elif old or executable:
                        kept = (old or os.fstat(file.fileno())).st_mode & (0o666 if executable is False else 0o777)
                        os.fchmod(file.fileno(), kept | stat.S_IXUSR if executable else kept)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                (os.replace if replace else os.link)(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except FileExistsError:
                return False
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)
            with suppress(OSError):  # not every file system can do this
                os.fsync(folder)
    return True


def delete(root: Path, path: str) -> None:
    with _explained(path, "deleted"), suppress(FileNotFoundError):
        *folders, name = _parts(root, path)
        with _folder(root, folders) as folder:
            os.unlink(name, dir_fd=folder)


def move(root: Path, path: str, to: str) -> None:
    """Rename a file, or a link itself, and make any folders above its new name."""
    with _explained(path, "moved"):
        (above, _, name), (*folders, new_name) = path.rpartition("/"), _parts(root, to)
        with _folder(root, _parts(root, above)) as source, _folder(root, folders, create=True) as target:
            os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=target)


def delete_empty_folders(root: Path, path: str) -> None:
    """Make way for a file, where there is a folder that holds only folders."""
    with suppress(CrewlineError, OSError):
        inner = [name for name, found in walk(root, path, hidden=True) if stat.S_ISDIR(found.st_mode)]
        for one in [*reversed(inner), path]:
            *folders, name = _parts(root, one)
            with _folder(root, folders) as folder:
                os.rmdir(name, dir_fd=folder)


def walk(root: Path, path: str, *, hidden: bool = False) -> Iterator[Entry]:
    """What is at or under a path, nearest first. Links are not followed, nor hidden folders entered unless asked."""
    _, _, first = look(root, path)
    waiting = deque([first])
    while waiting:
        for inner, found in waiting.popleft():
            yield inner, found
            parts = inner.split("/")
            if stat.S_ISDIR(found.st_mode) and (hidden or not parts[-1].startswith(".")) and len(inner) < MAX_PATH:
                waiting.append(_entries(root, parts))


def look(root: Path, path: str) -> tuple[str, bool, Iterator[Entry]]:
    """Where a path leads, whether that is a folder, and what is directly in it. A file gives only itself."""
    with _explained(path, "listed"):
        parts = _parts(root, path)
        with _folder(root, parts[:-1]) as folder:
            found = os.stat(parts[-1] if parts else ".", dir_fd=folder, follow_symlinks=False)
    place, is_folder = "/".join(parts), stat.S_ISDIR(found.st_mode)
    return place, is_folder, _entries(root, parts) if is_folder else iter([(place, found)])


def stamp(found: os.stat_result | None) -> str:
    """By this a file is known to be unchanged without reading it. It is stored, so its form must stay."""
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}" if found else ""


def _entries(root: Path, parts: Sequence[str]) -> Iterator[Entry]:
    """What a folder holds. Whatever vanishes meanwhile is left out."""
    with suppress(OSError), _folder(root, parts) as folder:
        for name in sorted(os.listdir(folder)):  # noqa: PTH208
            with suppress(OSError):
                yield "/".join((*parts, name)), os.stat(name, dir_fd=folder, follow_symlinks=False)


def _parts(root: Path, path: str) -> tuple[str, ...]:
    if len(path) > MAX_PATH:
        raise CrewlineError(f"A path can have up to {MAX_PATH:,} characters.")
    root.mkdir(parents=True, exist_ok=True)
    root = root.resolve()
    target = (root / path).resolve()
    if not target.is_relative_to(root):
        raise CrewlineError(f'"{one_line(path)}" is outside the workspace. Use a relative path inside it.')
    return target.relative_to(root).parts


@contextmanager
def _folder(root: Path, parts: Sequence[str], *, create: bool = False) -> Iterator[int]:
    folder = os.open(root, FOLDER)
    try:
        for name in parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, FOLDER | os.O_NOFOLLOW, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def _check_regular(path: str, found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        what = "a folder" if stat.S_ISDIR(found.st_mode) else "not an ordinary file"
        raise CrewlineError(f'"{one_line(path)}" is {what}. Name a file.')


@contextmanager
def _explained(path: str, done: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise CrewlineError(f'There is no file "{one_line(path)}" in the workspace.') from None
    except OSError as error:
        raise CrewlineError(f'"{one_line(path)}" cannot be {done}: {error.strerror}.') from None
    except (ValueError, RuntimeError):  # a NUL, half a surrogate pair, or a loop of links
        raise CrewlineError(f'"{one_line(path)}" is not a usable path.') from None
