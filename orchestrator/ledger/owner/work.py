"""Giving tasks, following them and steering them. A `name` is a task's name, or "#" and its number."""

from dataclasses import dataclass

from orchestrator.ledger.journal import notes, stuck
from orchestrator.ledger.money import outside_words
from orchestrator.ledger.owner import task_views
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.owner.task_views import Details, TaskView, view
from orchestrator.ledger.talk import with_owner
from orchestrator.ledger.team import roster
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import blocks, checks, debates, provider_waits, restarts, tasks, terms
from orchestrator.ledger.work.terms import Terms
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import Wait
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class TaskList:
    tasks: list[TaskView]
    total: int


@operation(Effect.LOOK, "/tasks", Rank.MEMBER)
def list_tasks(tx: Tx, asker: Asker, offset: int = 0, limit: int = 200, words: str = "") -> TaskList:
    """List the open tasks and then the closed ones, each newest first. A limit of 0 lists them all. With `words`, only
    those whose name, text or result holds each of them."""
    t = db.tasks.c
    ours = (t.project == asker.project, *notes.holding(words.split(), t.name, t.text, t.result))
    total = db.tasks.count(tx, *ours)
    end = min(offset + limit, total) if limit else total
    found = db.tasks.all(tx, *ours, tasks.OPEN, order=(t.id.desc(),), limit=end)
    found += db.tasks.all(tx, *ours, ~tasks.OPEN, order=(t.id.desc(),), limit=end - len(found))
    return TaskList([view(task) for task in found[offset:]], total)


@operation(Effect.LOOK, "/tasks/show", Rank.MEMBER)
def show_task(tx: Tx, asker: Asker, name: str) -> Details:
    """Show a task's result, timeline, tool calls, cost and last error."""
    return task_views.details(tx, tasks.find(tx, asker.project, name))


@operation(Effect.STEER, "/tasks", Rank.MEMBER)
def add_task(
    tx: Tx,
    asker: Asker,
    text: str,
    to: str | None = None,
    name: str | None = None,
    after: tuple[str, ...] = (),
    reviewer: str | None = None,
    check: str | None = None,
    context: str = "",
    priority: str | None = None,
    due: str | None = None,
    start: str | None = None,
    hold: bool | None = None,
    repo: str | None = None,
) -> TaskView:
    """Give a task, by default to the lead. `context` is added to the text, but not used to make a name. With `repo`,
    it works on a branch of that repository."""
    if check:  # it runs with no approval
        asker.sender.require(Rank.OWNER)
    whole = f"{text}\n\n{context}" if text.strip() else ""
    asked = Terms(priority, start, due, hold)
    new = tasks.NewTask(whole, to, name, after, reviewer, check, tags.slug(text), asked, repo)
    outside = bool(context) or not asker.sender.is_owner_speaking
    return view(tasks.create(tx, asker.place(tx), new, asker.sender.role, outside=outside))


@operation(Effect.STEER, "/tasks/update", Rank.CAPTION)
def update_task(
    tx: Tx,
    asker: Asker,
    name: str,
    priority: str | None = None,
    due: str | None = None,
    start: str | None = None,
    hold: bool | None = None,
) -> TaskView:
    """Change an open task's priority, dates or hold. Give only what changes. `priority` is "high" (do it first),
    "normal" or "low". `due` is when it must be finished, and `start` when it may begin, such as "Friday" or
    "tomorrow 14:00"; "none" removes a date. `hold` true stops it for now and loses nothing, and false lets it go on."""
    task = tasks.find(tx, asker.project, name)
    return view(terms.change(tx, task, Terms(priority, start, due, hold), asker.name))


@operation(Effect.STEER, "/tasks/restart", Rank.CAPTION)
def restart_task(tx: Tx, asker: Asker, name: str) -> TaskView:
    """Start a cancelled task again, with the same text and options."""
    task = restarts.restart(tx, tasks.find(tx, asker.project, name))
    note_speaker(tx, asker, task.root)  # a subtask rejoins its job, and so that job's grants
    return view(task)


@operation(Effect.STEER, "/tasks/cancel", Rank.CAPTION)
def cancel_task(tx: Tx, asker: Asker, name: str) -> TaskView:
    """Stop a task for good, with its subtasks. `name` is the task's name."""
    return view(tasks.cancel(tx, tasks.find(tx, asker.project, name), asker.name))


@operation(Effect.STEER, "/tasks/retry", Rank.CAPTION)
def retry_task(tx: Tx, asker: Asker, name: str, text: str = "") -> TaskView:
    """Have a BLOCKED or stuck task tried again. `text` is an optional hint."""
    task = tasks.find(tx, asker.project, name)
    text = _hint(tx, asker, task, text)
    if not provider_waits.try_limit_now(tx, task):
        blocks.owner_retries(tx, task, text, by=asker.sender.role)
    elif text:
        with_owner.steer(tx, task, text, asker.sender.role)
    return _now(tx, task)


@operation(Effect.STEER, "/tasks/retry-all", Rank.CAPTION)
def retry_all(tx: Tx, asker: Asker, text: str = "", names: tuple[str, ...] = ()) -> list[TaskView]:
    """Have every stuck task tried again, or those of them that are named, with the text as a hint."""
    named = {tasks.find(tx, asker.project, name).id for name in names}
    waiting = db.tasks.all(tx, db.tasks.c.project == asker.project, *stuck.STUCK)
    chosen = [task for task in waiting if task.id in named or not names]
    for task in chosen:
        blocks.owner_retries(tx, task, _hint(tx, asker, task, text), by=asker.sender.role, confirm=False)
    return [_now(tx, task) for task in chosen]


@operation(Effect.STEER, "/tasks/give", Rank.CAPTION)
def give_task(tx: Tx, asker: Asker, name: str, agent: str) -> TaskView:
    """Move a task to another agent."""
    task = tasks.find(tx, asker.project, name)
    note_speaker(tx, asker, task.root)  # whoever chooses the agent chooses who may use the job's grants
    blocks.owner_gives(tx, task, agent, by=asker.name if asker.sender.rank is Rank.SCRIPT else "")
    return _now(tx, task)


@operation(Effect.STEER, "/tasks/message", Rank.MEMBER)
def message_task(tx: Tx, asker: Asker, name: str, text: str) -> TaskView:
    """Add an instruction or a correction to an open task. For a blocked task, that is a retry with this hint."""
    if (task := tasks.find(tx, asker.project, name)).waiting_on is Wait.OWNER:
        retry_task.check(asker)
    if not task.is_open:
        raise CrewlineError(f"{task.name} is already {task.state}. For more work on it, follow it up.")
    note_speaker(tx, asker, task.root)
    with_owner.steer(tx, task, _signed(asker, text), asker.sender.role)
    return _now(tx, task)


@operation(Effect.STEER, "/tasks/follow-up", Rank.MEMBER)
def follow_up(tx: Tx, asker: Asker, name: str, text: str) -> TaskView:
    """Give a new task that goes on from a closed one, with its history and its branch."""
    earlier = tasks.find(tx, asker.project, name)
    return view(with_owner.follow_up(tx, asker.place(tx), earlier, text, asker.sender.role))


@operation(Effect.WIDEN, "/tasks/accept")
def accept_result(tx: Tx, asker: Asker, name: str) -> TaskView:
    """Take a result that has not passed its check."""
    checks.accept(tx, task := tasks.find(tx, asker.project, name), asker.name)
    return _now(tx, task)


@operation(Effect.STEER, "/debates", Rank.CAPTION)
def start_debate(
    tx: Tx,
    asker: Asker,
    topic: str,
    agents: tuple[str, ...] = (),
    rounds: int = debates.DEFAULT_ROUNDS,
    about: str = "",
) -> TaskView:
    """Have two agents debate. `about` names a task whose result they are to review."""
    reviewed = tasks.find(tx, asker.project, about) if about else None
    return view(debates.start(tx, asker.place(tx), topic, list(agents), rounds, reviewed))


@operation(Effect.STEER, "/conversation", Rank.MEMBER)
def talk(tx: Tx, asker: Asker, text: str, to: str | None = None) -> None:
    """Say something to the lead, or to the agent named. The answer comes in the chat."""
    turn = with_owner.talk(tx, asker.place(tx), asker.sender, _signed(asker, text), to, drafts=asker.drafts)
    if turn is None and asker.sender.rank < Rank.OWNER:  # an outside agent gets it as mail
        outside_words.reach_agent(tx, asker.project, roster.able(tx, asker.project, to).name, _speaker(asker))


@operation(Effect.STEER, "/conversation/new", Rank.CAPTION)
def new_conversation(tx: Tx, asker: Asker) -> None:
    """Start the conversation afresh. Tasks and notes are kept."""
    with_owner.start_afresh(tx, asker.place(tx))


def _now(tx: Tx, task: Task) -> TaskView:
    return view(db.tasks.get(tx, task.id))


def note_speaker(tx: Tx, asker: Asker, root_id: int | None) -> None:
    """Tell the gate when words that reach a job are not an owner's own."""
    if not asker.sender.is_owner_speaking:
        outside_words.reach_job(tx, root_id, _speaker(asker))


def _hint(tx: Tx, asker: Asker, task: Task, text: str) -> str:
    """Tell the gate of a hint, and return it as the agent and the chat get it."""
    if not text:
        return ""
    note_speaker(tx, asker, task.root)
    return f"(From a script, and not from the owner.) {text}" if asker.sender.rank is Rank.SCRIPT else text


def _speaker(asker: Asker) -> str:
    return asker.sender.voice or ("a forward or a caption" if asker.sender.rank is Rank.CAPTION else asker.name)


def _signed(asker: Asker, text: str) -> str:
    """The words as an agent gets them, which must not take a member's for the owner's."""
    if not 0 < len(text.strip()) <= 2 * tasks.MAX_TEXT:  # the chat adds its own words to what was typed
        raise CrewlineError(f"A message has 1 to {tasks.MAX_TEXT:,} characters. Put the rest in a workspace file.")
    if asker.sender.rank is Rank.MEMBER:
        return f"(From {asker.name}, a member of the chat who is not the owner.) {text}"
    return f"(Passed on for the owner, in {asker.sender.voice}'s words.) {text}" if asker.sender.voice else text
