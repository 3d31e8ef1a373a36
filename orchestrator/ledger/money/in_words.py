"""Spending that is asked for in words: a PROPOSE line, or a task for an agent whose actions Crewline cannot see.

Reading prose is a best-effort net. The guarantee is the typed gate, which these requests then pass like any other.
"""

from orchestrator.ledger.journal import messages
from orchestrator.ledger.money import gate
from orchestrator.ledger.runs import approvals, outcomes, runs
from orchestrator.ledger.team import authority, roster
from orchestrator.protocol.amounts import example, read_amount, read_order
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Approval, Run, Task
from orchestrator.store.states import AgentKind, ApprovalKind, ApprovalState, MessageKind, News, Payer, Wait
from orchestrator.store.tx import Tx

FOLLOWED_INSTRUCTIONS = 60  # more than a task's history shows


def propose(tx: Tx, run: Run, text: str) -> None:
    reading = read_amount(text, own := tx.config.money.currency)
    if reading is None:
        raise CrewlineError(f"PROPOSE needs an amount and its currency, as in: PROPOSE: buy {example(own)} of X")
    wanted = gate.Spend(reading.cents, "", clip(text, gate.MAX_PURPOSE), Payer.ASKER, currency=reading.currency)
    pass_verdict(tx, run, gate.request(tx, run, None, wanted))


def pass_verdict(tx: Tx, run: Run, approval: Approval) -> bool:
    """Give the proposer its verdict as a message. False if the run has to wait for one."""
    verdict = gate.redeem(tx, run, approval)
    if isinstance(verdict, outcomes.Told):
        runs.tell(tx, run, verdict.text, MessageKind.PLAIN if verdict.failed else MessageKind.YES)
    return isinstance(verdict, outcomes.Told)


def screen(tx: Tx, task: Task, run: Run, agent: Agent) -> Approval | None:
    """Hold a new attempt before delivery if its words order spending that would never come to the gate."""
    if agent.kind is AgentKind.MODEL:
        return None
    own, texts = tx.config.money.currency, (task.text, task.handoff, run.prompt, *_followed(tx, task))
    orders = [(reading, text) for text in texts if (reading := read_order(text, own))]
    if not orders:
        return None
    # A handoff or a hint usually repeats the order, so the largest reading stands rather than their sum.
    reading, text = max(
        orders, key=lambda order: (order[0].cents is None, order[0].currency != own, order[0].cents or 0)
    )
    purpose = text if len(text) <= gate.MAX_PURPOSE else clip(f"{reading.quote}, in: {text}", gate.MAX_PURPOSE)
    sender = task.handed_by or task.requester
    asker = sender if roster.find(tx, task.project, sender) else run.agent
    wanted = gate.Spend(reading.cents, "", purpose, Payer.ASKER, currency=reading.currency)
    approval = gate.request(tx, run, gate.IN_WORDS, wanted, asker)
    if approval.state is ApprovalState.PENDING:
        runs.wait(tx, run, Wait.APPROVAL, approval)
    return approval


def _followed(tx: Tx, task: Task) -> list[str]:
    """What a follow-up's agent is shown of the orders that it goes on from."""
    texts = []
    while task.follows_id:
        task = db.tasks.get(tx, task.follows_id)
        texts += [task.text, *(said.text for said in messages.instructions(tx, task, FOLLOWED_INSTRUCTIONS))]
    return texts


def deliver(tx: Tx, run: Run) -> bool:
    """Use the yes to spending in words as a run is claimed, so never in a pause. False if it may not start."""
    order = approvals.of_request(tx, run, gate.IN_WORDS)
    # The agent may have been a model when the task was queued.
    order = order or screen(tx, runs.task_of(tx, run), run, roster.named(tx, run.project, run.agent))
    if order and order.state is not ApprovalState.USED:
        # A yes that has lapsed is left to the sweep, which takes the task to the owner.
        return not approvals.has_lapsed(tx, order) and pass_verdict(tx, run, order)
    awaited = db.approvals.get(tx, run.approval_id) if run.approval_id else None
    if awaited and awaited.kind is ApprovalKind.SPEND and awaited.by_tag:
        return pass_verdict(tx, db.runs.update(tx, run, approval_id=None), awaited)
    return True


def withdraw(tx: Tx, task: Task) -> None:
    """Take back an ended attempt's offer and yes, so that an outside agent does not wake to them."""
    c = db.messages.c
    readable = (c.project == task.project, c.task_id == task.id, c.recipient == task.assignee, ~c.internal)
    if not roster.is_outside(tx, task.project, task.assignee):
        return
    if yeses := db.messages.all(tx, *readable, c.room == messages.task_room(task.id), c.kind == MessageKind.YES):
        db.messages.update_all(tx, c.id.in_([one.id for one in yeses]), internal=True)
        db.messages.update_all(tx, *readable, c.type == News.TASK, internal=True)
        news = f"That attempt at {task.name} has ended, and so has its leave to spend. If you have not paid, do not."
        messages.say_on(tx, task, authority.CREWLINE, news, to=task.assignee)


def was_delivered(tx: Tx, run: Run) -> bool:
    order = approvals.of_request(tx, run, gate.IN_WORDS)
    return order is not None and order.state is ApprovalState.USED


def awaits_payment(tx: Tx, run: Run) -> bool:
    c = db.approvals.c
    unused_yes = (c.kind == ApprovalKind.SPEND, c.state == ApprovalState.APPROVED)
    return db.approvals.count(tx, c.run_id == run.id, *unused_yes) > 0
