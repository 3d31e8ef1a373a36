"""Home: what needs the owner, what each agent is doing, and the money against its caps."""

from fastapi import APIRouter, Response

from orchestrator.board.rights import may
from orchestrator.board.visit import Shown, Visit
from orchestrator.ledger.owner import team
from orchestrator.ledger.owner.overviews import caps, tasks
from orchestrator.ledger.owner.table import Asker
from orchestrator.store.tx import Tx

FINISHED = 5

router = APIRouter()


@router.get("/board/")
async def show(visit: Visit) -> Response:
    return await visit.show("home", gather)


def gather(tx: Tx, asker: Asker) -> Shown:
    agents = [one for one in team.list_agents(tx, asker) if one.status != "left"]
    return {
        "agents": [(one, tasks.show_thread(tx, asker, one.task).task if one.task else None) for one in agents],
        "caps": caps.show_caps(tx, asker) if may(asker, caps.show_caps) else None,
        "finished": tasks.browse_tasks(tx, asker, limit=FINISHED).closed,
    }
