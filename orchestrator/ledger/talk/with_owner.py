"""What an owner says to agents in plain words."""

from dataclasses import replace
from datetime import timedelta
from itertools import takewhile

from sqlalchemy import select

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import authority, days, projects, roster, state
from orchestrator.ledger.team.authority import Sender
from orchestrator.ledger.work import blocks, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Run, Task
from orchestrator.store.states import AgentKind, EventKind, MessageKind, Priority, RunKind, RunState, TaskState, Wait
from orchestrator.store.tx import Tx

JUST_SENT = timedelta(minutes=5)
VOICE_NOTES = state.text("voice")  # by project: a day, and how many came on it
VOICE_NOTES_A_DAY = 100


def talk(tx: Tx, place: Place, sender: Sender, text: str, to: str | None = None, *, drafts: bool = False) -> Run | None:
    """Start a turn of conversation with the lead, or with the agent named. An outside agent gets it as mail."""
    agent, room = roster.able(tx, place.project, to), messages.chat_room(place.id)
    outside = not sender.is_owner_speaking
    if agent.kind is AgentKind.EXTERNAL:  # it can answer only to "owner"
        messages.say(tx, place.project, room, authority.OWNER, text, to=agent.name, outside=outside)
        headline = f"Passed on to {agent.name}, which works outside Crewline and answers when it next looks."
        events.record(tx, place, EventKind.PASSED, headline, tell=Priority.ROUTINE)
        return None
    if agent.kind is AgentKind.COMMAND and projects.is_read_only(tx, place.project):
        headline = f"👁 {agent.name} is a program, which read-only mode does not start. The answer comes after /resume."
        events.record(tx, place, EventKind.DELAYED, headline, tell=Priority.ROUTINE)
    said = messages.say(tx, place.project, room, sender.role, text, to=agent.name, outside=outside)
    begun = {"speaker": sender.name, "rank": int(sender.rank), "seen_outside": outside}
    return runs.start_turn(tx, place, agent.name, text, cursor=said.id, draft="" if drafts else None, **begun)


def show_draft(tx: Tx, claim: runs.Claim, text: str) -> None:
    if (run := runs.holding(tx, claim)) and run.draft not in (None, text):
        db.runs.update(tx, run, draft=text)


def under_way(tx: Tx, frontend: str) -> list[tuple[Run, Place]]:
    """The turns that are being answered now."""
    live = db.runs.all(tx, db.runs.c.state == RunState.RUNNING, db.runs.c.kind == RunKind.CHAT)
    return [(run, place) for run in live if (place := db.places.get(tx, run.place_id)).frontend == frontend]


def awaiting(tx: Tx, frontend: str) -> list[Place]:
    """The places that a message is on its way to."""
    c = db.outbox.c
    due = select(c.place_id).where(c.pending, c.not_before.is_(None) | (c.not_before <= tx.now))
    return db.places.all(tx, db.places.c.frontend.in_((frontend, "")), db.places.c.id.in_(due))


def mention(tx: Tx, place: Place, text: str) -> None:
    """Add to the conversation without starting a turn. It is addressed to nobody, which `just_mentioned` goes by."""
    messages.say(tx, place.project, messages.chat_room(place.id), authority.OWNER, text)


def just_mentioned(tx: Tx, place: Place) -> list[str]:
    """What was mentioned in the last minutes, if nothing has been said since."""
    newest = reversed(messages.history(tx, place.project, messages.chat_room(place.id), 20))
    loose = takewhile(lambda said: (said.sender, said.recipient) == (authority.OWNER, None), newest)
    start = db.places.get(tx, place.id).remembers_after
    return [said.text for said in loose if said.id > start and tx.now - said.created_at < JUST_SENT][::-1]


def admit_voice(tx: Tx, place: Place) -> None:
    """Count a voice note against the day's limit, since no budget counts transcription."""
    if projects.is_paused(tx, place.project):
        raise CrewlineError("Crewline is paused, so that voice note was not transcribed. Send /resume, then the note.")
    heard, today = VOICE_NOTES.of(place.project), f"{days.limit_day(tx).start:%F}"
    day, _, count = heard.get(tx).partition(" ")
    if (used := int(count) if day == today else 0) >= VOICE_NOTES_A_DAY:
        raise CrewlineError(f"Today's {VOICE_NOTES_A_DAY} voice notes are used up. Type it instead.")
    heard.put(tx, f"{today} {used + 1}")


def start_afresh(tx: Tx, place: Place) -> None:
    """Stop showing the lead what was said so far. The log keeps it."""
    said = messages.history(tx, place.project, messages.chat_room(place.id), 1)
    db.places.update(tx, place, remembers_after=said[0].id if said else 0)


def steer(tx: Tx, task: Task, text: str, by: str = authority.OWNER) -> None:
    """Say something on an open task. Its holder reads it at its next step; for a blocked task it is the hint."""
    if task.state is TaskState.BLOCKED:
        blocks.owner_retries(tx, task, text, by=by)
        return
    run = runs.attempt_at(tx, task)
    if run and run.kind is not RunKind.TASK and not tasks.turns_left(task):  # only checks or a summary were left
        blocks.retry(tx, task, text, by)
        return
    kind = MessageKind.PLAIN if by == authority.OWNER else MessageKind.RELAYED
    messages.say_on(tx, task, by, text, to=task.assignee, kind=kind)
    if run and task.waiting_on is Wait.TASKS:
        runs.requeue(tx, run)


def follow_up(tx: Tx, place: Place, earlier: Task, text: str, requester: str) -> Task:
    """A new task that goes on from a closed one, with its history, for the same agent if it is still there."""
    agent = roster.find(tx, earlier.project, earlier.assignee)
    new = tasks.NewTask(text, agent.name if agent else None, stem=f"{earlier.name.partition('-again')[0][:50]}-again")
    if not earlier.repo:
        return tasks.create(tx, place, new, requester, follows_id=earlier.id)
    # One tap merges the whole branch, so what is added to it passes the same checks.
    doer = roster.able(tx, place.project, new.to).name
    has_reviewer = earlier.reviewer != doer and roster.find(tx, earlier.project, earlier.reviewer or "")
    new = replace(new, check=earlier.check, reviewer=earlier.reviewer if has_reviewer else None)
    # Only the owner's own words get a command run with no approval.
    check_by = earlier.check_by or (doer if earlier.check and requester != authority.OWNER else None)
    return tasks.create(tx, place, new, requester, follows_id=earlier.id, check_by=check_by)


def overhear(tx: Tx, place: Place, sender: str, text: str) -> None:
    """Log what someone else said, in a room that no agent reads."""
    messages.say(tx, place.project, f"overheard:{place.id}", sender, text)
