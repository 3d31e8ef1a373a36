"""What the ledger knows of a task, in words, for an agent that takes it up anew or has had its history compacted."""

from collections.abc import Iterable

from orchestrator.ledger.journal import messages
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.work import dependencies, earlier_runs, questions, terms
from orchestrator.protocol.text import clip, one_line, quoted
from orchestrator.store import schema as db
from orchestrator.store.schema import Message, Run, Task
from orchestrator.store.states import ApprovalKind, ApprovalState, MessageKind, RunKind, TaskState
from orchestrator.store.tx import Tx

MESSAGES = 40
MESSAGE_LENGTH = 3000
RESULT_LENGTH = 20_000
CALLS = 20
INSTRUCTIONS = 20


def section(title: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return f"{title}:\n{body}" if body else ""


def said(message: Message, limit: int = MESSAGE_LENGTH) -> str:
    return f"{message.sender}: " + clip(message.text, limit).replace("\n", "\n    ")


def background(tx: Tx, task: Task) -> list[str]:
    """The tasks that this one builds on."""
    parts = [section("It comes after these tasks", map(_outcome, dependencies.needed_by(tx, task)))]
    parts.append(earlier_runs.last_report(tx, task))
    if asked := terms.describe(tx, task):
        parts.append(f"Its terms: {asked}.")
    if task.follows_id:
        first = earlier = db.tasks.get(tx, task.follows_id)
        while first.follows_id:
            first = db.tasks.get(tx, first.follows_id)
        if first is not earlier:
            parts.append(f"It all began with the task {first.name}:\n{quoted(first.text)}")
            parts.append(tool_calls(tx, first, "Its tool calls"))
        if earlier.state is TaskState.CANCELLED and earlier.text == task.text:
            parts.append("This task was cancelled, and the owner has restarted it. Do not repeat what is already done.")
        else:
            parts.append(f"It follows up on the task {earlier.name}, which was:\n{quoted(earlier.text)}")
            parts.append(_outcome(earlier))
        parts += [history(tx, earlier, "Its history"), tool_calls(tx, earlier, "Its tool calls")]
    return parts


def progress(tx: Tx, task: Task) -> list[str]:
    """The last checkpoint, however old, and every open commitment."""
    checkpoint = messages.checkpoint(tx, task)
    return [
        section("The last checkpoint", [said(checkpoint, RESULT_LENGTH)] if checkpoint else []),
        answers(tx, task),
        section("Your subtasks", map(_outcome, db.tasks.all(tx, db.tasks.c.parent_id == task.id))),
        tool_calls(tx, task, "The latest tool calls"),
        _spending(tx, task),
    ]


def history(tx: Tx, task: Task, title: str = "What has happened so far", run: Run | None = None) -> str:
    """A task's history, without what the run has yet to be told, which reaches it whole."""
    known = messages.OPENING if task.speakers and task.is_open else (*messages.OPENING, MessageKind.RESULT)
    latest = messages.of_task(tx, task, MESSAGES)
    if len(latest) < MESSAGES and all(message.kind in known for message in latest):
        return ""
    kept = messages.instructions(tx, task, INSTRUCTIONS)  # no other talk pushes them out
    lines = (
        said(message, RESULT_LENGTH if message in kept else MESSAGE_LENGTH)
        for message in sorted({*kept, *latest}, key=lambda message: message.id)
        if message.kind not in known and not (run and message.id > run.cursor and message.recipient == run.agent)
    )
    return section(title, lines)


def answers(tx: Tx, task: Task) -> str:
    c = db.approvals.c
    asked = (c.root_id == task.root, c.task_id == task.id, c.kind == ApprovalKind.QUESTION)
    lines = (
        f"{one_line(one.text, 500)}\n{quoted(questions.answer_text(one))}"
        for one in db.approvals.latest(tx, INSTRUCTIONS, *asked, c.state == ApprovalState.USED)
    )
    return section("Questions that have been answered", lines)


def tool_calls(tx: Tx, task: Task, title: str) -> str:
    lines = [
        f"{use.agent}: {use.tool} {one_line(use.arguments, 200)} -> {one_line(use.result or '?', 300)}"
        for run in db.runs.latest(tx, 3, db.runs.c.task_id == task.id, db.runs.c.kind == RunKind.TASK)
        for use in runs.tool_uses(tx, run, CALLS)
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
