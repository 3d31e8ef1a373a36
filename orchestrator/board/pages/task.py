"""One task: its result, its files, and everything that has happened in it."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from fastapi import APIRouter, HTTPException, Response

from orchestrator.board import cards
from orchestrator.board.pages import diffs
from orchestrator.board.rights import may
from orchestrator.board.visit import Shown, Visit
from orchestrator.ledger.owner import repos, task_views, team, work
from orchestrator.ledger.owner.overviews import tasks
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.runs.approvals import TIER_3_TAG
from orchestrator.ledger.runs.runs import ToolUse
from orchestrator.ledger.team import authority
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

LATEST = 200  # entries of the timeline, unless all are asked for
DIFF_LINES = 300
DIFF_FILES = 20  # of the workspace; more would take too long to compare at each update
TONES = {
    **dict.fromkeys(task_views.TROUBLE, "bad"),
    **dict.fromkeys((EventKind.ASKED, EventKind.TAKEOVER, EventKind.RETRY, EventKind.DELAYED), "warn"),
    **dict.fromkeys((EventKind.DONE, EventKind.APPROVED), "good"),
}
TOLD_ABOVE = (EventKind.CREATED, EventKind.DONE)  # their detail is the task's text and its result

router = APIRouter()


@dataclass(frozen=True)
class Entry:
    at: datetime
    headline: str
    detail: str = ""
    tone: str = "plain"
    call: ToolUse | None = None


@router.get("/board/tasks/{name}")
async def show(visit: Visit, name: str, all: bool = False) -> Response:
    return await visit.show("task", partial(gather, name=name, everything=all))


def gather(tx: Tx, asker: Asker, name: str, everything: bool = False) -> Shown:
    try:
        details = work.show_task(tx, asker, name)
    except CrewlineError as error:
        raise HTTPException(404, str(error)) from None
    thread = tasks.show_thread(tx, asker, f"#{details.id}")
    buttons, posted = cards.of_task(tx, asker, details)
    entries = list(enumerate(_timeline(details, thread)))
    is_small = details.branch or 0 < details.file_count <= DIFF_FILES
    has_diff = is_small and thread.task.closed_at and may(asker, repos.show_diff)
    return {
        "diff": diffs.first_lines(tx, asker, f"#{details.id}", DIFF_LINES) if has_diff else None,
        "task": thread.task,
        "details": details,
        "thread": thread,
        "buttons": buttons,
        "cards": posted,
        "timeline": entries if everything else entries[-LATEST:],
        "agents": team.list_agents(tx, asker),
    }


def _timeline(details: task_views.Details, thread: tasks.Thread) -> list[Entry]:
    entries = []
    for one in details.timeline:
        headline, detail = one.headline.removeprefix(f"{TIER_3_TAG} "), "" if one.kind in TOLD_ABOVE else one.detail
        entries.append(Entry(one.at, headline, detail, TONES.get(one.kind, "plain")))
    for remark in thread.remarks:
        by_a_person = remark.sender in (authority.OWNER, authority.MEMBER)
        entries.append(Entry(remark.at, f"{remark.sender} {'says' if by_a_person else 'reports'}", remark.text, "said"))
    for call in details.tool_calls:
        tone = "bad" if call.failed else "call"
        entries.append(Entry(call.at or thread.task.given_at, call.agent, tone=tone, call=call))
    return sorted(entries, key=lambda one: one.at)
