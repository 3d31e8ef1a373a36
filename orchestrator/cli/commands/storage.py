"""Backing up, restoring and moving an installation."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.ledger.upkeep import restoring
from orchestrator.protocol.errors import CrewlineError
from orchestrator.service import home
from orchestrator.settings import save
from orchestrator.settings.load import Settings, load
from orchestrator.store import copying, migrate
from orchestrator.store.backends import backend_for
from orchestrator.store.database import Database
from orchestrator.store.tx import Tx

app = typer.Typer()
database_commands = typer.Typer(help="Move the database.", no_args_is_help=True)
app.add_typer(database_commands, name="db")

URL = "CREWLINE_DATABASE_URL"
RUNNING = "Crewline is running on this database. Stop every service and worker first."
# Buttons, fences and readers' cursors from after the backup hold ids, which must not come to mean something else.
ID_GAPS = {"messages": 1_000_000, "runs": 100_000, "tasks": 10_000, "schedules": 100}


@app.command()
def backup(
    file: Annotated[str, typer.Argument(help="A file, or a folder. End a new folder with a slash.")] = ".",
) -> None:
    """Save the database, settings, skills, workspaces and unmerged branches, but not .env. Crewline may be running."""
    from orchestrator.service import archive

    with home.opened() as (settings, database):
        left_out = archive.write(settings, database, path := _destination(file))
    typer.echo("\n".join([*(f"Left out: {fault}" for fault in left_out), f"Saved {path}. It does not hold .env."]))


@app.command()
def restore(
    file: Path,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a database that is in use.")] = False,
) -> None:
    """Go back to a backup. No payment that may have been made since runs again without your approval."""
    from orchestrator.service import archive, branch_backups

    with archive.opened(settings := load(), file) as saved, _to_restore(settings, replace=replace) as database:
        if not database.read(copying.is_empty):
            if not replace:
                raise CrewlineError("This database is not empty. With --replace, it is saved and then replaced.")
            archive.write(settings, database, former := _dated(settings.home, "before-restore"))
            typer.echo(f"What was here is saved in {former}.")
        files, left_out = archive.restore_files(saved, settings.home)
        left_out += branch_backups.restore(saved.archive, settings)
        database.config = load().config  # crewline.toml may have just come back

        def put_back(tx: Tx) -> None:
            saved.database.read(lambda source: copying.replace(source, saved.database.backend, tx, database.backend))
            for table, highest in database.backend.counters(tx.connection, ID_GAPS).items():
                database.backend.set_counter(tx.connection, table, highest + ID_GAPS[table])

        since, tokens = database.write(restoring.restore, saved.made_at, put_back)
    for fault in left_out:
        typer.echo(f"Left out: {fault}")
    typer.echo(f"The database is as it was at {saved.made_at:%F %R} UTC, and {files} missing files are back.")
    if since:
        typer.echo(f"Paid since, and no longer in it:\n{since}")
    if tokens:
        typer.echo(tokens)
    typer.echo("Every payment needs your approval for its open tasks, and for all that are made in the first day.")


@database_commands.command()
def copy(url: Annotated[str, typer.Argument(help="An empty database, such as postgresql://user@host/name")]) -> None:
    """Move everything to another database, check the copy, and switch to it. Stop Crewline first."""
    if url.startswith("sqlite:///") and not url.endswith(":memory:"):  # .env is read from any folder
        url = f"sqlite:///{Path(url.removeprefix('sqlite:///')).expanduser().absolute()}"
    with home.opened() as (settings, source), _stopped(source), closing(_other(url, source)) as target:

        def fill(tx: Tx, old: Tx) -> int:
            if not copying.is_empty(tx):
                raise CrewlineError("That database is not empty, so nothing was copied. Make a new one.")
            return copying.replace(old, source.backend, tx, target.backend)

        def move(old: Tx) -> int:
            rows = target.write(fill, old)
            migrate.retire(old.connection)
            return rows

        rows = source.write(move)
    typer.echo(f"{rows:,} rows are copied, and each table reads back the same. The old database is retired.")
    save.save_variable(settings.home, URL, url)
    also = " It is also set in your environment, which wins: change it there too." if URL in os.environ else ""
    typer.echo(f"{URL} in .env now names the new one.{also}")


def _other(url: str, source: Database) -> Database:
    try:
        target = Database(url, source.config)
    except migrate.Retired:
        raise CrewlineError("That database was retired by an earlier move. Delete it, or name another.") from None
    except CrewlineError as error:
        raise CrewlineError(str(error).replace(f"{URL} and CREWLINE_HOME", URL).replace(URL, "the new URL")) from None
    with target.role(home.SERVICE) as free:
        if not free:
            raise CrewlineError("That is the database in use, here or by another Crewline. Name a new one.")
    return target


@contextmanager
def _stopped(database: Database) -> Iterator[None]:
    with database.role(home.SERVICE) as free:
        if not free or database.read(lambda tx: database.backend.has_other_users(tx.connection)):
            raise CrewlineError(RUNNING)
        yield


@contextmanager
def _to_restore(settings: Settings, *, replace: bool) -> Iterator[Database]:
    if replace and not (backend := backend_for(settings.database_url)).shared:
        with ExitStack() as held, suppress(OSError):  # opening it explains that
            if not backend.lock(home.SERVICE, held):
                raise CrewlineError(RUNNING)
            if moved := backend.set_aside_if_damaged(f"damaged-{datetime.now(UTC):%Y%m%d-%H%M%S}"):
                typer.echo(f"The database is damaged, and is now {moved}. Payments since the backup cannot be listed.")
    with home.opened(settings) as (_, database), _stopped(database):
        yield database


def _destination(typed: str) -> Path:
    """The file that a backup is written to. It takes text, since a Path has lost its closing slash."""
    path = Path(typed)
    if typed.endswith("/"):
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise CrewlineError(f"{path} cannot be made a folder ({error.strerror}). Name another.") from None
    return _dated(path, "crewline") if path.is_dir() else path


def _dated(folder: Path, name: str) -> Path:
    return folder / f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S}.zip"
