"""The agents' models and memory."""

from orchestrator.agents.providers.connect import search_fault
from orchestrator.chat import pages
from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger import memory, roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.config import model_id
from orchestrator.store.tx import Tx

group = Group("Team")


@group.command("/model [agent model]", "Show the models, or change one; “default” undoes that")
def _model(tx: Tx, message: Incoming, text: str) -> Card | str:
    project = message.place.project
    name, wanted = first_word(text)
    if not wanted:
        team = [roster.named(tx, project, name)] if name else roster.team(tx, project)
        return Card(
            "Models",
            "\n".join(f"{one.name}: {roster.config_of(tx, project, one.name).model or one.kind}" for one in team),
        )
    message.sender.require_owner()
    agent = roster.named(tx, project, name)
    try:
        if len(wanted.split()) > 1:
            raise ValueError("is one word, such as anthropic:claude-opus-5-5")
        model = None if wanted.lower() == "default" else model_id(wanted, tx.config.agents[agent.name].base_url)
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
    message.sender.require_owner()
    return f"Deleted: {one_line(memory.forget(tx, message.place, text).text)}"
