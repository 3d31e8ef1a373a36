"""One transaction, with the time and the rules that it runs under."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, CursorResult, Executable

from orchestrator.store.session import Session

if TYPE_CHECKING:
    from orchestrator.settings.config import Config
    from orchestrator.settings.edits import Files


@dataclass
class Tx:
    session: Session
    now: datetime
    config: "Config"  # settings that are put here hold for the whole process, once this has committed
    touched: set[str] = field(default_factory=set)  # the tables written, so that their watchers can be woken
    files: "Files | None" = None  # behind the settings, in a process that follows them

    @property
    def connection(self) -> Connection:
        self.session.send()
        return self.session.connection

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> CursorResult[Any]:
        return self.connection.execute(statement, values)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo what the block wrote if it raises."""
        config = self.config
        try:
            with self.session.savepoint():
                yield
        except Exception:
            self.config = config
            raise
