"""Which letter answers which. The folder's ids are not the ledger's, so each link between the two leaves a receipt."""

from dataclasses import asdict, dataclass

from orchestrator.gateways.folder.letters import Letter
from orchestrator.ledger.journal import receipts
from orchestrator.ledger.outside.presence import Caller
from orchestrator.store.schema import Agent, Message, Task
from orchestrator.store.tx import Tx

SOURCE = "folder"


@dataclass(frozen=True)
class Sent:
    type: str
    task_id: int
    fence: int | None


def note_sent(tx: Tx, to: Agent, letter: Letter, sent: Sent) -> None:
    if receipts.find(tx, SOURCE, key := f"sent:{to.project}:{to.name}:{letter.id}") is None:
        receipts.keep(tx, SOURCE, key, asdict(sent))


def answered_by(tx: Tx, caller: Caller, letter: Letter) -> Sent | None:
    """What a reply answers, by the id that it names or reuses. Only letters sent to the same agent can match."""
    number = letter.id if letter.reply_to is None else letter.reply_to
    found = receipts.find(tx, SOURCE, f"sent:{caller.project}:{caller.name}:{number}")
    return Sent(**found) if found else None


def note_request(tx: Tx, made: Task | Message, letter: Letter) -> None:
    receipts.keep(tx, SOURCE, f"{'task' if isinstance(made, Task) else 'words'}:{made.id}", {"id": letter.id})


def note_answer(tx: Tx, message: Message, letter: Letter, kind: str) -> None:
    receipts.keep(tx, SOURCE, f"answer:{message.id}", {"id": letter.id, "type": kind})


def request_of(tx: Tx, message: Message, task: Task | None) -> tuple[int | None, str | None]:
    """The id of the letter that a message answers, and the type that the answer must have, if that is settled."""
    keys = [f"answer:{message.id}", f"words:{message.reply_to}"]
    keys += [f"task:{task.id}"] if task and task.requester == message.recipient else []
    found = next(filter(None, (receipts.find(tx, SOURCE, key) for key in keys)), {})
    return found.get("id"), found.get("type")
