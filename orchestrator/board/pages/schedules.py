"""Schedules and reminders: when each runs next, and how its last runs went."""

from fastapi import APIRouter, Response

from orchestrator.board.visit import Shown, Visit
from orchestrator.chat.cards import schedule_card
from orchestrator.ledger.owner import scheduling, team
from orchestrator.ledger.owner.overviews import tasks
from orchestrator.ledger.owner.table import Asker
from orchestrator.store.tx import Tx

OUTCOMES = 3

router = APIRouter()


@router.get("/board/schedules")
async def show(visit: Visit) -> Response:
    return await visit.show("schedules", gather)


def gather(tx: Tx, asker: Asker) -> Shown:
    listed = []
    for one in scheduling.list_schedules(tx, asker):
        outcomes = [] if one.reminder else tasks.list_outcomes(tx, asker, str(one.id), OUTCOMES)
        listed.append((one, schedule_card.draw(one, ""), outcomes))
    return {"schedules": listed, "agents": team.list_agents(tx, asker)}
