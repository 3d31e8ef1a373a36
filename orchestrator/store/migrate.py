"""Brings the schema up to date. Alembic is loaded only when there is something to do."""

from pathlib import Path

import sqlalchemy as sa

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.tx import Tx

HEAD = "0017"
MOVED = "moved-"  # before the version of a database that has been replaced by its copy

_IN_WHEEL = Path(__file__).with_name("migrations")
SCRIPTS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "migrations"


class Retired(CrewlineError):
    def __init__(self) -> None:
        super().__init__("This database was moved by `crewline db copy`. Set CREWLINE_DATABASE_URL to the new one.")


def is_current(connection: sa.Connection) -> bool:
    try:
        return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == HEAD
    except (sa.exc.OperationalError, sa.exc.ProgrammingError):  # a new database has no such table
        return False
    finally:
        connection.rollback()


def upgrade(connection: sa.Connection) -> None:
    """Migrate inside the caller's write transaction, so that simultaneous starts take turns."""
    from alembic import command, config, util

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    try:
        command.upgrade(alembic, "head")
    except util.CommandError as error:
        if MOVED in str(error):
            raise Retired from None
        raise CrewlineError(f"This database is from a newer Crewline ({error}). Upgrade Crewline.") from None


def retire(connection: sa.Connection) -> None:
    """Two copies that both run would each make every payment."""
    connection.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{MOVED}{HEAD}'")


def refuse_if_retired(tx: Tx) -> None:
    """For a process that may have opened the database before that, such as an agent's `crewline mcp`."""
    if tx.connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one().startswith(MOVED):
        raise Retired
