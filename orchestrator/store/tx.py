"""One transaction, with the time and the rules that it runs under."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, CursorResult, Executable

if TYPE_CHECKING:
    from orchestrator.settings.config import Config


@dataclass(frozen=True)
class Tx:
    connection: Connection
    now: datetime
    config: "Config"
    touched: set[str] = field(default_factory=set)  # the tables written, so that their watchers can be woken

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> CursorResult[Any]:
        return self.connection.execute(statement, values)
