"""What sends a request to the owner whatever its amount: a refusal, a duplicate, failures, a restore, a new payee,
or a job that anyone could have caused."""

from datetime import datetime, timedelta
from typing import Any

from orchestrator.ledger.money import payees
from orchestrator.ledger.team import state
from orchestrator.protocol import subjects
from orchestrator.protocol.text import fold
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Payment, Task
from orchestrator.store.states import ApprovalKind, ApprovalState, PaymentState, RunKind, TaskState
from orchestrator.store.tx import Tx

A_DAY = timedelta(hours=24)
FAILURES_BEFORE_OWNER = 2
RESTORED = state.Key[dict[str, Any]]("restored", {})  # why, at and started
AFTER_A_RESTORE = timedelta(hours=24)  # in which old files and messages may come in once more
MAY_HAVE_LEFT = (
    PaymentState.STARTED,
    PaymentState.PAID,
    PaymentState.RECORDED,
    PaymentState.TO_PAY,
    PaymentState.UNKNOWN,
)


def objection(tx: Tx, request: Approval) -> str | None:
    """Every reason why the owner must decide, so that one does not hide another on the card."""
    return " ".join(filter(None, (warning(tx, request), refusal(tx, request)))) or None


def warning(tx: Tx, request: Approval) -> str | None:
    """The objections that only a card answers, and no yes given in advance."""
    found = (restored(tx, request), duplicate(tx, request), failing(tx, request), unlisted(tx, request))
    return " ".join(filter(None, (*found, from_outside(tx, request)))) or None


def from_outside(tx: Tx, request: Approval) -> str | None:
    """Object to a job that a hook or a watch began, or that goes on from one, unless it may spend both then and now."""
    job, which = _first_job(tx, request.root_id), "this job"
    while True:
        if job.hook and not (job.may_spend and (hook := tx.config.hooks.get(job.hook)) and hook.spend):
            return f"The hook {job.hook} began {which}, so anyone may have caused it."
        if job.schedule_id is None:
            return None
        schedule = db.schedules.get(tx, job.schedule_id)
        if job.watch and not (job.may_spend and schedule.spend):
            return f"A change to a watched page began {which}, so anyone may have caused it."
        if schedule.proposed_in is None:
            return None
        job, which = _first_job(tx, schedule.proposed_in), "the job that proposed this schedule"


def _first_job(tx: Tx, root_id: int | None) -> Task:
    """The job itself or, for a follow-up, the earliest that it goes on from."""
    assert root_id is not None
    job = db.tasks.get(tx, root_id)
    while job.follows_id:
        job = db.tasks.get(tx, db.tasks.get(tx, job.follows_id).root)
    return job


def related_jobs(tx: Tx, root_id: int | None) -> list[int]:
    """A job and, if it is a follow-up, all that it goes on from and their other follow-ups."""
    first = _first_job(tx, root_id)
    related, c = [first.id], db.tasks.c
    if first.id != root_id:
        for task in db.tasks.all(tx, c.id > first.id, c.follows_id > 0):
            if task.follows_id and db.tasks.get(tx, task.follows_id).root in related:
                related.append(task.root)
    return related


def refusals(tx: Tx, request: Approval) -> list[Approval]:
    """The denied requests in this and related jobs, however old, and the recent ones for the same payee or thing."""
    c = db.approvals.c
    denied = (c.state == ApprovalState.DENIED, c.kind == ApprovalKind.SPEND, c.project == request.project)
    recent = db.approvals.all(tx, *denied, c.decided_at > tx.now - A_DAY)
    in_jobs = db.approvals.all(tx, c.root_id.in_(related_jobs(tx, request.root_id)), *denied)
    return [one for one in recent if one not in in_jobs and is_alike(one, request)] + in_jobs


def refusal(tx: Tx, request: Approval) -> str | None:
    if not (found := refusals(tx, request)):
        return None
    last = found[-1]
    if last.root_id == request.root_id:
        return f"{last.decided_by} refused an earlier request in this job."
    if last.root_id in related_jobs(tx, request.root_id):
        return f"{last.decided_by} refused a request in the work that this follows up."
    if last.payee or request.payee:
        return f"{last.decided_by} refused a payment to this payee, or for the same thing, in the last 24 hours."
    return f"{last.decided_by} refused a request in similar words in the last 24 hours."


def overrules(yes: Approval, refused: Approval) -> bool:
    """Whether a yes sets a refusal aside, which only a later one does."""
    assert yes.decided_at and refused.decided_at
    return yes.decided_at > refused.decided_at


def is_alike(one: Approval, other: Approval) -> bool:
    """Whether two requests have one payee. A request in words has no payee field, so it goes by what it names."""
    if one.payee and other.payee:
        return subjects.may_be_one_payee(one.payee, other.payee)
    if any(a.payee and fold(a.payee) in fold(b.text) for a, b in ((one, other), (other, one))):
        return True
    ours, theirs = (subjects.of(each.text) | subjects.of(each.payee) for each in (one, other))
    return subjects.overlap(ours, theirs) if ours and theirs else not (one.payee or other.payee)


def attempts(tx: Tx, root_id: int) -> int:
    """A number that rises with every retry, takeover, handoff and cancellation anywhere in a tree."""
    return sum(task.attempt + (task.state is TaskState.CANCELLED) for task in tasks_of(tx, root_id))


def tasks_of(tx: Tx, root_id: int) -> list[Task]:
    return [db.tasks.get(tx, root_id), *db.tasks.all(tx, db.tasks.c.root_id == root_id)]


def duplicates(tx: Tx, request: Approval) -> list[Payment]:
    """The payments that this request may repeat."""
    return _paid_in_related_jobs(tx, request) + _paid_in_other_jobs(tx, request)


def duplicate(tx: Tx, request: Approval) -> str | None:
    if not (found := duplicates(tx, request)):
        return None
    if _is_repeated_by_program(tx, db.approvals.get(tx, found[0].approval_id), request):
        return f"Possible duplicate: {request.asker} has made this very payment earlier in this task."
    if found[0].root_id == request.root_id:
        return "Possible duplicate: an earlier attempt at this job may have made this very payment."
    return f"Possible duplicate: the task {db.tasks.get(tx, found[0].task_id).name} may have made this very payment."


def _paid_in_related_jobs(tx: Tx, request: Approval) -> list[Payment]:
    """The possible duplicates in this and related jobs. If either request is in words, the amount alone is a match."""
    c, found = db.payments.c, []
    for payment in db.payments.all(tx, c.root_id.in_(related_jobs(tx, request.root_id)), c.state.in_(MAY_HAVE_LEFT)):
        asked = db.approvals.get(tx, payment.approval_id)
        if not _same_amount(asked, request):
            continue
        if request.payee and asked.payee and not is_alike(asked, request):
            continue
        retried = asked.run_id != request.run_id and payment.attempt < attempts(tx, payment.root_id)
        unheard = payment.state is PaymentState.UNKNOWN or _is_repeated_by_program(tx, asked, request)
        if retried or unheard or payment.root_id != request.root_id:
            found.append(payment)
    return found


def _is_repeated_by_program(tx: Tx, earlier: Approval, request: Approval) -> bool:
    """Whether a program asks twice in one run. Unlike a model, it may have lost track of what it has paid."""
    agent, is_typed = tx.config.agents.get(request.asker), earlier.payee and request.payee
    return bool(agent and agent.command and is_typed and earlier.run_id == request.run_id and earlier.id != request.id)


def _paid_in_other_jobs(tx: Tx, request: Approval) -> list[Payment]:
    """The possible duplicates in any project, of the last day or still open. A schedule's runs are meant to repeat."""
    assert request.root_id is not None
    schedule_id, found = db.tasks.get(tx, request.root_id).schedule_id, []
    for payment in (*_of_last_day(tx, MAY_HAVE_LEFT), *_long_open(tx)):
        # What is left of an allowance is less than was asked for.
        if payment.root_id == request.root_id or (payment.payee and payment.amount != request.amount):
            continue
        asked = db.approvals.get(tx, payment.approval_id)
        if not _same_amount(asked, request) or not is_alike(asked, request):
            continue
        if schedule_id is None or db.tasks.get(tx, payment.root_id).schedule_id != schedule_id:
            found.append(payment)
    return found


def _same_amount(one: Approval, other: Approval) -> bool:
    return one.amount is not None and (one.amount, one.currency) == (other.amount, other.currency)


def _of_last_day(tx: Tx, states: tuple[PaymentState, ...]) -> list[Payment]:
    c, everywhere = db.payments.c, [project.name for project in db.projects.all(tx)]  # named, for the index's sake
    return db.payments.all(tx, c.project.in_(everywhere), c.started_at > tx.now - A_DAY, c.state.in_(states))


def _long_open(tx: Tx) -> list[Payment]:
    """Older payments that the owner has yet to make or to confirm."""
    c = db.payments.c
    return db.payments.all(tx, c.state.in_((PaymentState.TO_PAY, PaymentState.UNKNOWN)), c.started_at <= tx.now - A_DAY)


def failing(tx: Tx, request: Approval) -> str | None:
    """Object after repeated failures. Each may still have moved money, so an agent may correct one and no more."""
    c = db.payments.c
    in_job = db.payments.count(tx, c.root_id.in_(related_jobs(tx, request.root_id)), c.state == PaymentState.FAILED)
    if in_job >= FAILURES_BEFORE_OWNER:
        return f"{in_job} payments in this job have failed, and each may still have moved money."
    failed = _of_last_day(tx, (PaymentState.FAILED,))
    to_payee = sum(is_alike(db.approvals.get(tx, payment.approval_id), request) for payment in failed)
    if to_payee >= FAILURES_BEFORE_OWNER:
        return f"{to_payee} payments to this payee have failed in 24 hours, and each may still have moved money."
    return None


def unlisted(tx: Tx, request: Approval) -> str | None:
    if payees.allows(tx, request.payee):
        return None
    return "This payee is not in money.payees." if request.payee else "It names no payee, and money.payees is set."


def restored(tx: Tx, request: Approval) -> str | None:
    """After a restore, object to any job that may already have run once, and to its follow-ups."""
    if not (restore := RESTORED.get(tx)):
        return None
    for root_id in related_jobs(tx, request.root_id):
        job = db.tasks.get(tx, root_id)
        if root_id != request.root_id and all(_closed_by(task, restore["at"]) for task in tasks_of(tx, root_id)):
            continue  # the backup knows all that it paid
        if not restore["started"] or (_asked_for_at(tx, job) - AFTER_A_RESTORE).timestamp() < restore["started"]:
            return str(restore["why"])
    return None


def _closed_by(task: Task, moment: float) -> bool:
    return task.closed_at is not None and task.closed_at.timestamp() < moment


def _asked_for_at(tx: Tx, job: Task) -> datetime:
    """When a job was caused. It can be made long after, if a due time or a message has waited out a pause."""
    f, r = db.firings.c, db.runs.c
    if job.schedule_id and (firing := db.firings.last(tx, f.schedule_id == job.schedule_id, f.task_id == job.id)):
        return firing.due
    d = db.deliveries.c
    if job.hook and (delivery := db.deliveries.last(tx, d.hook == job.hook, d.task_id == job.id)):
        return delivery.created_at
    turn = db.runs.first(tx, r.task_id.is_(None), r.root_id == job.id, r.kind == RunKind.CHAT)
    return min(turn.created_at, job.created_at) if turn else job.created_at
