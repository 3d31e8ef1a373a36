"""What a front end hands over, once it has worked out who is speaking."""

from dataclasses import dataclass

from orchestrator.chat.card import Card
from orchestrator.ledger import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Outgoing, Place, Task
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class Sender:
    """Someone who may give work. Authority comes from the channel, never from a name."""

    name: str  # for cards and the audit trail
    is_owner: bool

    def require_owner(self) -> None:
        if not self.is_owner:
            raise CrewlineError("Only an owner can decide that: in the chat, at a terminal or with the owner token.")


@dataclass(frozen=True)
class Incoming:
    place: Place
    sender: Sender
    text: str
    replying_to: Outgoing | None = None
    quoted: bool = False  # someone else's words, passed along: never a command and never a tag


def give(tx: Tx, message: Incoming, order: tasks.Order) -> Task:
    if order.check:  # it runs with no approval
        message.sender.require_owner()
    return tasks.create(tx, message.place, order)


def reply(tx: Tx, place: Place, card: Card | str, task_id: int | None = None) -> None:
    card = Card(text=card) if isinstance(card, str) else card
    note = Outgoing(
        place_id=place.id,
        view=View.NOTE,
        priority=Priority.ANSWER,
        task_id=task_id,
        title=card.title,
        text=card.text,
        prose=card.prose,
        buttons=[[[button.label, button.data] for button in line] for line in card.buttons],
    )
    db.outbox.add(tx, note)
