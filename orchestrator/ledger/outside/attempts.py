"""What an outside agent can do with tasks and money. Tags, HTTP, MCP, the CLI and files all end up here.

The caller's name is all that it has in place of a claim, so each operation first finds the attempt that it holds.
"""

from dataclasses import dataclass, replace

from orchestrator.ledger.journal import messages
from orchestrator.ledger.money import gate
from orchestrator.ledger.outside import offers, presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import places, projects, roster
from orchestrator.ledger.work import blocks, checks, claims, delegation, dependencies, questions, tasks
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Approval, Run, Task
from orchestrator.store.states import AgentKind, ApprovalKind, ApprovalState, News, Payer, RunKind, RunState, Wait
from orchestrator.store.tx import Tx

MAX_OPEN_TASKS = 100  # that one outside agent has asked for
IDLE_TIMEOUTS = 3  # for so many of its timeouts an agent keeps a task by words that say nothing new


class NotYours(CrewlineError):
    """The caller does not hold that task, or no longer does."""


@dataclass(frozen=True)
class SpendStatus:
    request: Approval
    state: str  # pending, approved, denied, expired or void
    text: str


def agent_of(tx: Tx, caller: Caller) -> Agent:
    agent = roster.find(tx, caller.project, caller.name)
    if agent is None or agent.kind is not AgentKind.EXTERNAL:
        raise NotYours(f"{one_line(caller.name, 40)} is not an outside agent of this team. Join it first.")
    return agent


def arrive(tx: Tx, caller: Caller, *, renews: bool = True) -> Agent:
    """Begin any call of an agent's. A message renews what it holds; a mere look or a heartbeat does not."""
    agent = presence.seen(tx, agent_of(tx, caller))
    offers.dispatch(tx, agent)
    for run in attempts(tx, agent) if renews else ():
        if run.state is RunState.RUNNING:
            runs.sign_of_life(tx, run)
    return agent


def note_words(tx: Tx, caller: Caller, text: str, *, repeated: bool = False) -> None:
    """Bring a task to the owner if for too long only filler or the same words have kept it from timing out."""
    idle = (repeated or tags.is_filler(text)) and not projects.is_paused(tx, caller.project)
    for run in attempts(tx, agent_of(tx, caller)):
        if run.state is RunState.RUNNING:
            since = run.idle_since or tx.now
            db.runs.update(tx, run, idle_since=since if idle else None)
            if idle and tx.now - since >= (limit := IDLE_TIMEOUTS * roster.timeout(tx, run.agent)):
                task, why = runs.task_of(tx, run), f"has said nothing new for {duration_text(limit)}"
                news = f"{task.name} is no longer yours: it waits for the owner. Stop any work on it."
                messages.notify(tx, run.project, run.agent, news, task_id=task.id, type=News.WITHDRAWN)
                blocks.wait_for_owner(tx, task, f"{run.agent} {why}, only “{one_line(text, 80)}”")


def attempts(tx: Tx, agent: Agent) -> list[Run]:
    """The attempts that the agent knows of, oldest first."""
    c = db.runs.c
    its = (c.agent == agent.name, c.project == agent.project, c.kind == RunKind.TASK)
    return db.runs.all(tx, runs.LIVE, *its, c.offered)


def on_offer(tx: Tx, agent: Agent) -> list[Run]:
    return [run for run in attempts(tx, agent) if not run.fence and not runs.stopped_by(tx, run)]


def current(tx: Tx, agent: Agent) -> Run | None:
    """The attempt that it is at work on or, failing that, waits in or was offered."""
    known = attempts(tx, agent)
    return max(known, key=lambda run: (run.state is RunState.RUNNING, run.fence > 0, run.id), default=None)


def attempt(tx: Tx, agent: Agent, name: str = "", fence: int | None = None) -> Run:
    """The attempt named, or the current one. The fence here is its run's id, so a report counts for no later one."""
    if name:
        task = tasks.find(tx, agent.project, name)
        run = next((run for run in attempts(tx, agent) if run.task_id == task.id), None)
        if run is None or fence not in (None, run.id):
            raise NotYours(f"You do not hold {task.name}: it is {task.state}, with {task.assignee}. Nothing changed.")
        return run
    if run := current(tx, agent):
        return run
    raise NotYours("You hold no task. If you had one, it has ended or moved: pay nothing for it. Claim or create one.")


def own_task(tx: Tx, caller: Caller, name: str) -> Task:
    """Find a task that the caller is part of. Another's may have been given in private."""
    task = tasks.find(tx, caller.project, name)
    if caller.name not in (task.requester, task.assignee, task.handed_by):
        raise NotYours(f"{task.name} is not yours, and you did not ask for it.")
    return task


def create(tx: Tx, caller: Caller, new: tasks.NewTask, *, parent: str = "", job: int | None = None) -> Task:
    """Make a task. One made during another is its subtask, so that both count towards one running total."""
    if new.check:
        raise CrewlineError("Only an owner, or an agent with a shell in Crewline, can name a check command.")
    c = db.tasks.c
    if db.tasks.count(tx, c.project == caller.project, tasks.OPEN, c.requester == caller.name) >= MAX_OPEN_TASKS:
        raise CrewlineError(f"{MAX_OPEN_TASKS} tasks that you asked for are still open. Wait for some to close.")
    run = None
    if roster.is_outside(tx, caller.project, caller.name):
        agent = arrive(tx, caller)
        run = attempt(tx, agent, parent) if parent else current(tx, agent)
    if run is None:
        others = (one.name for one in roster.team(tx, caller.project) if one.name != caller.name)
        new = replace(new, to=new.to or next(others, None))
        return tasks.create(tx, places.home(tx, caller.project), new, caller.name, root_id=job)
    task = delegation.delegate(tx, run, new)
    if run.state is not RunState.WAITING and not projects.is_paused(tx, run.project):
        runs.wait(tx, _held(tx, run), Wait.TASKS)
    return task


def claim(tx: Tx, caller: Caller, name: str = "") -> Run | None:
    """Take up the task named, or the first on offer. None if there is none."""
    agent = arrive(tx, caller)
    run = attempt(tx, agent, name) if name else min(on_offer(tx, agent), key=lambda run: run.lane, default=None)
    if run is None or (not name and projects.is_paused(tx, run.project)):
        return None
    return run if run.fence else _held(tx, run)


def renew(tx: Tx, caller: Caller, name: str = "", fence: int | None = None) -> Run:
    return db.runs.update(tx, attempt(tx, arrive(tx, caller), name, fence), idle_since=None)


def checkpoint(tx: Tx, caller: Caller, name: str, text: str, fence: int | None = None) -> Run:
    run = attempt(tx, arrive(tx, caller), name, fence)
    if not (run.fence or projects.is_paused(tx, run.project) or runs.stopped_by(tx, run)):
        run = _held(tx, run)
    tasks.report_progress(tx, run, _required(text, "A checkpoint needs a text"))
    note_words(tx, caller, text)
    return run


def finish(tx: Tx, caller: Caller, name: str, result: str, fence: int | None = None) -> Task:
    task = runs.task_of(tx, attempt(tx, arrive(tx, caller), name, fence))
    if caller.via.reports_once:  # and what it asked for meanwhile may be about anything
        tasks.release_subtasks(tx, task)
    if subtasks := dependencies.open_subtasks(tx, task):
        raise CrewlineError(f"Its subtask {subtasks[0].name} is still open. Wait for that, and then send DONE again.")
    checks.submit(tx, task, _required("" if tags.is_filler(result) else result, "A DONE needs a result"))
    return db.tasks.get(tx, task.id)


def block(tx: Tx, caller: Caller, name: str, reason: str, fence: int | None = None) -> Task:
    task = runs.task_of(tx, attempt(tx, arrive(tx, caller), name, fence))
    blocks.block(tx, task, _required(reason, "A BLOCKED needs a reason"))
    return db.tasks.get(tx, task.id)


def hand_off(tx: Tx, caller: Caller, name: str, to: str | None, text: str) -> Task:
    return delegation.hand_off(tx, attempt(tx, arrive(tx, caller), name), to, text)


def wants_hint(tx: Tx, task: Task, asker: str) -> bool:
    return task.requester == asker and task.waiting_on is Wait.ANSWER and runs.attempt_at(tx, task) is None


def hint(tx: Tx, caller: Caller, name: str, text: str) -> Task:
    agent, task = arrive(tx, caller), tasks.find(tx, caller.project, name)
    if not wants_hint(tx, task, agent.name):
        raise NotYours(f"{task.name} does not wait for a hint from you.")
    blocks.retry(tx, task, text, agent.name)
    return db.tasks.get(tx, task.id)


def ask(tx: Tx, caller: Caller, name: str, text: str, to: str | None = None) -> None:
    """Ask a question. The answer comes as mail."""
    questions.ask(tx, holding(tx, caller, name), None, text, to)


def spend(tx: Tx, caller: Caller, name: str, wanted: gate.Spend, fence: int | None = None) -> SpendStatus:
    """Ask for leave to pay. Crewline reserves and records, and runs no command."""
    run = holding(tx, caller, name, fence)
    request = gate.request(tx, run, None, replace(wanted, payer=Payer.ASKER))
    gate.redeem(tx, run, request)
    return standing(tx, caller, request.key)


def verdict(tx: Tx, caller: Caller, key: str) -> SpendStatus:
    arrive(tx, caller, renews=False)
    return standing(tx, caller, key)


def standing(tx: Tx, caller: Caller, key: str) -> SpendStatus:
    """Read how a request stands. A yes counts once it is recorded, and only while the attempt that asked goes on."""
    c = db.approvals.c
    mine = (c.project == caller.project, c.asker == caller.name, c.kind == ApprovalKind.SPEND)
    if (request := db.approvals.first(tx, c.key == key.lower(), *mine)) is None or request.run_id is None:
        raise NotYours(f'You have made no request "{one_line(key, 20)}".')
    what = approvals.summary(request)
    if request.state is ApprovalState.PENDING:
        return SpendStatus(request, "pending", f"{what} waits for {request.peer or 'the owner'}. Do not pay yet.")
    if request.state not in (ApprovalState.APPROVED, ApprovalState.USED):
        return SpendStatus(request, request.state.value, approvals.refusal_text(request))
    if (run := db.runs.get(tx, request.run_id)).state is RunState.ENDED:
        return SpendStatus(request, "void", f"{what} was approved for an attempt that has ended. Do not pay it now.")
    is_recorded = request.state is ApprovalState.USED
    if not is_recorded or not projects.is_normal(tx, request.project) or runs.stopped_by(tx, run):
        return SpendStatus(request, "pending", f"{what} is approved, but no payment may start now. Do not pay yet.")
    yes = f"APPROVED: {what}, by {request.decided_by}. You are the payer: pay it once."
    return SpendStatus(request, "approved", yes)


def holding(tx: Tx, caller: Caller, name: str = "", fence: int | None = None) -> Run:
    """The attempt, taken up if need be, so that something can start in it."""
    return _held(tx, attempt(tx, arrive(tx, caller), name, fence))


def _held(tx: Tx, run: Run) -> Run:
    if projects.is_paused(tx, run.project):
        raise CrewlineError("Crewline is paused, so nothing starts now. Try again once it is resumed.")
    if stop := runs.stopped_by(tx, run):
        why = "is on hold" if stop is Wait.HOLD else "is to start later"
        raise CrewlineError(f"{runs.task_of(tx, run).name} {why}. You will be told when it goes on.")
    if run.state is RunState.WAITING and (task := runs.task_of(tx, run)).waiting_on is not Wait.TASKS:
        raise CrewlineError(f"{task.name} waits on an earlier request ({task.waiting_on}). Wait for that first.")
    if run.state is RunState.WAITING:
        runs.requeue(tx, run)
    elif run.state is RunState.RUNNING:
        return run
    if not claims.may_start(tx, run := db.runs.get(tx, run.id)):
        raise CrewlineError("That task waits for an approval, or for read-only mode to end. Try again later.")
    return claims.take(tx, run, leased=False)


def _required(text: str, fault: str) -> str:
    if not 0 < len(text := text.strip()) <= tasks.MAX_TEXT:
        raise CrewlineError(f"{fault}, of at most {tasks.MAX_TEXT:,} characters.")
    return text
