"""One transaction, with the time and the rules that it runs under."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, CursorResult, Executable

from orchestrator.store.driver import Driver, Prepared

if TYPE_CHECKING:
    from orchestrator.settings.config import Config
    from orchestrator.settings.edits import Files


@dataclass
class Tx:
    connection: Connection
    now: datetime
    config: "Config"  # settings that are put here hold for the whole process, once this has committed
    touched: set[str] = field(default_factory=set)  # the tables written, so that their watchers can be woken
    files: "Files | None" = None  # behind the settings, in a process that follows them

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> CursorResult[Any]:
        return self.connection.execute(statement, values)

    @cached_property
    def driver(self) -> Driver:
        return Driver.of(self.connection)

    def fetch(self, statement: Prepared, values: tuple[Any, ...]) -> list[list[Any]]:
        rows = self.driver.run(self.connection, statement.sql, statement.parameters(values), fetch=True)
        return [statement.row(row) for row in rows]

    def insert(self, statement: Prepared, values: tuple[Any, ...]) -> int:
        """Add a row, and return its id."""
        if statement.returns:
            return int(self.fetch(statement, values)[0][0])
        self.change(statement, values)
        return self.driver.last_id

    def change(self, statement: Prepared, values: tuple[Any, ...]) -> int:
        return int(self.driver.run(self.connection, statement.sql, statement.parameters(values)))

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo what the block wrote if it raises."""
        self.driver.run(self.connection, "SAVEPOINT step")
        config = self.config
        try:
            yield
        except Exception:
            self.config = config
            self.driver.forget()
            if not self.connection.invalidated:
                self.driver.run(self.connection, "ROLLBACK TO SAVEPOINT step")
                self.driver.run(self.connection, "RELEASE SAVEPOINT step")
            raise
        self.driver.run(self.connection, "RELEASE SAVEPOINT step")
