"""Money: what was spent by day, agent and payee, and the audit trail."""

from functools import partial

from fastapi import APIRouter, Response

from orchestrator.board.visit import Shown, Visit
from orchestrator.ledger.owner import money
from orchestrator.ledger.owner.overviews import caps
from orchestrator.ledger.owner.table import Asker
from orchestrator.store.tx import Tx

DAYS = 7
PAGE = 20

router = APIRouter()


@router.get("/board/money")
async def show(visit: Visit, days: int = DAYS, before: str = "") -> Response:
    return await visit.show("money", partial(gather, days=days, before=before))


def gather(tx: Tx, asker: Asker, days: int = DAYS, before: str = "") -> Shown:
    spending = money.show_spending(tx, asker, days)
    entries = money.audit(tx, asker, limit=PAGE + 1, before=before)[::-1]
    return {
        "days": days,
        "spending": spending,
        "caps": caps.show_caps(tx, asker),
        "worst": money.show_worst_case(tx, asker),
        "audit": entries[:PAGE],
        "older": entries[PAGE - 1].id if len(entries) > PAGE else "",
    }
