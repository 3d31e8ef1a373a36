"""What an owner says to agents in plain words."""

from orchestrator.ledger import blocks, journal, roster, runs, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Run, Task
from orchestrator.store.states import AgentKind, RunKind, TaskState, Wait
from orchestrator.store.tx import Tx


def talk(tx: Tx, place: Place, text: str, to: str | None = None) -> Run:
    """Start a turn of conversation with the lead, or with the agent named."""
    agent = roster.named(tx, place.project, to)
    if agent.kind is AgentKind.EXTERNAL:
        raise CrewlineError(f"{agent.name} works outside Crewline and takes tasks only: /task {agent.name} …")
    said = journal.say(tx, place.project, journal.chat_room(place.id), journal.OWNER, text, to=agent.name)
    run = Run(
        project=place.project, place_id=place.id, agent=agent.name, kind=RunKind.CHAT, prompt=text, cursor=said.id
    )
    return db.runs.add(tx, run)


def start_afresh(tx: Tx, place: Place) -> None:
    """The log keeps what was said, but the lead is no longer shown it."""
    said = journal.history(tx, place.project, journal.chat_room(place.id), 1)
    db.places.update(tx, place, remembers_after=said[0].id if said else 0)


def steer(tx: Tx, task: Task, text: str) -> None:
    """Say something on an open task. Its holder reads it at its next step; for a blocked task it is the hint."""
    if task.state is TaskState.BLOCKED:
        return blocks.owner_retries(tx, task, text)
    journal.say_on(tx, task, journal.OWNER, text, to=task.assignee)
    if task.waiting_on is Wait.TASKS and (run := runs.attempt_at(tx, task)):
        runs.requeue(tx, run)
    return None


def follow_up(tx: Tx, place: Place, earlier: Task, text: str) -> Task:
    """A new task that goes on from a closed one, with its history, for the same agent if it is still there."""
    agent = roster.find(tx, earlier.project, earlier.assignee)
    order = tasks.Order(text, agent.name if agent else None, stem=f"{earlier.name.partition('-again')[0][:50]}-again")
    return tasks.create(tx, place, order, follows_id=earlier.id)


def overhear(tx: Tx, place: Place, sender: str, text: str) -> None:
    """Log what someone else said, in a room that no agent reads."""
    journal.say(tx, place.project, f"overheard:{place.id}", sender, text)
