"""A worker applies the rules from its own crewline.toml, so it may work only while those are the service's."""

import hashlib
import json
from typing import TYPE_CHECKING, Any

from orchestrator.ledger.team import state
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.config import Config

RULES = state.Key[dict[str, str] | None]("rules", None)
SHARED = ("timezone", "agents", "projects", "tasks", "money", "approvals", "budget", "tools", "schedules", "workspace")
A_MACHINES_OWN = ("command", "base_url", "api_key_env", "env")  # of an agent, and of [money]


def publish(tx: Tx) -> None:
    RULES.put(tx, digests(tx.config))


def require_same_rules(tx: Tx, ours: dict[str, str]) -> None:
    if fault := difference(tx, ours):
        raise CrewlineError(fault)


def difference(tx: Tx, ours: dict[str, str]) -> str:
    """Why a worker with these rules may not work, if it may not."""
    if (theirs := RULES.get(tx)) is None:
        return "No service has run on this database yet. Start `crewline run` first."
    if differing := ", ".join(name for name, digest in ours.items() if theirs.get(name) != digest):
        return f"This worker's settings differ from the service's in: {differing}. Copy its crewline.toml here."
    return ""


def digests(config: "Config") -> dict[str, str]:
    dump = config.model_dump(mode="json", include=set(SHARED))
    dump["agents"] = {name: _without_paths(agent) for name, agent in dump["agents"].items()}
    dump["money"] = _without_paths(dump["money"])
    return {name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest() for name, part in dump.items()}


def _without_paths(section: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in section.items() if name not in A_MACHINES_OWN}
    if "fallback" in kept:
        kept["fallback"] = [[other["model"], other["price"]] for other in kept["fallback"]]
    return kept | {"command": bool(section["command"])}
