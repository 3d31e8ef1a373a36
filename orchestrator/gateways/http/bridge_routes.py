"""The routes that existing bridge clients call."""

import time
from collections.abc import AsyncIterator

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response

from orchestrator.gateways.http.guard import STRANGERS, Guard, bears, json_body, json_response
from orchestrator.gateways.operations.base import Unauthorized
from orchestrator.gateways.pair import bridge
from orchestrator.protocol.errors import CrewlineError


def add_routes(app: FastAPI, guard: Guard, token: str) -> None:
    async def admit(request: Request) -> AsyncIterator[None]:
        if not bears(request, token):
            guard.count(STRANGERS)
            raise Unauthorized("Send ACP_BRIDGE_TOKEN as a bearer token.")
        with guard.admitted("(the bridge)"):
            yield

    routes, write = APIRouter(prefix="/api", dependencies=[Depends(admit)], include_in_schema=False), guard.store.write

    async def say(request: Request, side: int) -> Response:
        body, redact = await json_body(request), guard.settings.redact
        if not isinstance(text := body.get("message") or body.get("text"), str):
            raise CrewlineError('The body needs a text, as in {"message": "hello", "from": "name"}.')
        label = body["from"] if isinstance(body.get("from"), str) else ""
        return json_response(await write(bridge.send, side, redact(text), redact(label)))

    @routes.post("/send")
    async def send(request: Request) -> Response:
        return await say(request, bridge.A)

    @routes.post("/reply")
    async def reply(request: Request) -> Response:
        return await say(request, bridge.B)

    @routes.get("/inbox")
    async def inbox(after: str = "") -> Response:
        return json_response(await write(bridge.read, bridge.B, after))

    @routes.get("/recv")
    async def recv(after: str = "") -> Response:
        return json_response(await write(bridge.read, bridge.A, after))

    @routes.get("/health")
    async def health() -> Response:
        return json_response({"ok": True, "ts": time.time()})

    @routes.get("/clear")
    async def clear() -> Response:
        return json_response(await write(bridge.clear))

    @routes.api_route("/{path:path}", methods=["GET", "POST"])
    async def unknown() -> Response:
        raise HTTPException(404, "The bridge has POST send and reply, and GET inbox, recv, health and clear.")

    app.include_router(routes)
