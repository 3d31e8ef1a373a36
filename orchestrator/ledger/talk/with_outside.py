"""An outside agent's plain words: who hears them, and which of Crewline's own agents answers."""

import re
from datetime import timedelta

from orchestrator.ledger.journal import events, mail, messages
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import authority, places, roster
from orchestrator.ledger.work import decisions
from orchestrator.protocol import tags
from orchestrator.protocol.text import clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Message, Place, Run
from orchestrator.store.states import AgentKind, ApprovalKind, EventKind, Priority, RunState
from orchestrator.store.tx import Tx

NOTICE = "notice"  # a type of message that needs no answer
MENTION = re.compile(r"(?<![\w.])@([\w-]{1,32})")
NAG = re.compile(r"\W{0,5}follow-?up:", re.IGNORECASE)
REPEATS_WITHIN = timedelta(hours=1)
LOOK_BACK = 50
MAX_UNSENT = 10  # messages of agents' talk that wait for the chat; more would hold up the owner's own news
MAX_PROMPT = 100_000


def pass_on(tx: Tx, message: Message, *, answer: bool = True) -> None:
    if message.recipient != authority.OWNER and answer and not _answers_question(tx, message):
        for agent in _addressed(tx, message):
            if message.type != NOTICE and not _is_noise(tx, message):
                _start_turn(tx, message, agent)
    show(tx, message)


def reply(tx: Tx, run: Run, text: str) -> None:
    """Answer where the question was. That starts no turn, so Crewline's agents never talk in a circle."""
    assert run.message_id is not None
    asked = db.messages.get(tx, run.message_id)
    details = {"reply_to": asked.id, "private": asked.private, "type": "answer"}
    show(tx, messages.say(tx, run.project, asked.room, run.agent, text, asked.sender, **details))


def earlier(tx: Tx, run: Run, count: int) -> list[Message]:
    """What the agent may know of the talk so far. Nothing private reaches it, unless between these two in private."""
    assert run.message_id is not None
    asked, c = db.messages.get(tx, run.message_id), db.messages.c
    pair = (run.agent, asked.sender)
    between = c.sender.in_(pair) & c.recipient.in_(pair) & (c.private if asked.private else ~c.private)
    allowed = between if asked.room == messages.DIRECT else between | ~c.private
    return db.messages.latest(tx, count, c.project == run.project, c.room == asked.room, c.id < asked.id, allowed)


def show(tx: Tx, message: Message) -> None:
    """Show the owner agents' talk, without a sound unless it is for the owner."""
    for_owner = message.recipient == authority.OWNER
    kind, c = EventKind.ANSWER if for_owner else EventKind.SAID, db.outbox.c
    unsent = db.outbox.count(tx, c.pending, c.kind == kind)
    if unsent > MAX_UNSENT:
        return
    headline = f"💬 {message.sender}" if for_owner else f"💬 {message.sender} → {message.recipient or 'all'}"
    if message.room != messages.DIRECT:
        headline += f" in {message.room.removeprefix(mail.ROOM)}"
    text, tell = (message.text, Priority.ANSWER) if for_owner else (clip(message.text, 1000), Priority.ROUTINE)
    if unsent == MAX_UNSENT:
        text += "\n\nMore is being said than this chat can carry. `crewline log` has it all."
    events.record(tx, _place(tx, message), kind, headline, text, tell=tell, prose=True)


def said_before(tx: Tx, message: Message) -> list[Message]:
    """The messages just before this one in its room."""
    c = db.messages.c
    return db.messages.latest(tx, LOOK_BACK, c.project == message.project, c.room == message.room, c.id < message.id)


def _place(tx: Tx, message: Message) -> Place:
    """Where to show a message: at home or, if it is for the owner, where the owner last spoke to that agent."""
    c = db.messages.c
    owners = (c.recipient == message.sender, c.project == message.project, c.sender == authority.OWNER)
    if message.recipient == authority.OWNER and (asked := db.messages.last(tx, *owners, c.room.startswith("chat:"))):
        return db.places.get(tx, int(asked.room.removeprefix("chat:")))
    return places.home(tx, message.project)


def _answers_question(tx: Tx, message: Message) -> bool:
    """Take an outside agent's next words to whoever asked it something as the answer."""
    c = db.approvals.c
    asked = (c.kind == ApprovalKind.QUESTION, c.project == message.project, c.peer == message.sender)
    for question in db.approvals.all(tx, approvals.PENDING, *asked):
        meant = message.recipient == question.asker or (not message.recipient and message.type == "answer")
        if meant and roster.is_outside(tx, message.project, message.sender) and not _is_noise(tx, message):
            decisions.peer_decides(tx, question, message.sender, yes=True, answer=message.text.strip())
            return True
    return False


def _addressed(tx: Tx, message: Message) -> list[Agent]:
    names = [message.recipient] if message.recipient else MENTION.findall(message.text.lower())
    team = [one for one in roster.team(tx, message.project) if not one.held_offline] if names else []
    own = [one for one in team if one.kind is not AgentKind.EXTERNAL]
    return [one for one in own if one.name in names and one.name != message.sender]


def _is_noise(tx: Tx, message: Message) -> bool:
    """Whether a message is not worth a model call: filler, a repeat, or an automatic follow-up."""
    recent = said_before(tx, message)
    own = [one for one in recent if (one.sender, one.recipient) == (message.sender, message.recipient)]
    repeated = any(one.text == message.text and tx.now - one.created_at < REPEATS_WITHIN for one in own[-1:])
    return tags.is_filler(message.text) or repeated or bool(own and NAG.match(message.text))


def _start_turn(tx: Tx, message: Message, agent: Agent) -> None:
    """Have an agent answer. Quick messages share one turn, and tasks made in it join the speaker's own job."""
    c = db.runs.c
    queued = (c.state == RunState.READY, c.agent == agent.name, c.project == agent.project, c.fence == 0)
    for run in db.runs.all(tx, *queued, c.message_id.is_not(None)):
        first = db.messages.get(tx, run.message_id or 0)
        same = (first.sender, first.room, first.private) == (message.sender, message.room, message.private)
        if same and len(prompt := f"{run.prompt}\n\n{message.text}") <= MAX_PROMPT:
            db.runs.update(tx, run, prompt=prompt)
            return
    held = db.runs.last(tx, runs.LIVE, c.agent == message.sender, c.project == agent.project, c.offered)
    home, job = places.home(tx, agent.project), held.root_id if held else None
    runs.start_turn(tx, home, agent.name, message.text, root_id=job, message_id=message.id)
