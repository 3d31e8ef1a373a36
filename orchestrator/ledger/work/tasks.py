"""Tasks: making, assigning, finishing and cancelling them."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from sqlalchemy import exists

from orchestrator.ledger.journal import events, messages, outbox, stuck, task_files
from orchestrator.ledger.money import in_words
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import authority, preferences, projects, roster
from orchestrator.ledger.team.preferences import Verbosity
from orchestrator.ledger.work import branches, dependencies, earlier_runs, order, terms
from orchestrator.ledger.work.terms import Terms
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.options import split_options
from orchestrator.protocol.text import as_name, clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Place, Run, Task
from orchestrator.store.states import (
    AgentKind,
    ApprovalKind,
    EventKind,
    MessageKind,
    News,
    Priority,
    RunKind,
    RunState,
    TaskState,
    View,
    Wait,
)
from orchestrator.store.tx import Tx

OPEN = dependencies.OPEN
MAX_TEXT = 50_000
SMALL_NUMBERS = range(2, 21)  # that tell tasks of one name apart; further ones get a number that is new
MAX_CHECK = 1000


@dataclass(frozen=True)
class NewTask:
    """What someone asks for. The name is made from the text if none is given."""

    text: str
    to: str | None = None
    name: str | None = None
    after: tuple[str, ...] = ()  # tasks that must close first
    reviewer: str | None = None
    check: str | None = None
    stem: str | None = None  # to make a name from, instead of the text
    terms: Terms = field(default_factory=Terms)
    repo: str | None = None  # by default, that of its parent or of the task that it follows

    @classmethod
    def read(cls, text: str, to: str | None = None, name: str | None = None) -> "NewTask":
        """From words, which may start with options such as `after=a,b`, `check="command"` and `due=Friday`."""
        options, text = split_options(text, ("after", "reviewer", "check", "repo", *terms.OPTIONS), terms.DATES)
        after = tuple(options.get("after", "").replace(",", " ").split())
        reviewer, check, repo = map(options.get, ("reviewer", "check", "repo"))
        return cls(text, to, name, after, reviewer, check, terms=Terms.read(options), repo=repo)


def create(tx: Tx, place: Place, new: NewTask, requester: str = authority.OWNER, **links: Any) -> Task:
    text = new.text.strip()
    if not text:
        raise CrewlineError("A task needs a text that says what to do.")
    if len(text) > MAX_TEXT:
        raise CrewlineError(f"A task's text is at most {MAX_TEXT:,} characters. Put the rest in a workspace file.")
    projects.require_writable(tx, place.project, "no new task is taken")
    agent = roster.able(tx, place.project, new.to)
    name = _free_name(tx, place.project, new)
    needs = [find(tx, place.project, needed) for needed in new.after]
    links |= _checks(tx, agent, new) | {"project": place.project, "place_id": place.id}
    links |= terms.columns(tx, new.terms, db.tasks.get(tx, links["parent_id"]) if links.get("parent_id") else None)
    repo, branch = branches.choose(tx, agent, new.repo, links)
    task = db.tasks.add(tx, Task(name=name, text=text, requester=requester, assignee=agent.name, repo=repo, **links))
    db.messages.note_empty(tx, project=task.project, room=messages.task_room(task.id))
    db.outbox.note_empty(tx, merge_key=outbox.merge_key(View.TASK, task))
    if repo:
        task = branches.attach(tx, task, branch)
    if new.terms.hold:
        task = db.tasks.update(tx, task, held_by=task.id)
    dependencies.add(tx, task, needs)
    events.record(tx, task, EventKind.CREATED, f"{requester} gives {name} to {agent.name}", clip(text, 500))
    others = "" if new.to else ", ".join(other.name for other in roster.stand_ins(tx, place.project, agent.name))
    whom = "the lead, " if others and roster.lead(tx, place.project) == agent else ""
    remark = f"No agent was named, so it went to {whom}{agent.name}. The others are: {others}." if others else ""
    quiet = db.tasks.get(tx, task.root).quiet
    if not quiet and not (task.parent_id and preferences.verbosity(tx, task.project) is Verbosity.LOW):
        outbox.add_card(tx, View.TASK, task, Priority.ROUTINE, remark=remark)
    return _queue(tx, task, agent, requester, MessageKind.TASK, f"[TASK:{name}] {text}")


def reassign(tx: Tx, task: Task, agent: Agent, sender: str, kind: MessageKind, said: str, hint: str = "") -> Task:
    """Start a new attempt. In another agent's hands a task keeps no unused approval."""
    if agent.name != task.assignee and not branches.suits(task, agent):
        raise CrewlineError(branches.OUTSIDE.format(agent.name))
    _let_go(tx, task)
    in_words.withdraw(tx, task)
    if agent.name != task.assignee:
        approvals.void(tx, f"The task went to {agent.name}.", db.approvals.c.task_id == task.id)
    task = db.tasks.update(tx, task, attempt=task.attempt + 1, deaths=0, draft=None, activity="")
    return _queue(tx, task, agent, sender, kind, said, hint)


def report_progress(tx: Tx, run: Run, text: str) -> None:
    """Show progress on the card, and keep it as a checkpoint for whoever tries next."""
    task = runs.update_task(tx, runs.task_of(tx, run), note=text)
    messages.say_on(tx, task, run.agent, f"[STATUS:{task.name}] {text}", kind=MessageKind.CHECKPOINT)


def report_activity(tx: Tx, run: Run, activity: str) -> None:
    runs.update_task(tx, runs.task_of(tx, run), activity=activity)


def finish(tx: Tx, task: Task, result: str, checked: str = "", review: str = "") -> None:
    """Close a task as DONE. A reviewer's words go wherever the result is told, but are no part of it."""
    tell = None if task.parent_id or _is_silent(replace(task, result=result)) else Priority.ANSWER
    if branch := branches.closing(tx, task):
        branches.send_diff(tx, task, branch, wait=tx.now + task_files.LONGEST_WAIT)
    if tell or (branch and branch.summary):
        task_files.gather(tx, task.id)
    task = _close(tx, task, TaskState.DONE, result=result)
    told = f"{result}\n\n{review}" if review else result
    headline = f"✅ {task.name} is DONE ({task.assignee}{f', {checked}' if checked else ''})"
    if branch and (tell or branch.summary):  # only the owner can take a change, whoever asked for it
        ready, ring = db.branches.get(tx, branch.id), not task.parent_id
        branches.tell(tx, task, ready, EventKind.DONE, headline, branches.offer_text(ready), told, ring=ring)
    else:
        events.record(tx, task, EventKind.DONE, headline, told, tell=tell, prose=True)
    _report(tx, task, task.assignee, f"[DONE:{task.name}] {told}")


def cancel(tx: Tx, task: Task, by: str) -> Task:
    """Cancel a task and everything under it, and wake whatever waits on it."""
    task = db.tasks.get(tx, task.id)
    if not task.is_open:
        raise CrewlineError(f"{task.name} is already {task.state}.")
    task = _close(tx, task, TaskState.CANCELLED, note=f"by {by}")
    in_words.withdraw(tx, task)
    events.record(tx, task, EventKind.CANCELLED, f"{by} cancels {task.name}")
    for child in dependencies.open_subtasks(tx, task):
        cancel(tx, child, by)
    _report(tx, task, authority.CREWLINE, f"The task {task.name} was cancelled by {by}. It has no result.")
    return task


def find(tx: Tx, project: str, name: str) -> Task:
    """Find a task by its latest name or by number. With a "#" before it, the number comes first."""
    c, numbered, name = db.tasks.c, name.strip().startswith("#"), name.strip().removeprefix("#")
    task = by_name(tx, project, name)
    if (task is None or numbered) and name.isascii() and name.isdecimal() and len(name) < 19:
        task = db.tasks.first(tx, c.project == project, c.id == int(name)) or task
    if task is None:
        names = ", ".join(task.name for task in db.tasks.latest(tx, 10, c.project == project, OPEN))
        hint = f"Open now: {names}." if names else "No task is open."
        raise CrewlineError(f'There is no task "{one_line(name, 64)}". {hint}')
    return task


def by_name(tx: Tx, project: str, name: str) -> Task | None:
    return db.tasks.last(tx, db.tasks.c.project == project, db.tasks.c.name == as_name(name))


def release_subtasks(tx: Tx, task: Task) -> None:
    """Let the open subtasks go on by themselves. They still count towards the job's limits."""
    for child in dependencies.open_subtasks(tx, task):
        freed = db.tasks.update(tx, child, parent_id=None)
        if freed.hold:  # it is now the one for the owner to release
            terms.change(tx, freed, Terms(hold=True), authority.CREWLINE)


def turns_left(task: Task) -> list[str]:
    """Who still speaks in a debate. After a takeover, all that is left is the summary."""
    return [] if task.taken_over else (task.speakers or [])[task.turn :]


def holder(task: Task) -> str:
    """Who has the task now: the assignee or, in a debate, whoever's turn it is."""
    return next(iter(turns_left(task)), task.assignee)


def start_run(tx: Tx, task: Task, hint: str = "") -> None:
    """Queue the run that is to hold a task, unless tasks that it comes after are still open."""
    outbox.redraw(tx, View.TASK, task)
    if dependencies.cancelled(tx, task):  # the sweep asks about it, unless it is cancelled too by then
        db.tasks.update(tx, task, state=TaskState.BLOCKED, waiting_on=None, deadline=tx.now)
        return
    if any(needed.is_open for needed in dependencies.needed_by(tx, task)):
        db.tasks.update(tx, task, waiting_on=Wait.TASKS, deadline=None)
        return
    speaker = next(filter(None, (roster.find(tx, task.project, name) for name in turns_left(task))), None)
    agent = speaker or roster.named(tx, task.project, task.assignee)
    kind = RunKind.DEBATE if task.speakers and agent.kind is not AgentKind.EXTERNAL else RunKind.TASK
    task = db.tasks.update(tx, task, waiting_on=None, deadline=tx.now + roster.timeout(tx, agent.name))
    (last_said,) = messages.of_task(tx, task, 1)
    run = runs.start(tx, task, agent.name, kind, hint, cursor=last_said.id, lane=order.LANES[task.priority])
    if not runs.park(tx, run) and kind is RunKind.TASK:
        in_words.screen(tx, task, run, agent)


def stop_attempt(tx: Tx, task: Task) -> None:
    """End every run of a task, and withdraw the requests that only they were waiting for."""
    runs.end_all(tx, db.runs.c.task_id == task.id)
    task_files.release(tx, task.id)
    approvals.void(tx, "The attempt ended.", db.approvals.c.task_id == task.id, approvals.PENDING)
    if task.waiting_on is Wait.BUDGET:
        awaited = exists().where(db.runs.c.approval_id == db.approvals.c.id, db.runs.c.state == RunState.WAITING)
        approvals.void(tx, "Nothing waits for it any more.", db.approvals.c.kind == ApprovalKind.BUDGET, ~awaited)


def _let_go(tx: Tx, task: Task) -> None:
    stop_attempt(tx, task)
    if task.waiting_on is Wait.OWNER:
        stuck.leave(tx, task)


def _queue(tx: Tx, task: Task, agent: Agent, sender: str, kind: MessageKind, said: str, hint: str = "") -> Task:
    # An outside agent gets an offer instead, once the gate has let the task through.
    messages.say_on(tx, task, sender, said, to=agent.name, kind=kind, internal=agent.kind is AgentKind.EXTERNAL)
    start_run(tx, db.tasks.update(tx, task, assignee=agent.name, state=TaskState.TASK), hint)
    return db.tasks.get(tx, task.id)


def _close(tx: Tx, task: Task, state: TaskState, **changes: Any) -> Task:
    _let_go(tx, task)
    approvals.void(tx, f"The task is {state}.", db.approvals.c.task_id == task.id)
    task = runs.update_task(tx, task, state=state, waiting_on=None, deadline=None, closed_at=tx.now, **changes)
    branches.settle(tx, task)
    return task


def _report(tx: Tx, task: Task, sender: str, text: str) -> None:
    """Tell whoever asked how a task ended: its parent, or else the conversation that it came from."""
    told = task.handed_by or (None if task.parent_id else task.requester)
    kind = MessageKind.RESULT if task.state is TaskState.DONE else MessageKind.PLAIN
    messages.say_on(tx, task, sender, text, to=told, internal=told is None, type=_ending(task), kind=kind)
    _tell_outsiders(tx, task, sender, text, besides={sender, told})
    for waiting in dependencies.needing(tx, task):
        if waiting.state is TaskState.TASK and waiting.waiting_on is Wait.TASKS:
            start_run(tx, waiting)
    if task.parent_id is None:
        if not _is_silent(task):
            messages.say(tx, task.project, messages.chat_room(task.place_id), sender, clip(text, 2000), internal=True)
        return
    parent = db.tasks.get(tx, task.parent_id)
    messages.say_on(tx, parent, sender, text, to=parent.assignee, type=_ending(task), kind=kind, task_id=task.id)
    may_go_on = parent.waiting_on is Wait.TASKS and not dependencies.open_subtasks(tx, parent)
    if may_go_on and (run := runs.attempt_at(tx, parent)):
        runs.requeue(tx, run)


def _tell_outsiders(tx: Tx, task: Task, sender: str, text: str, besides: set[str | None]) -> None:
    """Mail the ending to an outside agent that asked for the task or is at work on it, since it has no run to wake."""
    names = {task.requester} if task.parent_id is None else set()
    if task.state is TaskState.CANCELLED and db.runs.count(tx, db.runs.c.task_id == task.id, db.runs.c.offered):
        names.add(task.assignee)
    for name in sorted(names - besides):
        if roster.is_outside(tx, task.project, name):
            messages.say(tx, task.project, messages.DIRECT, sender, text, to=name, task_id=task.id, type=_ending(task))


def _ending(task: Task) -> News:
    return News.DONE if task.state is TaskState.DONE else News.CANCELLED


def _is_silent(task: Task) -> bool:
    return task.quiet and earlier_runs.is_no_news(task.result or "")


def _checks(tx: Tx, agent: Agent, new: NewTask) -> dict[str, str | None]:
    reviewer = roster.named(tx, agent.project, new.reviewer) if new.reviewer else None
    if reviewer and (reviewer.name == agent.name or reviewer.kind is AgentKind.EXTERNAL):
        raise CrewlineError(f"{reviewer.name} cannot review this task. Name another agent that Crewline runs.")
    if len(new.check or "") > MAX_CHECK:
        raise CrewlineError(f"A check command has at most {MAX_CHECK:,} characters. Put a longer one in a script.")
    return {"reviewer": reviewer.name if reviewer else None, "check": new.check or None}


def _free_name(tx: Tx, project: str, new: NewTask) -> str:
    def open_one(name: str) -> Task | None:
        return db.tasks.first(tx, db.tasks.c.project == project, db.tasks.c.name == name, OPEN)

    if new.name:
        if taken := open_one(name := tags.task_name(new.name)):
            raise CrewlineError(
                f'The task "{name}" is already open, with {taken.assignee}. Choose another name, or cancel that one.'
            )
        return name
    stem = new.stem or tags.slug(new.text)
    if not open_one(stem):
        return stem
    numbered = [f"{stem}-{n}" for n in SMALL_NUMBERS]
    alike = db.tasks.all(tx, db.tasks.c.project == project, db.tasks.c.name.in_(numbered), OPEN)
    in_use = {task.name for task in alike}
    if free := next((name for name in numbered if name not in in_use), None):
        return free
    newest = db.tasks.last(tx)  # trying every number would take longer with each task that starts alike
    return next(name for n in count(newest.id + 1 if newest else 1) if not open_one(name := f"{stem}-{n}"))
