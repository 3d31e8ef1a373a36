"""Puts the board's routes together. Each has its whole path, from /board on."""

import asyncio
from contextlib import suppress

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Scope

from orchestrator.board import access, actions, downloads
from orchestrator.board.access.visitors import visitor_of
from orchestrator.board.pages import diffs, home, money, schedules, task, tasks, team
from orchestrator.board.visit import Changes, Visiting
from orchestrator.ledger.team.authority import Forbidden
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.writer import Store

TITLES = {403: "That is not open to you", 404: "Not found"}
WAY_BACK = "Your browser's Back button returns to the form."


class _Static(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """Unlike a page, these may be kept, if the browser asks each time whether they have changed."""
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def build(settings: Settings, store: Store, closing: asyncio.Event) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.state.changes = Changes(store)
    for part in (home, tasks, task, diffs, money, schedules, team, actions, downloads):
        app.include_router(part.router, dependencies=[Depends(access.signed_in)])
    app.mount("/board/static", _Static(packages=[(__package__, "static")]))
    for kind in (CrewlineError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return access.guarded(app, settings, store, closing)


async def _refuse(request: Request, error: Exception) -> Response:
    """Say why, on a page that still has the way back."""
    status, text, headers = 403 if isinstance(error, Forbidden) else 400, str(error), None
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        text = f"This address has a wrong value for {error.errors()[0]['loc'][-1]}."
    is_form = request.method == "POST" and status == 400
    shown = {"title": TITLES.get(status, "That did not work"), "text": f"{text}\n\n{WAY_BACK}" if is_form else text}
    if status in (400, 403, 404) and request.headers.get("accept") != "application/json":
        with suppress(HTTPException):
            if visitor := await visitor_of(request):
                return await Visiting(request, visitor).show("notice", lambda *_: shown, status)
    return PlainTextResponse(access.gate(request).settings.redact(text).encode(errors="replace"), status, headers)
