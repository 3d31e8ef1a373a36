"""What an outside agent says, by any way in. It is logged, its tags act, and an agent that it addresses answers."""

import re
from dataclasses import dataclass, replace

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.money import in_words
from orchestrator.ledger.outside import attempts, offers, presence, rooms, unread
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.talk import model_replies, with_outside
from orchestrator.ledger.team import authority, places, projects, roster, tokens
from orchestrator.ledger.work import tasks
from orchestrator.protocol import tags, verdicts
from orchestrator.protocol.amounts import read_order
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, checked
from orchestrator.protocol.tags import Kind, Parsed, Tag
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Message, Task
from orchestrator.store.states import ApprovalKind, EventKind, News, Priority, RunState, Via
from orchestrator.store.tx import Tx

MAX_MESSAGE = 100_000
MAX_TAGS = 20


@dataclass(frozen=True)
class Speech:
    text: str
    to: str | None = None  # an agent, a member of the room or "owner"; None is everyone
    room: str = messages.DIRECT  # or what `rooms.key` gives
    private: bool = False
    type: str = ""
    reply_to: int | None = None
    label: str = ""


@dataclass(frozen=True)
class Heard:
    message: Message
    made: tuple[Task, ...] = ()
    problems: tuple[str, ...] = ()  # why a tag had no effect; the speaker also gets these as mail


def hear(tx: Tx, caller: Caller, speech: Speech) -> Heard:
    """Log a message, already free of secrets, and act on its tags. A refused tag changes nothing."""
    caller = replace(caller, name=checked(agent_name, caller.name))
    if not speech.text.strip() or len(speech.text) > MAX_MESSAGE:
        raise CrewlineError(f"A message has 1 to {MAX_MESSAGE:,} characters. Put a longer text in a file.")
    if roster.is_outside(tx, caller.project, caller.name):
        if caller.via.anyone_writes and tokens.has_token(tx, attempts.agent_of(tx, caller)):
            raise CrewlineError(f"{caller.name} has a token, so words in its name count only with that.")
        attempts.arrive(tx, caller)
    message = _log(tx, caller, speech)
    parsed = tags.parse(speech.text, final=True)
    made: list[Task] = []
    problems, acted = list(parsed.problems[:MAX_TAGS]), False
    if len(parsed.tags) > MAX_TAGS:
        problems.append(f"Only the first {MAX_TAGS} tags of a message act.")
    for tag in parsed.tags[:MAX_TAGS]:
        if tag.kind is Kind.AUTHORIZED:
            report_authorization(tx, caller.project, caller.name, tag)
        if tag.kind in tags.INSTRUCTING and read_order(tag.text):  # only its assignee gets it, and through the gate
            message = db.messages.update(tx, message, internal=True)
        try:
            with tx.savepoint():
                acted |= _act(tx, caller, message, parsed, tag, made)
        except CrewlineError as error:
            problems.append(f"Your {tag.kind} tag had no effect. {error}")
            if tag.kind in tags.ASSIGNING:  # or its receiver would take it for an order
                message = db.messages.update(tx, message, internal=True)
    if acted:
        message = _after_tags(tx, message, made)
    if problems:
        _refuse(tx, caller, message, "\n".join(problems))
    if not acted:
        with_outside.pass_on(tx, message, answer=not problems)
    if roster.is_outside(tx, caller.project, caller.name):
        attempts.note_words(tx, caller, message.text, repeated=_is_repeat(tx, message))
    return Heard(message, tuple(db.tasks.get(tx, task.id) for task in made), tuple(problems))


def _is_repeat(tx: Tx, message: Message) -> bool:
    recent = with_outside.said_before(tx, message)
    return any((one.sender, one.text) == (message.sender, message.text) for one in recent)


def _log(tx: Tx, caller: Caller, speech: Speech) -> Message:
    project, to = caller.project, speech.to.strip().lower().removeprefix("@") if speech.to else None
    in_room = speech.room != messages.DIRECT
    if in_room:
        rooms.seat(tx, project, speech.room, caller.name)
    if speech.reply_to is not None:
        author = _answered(tx, caller, speech).sender
        to = to or (author if author != caller.name and roster.find(tx, project, author) else None)
    present = [member.name for member in rooms.members(tx, project, speech.room)] if to and in_room else []
    if to and to not in (authority.OWNER, *present):
        to = roster.named(tx, project, to).name
        if in_room:
            rooms.seat(tx, project, speech.room, to)
    details = {"type": speech.type, "reply_to": speech.reply_to, "label": speech.label, "via": caller.via}
    private = speech.private and bool(to) and (bool(speech.to) or not in_room)
    return messages.say(tx, project, speech.room, caller.name, speech.text, to or None, private=private, **details)


def _answered(tx: Tx, caller: Caller, speech: Speech) -> Message:
    c = db.messages.c
    this = (c.id == speech.reply_to, c.project == caller.project)
    found = db.messages.first(tx, *this, *unread.visible_to(caller, speech.room))
    if found := found or db.messages.first(tx, *this, c.recipient == caller.name, ~c.internal):
        return found
    raise CrewlineError(f"There is no message {speech.reply_to} here to reply to.")


def _act(tx: Tx, caller: Caller, message: Message, parsed: Parsed, tag: Tag, made: list[Task]) -> bool:
    """Act on one tag. False if it is only words here."""
    ours = roster.find(tx, caller.project, caller.name)
    held = attempts.attempts(tx, ours) if ours else []
    named = tag.name if any(runs.task_of(tx, run).name == tag.name for run in held) else ""
    to = tag.to or message.recipient
    if tag.kind is Kind.TASK or (tag.kind is Kind.HANDOFF and not named):
        if ours is None:
            presence.register(tx, caller)
        to = to or _only_other(tx, message)
        job = made[0].root if made else None
        made.append(attempts.create(tx, caller, tasks.NewTask.read(tag.text, to, tag.name), job=job))
    elif tag.kind is Kind.HANDOFF:
        made.append(attempts.hand_off(tx, caller, named, to or _only_other(tx, message), tag.text))
    elif tag.kind is Kind.ACK:
        attempts.claim(tx, caller, tag.name)
    elif tag.kind is Kind.DONE:
        if tags.is_filler(result := f"{parsed.prose}\n\n{tag.text}".strip()):
            run = attempts.attempt(tx, attempts.agent_of(tx, caller), tag.name)
            reminder = "A DONE needs a result. Send it again, with the whole result after the tag."
            model_replies.remind(tx, run, reminder, f"{run.agent} sent a DONE with no result, even after a reminder.")
        else:
            attempts.finish(tx, caller, tag.name, result)
    elif tag.kind is Kind.BLOCKED:
        attempts.block(tx, caller, tag.name, tag.text or parsed.prose or "No reason was given.")
    elif tag.kind is Kind.RETRY:
        made.append(attempts.hint(tx, caller, tag.name, tag.text))
    elif tag.kind is Kind.STATUS and held and tag.text:
        attempts.checkpoint(tx, caller, named, tag.text)
    elif tag.kind is Kind.QUESTION and held:
        attempts.ask(tx, caller, named, tag.text, to)
    elif tag.kind is Kind.PROPOSE:
        in_words.propose(tx, attempts.holding(tx, caller), tag.text)
    elif tag.kind in (Kind.APPROVED, Kind.REFUSED):
        _judge(tx, caller, message, parsed, tag)
    elif tag.kind is Kind.AUTHORIZED:
        raise CrewlineError("Only an owner can authorise spending, and only in Crewline's own chat.")
    else:
        return False
    return True


def report_authorization(tx: Tx, project: str, name: str, tag: Tag) -> None:
    """Tell the owner of an AUTHORIZED tag, which anyone can write, at most once an hour for each name."""
    headline, once = f"⚠️ An AUTHORIZED tag came in the name of {name}", f"forged:{name}:{tx.now:%F %H}"
    detail = f"It has no effect. If you mean it, tap Approve under /approvals.\n[AUTHORIZED:{one_line(tag.name)}]"
    events.record(tx, places.home(tx, project), EventKind.FORGED, headline, detail, tell=Priority.URGENT, once=once)


def _only_other(tx: Tx, message: Message) -> str | None:
    """The other member of a room of two, where a task needs no address."""
    if message.room == messages.DIRECT:
        return None
    names = [one.name for one in rooms.members(tx, message.project, message.room) if one.name != message.sender]
    return names[0] if len(names) == 1 and roster.find(tx, message.project, names[0]) else None


def _judge(tx: Tx, caller: Caller, message: Message, parsed: Parsed, tag: Tag) -> None:
    if caller.via is not Via.TOKEN:
        raise CrewlineError("A verdict on spending counts only when it comes with the agent's own token.")
    if len({one.kind for one in parsed.tags} & {Kind.APPROVED, Kind.REFUSED}) > 1:
        raise CrewlineError("The message says both APPROVED and REFUSED.")
    pending = approvals.pending(tx, caller.project)
    asked = [one for one in pending if one.peer == caller.name and one.kind is ApprovalKind.SPEND]
    keys = _keys(tag)
    fitting = [one for one in asked if not keys or one.key in keys]
    fitting = [
        one for one in fitting if not verdicts.names_other_amount(_reason(tag, one.key), one.amount, one.currency)
    ]
    if tag.kind is Kind.APPROVED and not keys:  # the word may be about something else
        raise CrewlineError("A yes to spending must name the request's key.")
    if len(fitting) != 1:
        raise CrewlineError(f"It fits {len(fitting)} of the requests that wait for you. Name the request's key.")
    request = fitting[0]
    if tag.kind is Kind.APPROVED and any(_casts_doubt(one, request) for one in parsed.tags if one is not tag):
        model_replies.leave_to_owner(tx, request, caller.name, message.text)
        return
    own = replace(tag, text=_reason(tag, request.key))  # the message's other tags are other business
    model_replies.judge_in_words(tx, request, caller.name, replace(parsed, tags=(own,)), message.text)


def _casts_doubt(other: Tag, request: Approval) -> bool:
    """Whether a further APPROVED may be about this request, and is no plain yes to its amount."""
    if other.kind is not Kind.APPROVED or (_keys(other) and request.key not in _keys(other)):
        return False
    reason = _reason(other, request.key)
    is_plain = verdicts.read(Parsed((replace(other, text=reason),), prose="", problems=())) is not None
    return not is_plain or verdicts.names_other_amount(reason, request.amount, request.currency)


def _keys(verdict: Tag) -> list[str]:
    return re.findall(r"\b[0-9a-f]{10}\b", verdict.text.lower())


def _reason(verdict: Tag, key: str) -> str:
    """A verdict's words without the request's key, of which a part such as "cad1" would be read as an amount."""
    return re.sub(key, "", verdict.text, flags=re.IGNORECASE).lstrip(" ,.:;-")


def _after_tags(tx: Tx, message: Message, made: list[Task]) -> Message:
    """Hide what must not be read: the same news twice, or an order that the gate has not let through."""
    project, c = message.project, db.messages.c
    present = [one.name for one in rooms.members(tx, project, message.room)] if message.room != messages.DIRECT else []
    everyone = [one.name for one in roster.team(tx, project)] if message.room == messages.DIRECT else present
    hearers = [message.recipient] if message.recipient and (message.private or not present) else everyone
    hearers = [name for name in hearers if not _gets_envelopes(tx, project, name)]
    outgoing = [(task, runs.attempt_at(tx, task)) for task in made if roster.is_outside(tx, project, task.assignee)]
    ready = [run for _, run in outgoing if run and run.state is RunState.READY and projects.is_normal(tx, project)]
    if message.internal or len(ready) < len(outgoing):
        return db.messages.update(tx, message, internal=True)
    for run in ready:
        task = runs.task_of(tx, run)
        if run.agent in hearers and not run.offered and offers.brief(tx, task) == f"[TASK:{task.name}] {task.text}":
            offers.offer(tx, run, said=True)
    since = (c.project == project, c.id > message.id, c.sender == message.sender, c.type != News.TASK)
    db.messages.update_all(tx, *since, c.recipient.is_(None) | c.recipient.in_(hearers), internal=True)
    return message


def _gets_envelopes(tx: Tx, project: str, name: str) -> bool:
    agent = roster.find(tx, project, name)
    return bool(agent and agent.via and agent.via.has_envelopes)


def note_refusal(tx: Tx, caller: Caller, what: str, reason: str) -> None:
    headline = f"A {what} from {caller.name} changes nothing"
    events.record(tx, places.home(tx, caller.project), EventKind.LATE, headline, reason)


def _refuse(tx: Tx, caller: Caller, message: Message, text: str) -> None:
    note_refusal(tx, caller, "tag", text)
    details = {"reply_to": message.id, "private": message.private or message.room != messages.DIRECT}
    messages.say(tx, caller.project, message.room, authority.CREWLINE, text, caller.name, **details)
