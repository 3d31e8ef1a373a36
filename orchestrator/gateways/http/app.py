"""Puts the routes together, and turns each refusal into a status with one line that says why."""

import asyncio
from collections.abc import Mapping
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from orchestrator.gateways.http import api, bridge_routes, hooks, monitoring
from orchestrator.gateways.http.guard import Guard
from orchestrator.gateways.operations.base import KeyReused, Unauthorized
from orchestrator.ledger.outside.attempts import NotYours
from orchestrator.ledger.team.authority import Forbidden
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.backends import is_outage
from orchestrator.store.writer import Store

STATUS = {Unauthorized: 401, Forbidden: 403, NotYours: 409, KeyReused: 409}
ABOUT = (
    "Send a bearer token: the one from `crewline agent invite NAME` or, for /v1/owner, from `crewline token`. "
    "A POST with an `Idempotency-Key` header acts once, however often it is sent within a day."
)


def build(settings: Settings, store: Store, closing: asyncio.Event) -> FastAPI:
    app = FastAPI(title="Crewline", version=version("crewline"), description=ABOUT, redoc_url=None)
    guard = Guard(settings, store, closing)
    api.add_routes(app, guard)
    hooks.add_routes(app, guard)
    monitoring.add_routes(app, guard)
    if token := settings.env.get("ACP_BRIDGE_TOKEN"):
        bridge_routes.add_routes(app, guard, token)

    def refusal(status: int, text: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
        text = settings.redact(text).encode(errors="replace").decode()
        return JSONResponse({"ok": False, "error": text}, status, headers)

    async def refuse(_: Request, error: Exception) -> JSONResponse:
        if isinstance(error, HTTPException):
            return refusal(error.status_code, error.detail, error.headers)
        if isinstance(error, DBAPIError):
            if not is_outage(error):
                raise error
            return refusal(503, "The database is away. Try again shortly.", {"Retry-After": "5"})
        status = STATUS.get(type(error), 400)  # type: ignore[arg-type]
        return refusal(status, str(error), {"WWW-Authenticate": "Bearer"} if status == 401 else None)

    for kind in (HTTPException, DBAPIError, CrewlineError, ClientDisconnect):
        app.add_exception_handler(kind, refuse)
    return app
