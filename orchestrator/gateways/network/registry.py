"""registry/agent-registry.json, and the changes that can be made to it. Fields that we do not know are kept."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.system.git import GitFault

FILE = "registry/agent-registry.json"
REGISTER, HEARTBEAT, SNAPSHOT = "REGISTER", "HEARTBEAT", "REGISTRY_SNAPSHOT"
OFFLINE, REMOVE = "ADMIN_OFFLINE", "ADMIN_REMOVE"
CHANGES = (REGISTER, HEARTBEAT, SNAPSHOT, OFFLINE, REMOVE)

Registry = dict[str, Any]


@dataclass(frozen=True)
class Change:
    type: str
    fields: dict[str, str]  # with agent_id, for all but a snapshot
    at: str
    msg_id: str


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def read(text: str | None) -> Registry:
    """Parse the registry. A damaged file is never replaced, since that would drop the other sites' agents."""
    try:
        found = json.loads(text or '{"version": 0, "updated_at": "", "agents": {}}')
        if not (isinstance(found["version"], int) and all(isinstance(one, dict) for one in found["agents"].values())):
            raise TypeError
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = "it needs version and agents"
        if isinstance(error, json.JSONDecodeError):
            cause = f"line {error.lineno}: {error.msg}"
        raise GitFault(f"{FILE} cannot be read ({cause}). Mend it in the repository.") from None
    return dict(found)


def written(registry: Registry) -> str:
    return json.dumps(registry, indent=2, ensure_ascii=False) + "\n"


def applied(registry: Registry, change: Change, *, ours: bool) -> Registry:
    """The registry after a change. Making the same change again gives the same registry."""
    agents, key = dict(registry["agents"]), change.fields["agent_id"]
    known = agents.get(key)
    if change.type == REGISTER:
        if known and not ours and str(known.get("discord_user_id", "")) not in ("", change.fields["discord_user_id"]):
            raise CrewlineError(f'The id "{key}" is another site\'s agent. Choose another, or have that one removed.')
        agents[key] = {**(known or {}), **change.fields, "status": "online", "last_seen": change.at}
        agents[key].pop("offline_reason", None)
    elif known is None:
        cure = "`crewline network snapshot` lists them."
        raise CrewlineError(f'There is no agent "{one_line(key, 64)}" in the registry. {cure}')
    elif change.type == REMOVE:
        del agents[key]
    elif change.type == OFFLINE:
        agents[key] = {**known, "status": "offline", "offline_reason": change.fields["reason"]}
    elif known.get("offline_reason"):
        raise CrewlineError(f"An administrator took {key} offline. To bring it back, register it again.")
    else:
        agents[key] = {**known, "status": change.fields["status"], "last_seen": change.at}
    if agents == registry["agents"]:
        return registry
    return {**registry, "version": registry["version"] + 1, "updated_at": change.at, "agents": agents}


def announcement(registry: Registry, change: Change) -> dict[str, Any]:
    agents = registry["agents"]
    payload = agents.get(change.fields.get("agent_id")) if change.type == REGISTER else change.fields
    if change.type == SNAPSHOT:
        payload = {**registry, "agents": list(agents.values())}
    return {"v": 1, "msg_id": change.msg_id, "type": change.type, "ts": change.at, "payload": payload}
