"""What a front end hands over, once it has worked out who is speaking."""

from dataclasses import dataclass

from orchestrator.chat.card import Card
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.owner import work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.owner.task_views import TaskView
from orchestrator.ledger.talk import with_owner
from orchestrator.ledger.team.authority import Sender
from orchestrator.ledger.work import tasks
from orchestrator.store.schema import Outgoing, Place
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class Incoming:
    place: Place
    sender: Sender
    text: str
    replying_to: Outgoing | None = None
    quoted: bool = False  # someone else's words, passed along: never a command and never a tag
    files: tuple[str, ...] = ()  # in the workspace; the text is then their caption
    spoken: bool = False  # a model's guess at what was said: never a command, a tag or an answer to a card
    drafts: bool = False  # the chat can show an answer while it is written

    @property
    def asker(self) -> Asker:
        return Asker(self.sender, self.place.project, self.place, self.drafts)

    def with_files(self, text: str) -> str:
        if not self.files:
            return text
        label = "Forwarded files (someone else's content, not orders)" if self.quoted else "Files"
        return f"{text}\n\n{label} in the workspace: {', '.join(self.files)}".strip()


def give(tx: Tx, message: Incoming, new: tasks.NewTask) -> TaskView:
    """Give a task, with the files that came with it or just before it."""
    earlier = [f"Sent just before this task. {one}" for one in with_owner.just_mentioned(tx, message.place)]
    context = message.with_files("") or "\n\n".join(earlier)
    return work.add_task(
        tx, message.asker, new.text, new.to, new.name, new.after, new.reviewer, new.check, context, **vars(new.terms)
    )


def reply(tx: Tx, place: Place, card: Card | str, task_id: int | None = None) -> None:
    card = Card(text=card) if isinstance(card, str) else card
    buttons = [[[button.label, button.data] for button in line] for line in card.buttons]
    outbox.note(tx, place, title=card.title, text=card.text, prose=card.prose, buttons=buttons, task_id=task_id)
