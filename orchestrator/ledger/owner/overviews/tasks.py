"""Many tasks side by side, and all that was said and sent in one."""

from base64 import b64encode
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from sqlalchemy import func, select, tuple_

from orchestrator.ledger.journal import messages, notes
from orchestrator.ledger.owner.files import FileContent
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.owner.task_views import TaskView, view
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import authority, days
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import as_name, clip
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Outgoing, Task
from orchestrator.store.states import MessageKind, TaskState, View
from orchestrator.store.tx import Tx

MAX_PAGE = 200
SEARCHED = 5000  # closed tasks in one call, since no index can find a part of a word
MAX_REMARKS = 200
MAX_FILES = 100
START = 400  # characters of a text in a list
OPEN_STATES = (TaskState.BLOCKED, TaskState.ACK, TaskState.TASK)


@dataclass(frozen=True)
class Summary(TaskView):
    text: str  # its start
    latest: str  # the start of its result, its progress or the reason for its block
    activity: str  # the step that its holder is at
    given_at: datetime
    closed_at: datetime | None
    is_newest: bool  # of its name, so that the name finds it


@dataclass(frozen=True)
class TaskPage:
    open: list[Summary]
    open_counts: dict[TaskState, int]  # also of those beyond the limit
    closed: list[Summary]
    before: int | None  # to ask with for older ones; None at the end
    searched_to: datetime | None  # how far back a search got, if it stopped short of both a full page and the end


@dataclass(frozen=True)
class Remark:
    at: datetime
    sender: str
    text: str


@dataclass(frozen=True)
class SentFile:
    id: int
    name: str
    size: int
    caption: str


@dataclass(frozen=True)
class Thread:
    task: Summary
    parent: Summary | None  # the task that it is a part of, or goes on from
    draft: str | None  # a result that has not passed its check
    remarks: list[Remark]
    files: list[SentFile]


@dataclass(frozen=True)
class Outcome:
    """What came of one time at which a schedule ran, or should have."""

    at: datetime
    task: Summary | None
    skipped: str


def summary(tx: Tx, task: Task) -> Summary:
    return Summary(
        **vars(view(task)),
        text=clip(task.text, START),
        latest=clip(task.result or task.note, START),
        activity=task.activity if task.state is TaskState.ACK else "",
        given_at=task.created_at,
        closed_at=task.closed_at,
        is_newest=task.is_open or tasks.find(tx, task.project, task.name).id == task.id,
    )


@operation(Effect.LOOK, "/tasks/browse", Rank.MEMBER)
def browse_tasks(
    tx: Tx,
    asker: Asker,
    words: str = "",
    agent: str = "",
    since: date | None = None,
    until: date | None = None,
    before: int | None = None,
    limit: int = 30,
) -> TaskPage:
    """List up to `limit` tasks of each open state, and of those that closed last. `since` and `until` are days on which
    an open task was given or a closed one ended. With the `before` of an answer, it lists older closed tasks only."""
    if not 0 < limit <= MAX_PAGE:
        raise CrewlineError(f"limit is 1 to {MAX_PAGE}.")
    t = db.tasks.c
    ours = [t.project == asker.project, *([t.assignee == as_name(agent)] if agent else [])]
    matching = notes.holding(words.split(), t.name, t.text, t.result)
    shown: list[Task] = []
    counts = dict.fromkeys(OPEN_STATES, 0)
    for state in OPEN_STATES if before is None else ():
        wanted = (*ours, tasks.OPEN, t.state == state, *matching, *_on_days(tx, "created_at", since, until))
        counts[state] = db.tasks.count(tx, *wanted)
        shown += db.tasks.all(tx, *wanted, order=(t.id.desc(),), limit=limit)
    ours += [t.closed_at.is_not(None), *_on_days(tx, "closed_at", since, until)]
    closed, last = _closed(tx, asker.project, ours, matching, before, limit)
    stopped_at = last.closed_at if last and len(closed) < limit else None
    if last and before is None and words.strip():  # a task's name finds it however old it is
        named = tasks.by_name(tx, asker.project, words.strip())
        if named and named not in closed and db.tasks.count(tx, t.id == named.id, *ours):
            closed.append(named)
    return TaskPage(
        open=[summary(tx, one) for one in shown],
        open_counts=counts,
        closed=[summary(tx, one) for one in closed],
        before=last.id if last else None,
        searched_to=stopped_at,
    )


@operation(Effect.LOOK, "/tasks/thread", Rank.MEMBER)
def show_thread(tx: Tx, asker: Asker, name: str) -> Thread:
    """Show a task's progress notes, what people have said on it, and the files that it has sent."""
    task, m = tasks.find(tx, asker.project, name), db.messages.c
    by_people = m.sender.in_((authority.OWNER, authority.MEMBER)) & m.kind.in_((MessageKind.PLAIN, MessageKind.RELAYED))
    said = messages.of_task(tx, task, MAX_REMARKS, ~m.private, by_people | (m.kind == MessageKind.CHECKPOINT))
    above, tag = task.parent_id or task.follows_id, f"[STATUS:{task.name}] "
    return Thread(
        task=summary(tx, task),
        parent=summary(tx, db.tasks.get(tx, above)) if above else None,
        draft=task.draft if task.is_open else None,
        remarks=[Remark(one.created_at, one.sender, one.text.removeprefix(tag)) for one in said],
        files=[_sent(tx, row) for row in _file_rows(tx, task).values()],
    )


@operation(Effect.LOOK, "/tasks/file", Rank.SCRIPT)
def get_sent_file(tx: Tx, asker: Asker, name: str, id: int) -> FileContent:
    """Get a file as a task sent it, by the id that the task's thread gives."""
    task = tasks.find(tx, asker.project, name)
    if id not in _file_rows(tx, task):
        raise CrewlineError(f"{task.name} has sent no such file, or it is too old to be kept.")
    file = db.attachments.get(tx, id)
    return FileContent(file.name, b64encode(file.content).decode())


@operation(Effect.LOOK, "/schedules/outcomes", Rank.MEMBER)
def list_outcomes(tx: Tx, asker: Asker, id: str, limit: int = 5) -> list[Outcome]:
    """List a schedule's latest runs and the times that it skipped, newest first."""
    if not 0 < limit <= MAX_PAGE:
        raise CrewlineError(f"limit is 1 to {MAX_PAGE}.")
    schedule, f = schedules.find(tx, asker.project, id), db.firings.c
    ran = db.tasks.latest(tx, limit, db.tasks.c.schedule_id == schedule.id)
    fired = db.firings.all(tx, f.schedule_id == schedule.id, order=(f.due.desc(),), limit=limit)
    found = [Outcome(task.created_at, summary(tx, task), "") for task in reversed(ran)]
    found += [Outcome(one.due, None, one.skipped) for one in fired if one.task_id is None]
    return sorted(found, key=lambda one: one.at, reverse=True)[:limit]


def _closed(
    tx: Tx, project: str, ours: list[Condition], matching: list[Condition], before: int | None, limit: int
) -> tuple[list[Task], Task | None]:
    """A page of closed tasks and, if older ones may follow, the last that was looked at."""
    t = db.tasks.c
    position, newest = tuple_(t.closed_at, t.id), (t.closed_at.desc(), t.id.desc())
    if before is not None:
        start = tasks.find(tx, project, f"#{before}")
        ours = [*ours, position < (start.closed_at or tx.now, start.id)]
    edge, farthest = None, select(t.id).where(*ours).order_by(*newest).offset(SEARCHED).limit(1)
    if matching and (found := tx.execute(farthest).first()):
        edge = db.tasks.get(tx, found.id)
        ours = [*ours, position >= (edge.closed_at, edge.id)]
    page = db.tasks.all(tx, *ours, *matching, order=newest, limit=limit + 1)
    return page[:limit], page[limit - 1] if len(page) > limit else edge


def _on_days(tx: Tx, column: str, since: date | None, until: date | None) -> list[Condition]:
    if any(day and not 2000 <= day.year < 3000 for day in (since, until)):
        raise CrewlineError("Give a day such as 2026-12-01.")
    if since and until and since > until:
        raise CrewlineError(f"The first day, {since}, is after the last, {until}. Swap them.")
    moment, zone, within = db.tasks.c[column], days.zone(tx), []
    if since:
        within.append(moment >= datetime.combine(since, time(), zone))
    if until:
        within.append(moment < datetime.combine(until + timedelta(days=1), time(), zone))
    return within


def _file_rows(tx: Tx, task: Task) -> dict[int | None, Outgoing]:
    """An outbox row for each file that a task has sent, by the file's id. Each front end has a row of its own."""
    rows = db.outbox.latest(tx, MAX_FILES, db.outbox.c.task_id == task.id, db.outbox.c.view == View.FILE)
    return {row.subject: row for row in rows}


def _sent(tx: Tx, row: Outgoing) -> SentFile:
    a = db.attachments.c
    file = tx.execute(select(a.id, a.name, func.length(a.content).label("size")).where(a.id == row.subject)).one()
    return SentFile(file.id, file.name, file.size, row.text)
