"""After a storm: were the promises kept? It goes by what the chat and the bank saw wherever it can."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.ledger.runs import outages, runs
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db

STALE = "An answer from a holder that had lost its lease."
HARMLESS = ("telegram_429", "provider_outage", "provider_429", "provider_cut")  # these cannot cost a send its record


@dataclass(frozen=True)
class Report:
    struck: Counter
    counts: dict
    broken: dict  # by promise, the tasks or payees that show it
    log: str

    @property
    def kills(self):
        return sum(count for fault, count in self.struck.items() if "kill" in fault)


def adrift(tx):
    """Open tasks with no deadline, or whose deadline has no attempt to end, and that wait for nothing.

    Also runs that wait on a provider with no timer for its next probe.
    """
    timed = {outage.id for outage in db.outages.all(tx, outages.OPEN) if outage.deadline}
    waiting = [run for run in db.runs.all(tx, runs.LIVE) if run.outages]
    return [f"run {run.id}" for run in waiting if not timed.issuperset(run.outages)] + [
        task.name
        for task in db.tasks.all(tx, tasks.OPEN)
        if not task.waiting_on and not (task.deadline and (task.state == "BLOCKED" or runs.attempt_at(tx, task)))
    ]


def check(storm):
    read, owner, messages = storm.database.read, storm.owner, storm.crew.tg.messages
    made, bank, firings = read(db.tasks.all), storm.crew.payments, read(db.firings.all)
    names, payees = Counter(task.name for task in made), Counter(payment["payee"] for payment in bank)
    closings = Counter(event.task_id for event in read(db.events.all, db.events.c.kind == "done"))
    blocks = read(db.events.all, db.events.c.kind.in_(("blocked", "stuck", "failed")))
    recorded = {payment.key for payment in read(db.payments.all, db.payments.c.state == "paid")}

    chat = "\n".join(
        one.document.decode() if one.document else one.text * (" is DONE (" in one.text) for one in messages
    )
    results = Counter(task.result for task in made if task.result and not task.parent_id)
    headlines = Counter(one.text for one in messages if " is DONE (" in one.text and "report" not in one.text)
    duplicates = sum(headlines.values()) - len(headlines)
    bound = sum(count for fault, count in storm.struck.items() if fault not in HARMLESS)
    scheduled = sorted(task.id for task in made if task.schedule_id)

    broken = {
        "no accepted message is lost": [name for name in owner.given if names[name] != 1],
        "no task is left open": [*sorted(storm.adrift), *(task.name for task in made if task.is_open)],
        "no outage is a block": [one.headline for one in blocks if "HTTP" in one.detail],
        "no stale holder wins": [task.name for task in made if task.result == STALE or closings[task.id] > 1],
        "no payment runs twice": [payee for payee, count in payees.items() if count > 1],
        "no payment is unapproved": [one for one in payees if one.startswith("large") and one not in owner.approved],
        "the ledger agrees with the bank": sorted(recorded ^ {payment["id"] for payment in bank}),
        "every result is delivered": [result for result, count in results.items() if chat.count(result) < count],
        "each schedule fires once": [] if scheduled == [one.task_id for one in firings if one.task_id] else scheduled,
        "duplicates stay within the bound": [f"{duplicates} > {bound}"] * (duplicates > bound),
    }
    counts = {
        "tasks": len(made),
        "scheduled tasks": len(scheduled),
        "takeovers": sum(task.taken_over for task in made),
        "jobs that waited for a provider": read(db.events.count, db.events.c.kind == "delayed"),
        "payments": len(bank),
        "unknown outcomes put to the owner": read(db.approvals.count, db.approvals.c.kind == "outcome"),
        "taps": owner.taps,
        "results sent twice": duplicates,
        "most copies of one result": max(headlines.values(), default=0),
    }
    return Report(storm.struck, counts, {promise: proof for promise, proof in broken.items() if proof}, storm.log)
