"""The gate in front of every spend and every action that needs a yes.

`spend` and `permit` can be called again and again for the same request of a run. Each call moves it as far as it
can go, so a run that was killed or put to sleep simply repeats the tool call where it stopped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orchestrator.ledger.money import allowances, grants, outside_words, payees, payments, tiers
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.runs.outcomes import INTERRUPTED, Go, Told, Waiting
from orchestrator.ledger.runs.runs import Claim
from orchestrator.ledger.team import authority, projects
from orchestrator.protocol.currencies import USD
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import MAX_ACTION
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Payment, Run
from orchestrator.store.states import ApprovalKind, ApprovalState, Payer, PaymentState, RunKind, Wait
from orchestrator.store.tx import Tx

MAX_PURPOSE = 1000
ALLOW_FOR_TASK = "Allow for this task"
NO_COMMAND = "no payment command"  # the `subject` of a spend that was asked for when nothing would pay it
IN_WORDS = allowances.IN_WORDS


@dataclass(frozen=True)
class Spend:
    amount: int | None  # cents; None when words leave it unclear
    payee: str
    purpose: str
    payer: Payer = Payer.CREWLINE
    action: str = ""  # the exact tool call, for a spending tool
    always_ask: bool = False
    currency: str = USD


@dataclass(frozen=True)
class Action:
    title: str  # Crewline's own words
    exactly: str
    family: str = ""  # if set, the owner may allow all actions of this family for the rest of the task


def admit(tx: Tx, claim: Claim, *, writes: bool) -> Run:
    """The check before a tool runs. In read-only mode, one that writes is refused."""
    run = runs.proceed(tx, claim)
    if writes:
        projects.require_writable(tx, run.project, "no file is written and no command runs")
    return run


def spend(tx: Tx, claim: Claim, request_key: str, wanted: Spend) -> Go | Told | Waiting:
    run = runs.proceed(tx, claim)
    if run.kind is not RunKind.TASK:
        raise CrewlineError("Every spend belongs to a task. Delegate one first, to yourself if you like.")
    asked = _asked_before(tx, run, request_key, lambda approval: _asks_for(tx, approval, wanted))
    verdict = redeem(tx, run, asked or request(tx, run, request_key, wanted))
    if isinstance(verdict, Go) and verdict.payment:
        runs.sign_of_life(tx, run, verdict.payment.deadline)
    return verdict


def permit(tx: Tx, claim: Claim, request_key: str, wanted: Action, *, repeatable: bool = False) -> Go | Told | Waiting:
    """Ask an owner for a yes to exactly this action."""
    run = runs.proceed(tx, claim)
    asked = _asked_before(tx, run, request_key, lambda approval: approval.action == wanted.exactly)
    approval = asked or _request_action(tx, run, request_key, wanted)
    if approval.state is ApprovalState.USED:
        return Go() if repeatable else INTERRUPTED
    if stop := _short_of_yes(tx, run, approval):
        return stop
    approvals.use(tx, approval)
    return Go()


def request(tx: Tx, run: Run, request_key: str | None, wanted: Spend, asker: str | None = None) -> Approval:
    """Record a new request, and take it to whoever must decide. Below tier 3 its amount is reserved at once."""
    if request_key != IN_WORDS:
        projects.require_writable(tx, run.project, "nothing is paid")
    _check_size("payee", wanted.payee, approvals.MAX_PAYEE)
    _check_size("purpose", wanted.purpose, MAX_PURPOSE)
    _check_size("tool call", wanted.action, MAX_ACTION)
    asked_as: dict[str, Any] = {"call": request_key, "by_tag": request_key is None}
    if unused := _left_by_earlier_attempt(tx, run, wanted):
        return db.approvals.update(tx, unused, run_id=run.id, **asked_as)
    approval = approvals.add(tx, run, ApprovalKind.SPEND, **asked_as, **_terms(tx, wanted))
    ruling = tiers.rule(tx, approval)
    if wanted.always_ask and ruling.tier < 3:
        ruling = tiers.Ruling(3, "This tool always needs your approval.")
    approval = db.approvals.update(tx, approval, tier=ruling.tier, why=ruling.why, asker=asker or run.agent)
    allowance = None if wanted.always_ask else allowances.find(tx, approval)
    if given := allowance or grants.find(tx, approval):
        return _use_earlier_yes(tx, given, approval)
    if ruling.tier == 3:
        return _to_owner(tx, approval, ruling.why)
    payments.reserve(tx, approval, attended=False)
    if ruling.tier == 1:
        return approvals.close(tx, approval, ApprovalState.APPROVED, approval.asker)
    if peer := approvals.choose_peer(tx, run, approval):
        return approvals.ask_peer(tx, approval, peer)
    return approvals.ask_owner(tx, approval, f"{ruling.why} There is no other agent to ask.")


def redeem(tx: Tx, run: Run, approval: Approval) -> Go | Told | Waiting:
    """Move a spend request on from wherever it stands."""
    payment = payments.of(tx, approval)
    if approval.state is ApprovalState.USED and payment:
        return _after_start(tx, run, approval, payment)
    usable = approval.state is ApprovalState.APPROVED and not approvals.has_lapsed(tx, approval)
    if usable and payment and (why := _overtaken(tx, approval, payment)):
        approval = _to_owner(tx, approval, why)
    if stop := _short_of_yes(tx, run, approval):
        return stop
    assert payment is not None
    if runs.stopped_by(tx, run):
        runs.park(tx, db.runs.update(tx, run, approval_id=approval.id))
        return Waiting()
    projects.require_writable(tx, run.project, "nothing is paid")
    command = payments.without_arguments(" ".join(tx.config.money.command or ()))
    ran = command if approval.payer is Payer.CREWLINE else approval.action
    payment = payments.start(tx, approval, payment, ran)
    return Go(payment) if ran else _after_start(tx, run, approval, payment)


def _overtaken(tx: Tx, approval: Approval, payment: Payment) -> str | None:
    """What has come between a yes and its use, such as a refusal, a duplicate, a lower limit or another's words."""
    if payment.attended:
        return outside_words.take_objection(tx, approval)
    ruling = tiers.rule(tx, approval)
    return ruling.why if ruling.tier == 3 else None


def _use_earlier_yes(tx: Tx, given: Approval, request: Approval) -> Approval:
    """Approve a request by a grant or out of an allowance, unless others have spoken since the owner gave it."""
    is_grant = given.kind is ApprovalKind.GRANT
    if (is_grant or allowances.is_owners(tx, given)) and (why := outside_words.objection(tx, given)):
        if is_grant:
            approvals.withdraw(tx, given, why)
        return _to_owner(tx, request, why)
    return grants.use(tx, given, request) if is_grant else allowances.draw(tx, given, request)


def _to_owner(tx: Tx, request: Approval, why: str) -> Approval:
    choices = [payees.ADD] if request.payee and not payees.allows(tx, request.payee) else None
    return approvals.ask_owner(tx, db.approvals.update(tx, request, tier=3, choices=choices), why)


def _terms(tx: Tx, wanted: Spend) -> dict[str, Any]:
    """All that a yes is a yes to, by column."""
    unpaid = wanted.payer is Payer.CREWLINE and not tx.config.money.command
    terms = {"amount": wanted.amount, "payee": wanted.payee, "text": wanted.purpose, "action": wanted.action}
    return terms | {"currency": wanted.currency, "payer": wanted.payer, "subject": NO_COMMAND if unpaid else ""}


def _asks_for(tx: Tx, approval: Approval, wanted: Spend) -> bool:
    return _terms(tx, wanted).items() <= vars(approval).items() and (approval.tier == 3 or not wanted.always_ask)


def _asked_before(tx: Tx, run: Run, request_key: str, same: Callable[[Approval], bool]) -> Approval | None:
    """This call's request, unless new settings have made the call mean something that its card did not show."""
    approval = approvals.of_request(tx, run, request_key)
    if approval is None or not approvals.is_unused(approval) or same(approval):
        return approval
    approval = db.approvals.update(tx, approval, call=None)
    approvals.withdraw(tx, approval, "The settings changed, so it is asked anew.")
    return None


def _request_action(tx: Tx, run: Run, request_key: str, wanted: Action) -> Approval:
    _check_size("tool call", wanted.exactly, MAX_ACTION)
    choices = [ALLOW_FOR_TASK] if wanted.family and run.task_id else None
    details = {"call": request_key, "action": wanted.exactly, "subject": wanted.family, "choices": choices}
    approval = approvals.add(tx, run, ApprovalKind.ACTION, wanted.title, **details)
    if choices and (earlier := _allowed_for_task(tx, run, wanted.family)):
        approval = db.approvals.update(tx, approval, why=f"Allowed for this task ({earlier.key}).")
        return approvals.close(tx, approval, ApprovalState.APPROVED, earlier.decided_by or authority.OWNER)
    return approvals.ask_owner(tx, approval)


def _allowed_for_task(tx: Tx, run: Run, family: str) -> Approval | None:
    """The owner's standing yes to this family of actions. It expires, and ends if another agent gets the task."""
    c, r = db.approvals.c, db.runs.c
    other = db.runs.last(tx, r.task_id == run.task_id, r.kind == RunKind.TASK, r.agent != run.agent)
    same = (c.root_id == run.root_id, c.task_id == run.task_id, c.asker == run.agent, c.subject == family)
    allowed = (c.kind == ApprovalKind.ACTION, c.state == ApprovalState.USED, c.answer == ALLOW_FOR_TASK)
    return db.approvals.last(tx, *same, *allowed, c.expires_at > tx.now, c.run_id > (other.id if other else 0))


def _short_of_yes(tx: Tx, run: Run, approval: Approval) -> Told | Waiting | None:
    if approvals.has_lapsed(tx, approval):
        approval = approvals.close(tx, approval, ApprovalState.EXPIRED, authority.CREWLINE)
    if approval.state is ApprovalState.PENDING:
        runs.wait(tx, run, Wait.APPROVAL, approval)
        return Waiting()
    return None if approval.state is ApprovalState.APPROVED else Told(approvals.refusal_text(approval), failed=True)


def _after_start(tx: Tx, run: Run, approval: Approval, payment: Payment) -> Told | Waiting:
    if payment.state in (PaymentState.STARTED, PaymentState.UNKNOWN):
        payments.finish(tx, payment.id, PaymentState.UNKNOWN, payments.CUT_OFF)
        runs.wait(tx, run, Wait.APPROVAL, payments.outcome_question(tx, payment))
        return Waiting()
    if payment.state is not PaymentState.RECORDED:
        return Told(payments.report(tx, payment, payment.output), failed=payment.state is PaymentState.FAILED)
    what = approvals.summary(approval)
    if approval.payer is Payer.CREWLINE:
        return Told(f"{what}: approved, not paid. The owner has set no payment command, so no money has moved.")
    yes = f"APPROVED: {what}, by {approval.decided_by}. You are the payer: Crewline records it and pays nothing."
    if allowances.can_be_paid(tx, approval):
        yes += " To have Crewline pay it in your place, call spend, which this approval covers. Never do both."
    return Told(yes)


def _left_by_earlier_attempt(tx: Tx, run: Run, wanted: Spend) -> Approval | None:
    """An earlier attempt's unused yes to the very same request, so that nobody is asked twice."""
    c = db.approvals.c
    unused = (c.state == ApprovalState.APPROVED, c.kind == ApprovalKind.SPEND, c.task_id == run.task_id)
    left = db.approvals.all(tx, *unused, c.run_id != run.id, c.expires_at > tx.now)
    return next((approval for approval in left if _asks_for(tx, approval, wanted)), None)


def _check_size(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise CrewlineError(f"The {what} has {len(text):,} characters, and an approval card can show {limit:,}.")
