"""Lets an agent propose a schedule. It is added only once the owner has approved exactly that one."""

from dataclasses import replace

from orchestrator.agents.tools.base import Use, ledger_tool
from orchestrator.ledger.money import gate
from orchestrator.ledger.money.gate import Action
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.runs.outcomes import Go, Told, Waiting
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import days
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import parse_when
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx


@ledger_tool
def propose_schedule(tx: Tx, use: Use, when: str, agent: str, text: str) -> Told | Waiting:
    """Ask the owner to have an agent given a task on a schedule. `when` is five-field cron or words such as
    "every weekday at 9am", "every 2h" or "tomorrow 18:30", in the owner's time zone."""
    run, zone, request_key = runs.held(tx, use.held.claim), days.zone(tx), f"schedule:{use.key}"
    asked = approvals.of_request(tx, run, request_key)
    # "Tomorrow" means what it meant when the card was made.
    timing, new = parse_when(when, zone, asked.created_at if asked else tx.now), tasks.NewTask(text, agent)
    place = db.places.get(tx, run.place_id)
    draft = schedules.draft(tx, place, timing, new)
    if draft.spend:
        raise CrewlineError("Only the owner can let a watch spend without asking. Propose it without spend=.")
    action = Action("Add a schedule", f"{timing.describe(zone)}, for {draft.agent}: {text}")
    verdict = gate.permit(tx, use.held.claim, request_key, action)
    if not isinstance(verdict, Go):
        return verdict
    if draft.deadline is None:
        return Told("The owner approved it, but its time had passed by then.", failed=True)
    added = schedules.enter(tx, replace(draft, proposed_in=run.root_id))
    return Told(f"The owner approved it. It is schedule {added.id}.")
