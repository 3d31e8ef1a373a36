"""What work does while its provider is out: it takes a fallback, moves to a backup, or waits with its clock stopped.

A probe is the call of a run that needs the provider, so nothing is called while no work waits.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from orchestrator.ledger.journal import events
from orchestrator.ledger.runs import approvals, outages, outcomes, runs
from orchestrator.ledger.runs.outages import Failure, Route
from orchestrator.ledger.runs.runs import Claim
from orchestrator.ledger.team import authority, projects, roster
from orchestrator.ledger.work import blocks, branches, tasks
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Outage, Run, Task
from orchestrator.store.states import AgentKind, EventKind, MessageKind, Presence, Priority, RunKind, RunState, Wait
from orchestrator.store.tx import Tx

MOVE_AFTER = timedelta(minutes=2)
LONGEST_FOR_A_PEER = timedelta(hours=6)  # that a healthy task waits for another agent's usage limit to end
HICCUP = timedelta(seconds=10)
UNCLEAR_FAILURES = 3  # of one request or one provider, after which a trivial request tells which of them is at fault
OVERDUE = timedelta(minutes=30)
OVERDUE_TRIES = 60


@dataclass(frozen=True)
class Choice:
    index: int  # among the routes that were offered
    probing: bool = False
    in_doubt: bool = False  # a trivial request is to go first


def choose(
    tx: Tx, claim: Claim, routes: Sequence[Route], tried: Collection[int] = (), unfit: Mapping[int, str] | None = None
) -> Choice | outcomes.Waiting:
    """The first route that works or is due for a probe. With none, the run waits. A plain program has no routes.

    A route that this call has `tried` is not probed again, or two that hang would keep the run from ever moving on.
    `unfit` says how routes that serve others fail on this request. If all do, that is the run's failure.
    """
    run = runs.proceed(tx, claim)
    for outage in outages.probed_by(tx, claim):
        db.outages.update(tx, outage, probe_run=None)
    fit = {index: route for index, route in enumerate(routes) if index not in (unfit or ())}
    for index, route in fit.items():
        out = outages.on(tx, route)
        if all(index not in tried and outages.may_probe(tx, outage) for outage in out):
            for outage in out:
                db.outages.update(tx, outage, probe_run=claim.run_id, probe_fence=claim.fence)
            counts = [run.failures, *(one.probes + 1 for one in out if one.cause is Cause.UNCLEAR)]
            return Choice(index, probing=bool(out), in_doubt=max(counts) >= UNCLEAR_FAILURES)
    if not routes:
        return Choice(0)
    if unfit and not fit:
        raise CrewlineError(f"The provider answers other requests, but fails on this one: {unfit[min(unfit)]}")
    _wait(tx, run, [outage for route in fit.values() for outage in outages.on(tx, route)])
    return outcomes.Waiting()


def is_overdue(tx: Tx, run: Run) -> bool:
    """Whether to check that a busy provider is not turning away this request alone.

    Only one try in many does, since a provider that is just back often serves a small request and limits a large one.
    """
    if run.fence % OVERDUE_TRIES:
        return False
    step = db.steps.last(tx, db.steps.c.run_id == run.id)
    return step is not None and step.created_at < tx.now - OVERDUE


def failed(tx: Tx, claim: Claim, route: Route, failure: Failure) -> None:
    """A call has met an outage. Only a probe lengthens the pause, or ten calls in flight would make it a minute."""
    for outage in outages.probed_by(tx, claim):
        got_past_it = not failure.cause.passes and outage.cause.comes_before(failure.cause)
        if got_past_it or outages.is_forgotten(tx, outage):
            _end(tx, outage)
        else:
            outages.back_off(tx, outage)
    outages.record(tx, route, failure)
    for outage in outages.on(tx, route):
        _set_timer(tx, outage)
        for waiting in _waiting_on(tx, outage):
            _explain_silence(tx, waiting)
    if run := runs.holding(tx, claim):  # whatever broke a stream may well break the next one
        db.runs.update(tx, run, draft=None, failures=run.failures + (failure.cause is Cause.UNCLEAR))


def answered(tx: Tx, claim: Claim) -> None:
    """The provider has answered, if only to refuse this request. A call from before the outage proves nothing."""
    for outage in outages.probed_by(tx, claim):
        _end(tx, outage)
    if (run := runs.holding(tx, claim)) and run.failures:
        db.runs.update(tx, run, failures=0)


def on_deadline(tx: Tx, outage: Outage) -> None:
    """Move on what can, and wake one run for a probe. They take turns, so one bad request cannot hold the rest."""
    outage = db.outages.update(tx, outage, deadline=None)
    for run in _waiting_on(tx, outage):
        _move_on(tx, run)
    able = [run for run in _waiting_on(tx, outage) if not projects.is_paused(tx, run.project)]
    if able:
        outage = outages.tell_if_due(tx, outage)
        if outages.may_probe(tx, outage):
            _resume(tx, able[outage.probes % len(able)])
    _set_timer(tx, outage)


def try_limit_now(tx: Tx, task: Task) -> bool:
    """Probe a usage limit before its end, for an owner who has bought more. False if the task waits on none."""
    awaited = {one for run in _waiting(tx) if run.task_id == task.id and run.holds_task for one in run.outages or ()}
    limits = [one for one in db.outages.all(tx, outages.OPEN) if one.id in awaited and one.cause is Cause.LIMIT]
    for limit in limits:
        events.record(tx, task, EventKind.DELAYED, "🔁 The usage limit is tried again now", tell=Priority.ROUTINE)
        on_deadline(tx, db.outages.update(tx, limit, not_before=tx.now))
    return bool(limits)


def reconsider(tx: Tx, project: str) -> None:
    """After a start, a pause or a change of model: waiting runs choose again, and an unused model's outage ends."""
    for run in _waiting(tx):
        if run.project == project:
            _resume(tx, run)
    for outage in db.outages.all(tx, outages.OPEN):
        used = (route for name, agent in tx.config.agents.items() for route in _routes(tx, agent.project, name))
        if not any(outages.covers(outage, route) for route in used):
            _end(tx, outage, "is no longer used")


def has_delayed(tx: Tx, job: Task) -> bool:
    """Whether any of its work has had to wait for a provider."""
    return db.events.first(tx, db.events.c.project == job.project, db.events.c.once == _once(job.root)) is not None


def left_to_owner(tx: Tx, project: str) -> list[Outage]:
    """The outages that only the owner can end, and that some of this project's work waits on."""
    awaited = {one for run in _waiting(tx) if run.project == project for one in run.outages or ()}
    return [one for one in db.outages.all(tx, outages.OPEN) if one.id in awaited and not one.cause.passes]


def may_resume_soon(tx: Tx) -> bool:
    """Whether any work waits on what may be no more than a hiccup."""
    return any(not _lasts(outage) and _waiting_on(tx, outage) for outage in db.outages.all(tx, outages.OPEN))


def _lasts(outage: Outage) -> bool:
    asked_to_wait = outage.not_before - outage.failed_at > HICCUP
    return outage.told or asked_to_wait or outage.failed_at - outage.since > HICCUP


def _once(root_id: int) -> str:
    return f"outage:{root_id}"


def _routes(tx: Tx, project: str, name: str) -> list[Route]:
    return outages.routes_of(name, roster.models_of(tx, project, name))


def _waiting(tx: Tx) -> list[Run]:
    return [run for run in db.runs.all(tx, db.runs.c.state == RunState.WAITING) if run.outages]


def _waiting_on(tx: Tx, outage: Outage) -> list[Run]:
    return [run for run in _waiting(tx) if outage.id in (run.outages or ())]


def _wait(tx: Tx, run: Run, out: list[Outage]) -> None:
    run = runs.move(tx, run, RunState.WAITING, outages=sorted({outage.id for outage in out}))
    if run.kind in (RunKind.VERDICT, RunKind.ANSWER):
        db.approvals.update(tx, runs.approval_of(tx, run), deadline=None)
    elif run.kind is not RunKind.CHAT:
        runs.update_task(tx, runs.task_of(tx, run), waiting_on=Wait.PROVIDER, deadline=None)
    _explain_silence(tx, run)
    if run.root_id:
        headline = f"{run.agent} waits for its provider"
        events.record(tx, run, EventKind.DELAYED, headline, out[0].text, once=_once(run.root_id))
    _move_on(tx, run)
    for outage in out:
        _set_timer(tx, outage)


def _explain_silence(tx: Tx, run: Run) -> None:
    """Tell an owner who is looking at the chat why no answer comes, unless an alert has just said so."""
    if run.kind is not RunKind.CHAT or run.message_id is not None:
        return
    out = db.outages.all(tx, db.outages.c.id.in_(run.outages or ()))
    if any(_lasts(one) and (one.cause.passes or one.since < run.created_at) for one in out):
        headline, once = f"⏳ {run.agent} answers as soon as its model is back", f"waits:{out[0].id}:{run.place_id}"
        events.record(tx, run, EventKind.DELAYED, headline, "/status says more.", tell=Priority.ROUTINE, once=once)


def _resume(tx: Tx, run: Run) -> None:
    runs.requeue(tx, run)
    deadline = tx.now + roster.timeout(tx, run.agent)
    if run.kind in (RunKind.VERDICT, RunKind.ANSWER):
        db.approvals.update_all(tx, db.approvals.c.id == run.approval_id, deadline=deadline)
    elif run.kind is RunKind.HINT:
        runs.update_task(tx, runs.task_of(tx, run), waiting_on=Wait.ANSWER, deadline=deadline)


def _end(tx: Tx, outage: Outage, how: str = "works again") -> None:
    for run in _waiting_on(tx, outage):
        _resume(tx, run)
    outages.end(tx, outage, how)


def _set_timer(tx: Tx, outage: Outage) -> None:
    """Set an outage's next deadline. It has one while work waits, as a run woken for a probe may not get to make it."""
    outage, deadline = db.outages.get(tx, outage.id), None
    if _waiting_on(tx, outage):
        moments = [outage.not_before, outage.since + MOVE_AFTER, outage.since + outages.TELL_AFTER]
        at_the_latest = outage.deadline or tx.now + outages.LONGEST_PAUSE
        deadline = min([at_the_latest, *(moment for moment in moments if moment > tx.now)])
    db.outages.update(tx, outage, deadline=deadline)


def _move_on(tx: Tx, run: Run) -> None:
    """After two minutes a task goes to a healthy backup, and a healthy agent does without its hint.

    What a peer is to decide goes to the owner once its usage limit is known to be long.
    """
    out = db.outages.all(tx, db.outages.c.id.in_(run.outages or ()))
    is_long = any(one.cause is Cause.LIMIT and one.not_before > tx.now + LONGEST_FOR_A_PEER for one in out)
    if is_long and run.kind in (RunKind.VERDICT, RunKind.ANSWER):
        request = runs.approval_of(tx, run)
        approvals.ask_owner(tx, request, f"{request.why} {run.agent} has reached its usage limit.".strip())
    if run.kind not in (RunKind.TASK, RunKind.HINT) or not projects.is_normal(tx, run.project):
        return
    if any(tx.now < outage.since + MOVE_AFTER for outage in out):
        return
    task = runs.task_of(tx, run)
    if run.kind is RunKind.HINT:
        if _can_work(tx, roster.named(tx, task.project, task.assignee)):
            blocks.retry(tx, task)
    elif backup := _backup_for(tx, task):
        events.record(tx, task, EventKind.MOVED, f"{task.name} moves to {backup.name}", out[0].text)
        said = f"{task.assignee}'s provider is out, so you go on with this task."
        task = db.tasks.update(tx, task, blocks_by_assignee=0)
        tasks.reassign(tx, task, backup, authority.CREWLINE, MessageKind.PLAIN, said, run.prompt)


def _backup_for(tx: Tx, task: Task) -> Agent | None:
    """Whom a task can move to. It stays with a taker or the owner's choice, and where a move would void a yes."""
    if task.taken_over or db.approvals.count(tx, approvals.UNUSED, db.approvals.c.task_id == task.id):
        return None
    named = roster.named(tx, task.project, task.assignee).backup
    for other in roster.stand_ins(tx, task.project, task.assignee):
        may_stand_in = other.kind is AgentKind.MODEL or other.name == named
        if may_stand_in and branches.suits(task, other) and _can_work(tx, other):
            return other
    return None


def _can_work(tx: Tx, agent: Agent) -> bool:
    if agent.kind is not AgentKind.MODEL and agent.presence is Presence.OFFLINE:
        return False
    routes = [] if agent.kind is AgentKind.EXTERNAL else _routes(tx, agent.project, agent.name)
    return not routes or any(outages.is_healthy(tx, route) for route in routes)
