"""The tasks by state, with their filters, and the form for a new one."""

from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from orchestrator.board.visit import Shown, Visit
from orchestrator.ledger.owner import repos, team
from orchestrator.ledger.owner.overviews import tasks
from orchestrator.ledger.owner.table import Asker
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx

PAGE = 30

router = APIRouter()


@router.get("/board/tasks")
async def show(
    visit: Visit,
    q: str = "",
    agent: str = "",
    since: str = "",
    until: str = "",
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    limit: int = PAGE,
) -> Response:
    wanted = {"words": q, "agent": agent, "since": _day(since), "until": _day(until), "before": before, "limit": limit}
    return await visit.show("tasks", lambda tx, asker: gather(tx, asker, **wanted))


@router.get("/board/new")
async def show_form(visit: Visit) -> Response:
    return await visit.show("new_task", choices)


def choices(tx: Tx, asker: Asker) -> Shown:
    return {"agents": team.list_agents(tx, asker), "repos": repos.list_repos(tx, asker).repos}


def gather(tx: Tx, asker: Asker, **wanted: Any) -> Shown:
    page = tasks.browse_tasks(tx, asker, **wanted)
    return {"page": page, "agents": team.list_agents(tx, asker), "most": tasks.MAX_PAGE}


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text.strip()) if text.strip() else None
    except ValueError:
        raise CrewlineError(f'"{one_line(text, 40)}" is no day. Write one such as 2026-12-01.') from None
