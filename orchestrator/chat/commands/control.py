"""Switches and preferences."""

import re
from datetime import time
from zoneinfo import available_timezones

from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.talk import with_owner
from orchestrator.ledger.team import days, places, preferences, projects
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.team.preferences import Verbosity
from orchestrator.ledger.upkeep import switches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import as_name
from orchestrator.protocol.times import parse_clock
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store.states import Mode
from orchestrator.store.tx import Tx

SHOWN = {
    "low": "results, alerts, money and one card for each job",
    "normal": "also retries, handoffs, debates and cards for subtasks",
    "all": "everything that the agents say to each other",
}

group = Group("Control")


@group.command("/pause", "Start no model call, tool or payment")
def _pause(tx: Tx, message: Incoming, text: str) -> str:
    return _switch(tx, message, text, Mode.PAUSED)


@group.command("/readonly", "Allow only reading and answering")
def _readonly(tx: Tx, message: Incoming, text: str) -> str:
    return _switch(tx, message, text, Mode.READONLY)


@group.command("/resume", "Go on after either")
def _resume(tx: Tx, message: Incoming, text: str) -> str:
    return _switch(tx, message, text, Mode.NORMAL)


def _switch(tx: Tx, message: Incoming, text: str, mode: Mode) -> str:
    """Words that name no project are the reason, so that "/pause now!" still pauses."""
    word, rest = first_word(text)
    named = (word := as_name(word)) == "all" or word in [one.name for one in db.projects.all(tx)]
    project = (None if word == "all" else word) if named else message.place.project
    if switches.is_looser(tx, project, mode):
        message.sender.require(Rank.OWNER)
        if word and not named and db.projects.count(tx) > 1:
            projects.known(tx, word)
    return switches.command(tx, project, mode, message.sender.name, rest if named else text, tell=False)


@group.command("/project [name]", "With several teams: list them, or give this chat or topic to one")
def _project(tx: Tx, message: Incoming, text: str) -> Card | str:
    if not text:
        lines = [
            f"{one.name}{' (here)' * (one.name == message.place.project)}: {switches.describe(tx, one.name)}"
            for one in db.projects.all(tx)
        ]
        return Card("Projects", "\n".join(lines))
    message.sender.require(Rank.OWNER)
    places.bind(tx, name := as_name(text), message.place)
    return f"This {'topic' if message.place.topic else 'chat'} now belongs to the project {name}."


@group.command("/new", "Start the conversation here afresh")
def _new(tx: Tx, message: Incoming, _: str) -> str:
    with_owner.start_afresh(tx, message.place)
    return "The conversation starts afresh. Tasks and notes are kept."


@group.command("/verbose [low|normal|all]", "How much of the agents' work is shown")
def _verbose(tx: Tx, message: Incoming, text: str) -> str:
    if text:
        message.sender.require(Rank.OWNER)
        if (level := {"off": "low", "on": "all"}.get(text.lower(), text.lower())) not in SHOWN:
            raise CrewlineError("Choose /verbose low, /verbose normal or /verbose all.")
        preferences.set_verbosity(tx, message.place.project, Verbosity(level))
    now = preferences.verbosity(tx, message.place.project)
    return f"Verbosity is {now}: {SHOWN[now]}."


@group.command("/quiet [22:00-07:00|off]", "Hours in which nothing makes a sound")
def _quiet(tx: Tx, message: Incoming, text: str) -> str:
    if text:
        message.sender.require(Rank.OWNER)
        days.set_quiet_hours(tx, None if text.lower() == "off" else _hours(text))
    if hours := days.quiet_hours(tx):
        return f"From {hours[0]:%H:%M} to {hours[1]:%H:%M} ({days.zone(tx)}) messages arrive without a sound."
    return "There are no quiet hours. Set them with, for example, /quiet 22:00-07:00"


def _hours(text: str) -> tuple[time, time]:
    ends = re.split(r"\s*[-–—−]+\s*|\s+to\s+", text.lower())
    if len(ends) != 2 or (hours := (parse_clock(ends[0]), parse_clock(ends[1])))[0] == hours[1]:
        raise CrewlineError("Give two different times, as in: /quiet 22:00-07:00")
    return hours


@group.command("/timezone [zone]", "Show or change the time zone")
def _timezone(tx: Tx, message: Incoming, text: str) -> str:
    if text:
        message.sender.require(Rank.OWNER)
        known = {name.lower(): name for name in available_timezones()}
        cities = {name.rpartition("/")[2]: known[name] for name in sorted(known, key=len) if "/" in name}
        wanted = text.lower().replace(" ", "_")
        name = Config.model_validate({"timezone": known.get(wanted) or cities.get(wanted) or text}).timezone
        preferences.override(tx, "timezone", tx.config.timezone, name)
        schedules.follow_zone(tx)
    zone = days.zone(tx)
    return f"The time zone is {zone}, where it is now {tx.now.astimezone(zone):%a %H:%M}."
