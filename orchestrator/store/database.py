"""Opens the database and runs ledger operations on it, blocking. The service goes through `Store` instead."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store import driver, migrate
from orchestrator.store.backends import Lock, backend_for, is_misconfigured
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.config import Config
    from orchestrator.settings.edits import Files

P = ParamSpec("P")
T = TypeVar("T")


class Away(CrewlineError):
    """The database does not answer, but may later. A service waits for it, and any other command says so."""


class Database:
    def __init__(self, url: str, config: "Config", clock: Callable[[], datetime] | None = None) -> None:
        """Connect and bring the schema up to date. A `clock` replaces the database's own."""
        self.backend, self.config, self._clock = backend_for(url), config, clock
        self.files: Files | None = None
        sa.event.listen(self.backend.engine, "before_cursor_execute", driver.notice)
        try:
            self.backend.check()
            with self.backend.engine.connect() as connection:
                if not migrate.is_current(connection):
                    with self.transaction(connection, write=True):
                        migrate.upgrade(connection)
        except (sa.exc.DBAPIError, OSError) as error:
            self.close()
            kind = CrewlineError if is_misconfigured(error) else Away
            raise kind(
                f"The database cannot be opened ({cause(error)}). Check CREWLINE_DATABASE_URL and CREWLINE_HOME."
            ) from None
        except CrewlineError:
            self.close()
            raise

    @contextmanager
    def transaction(self, connection: sa.Connection, *, write: bool) -> Iterator[Tx]:
        with connection.begin():
            now = self.backend.begin(connection, write=write)
            tx = Tx(connection, self._clock() if self._clock else now, config := self.config, files=self.files)
            memory = tx.driver  # now, since a connection that has been lost gives none
            try:
                yield tx
            finally:
                memory.forget()
            if tx.touched:
                self.backend.announce(connection)
        if tx.config is not config:
            self.config = tx.config

    def write(self, operation: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.backend.engine.connect() as connection, self.transaction(connection, write=True) as tx:
            return operation(tx, *args, **kwargs)

    def read(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.backend.engine.connect() as connection, self.transaction(connection, write=False) as tx:
            return query(tx, *args, **kwargs)

    @contextmanager
    def role(self, name: str) -> Iterator[Lock | None]:
        """Hold a role that only one process may have; None if another has it."""
        with ExitStack() as held:
            yield self.backend.lock(name, held)

    def close(self) -> None:
        self.backend.engine.dispose()


def cause(error: BaseException) -> str:
    """The driver's own words, without the statement."""
    return one_line(str(getattr(error, "orig", error)).partition("\n")[0])
