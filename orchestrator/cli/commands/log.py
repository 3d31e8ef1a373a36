"""`crewline log` and `crewline import`."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.gateways.pair import importing, log_format, logview
from orchestrator.protocol.text import one_line
from orchestrator.service import home
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.writer import Store

app = typer.Typer()

BATCH = 500  # imported in one transaction, so that a running service gets its turns
SHOWN_FAULTS = 10


@app.command()
def log(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing what comes.")] = False,
    tail: Annotated[int, typer.Option("--tail", "-n", min=0, max=10**9, help="How many entries to start with.")] = 200,
) -> None:
    """Print the team's traffic, as chat.log shows it."""

    async def go_on(cursor: logview.Cursor) -> None:
        async with Store(database) as store:
            watch = store.watch(db.messages, db.events)
            while True:
                entries, cursor = await store.read(logview.after, project, cursor, echo=True)
                _print(settings, entries)
                if not entries:
                    await watch.wait()

    with home.opened() as (settings, database), suppress(KeyboardInterrupt):
        project = settings.project
        entries, end = database.read(logview.latest, project, tail)
        _print(settings, entries)
        if follow:
            asyncio.run(go_on(end))


def _print(settings: Settings, entries: list[log_format.Entry]) -> None:
    for entry in entries:
        sys.stdout.write(log_format.written(entry.redacted(settings.redact), joined=settings.config.bridge.one_line))
    sys.stdout.flush()


@app.command("import")
def import_history(files: Annotated[list[Path], typer.Argument(help="chat.log, inbox.jsonl or outbox.jsonl.")]) -> None:
    """Read old logs as history. Nothing in them runs, and importing one again adds nothing."""
    skipped = 0
    with home.opened() as (settings, database):
        project = database.write(home.place, settings).project
        for path in files:
            found = list(importing.read(path))
            faults = [one for one in found if isinstance(one, str)]
            entries = [(one[0], one[1].redacted(settings.redact)) for one in found if isinstance(one, tuple)]
            batches = (entries[at : at + BATCH] for at in range(0, len(entries), BATCH))
            new = sum(database.write(importing.add, project, batch) for batch in batches)
            typer.echo(f"{path.name}: {new} imported, {len(entries) - new} known already, {len(faults)} unreadable.")
            for fault in faults[:SHOWN_FAULTS]:
                typer.echo(f"{path.name}: skipped {one_line(settings.redact(fault))}.", err=True)
            skipped += len(faults)
    raise typer.Exit(1 if skipped else 0)
