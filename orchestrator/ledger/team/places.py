"""Chats and topics, and which project each belongs to."""

from orchestrator.ledger.team import preferences, projects, state
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT as DEFAULT_PROJECT
from orchestrator.store import schema as db
from orchestrator.store.schema import Place
from orchestrator.store.tx import Tx

MOVED_TO = state.text("moved")  # by front end and old chat
OUT_OF_REACH = state.Key[dict[str, str]]("out-of-reach", {})  # by project: the chat as it was bound, and the cause


def home(tx: Tx, name: str) -> Place:
    """Where a project's news goes when it was asked for in no chat."""
    known = db.places.first(tx, db.places.c.frontend == "", db.places.c.project == name)
    return known or db.places.add(tx, Place(project=projects.project(tx, name).name))


def place(tx: Tx, frontend: str = "", chat: str = "", topic: str = "", name: str = DEFAULT_PROJECT) -> Place:
    """A project's place at this address, made on first use. With no address it is the project's home."""
    if not frontend:
        return home(tx, name)
    c = db.places.c
    known = db.places.first(tx, c.frontend == frontend, c.chat == chat, c.topic == topic, c.project == name)
    return known or db.places.add(
        tx, Place(project=projects.project(tx, name).name, frontend=frontend, chat=chat, topic=topic)
    )


def bindings(tx: Tx) -> dict[str, tuple[str, str]]:
    """The chat and topic of each project that has its own. An empty chat is the home chat."""
    found = {}
    for one in db.projects.all(tx):
        chat, _, topic = preferences.setting(tx, f"bound:{one.name}", _configured_binding(tx, one.name)).partition(" ")
        if chat or topic:
            found[one.name] = chat, topic
    return found


def out_of_reach(tx: Tx, project: str) -> str | None:
    """Why a project's messages come to the home chat instead of its own, and the cure. A new binding ends that."""
    mark = OUT_OF_REACH.of(project).get(tx)
    if not mark or mark["chat"] != bindings(tx).get(project, ("", ""))[0]:
        return None
    return (
        f"Messages of {project} come here, as its chat {mark['chat']} cannot be reached ({mark['cause']}). "
        f"Correct projects.{project}.chat, or let the bot write there and send /status there."
    )


def set_out_of_reach(tx: Tx, project: str, cause: str | None) -> None:
    """Bring a project's messages home, or with None send them to its own chat again."""
    OUT_OF_REACH.of(project).put(tx, {"chat": bindings(tx)[project][0], "cause": cause} if cause else None)


def guests(tx: Tx, project: str) -> list[str]:
    """The other projects whose messages come to this one's chat. Only the default project has any."""
    if project != DEFAULT_PROJECT:
        return []
    others, bound = [one.name for one in db.projects.all(tx) if one.name != project], bindings(tx)
    return [name for name in others if name not in bound or out_of_reach(tx, name)]


def bind(tx: Tx, name: str, here: Place) -> None:
    """From now on this chat or topic is the project's. Binding the default project only frees it."""
    if not here.frontend:
        raise CrewlineError(
            "Only a chat or a topic can be bound. For the console, use: crewline --project NAME console"
        )
    leaves_a_project = here.project not in (projects.known(tx, name), DEFAULT_PROJECT)
    if leaves_a_project and bindings(tx).get(here.project, ("", ""))[1] == here.topic:
        preferences.override(tx, f"bound:{here.project}", _configured_binding(tx, here.project), " ")
    if name != DEFAULT_PROJECT:
        preferences.override(tx, f"bound:{name}", _configured_binding(tx, name), f"{here.chat} {here.topic}")


def _configured_binding(tx: Tx, name: str) -> str:
    config = tx.config.projects.get(name)
    return f"{config.chat or ''} {config.topic or ''}" if config else " "


def move_chat(tx: Tx, frontend: str, old: str, new: str) -> None:
    """Give a chat its new id. Its history, schedules and queued messages follow, as they point at its places."""
    c = db.places.c
    # A place that already exists under the new id stays as it is, and the old one is reached through `current_chat`.
    taken = [place.topic for place in db.places.all(tx, c.frontend == frontend, c.chat == new)]
    db.places.update_all(tx, c.frontend == frontend, c.chat == old, c.topic.not_in(taken), chat=new)
    MOVED_TO.of(frontend, old).put(tx, new)


def current_chat(tx: Tx, frontend: str, chat: str) -> str:
    return MOVED_TO.of(frontend, chat).get(tx) or chat
