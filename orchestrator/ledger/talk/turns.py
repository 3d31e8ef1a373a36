"""Who began a turn of conversation, and whether it has seen outside words: any that an owner did not type."""

from orchestrator.ledger.journal import messages
from orchestrator.ledger.team import authority
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.store import schema as db
from orchestrator.store.schema import Message, Run
from orchestrator.store.tx import Tx


def speaker(run: Run) -> Sender:
    """A turn has the rights of whoever began it. Any other run has an agent's."""
    return Sender(run.speaker, Rank(run.rank)) if run.rank else Sender(run.agent, Rank.AGENT)


def saw_outside(tx: Tx, run: Run) -> None:
    """Note that a turn has been shown outside words. Nothing takes that back."""
    if not run.seen_outside:
        db.runs.update(tx, run, seen_outside=True)


def earlier(tx: Tx, run: Run, count: int) -> list[Message]:
    """The conversation so far. What people have typed since gets a turn of its own."""
    start = db.places.get(tx, run.place_id).remembers_after
    return [
        one
        for one in messages.history(tx, run.project, messages.chat_room(run.place_id), count)
        if one.id > start and (one.id < run.cursor or one.sender not in (authority.OWNER, authority.MEMBER))
    ]
