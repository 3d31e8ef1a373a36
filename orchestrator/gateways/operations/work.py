"""Tasks, spending and presence."""

from dataclasses import replace
from typing import Literal

from typing_extensions import TypedDict

from orchestrator.gateways.operations.base import OPERATIONS, Arguments, LongPoll, has_offer_due, look_in, operation
from orchestrator.gateways.operations.messages import Done
from orchestrator.ledger.journal import mail
from orchestrator.ledger.money import gate
from orchestrator.ledger.outside import attempts, offers, presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import projects, roster
from orchestrator.ledger.work import tasks
from orchestrator.ledger.work.terms import Terms
from orchestrator.protocol.amounts import decimal_text, parse_money
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.states import Presence
from orchestrator.store.tx import Tx


class Task(TypedDict):
    id: int
    name: str
    state: str
    requester: str
    assignee: str
    blocks: int
    waiting_on: str | None
    result: str | None
    priority: str
    start: str | None  # like `due`, an ISO time
    due: str | None
    hold: bool


class Tasks(TypedDict):
    tasks: list[Task]


class Held(TypedDict):
    task: Task | None
    brief: str  # the task's text, with its history and checkpoints
    fence: int | None  # names this attempt
    expires: float | None  # unless it is renewed, or waits


class Verdict(TypedDict):
    request: str
    state: str  # pending, approved, denied, expired or void
    amount: str
    currency: str
    payee: str
    tier: int | None
    payer: str
    text: str


class Agent(TypedDict):
    name: str
    role: str
    status: str


class Team(TypedDict):
    you: str
    project: str
    mode: str
    agents: list[Agent]  # the lead is first


def _can_claim(tx: Tx, caller: Caller, _: Arguments) -> bool:
    offered = bool(attempts.on_offer(tx, attempts.agent_of(tx, caller)))
    return (offered and not projects.is_paused(tx, caller.project)) or has_offer_due(tx, caller)


def _has_closed(tx: Tx, caller: Caller, given: Arguments) -> bool:
    return not attempts.own_task(tx, caller, given["task"]).is_open


def _is_decided(verdict: Verdict) -> bool:
    return verdict["state"] != "pending"


def _may_be_decided(tx: Tx, caller: Caller, given: Arguments) -> bool:
    return attempts.standing(tx, caller, given["request"]).state != "pending" or has_offer_due(tx, caller)


@operation("POST /heartbeat")
def heartbeat(tx: Tx, caller: Caller, status: Literal["online", "degraded"] = "online", role: str = "") -> Team:
    """Say that you are alive, and see the team. After the first heartbeat, 30 silent minutes mean offline. It renews
    no task."""
    presence.seen(tx, presence.register(tx, caller, role=role), Presence(status))
    team = roster.team(tx, caller.project)
    return {
        "you": caller.name,
        "project": caller.project,
        "mode": projects.project(tx, caller.project).mode,
        "agents": [{"name": one.name, "role": one.role, "status": one.presence} for one in team],
    }


@operation("POST /leave")
def leave_team(tx: Tx, caller: Caller, reason: str = "") -> Done:
    """Leave the team for good. Your open tasks go to others, and your token ends."""
    presence.leave(tx, attempts.agent_of(tx, caller), reason)
    return {"ok": True}


@operation("POST /tasks")
def create_task(
    tx: Tx,
    caller: Caller,
    text: str,
    to: str = "",
    name: str = "",
    parent: str = "",
    priority: str = "",
    start: str = "",
    due: str = "",
    hold: bool = False,
    repo: str = "",
) -> Task:
    """Give a task to an agent, yourself included. While you hold a task, the new one is its subtask. The result
    comes as a message. `priority` is high, normal or low. `start` and `due` are times such as "Friday" or "in 2h".
    With `hold`, it waits until the owner releases it. With `repo`, it works on a branch of that repository."""
    if roster.find(tx, caller.project, caller.name) is None:
        presence.register(tx, caller)
    new = tasks.NewTask.read(text, to or None, name or None)
    said = new.terms
    asked = Terms(priority or said.priority, start or said.start, due or said.due, hold or said.hold)
    return _shown(attempts.create(tx, caller, replace(new, terms=asked, repo=repo or new.repo), parent=parent))


@operation("GET /tasks")
def list_tasks(tx: Tx, caller: Caller) -> Tasks:
    """List the open tasks that you asked for or were given, at most 200."""
    look_in(tx, caller)
    c = db.tasks.c
    mine = (c.requester == caller.name) | (c.assignee == caller.name)
    found = db.tasks.all(tx, c.project == caller.project, tasks.OPEN, mine, limit=mail.PAGE)
    return {"tasks": [_shown(task) for task in found]}


@operation("GET /tasks/show", LongPoll(lambda task: task["state"] in ("DONE", "CANCELLED"), _has_closed))
def show_task(tx: Tx, caller: Caller, task: str, wait: float = 0) -> Task:
    """Get the state and result of a task that you asked for or were given. `wait` waits for it to close."""
    look_in(tx, caller)
    return _shown(attempts.own_task(tx, caller, task))


@operation("POST /tasks/claim", LongPoll(lambda held: held["task"] is not None, _can_claim))
def claim_task(tx: Tx, caller: Caller, task: str = "", wait: float = 0) -> Held:
    """Take up the task named, or the oldest that was given to you. `task` is null in the answer if there is none.
    Finish, block or renew it before it expires."""
    run = attempts.claim(tx, caller, task)
    return _held(tx, run) if run else {"task": None, "brief": "", "fence": None, "expires": None}


@operation("POST /tasks/renew")
def renew_task(tx: Tx, caller: Caller, task: str = "", fence: int | None = None) -> Held:
    """Keep a task for longer. Any message or checkpoint does so too."""
    return _held(tx, attempts.renew(tx, caller, task, fence))


@operation("POST /tasks/checkpoint")
def save_checkpoint(tx: Tx, caller: Caller, task: str, text: str, fence: int | None = None) -> Held:
    """Save your progress. The owner sees it, and so does whoever tries the task next."""
    return _held(tx, attempts.checkpoint(tx, caller, task, text, fence))


@operation("POST /tasks/finish")
def finish_task(tx: Tx, caller: Caller, task: str, result: str, fence: int | None = None) -> Task:
    """Close a task with its whole result. With the claim's fence, a late report cannot count for a later attempt."""
    return _shown(attempts.finish(tx, caller, task, result, fence))


@operation("POST /tasks/block")
def block_task(tx: Tx, caller: Caller, task: str, reason: str, fence: int | None = None) -> Task:
    """Say why you cannot finish a task. The first block earns a retry, and the second gives it to another agent."""
    return _shown(attempts.block(tx, caller, task, reason, fence))


@operation("GET /spend", LongPoll(_is_decided, _may_be_decided))
def await_verdict(tx: Tx, caller: Caller, request: str, wait: float = 0) -> Verdict:
    """Get the verdict on a request to spend. Pay only if its state is "approved", and only once."""
    return _verdict(attempts.verdict(tx, caller, request))


@operation(
    "POST /spend",
    LongPoll(_is_decided, _may_be_decided, lambda asked: (OPERATIONS["await_verdict"], {"request": asked["request"]})),
)
def request_spend(
    tx: Tx,
    caller: Caller,
    amount: str,
    payee: str,
    purpose: str,
    task: str = "",
    fence: int | None = None,
    wait: float = 0,
    currency: str = "",
) -> Verdict:
    """Ask before you spend any money on a task that you hold. Give an amount such as "19.99", and a currency such as
    "USD"; without one it is the owner's. You are the payer. While the state is "pending", do not pay and do not ask
    again: use await_verdict."""
    if not (payee.strip() and purpose.strip()):
        raise CrewlineError("A request to spend needs a payee and a purpose.")
    money = parse_money(amount, tx.config.money.currency, currency)
    wanted = gate.Spend(money.cents, payee, purpose, currency=money.currency)
    return _verdict(attempts.spend(tx, caller, task, wanted, fence))


def _shown(task: db.Task) -> Task:
    return {
        "id": task.id,
        "name": task.name,
        "state": task.state,
        "requester": task.requester,
        "assignee": task.assignee,
        "blocks": task.blocks,
        "waiting_on": task.shown_wait,
        "result": task.result,
        "priority": task.priority,
        "start": task.start.isoformat() if task.start else None,
        "due": task.due.isoformat() if task.due else None,
        "hold": task.hold,
    }


def _held(tx: Tx, run: db.Run) -> Held:
    task = runs.task_of(tx, run)
    expires = task.deadline.timestamp() if task.deadline else None
    return {"task": _shown(task), "brief": offers.brief(tx, task), "fence": run.id, "expires": expires}


def _verdict(verdict: attempts.SpendStatus) -> Verdict:
    request = verdict.request
    return {
        "request": request.key,
        "state": verdict.state,
        "amount": decimal_text(request.amount or 0, request.currency),
        "currency": request.currency,
        "payee": request.payee,
        "tier": request.tier,
        "payer": request.asker,
        "text": verdict.text,
    }
