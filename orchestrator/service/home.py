"""Opens CREWLINE_HOME for a command: its settings, its database, and who is at the keyboard."""

import getpass
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from orchestrator.ledger.team import places, projects, roster, tokens
from orchestrator.ledger.team.authority import TOKEN_HOLDER, Rank, Sender
from orchestrator.ledger.upkeep import switches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT
from orchestrator.settings.load import Settings, load
from orchestrator.settings.sources import make_home
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.schema import Place
from orchestrator.store.tx import Tx

OWNER_TOKEN = "CREWLINE_OWNER_TOKEN"
SERVICE = "service"  # a one-at-a-time role


@contextmanager
def opened(settings: Settings | None = None) -> Iterator[tuple[Settings, Database]]:
    settings = settings or load()
    make_home(settings.home, settings.of(DEFAULT_PROJECT).workspace)
    with closing(Database(settings.database_url, settings.config)) as database:
        if settings.project != DEFAULT_PROJECT:
            database.write(switches.add_configured)
            database.read(projects.known, settings.project)
        yield settings, database


def location(settings: Settings) -> str:
    """What tells this home from those of other machines."""
    return f"{socket.gethostname()}:{settings.home.resolve()}"


def enrol(tx: Tx, settings: Settings) -> None:
    """Give the configured projects and agents their rows, even if the service has never run."""
    switches.add_configured(tx)
    for project in db.projects.all(tx):
        # This shell may lack the variables that name the service's agents, so those never replace a known team.
        if settings.agents_from_file or not any(agent.configured for agent in roster.team(tx, project.name)):
            roster.enrol(tx, project.name)


def place(tx: Tx, settings: Settings) -> Place:
    """Where a command's work is reported."""
    enrol(tx, settings)
    return places.home(tx, settings.project)


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def sender(database: Database) -> Sender:
    return database.read(sender_in)


def sender_in(tx: Tx) -> Sender:
    """Who runs this command: an owner at a terminal or with the owner token, or a script, which decides nothing."""
    # Not from .env, or every program that runs `crewline` would be the owner.
    if token := os.environ.get(OWNER_TOKEN, "").strip():
        if not tokens.is_owner_token(tx, token):
            raise CrewlineError(f"{OWNER_TOKEN} is not the current owner token. `crewline token` makes a new one.")
        return TOKEN_HOLDER
    if not at_terminal():
        return Sender("a script", Rank.SCRIPT)
    with suppress(KeyError, OSError):
        return Sender(f"{getpass.getuser()} (terminal)", Rank.OWNER)
    return Sender("the terminal", Rank.OWNER)
