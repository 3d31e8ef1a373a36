"""Switches and preferences."""

from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import control, work
from orchestrator.ledger.owner.credentials import sign_in
from orchestrator.ledger.team import days
from orchestrator.ledger.upkeep import switches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import as_name
from orchestrator.store import schema as db
from orchestrator.store.states import Mode
from orchestrator.store.tx import Tx

SHOWN = {
    "low": "results, alerts, money and one card for each job",
    "normal": "also handoffs, debates and cards for subtasks",
    "all": "every block and retry, and everything that the agents say to each other",
}

group = Group("Control")


@group.command("/pause", "Start no model call, tool or payment")
def _pause(tx: Tx, message: Incoming, text: str) -> str:
    return control.pause(tx, message.asker, *_which(tx, message, text, Mode.PAUSED))


@group.command("/readonly", "Allow only reading and answering")
def _readonly(tx: Tx, message: Incoming, text: str) -> str:
    return control.read_only(tx, message.asker, *_which(tx, message, text, Mode.READONLY))


@group.command("/resume", "Go on after either")
def _resume(tx: Tx, message: Incoming, text: str) -> str:
    return control.resume(tx, message.asker, *_which(tx, message, text, Mode.NORMAL))


def _which(tx: Tx, message: Incoming, text: str, mode: Mode) -> tuple[str, str]:
    """Read `[project] [reason]`. "/pause now!" still pauses, but a misspelt name never resumes another project."""
    (word, rest), here, names = first_word(text), message.place.project, [one.name for one in db.projects.all(tx)]
    if as_name(word) in ("all", *names) or (word and len(names) > 1 and switches.is_looser(tx, here, mode)):
        return as_name(word), rest
    return here, text


@group.command("/project [name]", "With several teams: list them, or give this chat or topic to one")
def _project(tx: Tx, message: Incoming, text: str) -> Card | str:
    if text:
        control.bind_project(tx, message.asker, name := as_name(text))
        return f"This {'topic' if message.place.topic else 'chat'} now belongs to the project {name}."
    lines = [
        f"{one.name}{' (here)' if one.name == message.place.project else ''}: {switches.describe(tx, one.name)}"
        for one in control.list_projects(tx, message.asker)
    ]
    return Card("Projects", "\n".join(lines))


@group.command("/board [signout]", "Get a link to the web board, or sign everyone out of it")
def _board(tx: Tx, message: Incoming, text: str) -> str:
    """Only sign out. A front end that has private chats sends the link itself, before the command gets here."""
    if "".join(filter(str.isalpha, text.lower())) in ("signout", "logout"):
        return sign_in.end_board_sessions(tx, message.asker)
    raise CrewlineError(
        "For a link, send /board by itself in Telegram, or run `crewline board`. /board signout ends every session."
    )


@group.command("/new", "Start the conversation here afresh")
def _new(tx: Tx, message: Incoming, _: str) -> str:
    work.new_conversation(tx, message.asker)
    return "The conversation starts afresh. Tasks and notes are kept."


@group.command("/verbose [low|normal|all]", "How much of the agents' work is shown")
def _verbose(tx: Tx, message: Incoming, text: str) -> str:
    now = control.set_verbosity(tx, message.asker, text) if text else control.show_preferences(tx, message.asker)
    return f"Verbosity is {now.verbosity}: {SHOWN[now.verbosity]}."


@group.command("/quiet [22:00-07:00|off]", "Hours in which nothing makes a sound")
def _quiet(tx: Tx, message: Incoming, text: str) -> str:
    now = control.set_quiet_hours(tx, message.asker, text) if text else control.show_preferences(tx, message.asker)
    if hours := now.quiet_hours:
        return f"From {hours[0]:%H:%M} to {hours[1]:%H:%M} ({now.timezone}) messages arrive without a sound."
    return "There are no quiet hours. Set them with, for example, /quiet 22:00-07:00"


@group.command("/timezone [zone]", "Show or change the time zone")
def _timezone(tx: Tx, message: Incoming, text: str) -> str:
    now = control.set_timezone(tx, message.asker, text) if text else control.show_preferences(tx, message.asker)
    return f"The time zone is {now.timezone}, where it is now {tx.now.astimezone(days.zone(tx)):%a %H:%M}."
