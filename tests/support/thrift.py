"""Work that a process does once in real life, and that tests would otherwise repeat for each database and client."""

import gc
import sys

from sqlalchemy.util import LRUCache


class Statements(LRUCache):
    """SQLAlchemy keeps compiled statements for each engine. This keeps them for each kind of database."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((key[0].name, *key[1:]), value)


STATEMENTS = Statements(3000)


def share_statements(database):
    database.backend.engine.update_execution_options(compiled_cache=STATEMENTS)


_modules_frozen = 0


def freeze_libraries():
    """What a large import made is never garbage, so the collector need not look at it again."""
    global _modules_frozen
    if len(sys.modules) > _modules_frozen + 100:
        _modules_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
