"""Finds a `[projects.NAME]` whose name is probably misspelt, so that its limits hold for nobody."""

import logging

from orchestrator.ledger.journal import events
from orchestrator.ledger.team import roster
from orchestrator.protocol.names import DEFAULT_PROJECT, listed
from orchestrator.settings.fields import closest
from orchestrator.store import schema as db
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

log = logging.getLogger(__name__)


def warnings(tx: Tx) -> list[str]:
    """One for each such table. It is no error, since outside agents may yet join that project."""
    config, found = tx.config, []
    in_use = {DEFAULT_PROJECT, config.bridge.project, config.network.project}
    in_use |= {agent.project for agent in config.agents.values()}
    in_use |= {project.name for project in db.projects.all(tx) if roster.team(tx, project.name)}
    for name, table in config.projects.items():
        if name in in_use:
            continue
        fault = f"crewline.toml: no agent is in [projects.{name}], so its settings hold for nobody."
        if nearest := closest(name, in_use):
            found.append(f"{fault} Did you mean {nearest}?")
        elif table.model_fields_set - {"chat", "topic"}:
            found.append(f"{fault} The projects in use are {listed(sorted(in_use))}.")
    return found


def tell(tx: Tx) -> None:
    """Log them at every start, and say each once in the chat."""
    for warning in warnings(tx):
        log.warning("%s", warning)
        events.announce(tx, DEFAULT_PROJECT, EventKind.ERROR, "⚠️ A project has no agents", warning, once=warning)
