"""Projects, and the mode that each is in."""

from orchestrator.ledger.team import state
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT as DEFAULT_PROJECT
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Project
from orchestrator.store.states import Mode
from orchestrator.store.tx import Tx

CONSTITUTION = state.text("constitution")  # by project: the rules that all sites of its network share


def project(tx: Tx, name: str = DEFAULT_PROJECT) -> Project:
    return db.projects.first(tx, db.projects.c.name == name) or db.projects.add(tx, Project(name=name))


def known(tx: Tx, name: str) -> str:
    """Check that a project exists. Naming one never makes it."""
    if name == DEFAULT_PROJECT or db.projects.first(tx, db.projects.c.name == name):
        return name
    raise CrewlineError(f'There is no project "{one_line(name, 64)}". `crewline project list` and /project show them.')


def is_paused(tx: Tx, name: str) -> bool:
    return project(tx, name).mode is Mode.PAUSED


def is_normal(tx: Tx, name: str) -> bool:
    return project(tx, name).mode is Mode.NORMAL


def is_read_only(tx: Tx, name: str) -> bool:
    return project(tx, name).mode is Mode.READONLY


def require_writable(tx: Tx, name: str, what: str) -> None:
    if is_read_only(tx, name):
        raise CrewlineError(f"Crewline is read-only, so {what}. An owner ends that with /resume.")
