"""Claiming runs, keeping them, and what happens when their holder fails or dies."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice

from orchestrator.ledger.journal import events, faults, messages
from orchestrator.ledger.money import in_words, payments
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.runs.runs import Claim
from orchestrator.ledger.team import projects, roster
from orchestrator.ledger.work import blocks, branches, checks, order
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Run
from orchestrator.store.states import (
    AgentKind,
    EventKind,
    MessageKind,
    Mode,
    News,
    Priority,
    RunKind,
    RunState,
    TaskState,
)
from orchestrator.store.tx import Tx

DEATHS_BEFORE_BLOCK = 3
MAX_SHORT_RUNS = 32  # at once; they never queue behind a task


def claim(
    tx: Tx, agents: Collection[str], *, leased: bool = True, worker: str = "", machine: str = ""
) -> list[tuple[Claim, Run]]:
    """Take every run that these agents may start now. An outside agent has no lease, only its timeout.

    The services share each agent's `max_tasks`, and each worker has as many again. Work in a repository is for the
    service of the `machine` that has its branch.
    """
    c, a, claimed = db.runs.c, db.agents.c, []
    can_reach = partial(branches.is_within_reach, tx, machine=None if worker else machine)
    if not any_ready(tx, agents):
        return []
    for project in db.projects.all(tx, db.projects.c.mode != Mode.PAUSED):
        barred = db.agents.all(tx, a.project == project.name, a.held_offline)
        if project.mode is Mode.READONLY:
            barred += db.agents.all(tx, a.project == project.name, a.kind == AgentKind.COMMAND)
        able = [name for name in agents if name not in [agent.name for agent in barred]]
        ours = (c.project == project.name, c.agent.in_(able))
        running = db.runs.all(tx, c.state == RunState.RUNNING, *ours)
        for run in db.runs.all(tx, c.state == RunState.READY, *ours, c.kind != RunKind.TASK):
            short = [other for other in running if other.kind is not RunKind.TASK]
            free = len(short) < MAX_SHORT_RUNS and not any(_same_conversation(run, other) for other in short)
            if free and can_reach(run) and not is_held_back(tx, run):
                running.append(take(tx, run, leased, worker))
                claimed.append(running[-1])
        held = Counter(run.agent for run in running if run.kind is RunKind.TASK and run.worker == worker)
        answering = {run.agent for run in running if run.kind is RunKind.ANSWER}  # open questions come first
        for agent in able:
            if agent not in answering and (room := task_slots(tx, agent) - held[agent]) > 0:
                queue = queued(tx, project.name, agent, room)
                startable = (run for run in queue if can_reach(run) and may_start(tx, run))
                claimed += [take(tx, run, leased, worker) for run in islice(startable, room)]
    return [(Claim(run.id, run.fence), run) for run in claimed]


def any_ready(tx: Tx, agents: Collection[str]) -> bool:
    c = db.runs.c
    return any(db.runs.first(tx, c.state == RunState.READY, c.agent == name, order=(c.lane,)) for name in agents)


def queued(tx: Tx, project: str, agent: str, wanted: int, *only: Condition) -> Iterator[Run]:
    """An agent's queued attempts, in their order. It reads on past `wanted`, so one that is stuck holds up no other."""
    c = db.runs.c
    its = (c.state == RunState.READY, c.project == project, c.agent == agent, c.kind == RunKind.TASK, *only)
    seen: set[int] = set()
    while True:
        page = db.runs.all(tx, *its, order=(c.lane,), limit=wanted)
        yield from (run for run in page if run.id not in seen and not is_held_back(tx, run))
        if len(page) < wanted:
            return
        seen.update(run.id for run in page)
        wanted *= 2


def may_start(tx: Tx, run: Run) -> bool:
    """Whether a run can be delivered now. If not it stays queued, until its task's timeout makes that a block."""
    if is_held_back(tx, run):
        return False
    return faults.contained(tx, f"Starting run {run.id}", lambda: in_words.deliver(tx, run))


def is_held_back(tx: Tx, run: Run) -> bool:
    """Whether a run must not start. In read-only mode no program or command does, and no yes to pay is handed over."""
    if (run.kind is RunKind.CHAT and _follows_a_waiting_turn(tx, run)) or branches.must_take_turns(tx, run):
        return True
    if not projects.is_read_only(tx, run.project):
        return False
    agent = roster.find(tx, run.project, run.agent)
    is_program = agent is not None and agent.kind is AgentKind.COMMAND
    return run.kind is RunKind.CHECK or is_program or in_words.awaits_payment(tx, run)


def task_slots(tx: Tx, agent: str) -> int:
    config = tx.config.agents.get(agent)
    return config.max_tasks if config else 1


def lost(tx: Tx, claims: Collection[Claim]) -> set[Claim]:
    c, ids = db.runs.c, [claim.run_id for claim in claims]
    running = db.runs.all(tx, c.state == RunState.RUNNING, c.id.in_(ids)) if ids else []
    return set(claims) - {Claim(run.id, run.fence) for run in running}


def renew(tx: Tx, claims: Collection[Claim]) -> None:
    """Extend the leases. A worker does this by itself, so it is no sign of life from the agent."""
    kept = [claim.run_id for claim in set(claims) - lost(tx, claims)]
    db.runs.update_all(tx, db.runs.c.id.in_(kept), lease_until=tx.now + tx.config.tasks.lease)


def release(tx: Tx, claim: Claim) -> None:
    """Give a run back unfinished, at a pause or a clean stop."""
    if run := runs.holding(tx, claim):
        _resume_later(tx, run)


def give_up(tx: Tx, claim: Claim, reason: str) -> None:
    if run := runs.holding(tx, claim):
        fail(tx, run, reason)


def leave_to_owner(tx: Tx, claim: Claim, reason: str) -> None:
    """Give up for a cause that neither a retry nor another agent can cure."""
    if (run := runs.holding(tx, claim)) and run.kind is RunKind.TASK:
        blocks.wait_for_owner(tx, runs.task_of(tx, run), reason)
    elif run:
        fail(tx, run, reason)


def fail(tx: Tx, run: Run, reason: str) -> None:
    """End a run that cannot go on. Each kind has somewhere else for its work to go."""
    runs.move(tx, run, RunState.ENDED)
    if run.kind in (RunKind.TASK, RunKind.DEBATE):
        blocks.block(tx, runs.task_of(tx, run), reason)
    elif run.kind in (RunKind.CHECK, RunKind.REVIEW):
        checks.unchecked(tx, run, reason)
    elif run.kind is RunKind.CHAT:
        headline = f"⚠️ {run.agent} could not answer"
        events.record(tx, run, EventKind.FAILED, headline, clip(reason, 1000), tell=Priority.URGENT)
    elif run.kind is RunKind.HINT:
        events.record(tx, run, EventKind.FAILED, f"{run.agent} gave no hint", reason)
        blocks.go_without_hint(tx, runs.task_of(tx, run))
    else:
        approval = runs.approval_of(tx, run)
        events.record(tx, run, EventKind.FAILED, f"{run.agent} gave no clear answer", reason)
        approvals.ask_owner(tx, approval, f"{approval.why} {run.agent} gave no clear answer.".strip())


def on_death(tx: Tx, run: Run) -> None:
    """Requeue a run whose lease ran out. That is not the agent's fault, unless it keeps happening."""
    if run.holds_task:
        task = runs.task_of(tx, run)
        deaths = db.tasks.update(tx, task, deaths=task.deaths + 1).deaths
    else:
        deaths = db.runs.update(tx, run, deaths=run.deaths + 1).deaths
    events.record(tx, run, EventKind.DEATH, f"The worker running {run.agent} died")
    if deaths >= DEATHS_BEFORE_BLOCK:
        payments.abandon(tx, run)  # so that the owner is asked about it before a retry wants to pay again
        fail(tx, run, f"Crewline's worker died {deaths} times while running this.")
    else:
        _resume_later(tx, run)


def log_late(tx: Tx, claim: Claim, text: str) -> None:
    run = db.runs.get(tx, claim.run_id)
    headline = f"{run.agent} reported after losing its hold, which changes nothing"
    events.record(tx, run, EventKind.LATE, headline, one_line(text))


def _resume_later(tx: Tx, run: Run) -> None:
    if in_words.was_delivered(tx, run):  # starting the program again could spend the allowance again
        fail(tx, run, "It was interrupted while it had an allowance to spend, so it may have spent it.")
    else:
        runs.requeue(tx, run)


def _follows_a_waiting_turn(tx: Tx, run: Run) -> bool:
    """Whether an earlier turn waits for its provider. Answers must come in the order of the questions."""
    c = db.runs.c
    earlier = db.runs.all(tx, c.state == RunState.WAITING, c.agent == run.agent, c.id < run.id)
    return any(other.outages and _same_conversation(run, other) for other in earlier)


def _same_conversation(run: Run, other: Run) -> bool:
    return run.kind is other.kind is RunKind.CHAT and (run.agent, run.place_id) == (other.agent, other.place_id)


def take(tx: Tx, run: Run, leased: bool, worker: str = "") -> Run:
    lease_until = tx.now + tx.config.tasks.lease if leased else None
    run = db.runs.update(
        tx, run, state=RunState.RUNNING, fence=run.fence + 1, lease_until=lease_until, offered=not leased, worker=worker
    )
    runs.sign_of_life(tx, run)
    if run.kind is RunKind.TASK and run.fence == 1:
        order.note_start(tx, run)
    if run.holds_task and (task := runs.task_of(tx, run)).state is TaskState.TASK:
        runs.update_task(tx, task, state=TaskState.ACK, note="")
        to = task.requester if task.requester != run.agent else None
        messages.say_on(tx, task, run.agent, f"[ACK:{task.name}]", to, type=News.ACK, kind=MessageKind.ACK)
        events.record(tx, task, EventKind.ACK, f"{run.agent} starts {task.name}")
    return run
