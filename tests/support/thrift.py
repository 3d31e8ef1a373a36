"""Work that a process does once in real life, and that tests would otherwise repeat for each database and client."""

import gc
import os
import ssl
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from sqlalchemy import event
from sqlalchemy.util import LRUCache

from orchestrator.settings.config import Config
from orchestrator.store.database import Database


class Statements(LRUCache):
    """SQLAlchemy keeps compiled statements for each engine. This keeps them for each kind of database."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((key[0].name, *key[1:]), value)


STATEMENTS = Statements(3000)


def share_statements(database):
    database.backend.engine.update_execution_options(compiled_cache=STATEMENTS)


def skip_syncing(database):
    """Waiting for the disk guards only against a power cut. The cluster for the Postgres tests does not wait either."""
    if (engine := database.backend.engine).name == "sqlite":
        event.listen(engine, "checkout", lambda connection, *_: connection.execute("PRAGMA synchronous = OFF"))


def share_certificates():
    """Every HTTP client would otherwise read all the trusted certificates anew."""
    ssl.create_default_context = cache(ssl.create_default_context)


@cache
def _blank_database():
    with tempfile.TemporaryDirectory() as folder:
        Database(f"sqlite:///{folder}/blank.db", Config()).close()
        return Path(folder, "blank.db").read_bytes()


def skip_migrating(settings):
    """Give a home that has no database yet a copy of a migrated one. The link never replaces another process's."""
    file = settings.home / "crewline.db"
    if settings.database_url == f"sqlite:///{file}" and settings.home.is_dir() and not file.exists():
        with tempfile.NamedTemporaryFile(dir=settings.home) as copy, suppress(FileExistsError):
            copy.write(_blank_database())
            copy.flush()
            os.link(copy.name, file)


_modules_frozen = 0


def freeze_libraries():
    """What a large import made is never garbage, so the collector need not look at it again."""
    global _modules_frozen
    if len(sys.modules) > _modules_frozen + 100:
        _modules_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
