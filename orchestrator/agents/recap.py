"""What the ledger knows of a task, in words, for an agent that takes it up anew or has had its history compacted."""

from collections.abc import Iterable

from orchestrator.agents import transcript
from orchestrator.ledger import approvals, dependencies, journal
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Message, Run, Task
from orchestrator.store.states import ApprovalKind, RunKind
from orchestrator.store.tx import Tx

MESSAGES = 40
MESSAGE_LENGTH = 3000
RESULT_LENGTH = 20_000
CALLS = 20


def section(title: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return body and f"{title}:\n{body}"


def quoted(text: str, limit: int = MESSAGE_LENGTH) -> str:
    return "\n".join(f"> {line}" for line in clip(text, limit).splitlines())


def said(message: Message) -> str:
    return f"{message.sender}: " + clip(message.text, MESSAGE_LENGTH).replace("\n", "\n    ")


def background(tx: Tx, task: Task) -> list[str]:
    """The tasks that this one builds on."""
    parts = [section("It comes after these tasks", map(_outcome, dependencies.needed_by(tx, task)))]
    if task.follows_id:
        earlier = db.tasks.get(tx, task.follows_id)
        parts += [f"It follows up on the task {earlier.name}, which was:\n{quoted(earlier.text)}", _outcome(earlier)]
        parts += [history(tx, earlier, "Its history"), tool_calls(tx, earlier, "Its tool calls")]
    return parts


def progress(tx: Tx, task: Task) -> list[str]:
    """The history and every open commitment. The last checkpoint stays however long the history grows."""
    c = db.messages.c
    in_room = (c.project == task.project, c.room == journal.task_room(task.id))
    checkpoint = db.messages.last(tx, *in_room, c.text.startswith("[STATUS:"))
    return [
        section("The last checkpoint", [said(checkpoint)] if checkpoint else []),
        section("Your subtasks", map(_outcome, db.tasks.all(tx, db.tasks.c.parent_id == task.id))),
        tool_calls(tx, task, "The latest tool calls"),
        _spending(tx, task),
    ]


def history(tx: Tx, task: Task, title: str = "What has happened so far", run: Run | None = None) -> str:
    """Without what the run has yet to be told, which reaches it whole."""
    lines = (
        said(message)
        for message in journal.history(tx, task.project, journal.task_room(task.id), MESSAGES)
        if not message.text.startswith(("[TASK:", "[ACK:", "[DONE:"))
        and not (run and message.id > run.cursor and message.recipient == run.agent)
    )
    return section(title, lines)


def tool_calls(tx: Tx, task: Task, title: str) -> str:
    lines = [
        f"{run.agent}: {call.name} {one_line(call.arguments, 200)} -> {one_line(result.text, 300) if result else '?'}"
        for run in db.runs.latest(tx, 3, db.runs.c.task_id == task.id, db.runs.c.kind == RunKind.TASK)
        for call, result in transcript.calls_made(tx, run)
    ]
    return section(title, lines[-CALLS:])


def _outcome(task: Task) -> str:
    result = f", with this result:\n{quoted(task.result, RESULT_LENGTH)}" if task.result else ""
    return f"{task.name} ({task.assignee}) is {'still open' if task.is_open else task.state}{result}"


def _spending(tx: Tx, task: Task) -> str:
    c, p = db.approvals.c, db.payments.c
    paid = {payment.approval_id: payment.state for payment in db.payments.all(tx, p.root_id == task.root)}
    asked = db.approvals.latest(tx, CALLS, c.root_id == task.root, c.kind == ApprovalKind.SPEND)
    lines = (f"{approvals.summary(one)}: request {one.state}, payment {paid.get(one.id, 'none')}" for one in asked)
    return section("Spending in this job so far (do not pay anything twice)", lines)
