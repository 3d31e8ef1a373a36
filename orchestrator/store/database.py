"""Opens the database and runs ledger operations on it, blocking. The service goes through `Store` instead."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store import migrate
from orchestrator.store.backends import Lock, backend_for, is_misconfigured
from orchestrator.store.session import Redo, Session, notice
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.config import Config
    from orchestrator.settings.edits import Files

P = ParamSpec("P")
T = TypeVar("T")

READERS_BYTES = 1_000_000  # which a connection may remember after a read; there are several, and most rest


class Away(CrewlineError):
    """The database does not answer, but may later. A service waits for it, and any other command says so."""


class Database:
    def __init__(self, url: str, config: "Config", clock: Callable[[], datetime] | None = None) -> None:
        """Connect and bring the schema up to date. A `clock` replaces the database's own."""
        self.backend, self.config, self._clock = backend_for(url), config, clock
        self.files: Files | None = None
        sa.event.listen(self.backend.engine, "before_cursor_execute", notice)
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
    def transaction(self, connection: sa.Connection, *, write: bool, patient: bool = False) -> Iterator[Tx]:
        """A `patient` transaction lets its writes wait for the commit, so its caller must be ready for `Redo`."""
        with connection.begin():
            session = Session.of(self.backend, connection)
            try:
                tx = self.at(session, session.begin(write=write, patient=patient))
                config = tx.config
                yield tx
                session.commit(announce=bool(tx.touched))
            except BaseException:
                session.abandon()
                raise
        if tx.config is not config:
            self.config = tx.config

    def at(self, session: Session, now: datetime) -> Tx:
        return Tx(session, self._clock() if self._clock else now, self.config, files=self.files)

    def write(self, operation: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.backend.engine.connect() as connection:
            with suppress(Redo), self.transaction(connection, write=True, patient=True) as tx:
                return operation(tx, *args, **kwargs)
            with self.transaction(connection, write=True) as tx:
                return operation(tx, *args, **kwargs)

    def read(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.backend.engine.connect() as connection, self.transaction(connection, write=False) as tx:
            answer = query(tx, *args, **kwargs)
            if tx.session.weight > READERS_BYTES:
                tx.session.forget()
            return answer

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
