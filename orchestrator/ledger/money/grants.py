"""A yes given in advance: one use, for one amount and action, under one task, until it expires."""

import re
from collections.abc import Iterable

from orchestrator.ledger.money import guards, payments
from orchestrator.ledger.runs import approvals, runs
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.tags import Authorization
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Task
from orchestrator.store.states import ApprovalKind, ApprovalState
from orchestrator.store.tx import Tx

# Any spend is one of these, so they need not appear in its purpose.
PLAIN_VERBS = frozenset({"buy", "pay", "spend", "purchase", "order"})


def _words(texts: Iterable[str]) -> set[str]:
    return set(re.findall(r"\w+", " ".join(texts).casefold()))


def covers(cents: int | None, currency: str, action: Iterable[str], request: Approval) -> bool:
    """Whether a grant fits: the amount is the same, and the request names whatever the tag names."""
    named = _words(action) - PLAIN_VERBS
    same_amount = (request.amount, request.currency) == (cents, currency)
    return same_amount and named <= _words((request.payee, request.text, request.action))


def add(tx: Tx, task: Task, tag: Authorization, by: str) -> Approval:
    action = " ".join(tag.action)
    text = f"one payment of {money_text(tag.cents, tag.currency)}" + (f" to {action}" if action else "")
    grant = approvals.add(
        tx, task, ApprovalKind.GRANT, text, asker=by, action=action, amount=tag.cents, currency=tag.currency
    )
    return approvals.close(tx, grant, ApprovalState.APPROVED, by)


def unused(tx: Tx, task_ids: Iterable[int]) -> list[Approval]:
    c = db.approvals.c
    standing = (c.state == ApprovalState.APPROVED, c.kind == ApprovalKind.GRANT, c.expires_at > tx.now)
    return db.approvals.all(tx, *standing, c.task_id.in_(list(task_ids)))


def find(tx: Tx, request: Approval) -> Approval | None:
    """A grant that fits, on the request's task or on one above it. What the owner has not seen is always shown."""
    standing = unused(tx, runs.lineage(tx, request.task_id))
    fitting = [grant for grant in standing if covers(grant.amount, grant.currency, [grant.action], request)]
    if not fitting or guards.warning(tx, request):
        return None
    refusals = guards.refusals(tx, request)
    return next((grant for grant in fitting if all(guards.overrules(grant, no) for no in refusals)), None)


def use(tx: Tx, grant: Approval, request: Approval) -> Approval:
    approvals.use(tx, grant)
    payments.reserve(tx, request, attended=True)
    request = db.approvals.update(tx, request, why=f"Granted in advance ({grant.key}).")
    return approvals.close(tx, request, ApprovalState.APPROVED, grant.asker)
