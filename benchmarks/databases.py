"""Empty databases that wait for the disk at every commit."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import sqlalchemy as sa

from orchestrator.store.database import Database
from tests.servers.postgres import Postgres, find_binaries

# The test server turns the first two off and has less memory. These are Postgres's own defaults.
SETTINGS = {"fsync": "on", "full_page_writes": "on", "synchronous_commit": "on", "shared_buffers": "128MB"}
DISTANCE = 0.02  # seconds for a round trip to a hosted database


@dataclass(frozen=True)
class Databases:
    folder: Path
    postgres: Postgres | None

    def new(self, kind: str) -> str:
        if self.postgres and kind == "Postgres":
            return self.postgres.create_database()
        return f"sqlite:///{self.new_folder()}/bench.db"

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def scrubbed(self) -> dict[str, str]:
        """An environment with a new home, and none of this machine's keys."""
        return {"PATH": os.defpath, "LANG": "C.UTF-8", "HOME": str(self.new_folder())}

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("SQLite", "Postgres") if self.postgres else ("SQLite",)


@contextmanager
def durable() -> Iterator[Databases]:
    with tempfile.TemporaryDirectory(prefix="crewline-bench-") as folder:
        if (binaries := find_binaries()) is None:
            yield Databases(Path(folder), None)
            return
        with Postgres(binaries) as server:
            _make_durable(server)
            yield Databases(Path(folder), server)


def analyse(database: Database) -> None:
    if database.backend.shared:  # as autovacuum would have by then
        database.write(lambda tx: tx.execute(sa.text("ANALYZE")))


def _make_durable(server: Postgres) -> None:
    with psycopg.connect(url := server.create_database(), autocommit=True) as connection:
        for name, value in SETTINGS.items():
            connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
    server.restart()
    with psycopg.connect(url) as connection:
        if (found := {name: connection.execute(f"SHOW {name}").fetchall()[0][0] for name in SETTINGS}) != SETTINGS:
            raise RuntimeError(f"Postgres did not take the benchmark's settings: {found}")
