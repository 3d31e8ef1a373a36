"""The daily backup. A process of its own writes it, so that it takes none of the service's time or memory."""

import asyncio
import logging
import os
import re
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from orchestrator.agents.host.process import run_process
from orchestrator.ledger.upkeep import backups
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.config import Config
from orchestrator.settings.load import Settings
from orchestrator.settings.sources import expand
from orchestrator.store import migrate
from orchestrator.store.database import Database, cause
from orchestrator.store.writer import Store

LOOK_SECONDS = 600.0  # the first look waits too, so that a start is not slowed
NAME = re.compile(r"daily-\d{8}-\d{6}\.zip")
URL = "CREWLINE_DATABASE_URL"
PASSED_ON = re.compile(r"HOME|PATH|LANG|PYTHON.*|PG.*")  # enough to start and to reach Postgres
ABANDONED_SECONDS = 24 * 3600

log = logging.getLogger("crewline")


async def run(store: Store, settings: Settings) -> None:
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        await make_if_due(store, settings)


async def make_if_due(store: Store, settings: Settings) -> None:
    if not (await store.read(backups.is_due) and (begun := await store.write(backups.begin))):
        return
    path = _folder(settings) / f"daily-{begun:%Y%m%d-%H%M%S}.zip"
    if fault := await _make(settings, path):
        fault = one_line(settings.redact(fault), 300)
        log.warning("The daily backup failed. %s", fault)
    else:
        log.info("The database is backed up in %s.", path)
    await store.write(backups.finish, begun, fault)


def _folder(settings: Settings) -> Path:
    return settings.home / expand(settings.config.backup.folder, str(Path.home()))


async def _make(settings: Settings, path: Path) -> str | None:
    """Have a child process write the backup. Returns what went wrong, if anything."""
    arguments = (migrate.HEAD, settings.home, path, settings.config.backup.keep)
    env = {name: value for name, value in os.environ.items() if PASSED_ON.fullmatch(name)}
    try:
        done = await run_process(
            [sys.executable, "-P", "-m", __name__, *map(str, arguments)],
            stdin=b"",
            cwd=settings.home,
            env=env | {URL: settings.database_url},
            timeout=backups.TRY_AGAIN_AFTER.total_seconds(),
        )
    except OSError as error:
        return f"It could not be started ({error.strerror})."
    if done.code is None:
        return "It took more than an hour."
    if done.code:
        return done.stderr.strip().rpartition("\n")[2] or f"It ended with the code {done.code}."
    if done.stdout:
        log.warning("Left out of the daily backup: %s", settings.redact(done.stdout))
    return None


def _write(schema: str, home: Path, path: Path, keep: int) -> None:
    """Write a backup, and only then delete the oldest."""
    from orchestrator.service import archive

    if schema != migrate.HEAD:  # opening the database would migrate it under the running service
        raise CrewlineError("Crewline has been upgraded while it ran. Restart it.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for draft in path.parent.glob(f"{archive.DRAFTS}*"):
        if time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
            shutil.rmtree(draft, ignore_errors=True)
    with closing(Database(os.environ[URL], Config())) as database:
        settings = Settings(home, database.config, dict(os.environ), os.environ[URL])
        sys.stdout.write("\n".join(archive.write_daily(settings, database, path)))
    earlier = sorted(one for one in path.parent.iterdir() if NAME.fullmatch(one.name) and one != path)
    for old in earlier[::-1][keep - 1 :]:
        old.unlink()


def main(schema: str, home: str, path: str, keep: str) -> None:
    os.nice(10)
    try:
        _write(schema, Path(home), Path(path), int(keep))
    except CrewlineError as error:
        sys.exit(str(error))
    except DBAPIError as error:
        sys.exit(f"A database failed ({cause(error)}). Check that the disk has room.")
    except OSError as error:
        sys.exit(f"{Path(path).parent} cannot be written ({error.strerror}). Check backup.folder.")


if __name__ == "__main__":
    main(*sys.argv[1:])
