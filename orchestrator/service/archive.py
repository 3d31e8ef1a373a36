"""A backup is a zip file: the database as SQLite, whichever kind it came from, with settings, skills and workspaces."""

import json
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from orchestrator.agents.host import agreed
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import CONSTITUTION
from orchestrator.protocol.text import one_line
from orchestrator.service import branch_backups
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import library
from orchestrator.settings.sources import flush_folder, make_home
from orchestrator.store import copying, workspace
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.tx import Tx

MANIFEST, DATABASE, FORMAT = "backup.json", "crewline.db", 1
SETTINGS = ("crewline.toml", CONSTITUTION)
DRAFTS = ".backup-"  # the start of the name of a folder in which one is being made
FOLDERS = ("workspace/", "workspaces/", f"{library.FOLDER}/")


@dataclass(frozen=True)
class Backup:
    made_at: datetime
    database: Database
    archive: zipfile.ZipFile


def write(settings: Settings, database: Database, path: Path) -> list[str]:
    """Write a whole backup, and return what had to be left out."""
    with _begun(settings.home, database, path) as archive:
        projects = database.read(db.projects.all)
        folders, left_out = [settings.of(one.name).team_workspace for one in projects], []
        for skill in library.folders(settings):
            if library.agents_can_write(settings, skill):
                left_out.append(f"the skill {one_line(skill.name)}, which is a link to where agents can write")
            else:
                folders.append(skill)
        left_out += [fault for folder in folders for fault in _add_folder(archive, settings.home, folder)]
        return [*left_out, *branch_backups.add(archive, settings, database)]


def write_daily(settings: Settings, database: Database, path: Path) -> list[str]:
    """Write a small backup, without the workspaces and the repositories' history. Returns what had to be left out."""
    with _begun(settings.home, database, path) as archive:
        return list(branch_backups.add(archive, settings, database, thin=True))


@contextmanager
def _begun(home: Path, database: Database, path: Path) -> Iterator[zipfile.ZipFile]:
    """A zip file with the settings and one snapshot of the database, which holds up no writer.

    It gets its name only when it is whole.
    """
    if os.path.lexists(path):
        raise CrewlineError(f"{path} exists already. Name another file.")
    with _explained(path, "written"), tempfile.TemporaryDirectory(dir=path.parent, prefix=DRAFTS) as folder:

        def copy(source: Tx) -> datetime:
            with closing(Database(f"sqlite:///{Path(folder, DATABASE).absolute()}", database.config)) as target:
                target.write(lambda tx: copying.replace(source, database.backend, tx, target.backend))
            return source.now

        manifest = {"format": FORMAT, "made_at": database.read(copy).isoformat()}
        (draft := Path(folder, "draft")).touch(mode=0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.writestr(MANIFEST, json.dumps(manifest))
                archive.write(Path(folder, DATABASE), DATABASE)
                for name in SETTINGS:
                    if (home / name).is_file():
                        archive.write(home / name, name)
                yield archive
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        flush_folder(path.parent)


def _add_folder(archive: zipfile.ZipFile, home: Path, folder: Path) -> Iterator[str]:
    if not folder.is_dir():
        return
    for path, found in workspace.walk(folder, ".", hidden=True):
        if stat.S_ISREG(found.st_mode) and path not in agreed.FILES:
            try:
                entry = zipfile.ZipInfo(f"{folder.relative_to(home)}/{path}")
                entry.external_attr, entry.compress_type = found.st_mode << 16, zipfile.ZIP_DEFLATED
                if not path.isprintable():
                    raise CrewlineError(f"{path!a} has a name that a zip file cannot hold.")
                archive.writestr(entry, workspace.read_bytes(folder, path))
            except CrewlineError as error:
                yield str(error)


@contextmanager
def opened(settings: Settings, path: Path) -> Iterator[Backup]:
    """Open and check a backup. One from an earlier release is migrated, in a copy."""
    with _explained(path, "read"), zipfile.ZipFile(path) as archive:
        try:
            manifest = json.loads(archive.read(MANIFEST))
            newer, made_at = manifest["format"] > FORMAT, datetime.fromisoformat(manifest["made_at"])
            archive.getinfo(DATABASE)
        except (KeyError, ValueError, TypeError):
            raise zipfile.BadZipFile from None
        if newer:
            raise CrewlineError(f"{path} is from a newer Crewline. Upgrade Crewline.")
        if archive.testzip():
            raise zipfile.BadZipFile
        with tempfile.TemporaryDirectory(dir=make_home(settings.home), prefix=".restore-") as folder:
            with archive.open(DATABASE) as packed, Path(folder, DATABASE).open("wb") as file:
                shutil.copyfileobj(packed, file)
            with closing(Database(f"sqlite:///{folder}/{DATABASE}", settings.config)) as database:
                yield Backup(made_at, database, archive)


def restore_files(backup: Backup, into: Path) -> tuple[int, list[str]]:
    """Bring back the missing files; any other may be newer. Returns how many, and what had to be left out."""
    count, left_out = 0, []
    # A skill comes back whole or not at all, since old files do not belong in a newer version of it.
    mains = (one for one in into.glob(f"{library.FOLDER}/*/*") if library.is_main(one))
    installed = tuple(f"{one.parent.relative_to(into)}/" for one in mains)
    for entry in sorted(backup.archive.infolist(), key=lambda one: library.is_main(Path(one.filename))):
        if entry.filename in SETTINGS:
            root, path = into, entry.filename
        elif entry.filename.startswith(FOLDERS) and not entry.is_dir() and not entry.filename.startswith(installed):
            top, _, path = entry.filename.partition("/")
            root = into / top
        else:
            continue
        if not os.path.lexists(root / path):
            runs = bool(entry.external_attr >> 16 & stat.S_IXUSR)
            try:
                count += workspace.write_bytes(root, path, backup.archive.read(entry), replace=False, executable=runs)
            except CrewlineError as error:
                left_out.append(str(error))
    return count, left_out


@contextmanager
def _explained(path: Path, done: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CrewlineError(f"{path} cannot be {done} ({error.strerror}).") from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise CrewlineError(f"{path} is damaged, or is not from `crewline backup`. Nothing was changed.") from None
