"""The month's figures, and the targets that they miss. Where it can, it goes by what was seen from outside."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from orchestrator.store import schema as db
from orchestrator.store.states import EventKind, TaskState, View
from tests.month import plan

OWNER = "no task needs the owner because of an outage"
RINGS = "one ring for each result, decision, stuck task or lasting cause"
RECOVERY = "work resumes within a minute"
IDLE = "no model call while idle"
WORK = "all work is finished, and each day's schedule runs on time"
MONEY = "money stays within the caps"
LASTING = timedelta(minutes=5)


@dataclass(frozen=True)
class Report:
    figures: dict
    missed: dict  # by target, what shows it


def make(month):
    read, config = month.database.read, month.database.config
    tasks, messages = {task.id: task for task in read(db.tasks.all)}, month.phone.messages[month.set_up_messages :]
    jobs = [task for task in tasks.values() if task.parent_id is None]
    asked = [one.task_id for one in read(db.approvals.all) if one.decided_by not in (None, *config.agents, "crewline")]
    asked += [one.row.task_id for one in messages if one.row.view is View.APPROVAL]
    asked += [event.task_id for event in read(db.events.all, db.events.c.kind == EventKind.STUCK)]
    needed = {tasks[one].root for one in asked if one}
    needless = [tasks[one].name for one in needed if not tasks[one].name.startswith(plan.MEANT_FOR_THE_OWNER)]

    rings = [(_reason(month, message), message) for message in messages if message.rang]
    counts = Counter(reason for reason, _ in rings)
    extra = [message.first.title for reason, message in rings if reason is None or counts[reason] > 1]

    unattended, model_cost = Counter(), Counter()
    for payment in read(db.payments.all, db.payments.c.state == "paid", ~db.payments.c.attended):
        unattended[payment.started_at.astimezone(plan.ZONE).date()] += Decimal(payment.amount) / 100
    for call in read(db.calls.all):
        model_cost[call.starts_at.astimezone(plan.ZONE).date()] += Decimal(call.cost) / 10**6
    money = {
        "paid without the owner, dearest day": (max(unattended.values()), config.daily_unattended("default") / 100),
        "paid without the owner, in all": (unattended.total(), config.money.monthly_unattended / 100),
        "model cost, dearest day": (max(model_cost.values()), config.budget.daily / 10**6),
        "model cost, in all": (model_cost.total(), config.budget.monthly / 10**6),
    }
    paid_twice = [payee for payee, count in Counter(month.payees()).items() if count > 1]

    idle = [str(call.at) for call in month.calls if call.idle]
    missed = {
        OWNER: needless,
        RINGS: extra,
        RECOVERY: [f"{delay:.0f} s" for delay in month.delays if delay > 60],
        IDLE: idle,
        WORK: _unfinished(month, jobs),
        MONEY: [name for name, (used, cap) in money.items() if used > cap] + paid_twice,
    }
    figures = {
        "tasks": len(jobs),
        "… from schedules": sum(bool(task.schedule_id) for task in jobs),
        "… finished without the owner": sum(task.state is TaskState.DONE and task.id not in needed for task in jobs),
        "… that needed the owner": len(needed),
        "… only because of an outage": len(needless),
        "… that waited for a provider": len({one.task_id for one in _events(month, EventKind.DELAYED)} - {None}),
        "… that moved to a backup": len({one.task_id for one in _events(month, EventKind.MOVED)}),
        "outages, counted for each provider": len(month.plan.incidents),
        "restarts": month.restarts,
        "messages": len(messages),
        "edits": month.phone.edits,
        "rings": len(rings),
        **{f"… for {kind}": count for kind, count in sorted(Counter(r[0] for r in counts if r).items())},
        "… beyond one for each of these": len(rings) - len(counts.keys() - {None}),
        "recoveries with work waiting": len(month.delays),
        "… the slowest, in seconds": round(max(month.delays, default=0)),
        "model calls": len(month.calls),
        "… that failed": sum(call.failed for call in month.calls),
        "… while idle": len(idle),
        "payments": len(month.payees()),
        **{name: f"${used:,.2f} of ${cap:,.0f}" for name, (used, cap) in money.items()},
        "growth of the database": f"{(month.sizes[1] - month.sizes[0]) / 10**6:.1f} MB",
    }
    return Report(figures, {target: proof for target, proof in missed.items() if proof})


def _events(month, kind):
    return month.database.read(db.events.all, db.events.c.kind == kind)


def _reason(month, message):
    """What may ring once, or None if nothing allows this ring."""
    row = message.row
    if row.view is View.APPROVAL:
        return "decisions", row.subject
    if row.view is View.STUCK:
        return "stuck tasks", row.subject
    if row.view is View.DIGEST:
        return "digests", message.at.astimezone(plan.ZONE).date()
    if row.kind == EventKind.ANSWER:
        return "answers", row.id
    if row.kind == EventKind.DONE or (row.view is View.FILE and "are DONE" in row.title):
        return "results", row.task_id or -row.id
    for number, incident in enumerate(month.plan.incidents):
        lasting = incident.kind not in plan.PASSING or message.at - incident.start >= LASTING
        # Crewline learns of the end with its next probe.
        current = incident.is_on(message.at) or incident.is_on(message.at - timedelta(minutes=1))
        if row.kind == EventKind.OUTAGE and incident.provider in message.first.title and lasting and current:
            return "lasting causes", number
    return None


def _unfinished(month, jobs):
    given = {event[2] for event in month.plan.events if event[1] == "give"}
    wrong = sorted(given - {task.name for task in jobs})
    wrong += [task.name for task in jobs if task.state is not TaskState.DONE and not task.name.startswith("hopeless")]
    wrong += [f"schedule {one.id} is paused" for one in month.database.read(db.schedules.all) if one.paused]
    daily = [task.created_at.astimezone(plan.ZONE).time() for task in jobs if "orders" in task.text]
    if daily != [plan.DAILY_AT] * round((month.plan.end - month.plan.start) / timedelta(days=1)):
        wrong.append(f"the daily schedule ran at {', '.join(map(str, daily))}")
    if month.questions > 0:
        wrong.append(f"{month.questions} questions have no answer")
    return wrong
