"""The roster, and the agents' models and memory."""

from orchestrator.chat.card import Card
from orchestrator.chat.cards import pages, team_card
from orchestrator.chat.commands.base import Group, first_word
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import control, team
from orchestrator.ledger.team import roster
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx

group = Group("Team")


@group.command("/agents", "Each agent's role, model, status, task and last sign of life")
def _agents(tx: Tx, message: Incoming, _: str) -> Card:
    return team_card.card(team.list_agents(tx, message.asker), tx.now)


@group.command("/lead agent", "Appoint the lead")
def _lead(tx: Tx, message: Incoming, text: str) -> None:
    team.appoint_lead(tx, message.asker, first_word(text)[0])


@group.command("/offline agent [reason]", "Move an agent's tasks on, and give it no more")
def _offline(tx: Tx, message: Incoming, text: str) -> None:
    team.take_offline(tx, message.asker, *first_word(text))


@group.command("/online agent", "Undo that")
def _online(tx: Tx, message: Incoming, text: str) -> None:
    team.bring_online(tx, message.asker, first_word(text)[0])


@group.command("/remove agent [reason]", "Take an outside agent off the team")
def _remove(tx: Tx, message: Incoming, text: str) -> None:
    team.remove_agent(tx, message.asker, *first_word(text))


@group.command("/model [agent model]", "Show the models, or change one; “default” undoes that")
def _model(tx: Tx, message: Incoming, text: str) -> Card | str:
    name, wanted = first_word(text)
    if wanted:
        agent = team.set_model(tx, message.asker, name, wanted)
        return f"{agent.name} now runs on {agent.model}, from its next step."
    control.show_preferences.check(message.asker)
    only = roster.named(tx, message.place.project, name).name if name else None
    shown = (one for one in team.list_agents(tx, message.asker) if one.status != "left" and only in (None, one.name))
    return Card("Models", "\n".join(f"{one.name}: {one.model}" for one in shown))


@group.command("/notes", "The agents' notes and decisions")
def _notes(tx: Tx, message: Incoming, _: str) -> None:
    pages.show(tx, message.asker, "Notes")


@group.command("/forget number", "Delete a note or a decision")
def _forget(tx: Tx, message: Incoming, text: str) -> str:
    return f"Deleted: {one_line(team.delete_note(tx, message.asker, text).text)}"
