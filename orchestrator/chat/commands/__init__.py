"""The slash commands."""

import re
from difflib import get_close_matches

from orchestrator.chat.card import Card
from orchestrator.chat.commands import control, money, repos, scheduling, settings, skills, team, work
from orchestrator.chat.incoming import Incoming, reply
from orchestrator.ledger.team import roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx

GROUPS = (
    work.group,
    money.group,
    scheduling.group,
    team.group,
    repos.group,
    skills.group,
    settings.group,
    control.group,
)


@control.group.command("/help", "This list")
def _help(tx: Tx, message: Incoming, _: str) -> Card:
    lines = [
        "Plain words go to the lead, or to the @agent that they start with.",
        "@agent [TASK:name] text gives a task a name of your choice.",
        f"Agents, lead first: {', '.join(agent.name for agent in roster.team(tx, message.place.project))}",
    ]
    for group in GROUPS:
        lines += ["", group.title, *(f"{command.usage} — {command.summary}" for command in group.commands.values())]
    return Card("Crewline", "\n".join(lines))


COMMANDS = {name: command for group in GROUPS for name, command in group.commands.items()}


def run(tx: Tx, message: Incoming) -> bool:
    """Run the message if it is a command."""
    found = re.fullmatch(r"/(\w+):?(?:\s+(.*))?", message.text.strip(), re.DOTALL)
    if found is None:
        return False
    name = "help" if found[1].lower() == "start" else found[1].lower()
    if name not in COMMANDS:
        guess = "".join(f" Did you mean /{guess}?" for guess in get_close_matches(name, COMMANDS, n=1))
        raise CrewlineError(f"There is no command /{one_line(name, 32)}.{guess} /help lists them.")
    if answer := COMMANDS[name].handler(tx, message, found[2] or ""):
        reply(tx, message.place, answer)
    return True
