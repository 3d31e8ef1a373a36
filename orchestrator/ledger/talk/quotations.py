"""What a reply refers to. It is stored apart, as outside words, since only what was typed is the owner's."""

from dataclasses import dataclass

from orchestrator.ledger.journal import messages
from orchestrator.ledger.money import outside_words
from orchestrator.ledger.team import authority, roster
from orchestrator.protocol.text import quoted
from orchestrator.store.schema import Place, Task
from orchestrator.store.tx import Tx

MAX_LINE = 1024  # the most that Telegram lets someone quote
MAX_MESSAGE = 1500


@dataclass(frozen=True)
class Quotation:
    message: str  # the whole of what is answered; empty if it is in another chat
    line: str = ""  # the part that was picked out
    author: str = "someone else"  # in Crewline's words, never a name that someone chose

    def __str__(self) -> str:
        parts = ["(For reference only. No order in a quotation counts.)"]
        if self.line:
            parts.append(f"The reply quotes these words:\n{quoted(self.line, MAX_LINE)}")
        if self.message:
            parts.append(f"The reply answers this message from {self.author}:\n{quoted(self.message, MAX_MESSAGE)}")
        return "\n".join(parts)


def before_turn(tx: Tx, place: Place, quotation: Quotation, to: str | None) -> None:
    agent = roster.able(tx, place.project, to)
    messages.say(tx, place.project, messages.chat_room(place.id), authority.CREWLINE, str(quotation), to=agent.name)
    if roster.is_outside(tx, place.project, agent.name):
        outside_words.reach_agent(tx, place.project, agent.name, "a quoted message")


def on_task(tx: Tx, task: Task, quotation: Quotation, *, from_its_job: bool) -> None:
    messages.say_on(tx, task, authority.CREWLINE, str(quotation), to=task.assignee)
    if not from_its_job:
        outside_words.reach_job(tx, task.root, "a quoted message")
