"""Passing tasks to outside agents. An offer is mail that is sent only once the gate has let the task through."""

from itertools import islice
from typing import Any

from orchestrator.ledger.journal import messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import claims, dependencies, earlier_runs, terms
from orchestrator.protocol.amounts import read_order
from orchestrator.protocol.text import quoted
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Message, Run, Task
from orchestrator.store.states import AgentKind, MessageKind, Mode, News, RunKind, RunState, TaskState
from orchestrator.store.tx import Tx

HISTORY = 20
HISTORY_LENGTH = 3000
RESULT_LENGTH = 20_000


def due(tx: Tx, only: Agent | None = None) -> list[Run]:
    """The runs that have waited and can go on, and the tasks that their agent has room for. This only reads."""
    a, c, found = db.agents.c, db.runs.c, []
    able = (a.kind == AgentKind.EXTERNAL, a.active, ~a.held_offline, *([a.id == only.id] if only else []))
    paused = [project.name for project in db.projects.all(tx, db.projects.c.mode == Mode.PAUSED)]
    for agent in db.agents.all(tx, *able, a.project.not_in(paused)):
        its = (c.project == agent.project, c.agent == agent.name, c.kind == RunKind.TASK)
        known = db.runs.all(tx, *its, c.state.in_((RunState.READY, RunState.RUNNING)), c.offered)
        known = [run for run in known if run.state is RunState.RUNNING or not claims.is_held_back(tx, run)]
        found += [run for run in known if run.state is RunState.READY and runs.task_of(tx, run).state is TaskState.ACK]
        waits = db.runs.first(tx, *its, c.state == RunState.READY, ~c.offered)  # else no settings need be loaded
        if waits and (room := claims.task_slots(tx, agent.name) - len(known)) > 0:
            found += islice(claims.queued(tx, agent.project, agent.name, room, ~c.offered), room)
        elif waits:
            found += _more_urgent(tx, agent, known)
    return found


def _more_urgent(tx: Tx, agent: Agent, known: list[Run]) -> list[Run]:
    """The first in the queue, if only less urgent offers that have not been taken up stand in its way."""
    first = next(claims.queued(tx, agent.project, agent.name, 1, ~db.runs.c.offered), None)
    if first is None:
        return []
    ahead = [run for run in known if run.fence or run.lane <= first.lane]
    return [first] if len(ahead) < claims.task_slots(tx, agent.name) else []


def dispatch(tx: Tx, only: Agent | None = None) -> None:
    """Send what is due. The service does this, and so does each call by an agent, so that none needs a service."""
    for run in due(tx, only):
        if not run.offered:
            offer(tx, run)
        elif claims.may_start(tx, run):
            claims.take(tx, run, leased=False)


def offer(tx: Tx, run: Run, *, said: bool = False) -> None:
    """Offer a task, unless the gate holds it. With `said`, the agent has the message that gave it."""
    task = runs.task_of(tx, run)
    sender = task.handed_by or task.requester
    details: dict[str, Any] = {"to": run.agent, "type": News.TASK, "task_id": task.id, "internal": True}
    # Written first, so that it comes before the news of an allowance.
    mail = None if said else messages.say(tx, run.project, messages.DIRECT, sender, brief(tx, task), **details)
    if not claims.may_start(tx, run):
        db.messages.delete(tx, db.messages.c.id == (mail.id if mail else 0))
        return
    if mail:
        db.messages.update(tx, mail, internal=False)
    runs.sign_of_life(tx, db.runs.update(tx, run, offered=True))


def brief(tx: Tx, task: Task) -> str:
    """The task with all that its holder needs. What others said is quoted, so that no tag in it acts."""
    parts = [f"[TASK:{task.name}] {task.text}"]
    earlier = [*dependencies.needed_by(tx, task), *([db.tasks.get(tx, task.follows_id)] if task.follows_id else [])]
    parts += [
        f"It comes after {one.name}, which is {one.state}:\n{quoted(one.result or '', RESULT_LENGTH)}"
        for one in earlier
    ]
    if previous := earlier_runs.last_report(tx, task):
        parts.append(previous)
    if asked := terms.describe(tx, task):
        parts.append(f"Its terms: {asked}.")
    said, checkpoint = messages.of_task(tx, task, HISTORY), messages.checkpoint(tx, task)
    said = [checkpoint, *said] if checkpoint and checkpoint not in said else said
    hint = next((one for one in said[::-1] if one.kind is MessageKind.HINT), None)
    if lines := [
        quoted(f"{one.sender}: {_retold(one, hint)}", RESULT_LENGTH if one == checkpoint else HISTORY_LENGTH)
        for one in said
        if task.attempt and one.kind not in messages.OPENING
    ]:
        parts.append("\n".join(["What has happened so far:", *lines]))
    return "\n\n".join(parts)


def _retold(message: Message, latest_hint: Message | None) -> str:
    """A message's text for a new attempt, without leave to spend that the gate gave only to an earlier one."""
    if message.kind is MessageKind.YES and message.internal:
        return "An earlier attempt was allowed to spend, and may have paid. Ask again before you pay anything."
    if message != latest_hint and message.kind is MessageKind.HINT and read_order(message.text):
        return "(An earlier hint about spending, which no longer holds.)"
    return message.text
