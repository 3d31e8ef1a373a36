"""Checking a DONE before it counts: by commands first, then by a reviewer. A failed check is a block."""

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import roster
from orchestrator.ledger.work import blocks, branches, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Run, Task
from orchestrator.store.states import AgentKind, ApprovalState, EventKind, RunKind, RunState, TaskState
from orchestrator.store.tx import Tx

MAX_REVIEW = 2000


def submit(tx: Tx, task: Task, result: str) -> None:
    """Take the holder's DONE, and start its checks if it has any."""
    if fault := branches.unresolved(tx, task):
        blocks.block(tx, task, fault, hint=fault)
        return
    if _plan(tx, task):
        messages.say_on(tx, task, task.assignee, f"(to be checked) {result}")
        task = db.tasks.update(tx, task, draft=result, checks_passed=0)
    _go_on(tx, task, result)


def conclude(tx: Tx, run: Run, *, passed: bool, findings: str) -> None:
    task, c = runs.task_of(tx, run), db.approvals.c
    who = run.agent if run.kind is RunKind.REVIEW else "the check command"
    not_allowed = (c.run_id == run.id, c.state.in_((ApprovalState.DENIED, ApprovalState.EXPIRED)))
    if passed:
        events.record(tx, task, EventKind.CHECKED, f"{task.name} passes {who}'s check", clip(findings, 500))
        # If the settings have changed meanwhile, the count no longer says which checks are behind it.
        as_planned = _plan(tx, task)[task.checks_passed :][:1] == [(run.kind, run.agent, run.prompt)]
        task = db.tasks.update(tx, task, checks_passed=task.checks_passed + 1 if as_planned else 0)
        has_words = run.kind is RunKind.REVIEW and findings
        _go_on(tx, task, task.draft or "", f"Review by {who}: {clip(findings, MAX_REVIEW)}" if has_words else "")
    elif run.kind is RunKind.CHECK and db.approvals.count(tx, *not_allowed):
        unchecked(tx, run, "Its check command was not allowed to run.")
    else:
        findings = (findings or "No reason was given.") if run.kind is RunKind.REVIEW else f"{run.prompt}\n{findings}"
        blocks.block(tx, task, f"The result failed the check by {who}: {findings}", hint=findings, hint_by=who)


def unchecked(tx: Tx, run: Run, reason: str) -> None:
    """Ask the owner about a check that cannot be made. It is not the holder's fault, and is no pass either."""
    blocks.wait_for_owner(tx, runs.task_of(tx, run), f"The result could not be checked. {reason}")


def accept(tx: Tx, task: Task, by: str) -> None:
    """Finish a task with its last result as it is, on the owner's word."""
    if task.state is not TaskState.BLOCKED or task.draft is None:
        raise CrewlineError(f"{task.name} has no result that waits to be accepted.")
    tasks.finish(tx, task, task.draft, f"accepted by {by} without passing its checks")


def is_owners(tx: Tx, run: Run) -> bool:
    """Whether a check command came from the owner. One that an agent named follows the rules of that agent's shell."""
    task = runs.task_of(tx, run)
    return not (task.check_by and task.check == run.prompt)


def _plan(tx: Tx, task: Task) -> list[tuple[RunKind, str, str]]:
    """The kind of run, its agent and its command, for each check in turn."""
    config = tx.config.agents.get(task.assignee)
    own_check, own_reviewer = (config.check, config.reviewer) if config else (None, None)
    reviewer = task.reviewer or own_reviewer
    if not (task.check or own_check or reviewer):
        return []
    others = [one for one in roster.stand_ins(tx, task.project, task.assignee) if one.kind is not AgentKind.EXTERNAL]
    host = others[0].name if config and config.external and others else task.assignee
    plan = [(RunKind.CHECK, task.check_by or host, task.check)] if task.check else []
    plan += [(RunKind.CHECK, host, own_check)] if own_check else []
    if reviewer == task.assignee and others:  # it took the task over, and nobody reviews their own work
        reviewer = others[0].name
    return [*plan, (RunKind.REVIEW, reviewer, "")] if reviewer else plan


def _go_on(tx: Tx, task: Task, result: str, review: str = "") -> None:
    plan = _plan(tx, task)
    if task.checks_passed >= len(plan):
        names = dict.fromkeys(agent if kind is RunKind.REVIEW else "a command" for kind, agent, _ in plan)
        tasks.finish(tx, task, result, f"checked by {' and '.join(names)}" if plan else "", review)
        return
    if holder := runs.attempt_at(tx, task):
        runs.move(tx, holder, RunState.ENDED)
    kind, name, command = plan[task.checks_passed]
    run, agent = runs.start(tx, task, name, kind, command), roster.find(tx, task.project, name)
    if agent is None or agent.kind is AgentKind.EXTERNAL or (kind is RunKind.REVIEW and name == task.assignee):
        unchecked(tx, run, f"{name} cannot check it.")
        return
    note = f"{name} reviews the result." if kind is RunKind.REVIEW else "A command checks the result."
    runs.update_task(tx, task, note=note, deadline=tx.now + roster.timeout(tx, name))
    runs.park(tx, run)
