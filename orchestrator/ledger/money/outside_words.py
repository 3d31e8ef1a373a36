"""Whether a yes given in advance is still a yes to what the owner saw, or someone else has spoken to the job since."""

from datetime import datetime

from orchestrator.ledger.journal import messages
from orchestrator.ledger.money import guards
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import authority, roster, state
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Task
from orchestrator.store.states import ApprovalKind, ApprovalState, Payer
from orchestrator.store.tx import Tx

SPOKEN_OVER = state.text("money:spoken-over")  # by the id of a yes: whose words reached its job


def reach_job(tx: Tx, root_id: int | None, whose: str) -> None:
    """Note words that came by the owner's own channels but are not the owner's, which the log cannot tell."""
    c = db.approvals.c
    for yes in db.approvals.all(tx, c.root_id == root_id, c.state.in_((ApprovalState.APPROVED, ApprovalState.USED))):
        in_words = yes.payer is Payer.ASKER and not yes.action
        if in_words or (yes.kind is ApprovalKind.GRANT and yes.state is ApprovalState.APPROVED):
            SPOKEN_OVER.of(yes.id).put(tx, whose)


def reach_agent(tx: Tx, project: str, agent: str, whose: str) -> None:
    """Note such words in every job that an outside agent is at, since it has one mind for its mail and its tasks."""
    c, t = db.runs.c, db.tasks.c
    at_work = db.runs.all(tx, runs.LIVE, c.agent == agent, c.project == project, c.root_id.is_not(None))
    # A task that is blocked, or waits for another, has no run.
    held = db.tasks.all(tx, t.closed_at.is_(None), t.assignee == agent, t.project == project)
    for root_id in {run.root_id for run in at_work} | {task.root for task in held}:
        reach_job(tx, root_id, whose)


def objection(tx: Tx, yes: Approval) -> str | None:
    """Why a yes no longer stands by itself, if words from outside the job have reached it since."""
    assert yes.root_id is not None
    job = guards.tasks_of(tx, yes.root_id)
    inside = {name for task in job for name in (task.requester, task.assignee, task.handed_by, task.reviewer) if name}
    inside |= {authority.OWNER, authority.CREWLINE}
    speakers = [*_answered(tx, yes), *_wrote_to_holders(tx, yes, job)]
    strangers = [name for name in speakers if name not in inside] + _handed_in(tx, yes, job)
    whose = SPOKEN_OVER.of(yes.id).get(tx) or next(iter(strangers), None)
    return _since_your_yes(whose) if whose else None


def take_objection(tx: Tx, order: Approval) -> str | None:
    """The objection to an order that is approved and not yet delivered. It is raised once: the next yes answers it."""
    if whose := SPOKEN_OVER.of(order.id).get(tx):
        SPOKEN_OVER.of(order.id).put(tx, None)
    return _since_your_yes(whose) if whose else None


def _since_your_yes(whose: str) -> str:
    return (
        f"Words from {one_line(whose, 100)} have reached this job since you allowed that amount, so check who is paid."
    )


def _answered(tx: Tx, yes: Approval) -> list[str]:
    c = db.approvals.c
    answered = (c.kind == ApprovalKind.QUESTION, c.state == ApprovalState.USED, c.decided_at >= _given_at(yes))
    questions = db.approvals.all(tx, c.root_id == yes.root_id, *answered)
    return [one.peer for one in questions if one.peer and one.peer == one.decided_by]


def _wrote_to_holders(tx: Tx, yes: Approval, job: list[Task]) -> list[str]:
    """Whoever has written to an outside agent of the job, to everyone, or in a room that it is in."""
    c, m, senders = db.messages.c, db.members.c, []
    for holder in {task.assignee for task in job if roster.is_outside(tx, task.project, task.assignee)}:
        rooms = [one.room for one in db.members.all(tx, m.project == yes.project, m.name == holder, m.present)]
        new = (c.project == yes.project, c.created_at >= _given_at(yes), ~c.internal)
        direct = db.messages.all(tx, *new, c.recipient == holder)
        in_rooms = db.messages.all(tx, *new, c.room.in_(rooms), ~c.private)
        to_all = db.messages.all(tx, *new, c.room == messages.DIRECT, c.recipient.is_(None))
        senders += [one.sender for one in (*direct, *in_rooms, *to_all)]
    return senders


def _handed_in(tx: Tx, yes: Approval, job: list[Task]) -> list[str]:
    """The tasks of other jobs whose results have reached this one since the yes, so that the owner did not see them."""
    found = []
    for link in db.dependencies.all(tx, db.dependencies.c.task_id.in_([task.id for task in job])):
        needed = db.tasks.get(tx, link.needs_id)
        if needed.root == yes.root_id or not (needed.closed_at and needed.result):
            continue
        if needed.closed_at >= _given_at(yes) or link.created_at > _given_at(yes):
            found.append(f"the task {needed.name}")
    return found


def _given_at(yes: Approval) -> datetime:
    return yes.decided_at or yes.created_at
