"""Copies every table from one database to another, of either kind. Backups, restores and moves are all made of this."""

import hashlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.backends import Backend
from orchestrator.store.tx import Tx

TABLES = db.tasks.table.metadata.sorted_tables  # each after those that it refers to
ROWS_AT_ONCE = {"attachments": 1, "files": 1, "steps": 50}  # these can be large
USUALLY_AT_ONCE = 1000


def is_empty(tx: Tx) -> bool:
    """Whether the database is unused. Rows that merely opening it makes do not count."""
    return not any(table.count(tx) for table in (db.tasks, db.messages, db.schedules, db.tokens, db.notes))


def replace(source: Tx, source_backend: Backend, target: Tx, target_backend: Backend) -> int:
    """Make the target hold what the source holds, and read it back to be sure. Returns the number of rows."""
    sides = ((source_backend, source), (target_backend, target))
    for backend, tx in sides:
        backend.allow_pauses(tx.connection)
    for table in reversed(TABLES):
        target.execute(table.delete())
    total = 0
    for table in TABLES:
        written, read = hashlib.sha256(), hashlib.sha256()
        for rows in _pages(source, table):
            target.connection.execute(table.insert(), [row._asdict() for row in rows])
            written.update(repr(rows).encode(errors="backslashreplace"))
            total += len(rows)
        for rows in _pages(target, table):
            read.update(repr(rows).encode(errors="backslashreplace"))
        if read.digest() != written.digest():
            raise CrewlineError(f"The copy of the table {table.name} differs from its source, so nothing was changed.")
        highest = max(backend.counters(tx.connection, [table.name])[table.name] for backend, tx in sides)
        target_backend.set_counter(target.connection, table.name, highest)
    return total


def _pages(tx: Tx, table: sa.Table) -> Iterator[list[sa.Row[Any]]]:
    page, after = table.select().order_by(table.c.id).limit(ROWS_AT_ONCE.get(table.name, USUALLY_AT_ONCE)), 0
    while rows := list(tx.execute(page.where(table.c.id > after))):
        yield rows
        after = rows[-1].id
