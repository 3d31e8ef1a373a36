"""The owner's operations as tools of a conversation. The ledger decides what each call may do."""

import re
from dataclasses import replace

from orchestrator.agents.tools import manual
from orchestrator.agents.tools.base import Arguments, Tool, Use, ledger_tool
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.owner import lead, money, scheduling, team, wordings, work
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Told
from orchestrator.ledger.team import days, roster
from orchestrator.ledger.work import branches, dependencies, tasks, terms
from orchestrator.protocol.amounts import cost_text, money_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.signatures import describe
from orchestrator.protocol.text import one_line, quoted
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import TaskState, Wait
from orchestrator.store.tx import Tx

LISTED = 25
MAX_RESULT = 8000
OTHER_NAMES = ("id", "name", "task", "task_id", "task_name", "schedule", "schedule_id")
VERBATIM = " Leave `text` out to pass on the owner's message word for word, which is best."


def task_line(tx: Tx, task: Task) -> str:
    """A task in Crewline's own facts, with no word that anyone else wrote."""
    states = {TaskState.TASK: "not started", TaskState.ACK: "in progress", TaskState.BLOCKED: "BLOCKED"}
    facts = [states.get(task.state, task.state), f"with {task.assignee}"]
    if task.closed_at:
        facts.append(f"closed {days.local_time(tx, task.closed_at)}")
    elif wait := task.shown_wait:
        facts.append("stuck until the owner retries or cancels it" if wait is Wait.OWNER else f"waiting on {wait}")
    if task.is_open and (needs := [one.name for one in dependencies.needed_by(tx, task) if one.is_open]):
        facts.append(f"after {' and '.join(needs)}")
    if task.parent_id:
        facts.append(f"a subtask of {db.tasks.get(tx, task.parent_id).name}")
    if task.is_open and (its := terms.describe(tx, task)):
        facts.append(its)
    if branch := branches.of(tx, task):
        facts.append(branches.standing(branch))
    return f"{task.name} (#{task.id}, {', '.join(facts)})"


def schedule_line(one: scheduling.ScheduleView) -> str:
    noun = "reminder" if one.reminder else "schedule"
    return f"id {one.id}, a {noun}: {one_line(one.text, 150)} {one_line(wordings.timing(one), 400)}"


@ledger_tool
def list_tasks(tx: Tx, use: Use, words: str = "") -> Told:
    """List open and past tasks, with their dates and the start of each result. To find an old task or what it found,
    give one or two `words` from its name or text."""
    found = work.list_tasks(tx, lead.asker(tx, use.held.run), limit=LISTED, words=words)
    lines = [
        f"{task_line(tx, task)}: {one_line(task.text, 100)}"
        + (f" -> {one_line(task.result, 300)}" if task.result else "")
        for task in (db.tasks.get(tx, one.id) for one in found.tasks)
    ]
    if found.total > len(lines):
        lines.append(f"There are {found.total - len(lines)} older ones. Give `words` to find them.")
    return Told("\n".join(lines) or ("No task has those words. Try fewer." if words else "There are no tasks yet."))


@ledger_tool
def show_task(tx: Tx, use: Use, name: str, steps: bool = False) -> Told:
    """See one task: what it is doing now, why it is blocked, or its whole result. `name` is its name or #number.
    `steps` adds how it was done."""
    who = lead.asker(tx, use.held.run)
    if not tasks.by_name(tx, who.project, name) and (agent := roster.find(tx, who.project, name)):
        current = next(one.task for one in team.list_agents(tx, who) if one.name == agent.name)
        if current is None:
            return Told(f"{agent.name} has no open task.")
        name = current
    found = work.show_task(tx, who, name)
    task = db.tasks.get(tx, found.id)
    branch = branches.of(tx, task)
    count, width = (30, 500) if steps else (5, 120)
    calls = (
        f"{one.tool} {one_line(one.arguments, width)}{' (failed)' if one.failed else ''}"
        for one in found.tool_calls[-count:]
    )
    parts = {
        "Its text": quoted(task.text, 2000),
        "Its result": quoted(task.result, MAX_RESULT) if task.result else "",
        "The step that it is at": quoted(task.activity) if task.activity and task.state is TaskState.ACK else "",
        "Its latest news": quoted(task.note, 1000) if task.note and not task.result else "",
        "Its latest tool calls": "\n".join(calls) if task.is_open or steps else "",
        "What it changed": quoted(branch.summary) if branch and branch.summary else "",
        "Its subtasks": "\n".join(task_line(tx, db.tasks.get(tx, one.id)) for one in found.subtasks),
    }
    head = f"{task_line(tx, task)}. Model cost: {cost_text(found.model_cost)}."
    return Told("\n".join([head, *(f"{title}:\n{body}" for title, body in parts.items() if body)]))


@ledger_tool
def list_schedules(tx: Tx, use: Use) -> Told:
    """List the schedules and reminders, with their ids and next times."""
    found = scheduling.list_schedules(tx, lead.asker(tx, use.held.run))
    return Told("\n".join(map(schedule_line, found)) or "There are none.")


@ledger_tool
def show_spending(tx: Tx, use: Use, days: int = 7) -> Told:
    """See what was paid and what the models cost in the last `days` days, 1 to 31. Today alone is 1."""
    report = money.show_spending(tx, lead.asker(tx, use.held.run), days)
    sums = {"In all": report.total} | {f"Task {name}": one for name, one in list(report.by_task.items())[-LISTED:]}
    currency = tx.config.money.currency
    lines = (
        f"{name}: paid {money_text(one.payments, currency)}, models {cost_text(one.cost)}" for name, one in sums.items()
    )
    return Told("\n".join([*lines, "/spend has the payees, other currencies, a chart and a CSV file."]))


@ledger_tool
def show_approvals(tx: Tx, use: Use) -> Told:
    """Send the owner the cards that wait for a tap, again. Use this when the owner says to approve, pay or deny
    something: only their tap on its card does that."""
    money.list_approvals.check(who := lead.asker(tx, use.held.run))
    if outbox.show_again(tx, who.project, who.place(tx).id):
        return Told("The cards are sent. Nothing is approved or denied yet: tell the owner to tap.")
    return Told("No card waits.")


@ledger_tool
def read_manual(tx: Tx, use: Use, question: str) -> Told:
    """Look up how to do something in Crewline itself: commands, settings, limits. Give a few English keywords."""
    return Told(manual.search(question))


def _steering(offer: lead.Offer) -> Tool:
    optional = ("text",) if offer.passes_on else ()
    spec, check = describe(offer.operation.function, skip=2, hidden=offer.hidden, optional=optional)

    def act(tx: Tx, use: Use, given: Arguments) -> Told:
        wording, made = lead.steer(tx, runs.held(tx, use.held.claim), offer, given)
        if made:
            return Told(f"Done: {wording.did}. {wording.facts} The owner has a receipt, so add one short line at most.")
        return Told(f'NOT done yet. The owner has a card, "{wording.asks}?". Say only that it waits for their tap.')

    for shape in spec.parameters["properties"].values():  # "X or null" costs tokens, and some servers drop it
        shape.update(shape.pop("anyOf", [{}])[0])
        shape.pop("default", None)
    sentences = re.split(r"(?<=\.) ", spec.description)  # none may name an argument that the lead does not have
    kept = (one for one in sentences if not any(f"`{name}`" in one for name in offer.hidden))
    spec = replace(spec, description=" ".join(kept))
    if offer.passes_on and offer.operation is not work.retry_task:
        spec = replace(spec, description=spec.description + VERBATIM)
    return Tool(spec, check, act=act, own_facts=True)


@ledger_tool
def cancel_task(tx: Tx, use: Use, name: str) -> Told:
    """Cancel one of your own subtasks that is no longer needed."""
    lead.steer_subtask(tx, runs.held(tx, use.held.claim), name, None)
    return Told("It is cancelled.")


@ledger_tool
def message_task(tx: Tx, use: Use, name: str, text: str) -> Told:
    """Tell the agent that has one of your own subtasks something more."""
    lead.steer_subtask(tx, runs.held(tx, use.held.claim), name, text)
    return Told("It reads that at its next step.")


def _forgiving(tool: Tool) -> Tool:
    """Take the other names that models give to a task or a schedule, and list the arguments in a refusal."""
    own = list(tool.spec.parameters["properties"])
    subject = next((one for one in ("name", "id") if one in own), None)
    other_kind = "task" if "schedule" in tool.spec.name else "schedule"  # schedule 3 is not task 3

    def check(given: Arguments) -> Arguments:
        stray = [one for one in given if one not in own and one in OTHER_NAMES and other_kind not in one]
        if tool.spec.name == show_task.spec.name and list(given) == ["agent"]:
            stray = ["agent"]
        if subject and subject not in given and len(stray) == 1:
            given = {subject if one == stray[0] else one: value for one, value in given.items()}
        try:
            return tool.check(given)
        except CrewlineError as error:
            takes = ", ".join(own) or "nothing"
            raise CrewlineError(f"{error}. {tool.spec.name} takes: {takes}. Call it again.") from None

    return replace(tool, check=check)


FOR_BRANCHES = ("merge_task", "push_task", "discard_task")  # of no use without a repository
FOR_TASKS = (cancel_task, message_task)
_FOR_TURNS = (
    *(list_tasks, show_task, list_schedules),
    *map(_steering, lead.OFFERS),
    *(replace(one, own_facts=True) for one in (show_spending, show_approvals, read_manual)),
)
FOR_TURNS = tuple(map(_forgiving, _FOR_TURNS))
