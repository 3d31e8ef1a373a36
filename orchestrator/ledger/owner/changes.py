"""Cards for changes. One proposes an operation in Crewline's own words, and is its receipt once that is done."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from orchestrator.ledger.journal import events, messages, outbox
from orchestrator.ledger.owner.table import Asker, Effect, Operation, operation, operations
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import authority
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import MAX_ACTION, clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Run
from orchestrator.store.states import ApprovalKind, ApprovalState, EventKind, Priority, View
from orchestrator.store.tx import Tx

Arguments = dict[str, Any]
ONLY_TYPED = (
    "No card was sent. That change lets an agent run or reach more, and this conversation holds words that are not "
    "the owner's. Tell the owner to type it as a command, such as /agent set NAME key=value."
)


@dataclass(frozen=True)
class Change:
    """One call of an owner operation."""

    operation: str
    arguments: Arguments
    voice: str = ""  # the agent that wrote its text, if the owner did not


@dataclass(frozen=True)
class Wording:
    asks: str  # such as "Cancel flyers"
    did: str  # and "Cancelled flyers"
    facts: str = ""  # names, states, times and amounts
    text: str = ""  # what an agent will be told, or any other words that are not Crewline's
    pinned: Arguments = field(default_factory=dict)  # arguments in a form that means the same at any later time
    undo: Change | None = None
    undo_label: str = "Undo"
    as_shown: bool = False  # its text is read from the ledger, and a yes holds only while that is the same
    instead: Change | None = None  # what a yes runs, where the same call might mean something else by then
    reaches_out: bool = False  # it names a program, a variable or an address, or loosens the sandbox
    later: Callable[[Tx, Approval], None] | None = None  # if it is only begun: takes the card, to `finish` it


Do = Callable[[], Any]  # runs the operation, and returns its result
# Makes the change by calling its last argument, and says what it did.
Teller = Callable[[Tx, Asker, Arguments, Do], Wording]
_TELLERS: dict[str, Teller] = {}
# Reads, in a project, what a call with these arguments would overwrite. The answer is stored as JSON.
Watcher = Callable[[Tx, str, Arguments], Arguments]
_WATCHERS: dict[str, Watcher] = {}


class _Rehearsed(Exception):
    pass


def tells(told: Operation[..., Any]) -> Callable[[Teller], Teller]:
    """Give an operation its wording, so that it can be proposed on a card and has a receipt."""
    return lambda teller: _TELLERS.setdefault(told.name, teller)


def watches(undoing: Operation[..., Any]) -> Callable[[Watcher], Watcher]:
    """Let an operation serve as an Undo only while what it would overwrite is as the change left it."""
    return lambda watcher: _WATCHERS.setdefault(undoing.name, watcher)


def make(tx: Tx, asker: Asker, change: Change) -> Wording:
    called, asker = operations()[change.operation], replace(asker, sender=replace(asker.sender, voice=change.voice))
    called.check(asker)
    return _TELLERS[called.name](tx, asker, change.arguments, lambda: called(tx, asker, **change.arguments))


def make_at_once(tx: Tx, asker: Asker, change: Change, run: Run) -> Wording:
    """Make a change, and post its receipt."""
    wording = make(tx, asker, change)
    decided = {"state": ApprovalState.USED, "decided_by": asker.name, "decided_at": tx.now}
    card = _as_receipt(tx, _add(tx, asker, change, wording, run, **decided), wording)
    outbox.add_card(tx, View.APPROVAL, card, Priority.ANSWER)
    return wording


def propose(tx: Tx, asker: Asker, change: Change, run: Run | None = None) -> Wording:
    """Ask the owner. The change is tried and undone first, so the card shows what a yes will do, and can be done."""
    with suppress(_Rehearsed), tx.savepoint():
        wording = make(tx, replace(asker, sender=Sender(asker.name, Rank.OWNER)), change)
        raise _Rehearsed
    if len(wording.text) > MAX_ACTION:  # nobody can approve what they cannot see
        raise CrewlineError(f"That has {len(wording.text):,} characters, and a card can show {MAX_ACTION:,}.")
    if wording.reaches_out and run and (run.seen_outside or run.rank != Rank.OWNER):
        raise CrewlineError(ONLY_TYPED)
    change = wording.instead or replace(change, arguments=change.arguments | wording.pinned)
    alike = (one for one in approvals.pending(tx, asker.project) if one.change == {"do": asdict(change)})
    for earlier in alike:
        approvals.withdraw(tx, earlier, "It is asked again below.")
    card = approvals.ask_owner(tx, _add(tx, asker, change, wording, run), wording.facts)
    db.approvals.update(tx, card, deadline=card.expires_at)  # no work waits for it, so it earns no reminder
    return wording


def carry_out(tx: Tx, asker: Asker, card: Approval) -> Approval:
    """Make the change that an owner has just approved. If things have moved on since, the card says so."""
    assert card.change is not None
    try:
        with tx.savepoint():
            wording = make(tx, _where_asked(tx, asker, card), Change(**card.change["do"]))
            if wording.as_shown and wording.text != card.action:
                raise CrewlineError("The text on this card has been replaced since. Ask again.")
    except CrewlineError as error:
        return approvals.withdraw(tx, card, f"Nothing changed. {error}")
    if wording.later:
        wording.later(tx, card)
        return db.approvals.update(tx, card, change=card.change | {"begun": True})
    return _as_receipt(tx, card, wording)


def finish(tx: Tx, card: Approval, outcome: str, *, made: bool) -> None:
    """Put on its card what came of a change that was only begun by the yes."""
    assert card.change is not None
    card = db.approvals.update(tx, card, change={"do": card.change["do"]}, answer=outcome)
    _record(tx, card, Wording(card.text, card.text, outcome))
    if made:
        outbox.redraw(tx, View.APPROVAL, card)
    else:
        approvals.withdraw(tx, card, outcome)


@operation(Effect.STEER, "/approvals/undo")
def undo_change(tx: Tx, asker: Asker, request: str) -> str:
    """Take back a change, by the id of its receipt."""
    card = approvals.by_key(tx, request)
    if not (card.change and card.change.get("undo")):
        raise CrewlineError("There is nothing to undo there, or it has been undone.")
    undo = Change(**card.change["undo"])
    if _at_stake(tx, card, undo) != card.change.get("left", {}):
        raise CrewlineError("Things have moved on since this change, so nothing was undone. Say what you want now.")
    wording = make(tx, _where_asked(tx, asker, card), undo)
    answer = f"{asker.name} took it back. {wording.did}. {wording.facts}".strip()
    outbox.redraw(tx, View.APPROVAL, db.approvals.update(tx, card, change={"do": card.change["do"]}, answer=answer))
    _record(tx, card, wording)
    return f"{wording.did}."


def _at_stake(tx: Tx, card: Approval, undo: Change) -> Arguments:
    watcher = _WATCHERS.get(undo.operation)
    return watcher(tx, card.project, undo.arguments) if watcher else {}


def _where_asked(tx: Tx, asker: Asker, card: Approval) -> Asker:
    return Asker(asker.sender, card.project, db.places.get(tx, card.place_id))


def _add(tx: Tx, asker: Asker, change: Change, wording: Wording, run: Run | None, **details: Any) -> Approval:
    details |= {"action": wording.text, "change": {"do": asdict(change)}}
    details |= {"asker": run.agent, "run_id": run.id} if run else {"asker": asker.name}
    return approvals.add(tx, asker.place(tx), ApprovalKind.CHANGE, wording.asks, **details)


def _as_receipt(tx: Tx, card: Approval, wording: Wording) -> Approval:
    undo = {}
    if wording.undo:
        undo = {"undo": asdict(wording.undo), "label": wording.undo_label, "left": _at_stake(tx, card, wording.undo)}
    shown = {"text": wording.did, "why": wording.facts, "action": clip(wording.text, MAX_ACTION)}
    _record(tx, card, wording)
    return db.approvals.update(tx, card, change={**(card.change or {}), **undo}, **shown)


def _record(tx: Tx, card: Approval, wording: Wording) -> None:
    """Log it, and put it in the conversation, so that "that" can mean it in the next turn."""
    events.record(tx, card, EventKind.CHANGED, wording.did, wording.facts)
    room, said = messages.chat_room(card.place_id), f"{wording.did}. {wording.facts}".strip()
    messages.say(tx, card.project, room, authority.CREWLINE, said, internal=True, outside=False)
