"""A worker applies the rules from its own crewline.toml, so it may work only while those are the service's."""

import hashlib
import json
from typing import Any

from orchestrator.ledger import preferences, tiers
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.tx import Tx

RULES = "rules"
SHARED = ("timezone", "agents", "projects", "tasks", "money", "approvals", "budget", "tools", "schedules", "workspace")
A_MACHINES_OWN = ("command", "base_url", "api_key_env", "env")  # of an agent, and of [money]


def publish(tx: Tx) -> None:
    preferences.keep(tx, RULES, _digests(tx))
    tiers.publish_limits(tx)


def require_same_rules(tx: Tx) -> None:
    if (theirs := preferences.recall(tx, RULES, None)) is None:
        raise CrewlineError("No service has run on this database yet. Start `crewline run` first.")
    if differing := [name for name, digest in _digests(tx).items() if theirs.get(name) != digest]:
        raise CrewlineError(
            f"This worker's settings differ from the service's in: {', '.join(differing)}. Copy its crewline.toml here."
        )


def _digests(tx: Tx) -> dict[str, str]:
    dump = tx.config.model_dump(mode="json", include=set(SHARED))
    dump["agents"] = {name: _without_paths(agent) for name, agent in dump["agents"].items()}
    dump["money"] = _without_paths(dump["money"])
    return {name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest() for name, part in dump.items()}


def _without_paths(section: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in section.items() if name not in A_MACHINES_OWN}
    return kept | {"command": bool(section["command"])}
