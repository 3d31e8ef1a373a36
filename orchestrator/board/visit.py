"""One signed-in request: who asks, about which project, and the page that they get."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from orchestrator.board import access, cards, drawing
from orchestrator.board.rights import asker_in, may
from orchestrator.ledger.owner import control, money
from orchestrator.ledger.owner.table import Asker, operations
from orchestrator.ledger.team import days
from orchestrator.protocol.names import DEFAULT_PROJECT
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

VERSION = "X-Board-Version"
SHOWN = (db.tasks, db.events, db.outbox, db.approvals, db.projects, db.agents, db.calls, db.schedules, db.notes)

Shown = dict[str, Any]
Gather = Callable[[Tx, Asker], Shown]


class Changes:
    """Numbers the states of the database, so that a page which asks whether it is stale costs no query."""

    def __init__(self, store: Store) -> None:
        self._watch, self._version = store.watch(*SHOWN), ""

    def version(self) -> str:
        if self._watch.take():
            self._version = secrets.token_hex(4)
        return self._version


def frame(tx: Tx, asker: Asker) -> Shown:
    """What every page has."""
    status = control.show_status(tx, asker)
    inbox = cards.inbox(tx, asker) if may(asker, money.list_approvals) else None
    return {
        "inbox": inbox,
        "waiting": len(inbox.waiting) + inbox.more if inbox else 0,
        "sender": asker.sender,
        "project": asker.project,
        "projects": control.list_projects(tx, asker) if may(asker, control.list_projects) else [],
        "status": status,
        "now": tx.now.astimezone(days.zone(tx)),
        "may": {name for name, operation in operations().items() if may(asker, operation)},
    }


@dataclass(frozen=True)
class Visiting:
    request: Request
    visitor: access.SignedIn
    project: str = DEFAULT_PROJECT

    @property
    def gate(self) -> access.Gate:
        return self.visitor.gate

    def asker(self, tx: Tx) -> Asker:
        return asker_in(tx, self.visitor.sender, self.project)

    async def read(self, query: Callable[[Tx, Asker], Any]) -> Any:
        return await self.gate.read(lambda tx: query(tx, self.asker(tx)))

    async def show(self, template: str, gather: Gather, status: int = 200) -> Response:
        """Draw a page from one transaction. A page that is up to date already is told just that."""
        version = self.request.app.state.changes.version()  # first, so that no change falls between the two
        if self.request.headers.get(VERSION) == version:
            return Response(status_code=204)
        shown = await self.read(lambda tx, asker: frame(tx, asker) | gather(tx, asker))
        shown |= {"csrf": self.visitor.csrf, "query": dict(self.request.query_params)}
        page = await asyncio.to_thread(drawing.draw, template, shown, self.gate.settings)
        return HTMLResponse(page, status, {VERSION: version})


Visit = Annotated[Visiting, Depends()]
