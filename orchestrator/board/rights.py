"""What the board offers to whom. It reads that from the table, and each operation checks again when it is used."""

from typing import Any

from orchestrator.ledger.owner import control
from orchestrator.ledger.owner.table import Asker, Operation
from orchestrator.ledger.team import projects
from orchestrator.ledger.team.authority import Sender
from orchestrator.protocol.names import DEFAULT_PROJECT, lower
from orchestrator.store.tx import Tx


def may(asker: Asker, operation: Operation[..., Any]) -> bool:
    return asker.sender.rank >= operation.least


def asker_in(tx: Tx, sender: Sender, project: str) -> Asker:
    """Who asks, in the project that the address names. Whoever may not list the projects has only the default one."""
    asker = Asker(sender, lower(project) or DEFAULT_PROJECT)
    if asker.project != DEFAULT_PROJECT:
        control.list_projects.check(asker)
        projects.known(tx, asker.project)
    return asker
