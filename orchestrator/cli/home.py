"""Opens CREWLINE_HOME for a command: its settings, its database, and who is at the keyboard."""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orchestrator.chat.incoming import Sender
from orchestrator.ledger import tokens
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT, lower
from orchestrator.settings.load import Settings, load
from orchestrator.store.database import Database

OWNER_TOKEN = "CREWLINE_OWNER_TOKEN"


@contextmanager
def opened(settings: Settings | None = None) -> Iterator[tuple[Settings, Database]]:
    settings = settings or load()
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings.workspace.mkdir(exist_ok=True)
    except OSError as error:
        raise CrewlineError(f"{settings.home} cannot be made ({error.strerror}). Check CREWLINE_HOME.") from None
    database = Database(settings.database_url, settings.config)
    try:
        yield settings, database
    finally:
        database.close()


def project(settings: Settings) -> str:
    """The project that a command acts on."""
    return lower(settings.env.get("CREWLINE_PROJECT", DEFAULT_PROJECT))


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def sender(database: Database) -> Sender:
    """An owner at a terminal or with the owner token. A pipe may give work, but decides nothing."""
    # Not from .env, or every program that runs `crewline` would be the owner.
    if token := os.environ.get(OWNER_TOKEN, "").strip():
        if not database.read(tokens.is_owner_token, token):
            raise CrewlineError(f"{OWNER_TOKEN} is not the current owner token. `crewline token` makes a new one.")
        return Sender("the owner token", is_owner=True)
    if not at_terminal():
        return Sender("a script", is_owner=False)
    with suppress(KeyError, OSError):
        return Sender(f"{getpass.getuser()} (terminal)", is_owner=True)
    return Sender("the terminal", is_owner=True)
