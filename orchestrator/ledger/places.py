"""Projects, and the chats and topics that they talk in."""

from orchestrator.ledger import preferences
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Project
from orchestrator.store.states import Mode
from orchestrator.store.tx import Tx

DEFAULT_PROJECT = "default"


def project(tx: Tx, name: str = DEFAULT_PROJECT) -> Project:
    return db.projects.first(tx, db.projects.c.name == name) or db.projects.add(tx, Project(name=name))


def is_paused(tx: Tx, name: str) -> bool:
    return project(tx, name).mode is Mode.PAUSED


def place(tx: Tx, frontend: str = "", chat: str = "", topic: str = "") -> Place:
    """The place at this address, made on first use. With no address it is the home chat."""
    c = db.places.c
    return db.places.first(tx, c.frontend == frontend, c.chat == chat, c.topic == topic) or db.places.add(
        tx, Place(project=project(tx).name, frontend=frontend, chat=chat, topic=topic)
    )


def move_chat(tx: Tx, frontend: str, old: str, new: str) -> None:
    """A chat has a new id. Its history, schedules and queued messages follow, since they all point at its places."""
    c = db.places.c
    # A place that already exists under the new id stays as it is, and the old one is reached through `current_chat`.
    taken = [place.topic for place in db.places.all(tx, c.frontend == frontend, c.chat == new)]
    db.places.update_all(tx, c.frontend == frontend, c.chat == old, c.topic.not_in(taken), chat=new)
    preferences.put(tx, f"moved:{frontend}:{old}", new)


def current_chat(tx: Tx, frontend: str, chat: str) -> str:
    return preferences.get(tx, f"moved:{frontend}:{chat}") or chat
