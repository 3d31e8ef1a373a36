"""The roster, and the agents' models and memory."""

from orchestrator.agents.providers.connect import search_fault
from orchestrator.chat.card import Card
from orchestrator.chat.cards import pages, team_card
from orchestrator.chat.commands.base import Group, first_word
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.journal import notes
from orchestrator.ledger.outside import presence
from orchestrator.ledger.team import roster
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.config import model_id
from orchestrator.store.schema import Agent
from orchestrator.store.tx import Tx

group = Group("Team")


@group.command("/agents", "Each agent's role, model, status, task and last sign of life")
def _agents(tx: Tx, message: Incoming, _: str) -> Card:
    return team_card.card(tx, message.place.project)


@group.command("/lead agent", "Appoint the lead")
def _lead(tx: Tx, message: Incoming, text: str) -> None:
    presence.appoint(tx, _managed(tx, message, text)[0], message.sender.name)


@group.command("/offline agent [reason]", "Move an agent's tasks on, and give it no more")
def _offline(tx: Tx, message: Incoming, text: str) -> None:
    agent, reason = _managed(tx, message, text)
    presence.take_offline(tx, agent, message.sender.name, reason)


@group.command("/online agent", "Undo that")
def _online(tx: Tx, message: Incoming, text: str) -> None:
    presence.bring_online(tx, _managed(tx, message, text)[0])


@group.command("/remove agent [reason]", "Take an outside agent off the team")
def _remove(tx: Tx, message: Incoming, text: str) -> None:
    agent, reason = _managed(tx, message, text)
    presence.remove(tx, agent, message.sender.name, reason)


def _managed(tx: Tx, message: Incoming, text: str) -> tuple[Agent, str]:
    message.sender.require(Rank.OWNER)
    name, rest = first_word(text)
    if not name:
        raise CrewlineError("Which agent? Put its name after the command. /agents lists them.")
    return roster.named(tx, message.place.project, name), rest


@group.command("/model [agent model]", "Show the models, or change one; “default” undoes that")
def _model(tx: Tx, message: Incoming, text: str) -> Card | str:
    project = message.place.project
    name, wanted = first_word(text)
    if not wanted:
        agents = [roster.named(tx, project, name)] if name else roster.team(tx, project)
        return Card("Models", "\n".join(f"{one.name}: {team_card.model_of(tx, one)}" for one in agents))
    message.sender.require(Rank.OWNER)
    agent = roster.named(tx, project, name)
    try:
        if len(wanted.split()) > 1:
            raise ValueError("is one word, such as anthropic:claude-opus-5-5")
        base_url = tx.config.agents[agent.name].base_url if agent.configured else None
        model = None if wanted.lower() == "default" else model_id(wanted, base_url)
    except ValueError as error:
        raise CrewlineError(f"The model {error}.") from None
    roster.choose_model(tx, agent, model)
    if fault := search_fault(roster.config_of(tx, project, agent.name)):
        raise CrewlineError(f"The model is unchanged. With that one, agents.{agent.name}.{fault}")
    return f"{agent.name} now runs on {roster.config_of(tx, project, agent.name).model}, from its next step."


@group.command("/notes", "The agents' notes and decisions")
def _notes(tx: Tx, message: Incoming, _: str) -> None:
    pages.show(tx, message.place, "Notes")


@group.command("/forget number", "Delete a note or a decision")
def _forget(tx: Tx, message: Incoming, text: str) -> str:
    message.sender.require(Rank.OWNER)
    return f"Deleted: {one_line(notes.forget(tx, message.place, text).text)}"
