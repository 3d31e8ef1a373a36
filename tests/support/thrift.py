"""Work that a process does once in real life, and that tests would otherwise repeat for each database and client."""

import gc
import os
import ssl
import sys
from functools import cache, partial, wraps

import httpcore2
from jinja2 import BytecodeCache
from sqlalchemy import event, inspect
from sqlalchemy.util import LRUCache

from orchestrator.board import drawing
from orchestrator.store import migrate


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


def _certificates(make):
    """Every client would otherwise read all the trusted certificates anew."""
    made = cache(lambda *_variables, **options: make(**options))
    return lambda **options: made(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"), **options)


class Templates(BytecodeCache):
    """Each service compiles the board's templates. Jinja checks that what it is given here is for the same source."""

    def __init__(self):
        self._compiled = {}

    def load_bytecode(self, bucket):
        bucket.bytecode_from_string(self._compiled.get(bucket.key, b""))

    def dump_bytecode(self, bucket):
        self._compiled[bucket.key] = bucket.bytecode_to_string()


def _replaying(upgrade):
    """Alembic migrates the first empty database of each kind. Later ones get the statements that it sent."""
    recorded = {}

    @wraps(upgrade)
    def replay(connection):
        if inspect(connection).get_table_names():
            return upgrade(connection)
        if (kind := connection.dialect.name) not in recorded:
            sent = []

            def record(_connection, _cursor, statement, parameters, *_):
                sent.append((statement, parameters))

            event.listen(connection, "before_cursor_execute", record)
            upgrade(connection)
            recorded[kind] = list(sent)
        else:
            for statement in recorded[kind]:
                connection.exec_driver_sql(*statement)
        return None

    return replay


def share_work():
    """Keep what would come out the same each time. A process that is neither a test nor a fork has none of this."""
    ssl.create_default_context = cache(ssl.create_default_context)
    httpcore2.default_ssl_context = _certificates(httpcore2.default_ssl_context)
    migrate.upgrade = _replaying(migrate.upgrade)
    drawing.Environment = partial(drawing.Environment, bytecode_cache=Templates())


_modules_frozen = 0


def freeze_libraries():
    """What a large import made is never garbage, so the collector need not look at it again."""
    global _modules_frozen
    if len(sys.modules) > _modules_frozen + 100:
        _modules_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
