"""An agent's request to reach further hosts from its sandbox. A yes holds for that agent in that task."""

from collections.abc import Sequence

from orchestrator.ledger.money import gate
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.runs.outcomes import Go, Told, Waiting
from orchestrator.ledger.runs.runs import Claim
from orchestrator.protocol import hosts
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Run
from orchestrator.store.states import ApprovalKind, ApprovalState
from orchestrator.store.tx import Tx

SUBJECT = "hosts"  # of such an approval, whose `action` lists them
MAX_HOSTS = 10  # on one card
MAX_CARDS = 5  # in one task
RISK = "It can then send them anything that it can read, on any port unless one is named."


def ask(tx: Tx, claim: Claim, request_key: str, wanted: Sequence[str]) -> Told | Waiting:
    """Ask the owner, or on a later call collect the answer."""
    run, entries = runs.proceed(tx, claim), hosts.read(wanted)
    if not 0 < len(entries) <= MAX_HOSTS or any("*" in entry for entry in entries):
        raise CrewlineError(f"Name 1 to {MAX_HOSTS} hosts, each in full and with no *.")
    key, listed = f"{SUBJECT}:{request_key}", " ".join(entries)
    if approvals.of_request(tx, run, key) is None:
        if {*entries} <= {*tx.config.agents[run.agent].hosts, *granted(tx, run)}:
            return Told("You may reach those already.")
        _require_worth_asking(_requests(tx, run), entries)
    wish = gate.Action(f"Let {run.agent}'s commands reach these hosts, in this task", listed)
    verdict = gate.permit(tx, claim, key, wish, repeatable=True)
    card = approvals.of_request(tx, run, key)
    assert card is not None
    why = f"{RISK} To allow them for good: /agent allow {run.agent} {listed}"
    db.approvals.update(tx, card, subject=SUBJECT, why=why)
    return Told(f"You may now reach {listed}. Try again.") if isinstance(verdict, Go) else verdict


def granted(tx: Tx, run: Run) -> list[str]:
    """The hosts that a run has beyond its agent's own. A task's check has those of the agent that it checks."""
    allowed = (one for one in _requests(tx, run) if one.state is ApprovalState.USED)
    return [host for one in allowed for host in one.action.split()]


def _requests(tx: Tx, run: Run) -> list[Approval]:
    if run.task_id is None:
        return []
    c = db.approvals.c
    ours = (c.root_id == run.root_id, c.task_id == run.task_id, c.asker == run.agent)
    return db.approvals.all(tx, *ours, c.kind == ApprovalKind.ACTION, c.subject == SUBJECT)


def _require_worth_asking(earlier: list[Approval], entries: list[str]) -> None:
    for one in earlier:
        if one.state is ApprovalState.DENIED and {*one.action.split()} <= {*entries}:
            raise CrewlineError(approvals.refusal_text(one))
    if len(earlier) >= MAX_CARDS:
        raise CrewlineError(f"A task asks for hosts at most {MAX_CARDS} times. Do without, or report a block.")
