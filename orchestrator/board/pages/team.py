"""The team: its agents and their models, keys, skills and notes, and whether all is well."""

from fastapi import APIRouter, Response

from orchestrator.board.rights import may
from orchestrator.board.visit import Shown, Visit
from orchestrator.ledger.owner import skills, team
from orchestrator.ledger.owner.credentials import model_keys
from orchestrator.ledger.owner.table import Asker
from orchestrator.store.tx import Tx

NOTES = 100

router = APIRouter()


@router.get("/board/team")
async def show(visit: Visit) -> Response:
    return await visit.show("team", gather)


def gather(tx: Tx, asker: Asker) -> Shown:
    return {
        "agents": team.list_agents(tx, asker),
        "skills": skills.list_skills(tx, asker),
        "keys": model_keys.list_keys(tx, asker) if may(asker, model_keys.list_keys) else None,
        "notes": team.list_notes(tx, asker)[::-1][:NOTES] if may(asker, team.list_notes) else None,
    }
