"""What follows a block: a retry, then a takeover, then the owner. Until then only the task's card tells of it."""

from orchestrator.ledger.journal import events, messages, stuck
from orchestrator.ledger.money import in_words
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import authority, preferences, roster
from orchestrator.ledger.team.preferences import Verbosity
from orchestrator.ledger.work import branches, dependencies, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Task
from orchestrator.store.states import (
    AgentKind,
    EventKind,
    MessageKind,
    News,
    Priority,
    RunKind,
    RunState,
    TaskState,
    Via,
    Wait,
)
from orchestrator.store.tx import Tx

BLOCKS_BEFORE_TAKEOVER = 2
MAX_REASON = 2000


def block(tx: Tx, task: Task, reason: str, *, hint: str = "", hint_by: str = authority.CREWLINE) -> None:
    """Record a block: the first earns a retry, the second a takeover."""
    task = _record_block(tx, task, reason)
    assignee = roster.find(tx, task.project, task.assignee)
    if task.blocks_by_assignee < BLOCKS_BEFORE_TAKEOVER and assignee and not assignee.held_offline:
        _request_retry(tx, task, hint, hint_by)
    elif taker := _next_taker(tx, task):
        _take_over(tx, task, taker)
    else:
        wait_for_owner(tx, task, task.note)


def retry(tx: Tx, task: Task, hint: str = "", by: str = authority.CREWLINE, *, confirm: bool = False) -> None:
    if by == authority.CREWLINE and dependencies.cancelled(tx, task):
        _ask_about_cancelled(tx, task)
        return
    dependencies.waive(tx, task)
    agent = roster.named(tx, task.project, task.assignee)
    headline = f"🔁 Retry: {tasks.holder(task)} tries {task.name} again"
    detail = f"Hint from {by}: {clip(hint, 500)}" if hint else ""
    tell = Priority.ROUTINE if confirm else _if_verbose(tx, task)
    events.record(tx, task, EventKind.RETRY, headline, detail, tell=tell)
    tasks.reassign(tx, task, agent, by, MessageKind.HINT, f"[RETRY:{task.name}] {hint or 'Try again.'}", hint)


def go_without_hint(tx: Tx, task: Task) -> None:
    """Have a blocked task tried again after the usual delay."""
    runs.update_task(tx, task, waiting_on=None, deadline=tx.now + tx.config.tasks.retry_delay)


def wait_for_owner(tx: Tx, task: Task, reason: str) -> None:
    tasks.stop_attempt(tx, task)
    in_words.withdraw(tx, task)
    task = runs.update_task(tx, task, state=TaskState.BLOCKED, waiting_on=Wait.OWNER, deadline=None, note=reason)
    stuck.enter(tx, task)


def owner_retries(tx: Tx, task: Task, hint: str = "", *, by: str = authority.OWNER, confirm: bool = True) -> None:
    if task.state is not TaskState.BLOCKED:
        raise CrewlineError(f"{task.name} is {task.state}, and only a BLOCKED task can be retried.")
    if task.waiting_on is Wait.OWNER:
        task = db.tasks.update(tx, task, blocks_by_assignee=0)
    retry(tx, task, hint, by, confirm=confirm)


def owner_gives(tx: Tx, task: Task, to: str, *, by: str = "") -> None:
    """Move a task to the agent chosen by the owner, or else `by` whom. If that one fails too, it comes to the owner."""
    if not task.is_open:
        raise CrewlineError(f"{task.name} is already {task.state}.")
    agent = roster.able(tx, task.project, to)
    detail = f"Moved by {by}." if by else ""
    events.record(tx, task, EventKind.GIVEN, f"👉 {task.name} goes to {agent.name}", detail, tell=Priority.ROUTINE)
    dependencies.waive(tx, task)
    _transfer(tx, task, agent, f"This task was moved to you by {by}." if by else "The owner gives you this task.")


def _record_block(tx: Tx, task: Task, reason: str) -> Task:
    tasks.stop_attempt(tx, task)
    in_words.withdraw(tx, task)
    counts = {"blocks": task.blocks + 1, "blocks_by_assignee": task.blocks_by_assignee + 1}
    task = db.tasks.update(tx, task, state=TaskState.BLOCKED, waiting_on=None, note=clip(reason, MAX_REASON), **counts)
    holder, asker = tasks.holder(task), task.handed_by or task.requester
    messages.say_on(tx, task, holder, f"[BLOCKED:{task.name}] {reason}", to=asker, type=News.BLOCKED)
    headline = f"⚠️ {task.name} is BLOCKED ({holder}, block {task.blocks})"
    events.record(tx, task, EventKind.BLOCKED, headline, task.note, tell=_if_verbose(tx, task))
    return task


def _if_verbose(tx: Tx, task: Task) -> Priority | None:
    return Priority.ROUTINE if preferences.verbosity(tx, task.project) is Verbosity.ALL else None


def _asking_agent(tx: Tx, task: Task) -> Agent | None:
    """The agent that asked for the task, unless it has it itself or has handed it off."""
    involved = task.requester in (task.assignee, task.handed_by)
    asker = None if involved else roster.find(tx, task.project, task.requester)
    return asker if asker and not asker.held_offline and _takes_work(tx, asker) else None


def _takes_work(tx: Tx, agent: Agent) -> bool:
    """False for one that was invited and has since shown no more than a script would: no heartbeat, no task taken."""
    if agent.configured or agent.via is not Via.TOKEN or agent.deadline:
        return True
    c = db.runs.c
    its = (c.agent == agent.name, c.project == agent.project, c.fence > 0)
    return db.runs.first(tx, c.state.in_(tuple(RunState)), *its) is not None


def _request_retry(tx: Tx, task: Task, hint: str, hint_by: str) -> None:
    if hint:
        retry(tx, task, hint, hint_by)
    elif asker := _asking_agent(tx, task):
        task = runs.update_task(tx, task, waiting_on=Wait.ANSWER, deadline=tx.now + roster.timeout(tx, asker.name))
        if asker.kind is not AgentKind.EXTERNAL:
            runs.start(tx, task, asker.name, RunKind.HINT)
    else:
        go_without_hint(tx, task)


def _ask_about_cancelled(tx: Tx, task: Task) -> None:
    """Ask whoever gave a task whether it is to start without a cancelled one. After a silent agent, the owner."""
    links = dependencies.cancelled(tx, task)
    names = " and ".join(db.tasks.get(tx, link.needs_id).name for link in links)
    why = f"It has not started, because it comes after {names}, which was cancelled."
    asker = _asking_agent(tx, task)
    # What the lead gives in conversation, it gives for the owner.
    if asker is None or any(link.asked for link in links) or not (task.parent_id or asker.kind is AgentKind.EXTERNAL):
        wait_for_owner(tx, task, f"{why} Retry starts it anyway, and after /restart it waits for that again.")
        return
    for link in links:
        db.dependencies.update(tx, link, asked=True)
    why += " Send RETRY only if it is still worth doing without that. Otherwise say no."
    said = f"[BLOCKED:{task.name}] {why}"
    messages.say_on(tx, task, authority.CREWLINE, said, to=asker.name, type=News.BLOCKED)
    _request_retry(tx, db.tasks.update(tx, task, note=why), "", authority.CREWLINE)


def _next_taker(tx: Tx, task: Task) -> Agent | None:
    if task.taken_over:
        return None
    # In a debate, whoever can still speak sums up.
    if not tasks.turns_left(task) and (asker := _asking_agent(tx, task)) and branches.suits(task, asker):
        return asker
    others = roster.stand_ins(tx, task.project, tasks.holder(task))
    return next((one for one in others if _takes_work(tx, one) and branches.suits(task, one)), None)


def _take_over(tx: Tx, task: Task, taker: Agent) -> None:
    former = tasks.holder(task)
    headline = f"🤝 Takeover: {taker.name} takes over {task.name} from {former}"
    events.record(tx, task, EventKind.TAKEOVER, headline, tell=_if_verbose(tx, task))
    _transfer(tx, task, taker, f"{former} could not finish this task, so you take it over.")


def _transfer(tx: Tx, task: Task, agent: Agent, said: str) -> None:
    if task.assignee != agent.name and roster.is_outside(tx, task.project, task.assignee):
        news = f"{task.name} is no longer yours: {agent.name} has it now. Stop any work on it."
        messages.notify(tx, task.project, task.assignee, news, task_id=task.id, type=News.WITHDRAWN)
    task = db.tasks.update(tx, task, taken_over=True, blocks_by_assignee=0)
    tasks.reassign(tx, task, agent, authority.CREWLINE, MessageKind.PLAIN, said)
