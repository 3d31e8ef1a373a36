"""Runs migrations on the connection that Crewline passes in or, under `alembic`, on the configured database."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import Connection, TypeDecorator
from sqlalchemy.exc import OperationalError

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import load
from orchestrator.store import schema
from orchestrator.store.backends import backend_for
from orchestrator.store.database import cause


def plain_type(kind: str, item: Any, _: Any) -> str | Literal[False]:
    """Write our column types as the SQL types behind them, so that a migration never imports code that may change."""
    return f"sa.{item.impl_instance!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


def migrate(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=schema.tasks.table.metadata, render_item=plain_type)
    context.run_migrations()


def migrate_configured() -> None:
    settings = load()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    backend = backend_for(settings.database_url)
    try:
        with backend.engine.begin() as connection:
            backend.begin(connection, write=True)
            migrate(connection)
    finally:
        backend.engine.dispose()


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    try:
        migrate_configured()
    except CrewlineError as error:
        raise SystemExit(str(error)) from None
    except (OperationalError, OSError) as error:
        cure = "Check CREWLINE_DATABASE_URL and CREWLINE_HOME."
        raise SystemExit(f"The database cannot be migrated ({cause(error)}). {cure}") from None
