"""Skills on their way in: picked from a tree of files, checked, and put in place whole or not at all. This blocks."""

import io
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode, one_line
from orchestrator.settings import save
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import front_matter, library
from orchestrator.settings.skills.front_matter import Parsed, usable_name
from orchestrator.settings.skills.library import MAIN

MAX_BYTES = 50_000_000  # of all that is added at once
MAX_FILES = 5000
OLD = "old-skills"  # in CREWLINE_HOME: what was replaced or removed
WHOLE = ".whole"  # among the drafts, once all of them are written
CLUTTER = frozenset({".git", "__MACOSX", ".DS_Store", "__pycache__", "Thumbs.db"})


@dataclass(frozen=True)
class Entry:
    """A file of a folder or a zip, which is read only if it belongs to a skill."""

    size: int
    mode: int
    read: Callable[[], bytes]


@dataclass(frozen=True)
class Package:
    name: str
    files: Mapping[str, bytes]
    executable: frozenset[str] = frozenset()


@dataclass
class Picked:
    packages: list[Package] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def parsed(main: bytes) -> Parsed:
    if len(main) > library.MAX_MAIN_BYTES:
        raise CrewlineError(f"It has {len(main):,} bytes, and the limit is {library.MAX_MAIN_BYTES:,}.")
    if (text := decode(main)) is None:
        raise CrewlineError("It is not readable text: save it as UTF-8.")
    return front_matter.parse(text)


def pick(tree: Mapping[str, Entry], fallback_name: str, only: Sequence[str] = ()) -> Picked:
    """The skills in a tree, at any depth. One that lies inside another is a part of that one."""
    paths = {PurePosixPath(path): one for path, one in tree.items() if CLUTTER.isdisjoint(path.split("/"))}
    mains = {path.parent: path for path in sorted(paths, reverse=True) if library.is_main(path)}
    picked, chosen = Picked(), dict[str, PurePosixPath]()
    tops = [top for top in mains if mains.keys().isdisjoint(top.parents) and stat.S_ISREG(paths[mains[top]].mode)]
    if len(tops) > MAX_FILES:
        raise CrewlineError(f"It holds more than {MAX_FILES:,} skills. Name a folder in it.")
    for top in sorted(tops, key=lambda top: (len(top.parts), top)):
        try:
            if (main := paths[mains[top]]).size > library.MAX_MAIN_BYTES:
                raise CrewlineError(f"It has {main.size:,} bytes, and the limit is {library.MAX_MAIN_BYTES:,}.")
            if not (name := parsed(main.read()).name or usable_name(top.name or fallback_name)):
                raise CrewlineError("It has no name. Add one to its front matter.")
            if chosen.setdefault(name, top) != top:
                raise CrewlineError(f"Another skill there is named {name} too.")
        except CrewlineError as error:
            picked.left_out.append(f"{one_line(str(mains[top]))}: {error}")
    if not chosen:
        raise CrewlineError(" ".join(picked.left_out[:5]) or f"It holds no {MAIN}, so it is no skill.")
    if missing := [name for name in only if usable_name(name) not in chosen]:
        raise CrewlineError(f'It has no skill "{one_line(missing[0])}", only: {one_line(", ".join(chosen), 1000)}.')
    names = {top: name for name, top in chosen.items() if not only or name in map(usable_name, only)}
    inside = [(top, path) for path in paths for top in path.parents if top in names]
    if len(inside) > MAX_FILES or sum(paths[path].size for _, path in inside) > MAX_BYTES:
        raise CrewlineError(f"Up to {MAX_FILES:,} files and {MAX_BYTES // 10**6} MB are added at once. Add fewer.")
    for top, name in sorted(names.items(), key=lambda one: one[1]):
        own = (path for at, path in inside if at == top)
        entries = {MAIN if path == mains[top] else str(path.relative_to(top)): paths[path] for path in own}
        picked.packages.append(_package(name, entries, picked.left_out))
    return picked


def _package(name: str, entries: Mapping[str, Entry], left_out: list[str]) -> Package:
    """Read one skill's files. A link could lead to any file of this machine, so none is taken."""
    plain = {path: one for path, one in entries.items() if stat.S_ISREG(one.mode) and path.isprintable()}
    others = (path for path in entries if path not in plain)
    left_out += [f"{name}/{one_line(path)}: It is a link, or no ordinary file." for path in others]
    files = {path: one.read() for path, one in sorted(plain.items())}
    runs = (path for path, one in plain.items() if one.mode & stat.S_IXUSR or files[path].startswith(b"#!"))
    return Package(name, files, frozenset(runs))


def from_zip(file: Path | IO[bytes], name: str, only: Sequence[str] = (), under: str = "") -> Picked:
    try:
        with zipfile.ZipFile(file) as archive:
            tree = {}
            for one in archive.infolist():
                path = one.filename.replace("\\", "/")  # as some programs on Windows write it
                if path.startswith("/") or ".." in path.split("/"):
                    raise CrewlineError(f'It holds "{one_line(path)}", which leads out of its folder. Do not use it.')
                mode = one.external_attr >> 16
                mode |= 0 if stat.S_IFMT(mode) else stat.S_IFREG
                if not path.endswith("/") and PurePosixPath(path).is_relative_to(under):
                    tree[path] = Entry(one.file_size, mode, partial(_unzipped, archive, one))
            return pick(tree, name, only)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise CrewlineError("It is no zip file, or is damaged or locked with a password.") from None


def _unzipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others are unpacked with no limit
        raise CrewlineError("It is packed in an unusual way. Unpack it, and give the folder.")
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)


def to_zip(packages: Sequence[Package]) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for package in packages:
            for path, content in package.files.items():
                entry = zipfile.ZipInfo(f"{package.name}/{path}")
                entry.external_attr = (stat.S_IFREG | _mode(package, path)) << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _mode(package: Package, path: str) -> int:
    return 0o755 if path in package.executable else 0o644


def folder_of(settings: Settings, name: str) -> Path | None:
    return next((one for one in library.folders(settings) if usable_name(one.name) == name), None)


def install(
    settings: Settings, packages: Sequence[Package], replace: Sequence[str], *, merge: bool = False
) -> list[str]:
    """Put skills in place, and return the names of those that were not there just so. So a second try does nothing.

    Only those named in `replace` may be there already. With `merge`, their other files stay.
    """
    with _changing(settings) as root:
        found = {one.name: folder_of(settings, one.name) for one in packages}
        packages = [one for one in packages if not _is_there(settings, one, found[one.name], merge=merge)]
        if taken := [one.name for one in packages if found[one.name] and one.name not in replace]:
            raise Taken(f"Another skill is installed under that name: {', '.join(taken)}.")
        if len(library.folders(settings)) + sum(not found[one.name] for one in packages) > library.MAX_SKILLS:
            raise CrewlineError(f"That would make more than {library.MAX_SKILLS} skills. Add fewer, or remove some.")
        with tempfile.TemporaryDirectory(dir=root, prefix=".new-") as drafts:
            for one in packages:
                old = found[one.name] if merge else None
                _write(one, Path(drafts, one.name), None if old and library.agents_can_write(settings, old) else old)
            Path(drafts, WHOLE).touch()
            for one in packages:
                if old := found[one.name]:
                    _set_aside(settings, old)
                Path(drafts, one.name).rename(root / one.name)
    return [one.name for one in packages]


class Taken(CrewlineError):
    """A skill would replace another."""


def remove(settings: Settings, folder: str) -> str:
    """Take a skill's folder away, if it is still there, and say where it is kept."""
    with _changing(settings):
        for one in library.folders(settings):
            if one.name == folder:
                return f"It is kept in {_set_aside(settings, one)}."
    return "It is gone."


def _is_there(settings: Settings, package: Package, folder: Path | None, *, merge: bool) -> bool:
    if folder is None or not (merge or set(library.files(library.Skill("", folder))) == set(package.files)):
        return False
    if any(library.agents_can_write(settings, folder / at) for at in package.files):  # a link, and no copy
        return False
    return all((folder / at).is_file() and (folder / at).read_bytes() == data for at, data in package.files.items())


def _write(package: Package, folder: Path, beside: Path | None) -> None:
    if beside and beside.is_dir():
        shutil.copytree(beside, folder, symlinks=True)
    for path, content in package.files.items():
        (target := folder / path).parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        with target.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        target.chmod(_mode(package, path))


def _set_aside(settings: Settings, folder: Path) -> Path:
    (settings.home / OLD).mkdir(exist_ok=True)
    kept = settings.home / OLD / f"{usable_name(folder.name)}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    return Path(shutil.move(folder, kept))


@contextmanager
def _changing(settings: Settings) -> Iterator[Path]:
    root = library.root(settings)
    try:
        with save.alone(settings.home):
            root.mkdir(exist_ok=True)
            for drafts in root.glob(".new-*"):  # left by a crash, perhaps with the old skill already set aside
                for draft in drafts.glob("[!.]*"):
                    if (drafts / WHOLE).exists() and not folder_of(settings, draft.name):
                        draft.rename(root / draft.name)
                shutil.rmtree(drafts, ignore_errors=True)
            yield root
    except OSError as error:
        raise CrewlineError(f"{root} cannot be changed ({error.strerror or error}). Check it and the disk.") from None
