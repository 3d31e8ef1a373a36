"""A route for each operation, and the same operations as MCP tools under /mcp."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from pydantic_core import to_jsonable_python
from starlette.types import Receive, Scope, Send
from typing_extensions import TypedDict

from orchestrator.gateways.http.guard import MAX_BODY, ByToken, Guard, json_body, json_response
from orchestrator.gateways.operations import OPERATIONS, owner
from orchestrator.gateways.operations.base import MAX_KEY, Arguments, Invocation, Operation, holder_of
from orchestrator.gateways.operations.waiting import perform
from orchestrator.ledger.owner import table
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.signatures import describe

KEY = "Idempotency-Key"
REFUSALS = {
    400: "The request cannot be read, or a rule refuses it",
    401: "The token is missing, wrong or revoked",
    403: "An agent's token was sent to an owner's route",
    409: "The task is not yours, or the idempotency key was used for another request",
    413: "The body is too large",
    429: "Too many requests",
}


class Refusal(TypedDict):
    ok: bool
    error: str


def add_routes(app: FastAPI, guard: Guard) -> None:
    for operation, by_token, _ in _offered():
        app.add_api_route(operation.path, _answering(guard, operation, by_token), methods=[operation.method])
    app.openapi = cache(lambda: _document(app))  # type: ignore[method-assign]
    app.router.add_route("/mcp", _Mcp(guard), methods=["POST"], include_in_schema=False)  # type: ignore[arg-type]


def _offered() -> Iterator[tuple[Operation, ByToken, str]]:
    """Each operation, whose token it takes, and its heading in the document."""
    for operation in OPERATIONS.values():
        yield operation, holder_of, "Agents"
    for entry in table.operations().values():
        yield owner.route(entry), owner.owner_with, f"Owner: {entry.effect}"


def _answering(guard: Guard, operation: Operation, by_token: ByToken) -> Callable[[Request], Awaitable[Response]]:
    """Make an operation a route. Its arguments are checked as a tool call's are, so HTTP and MCP accept the same."""
    described = cache(lambda: describe(operation.function, skip=2))

    async def answer(request: Request) -> Response:
        identify, name = await guard.identify(request, by_token)
        with guard.admitted(name):
            posted = operation.method == "POST"
            given = await json_body(request) if posted else dict(request.query_params)
            if posted and request.query_params:
                raise CrewlineError("A POST takes its arguments in a JSON body, not in the address.")
            _, check = described()
            call = Invocation(identify, operation, check(given), request.headers.get(KEY, "") if posted else "")
            work = perform(guard.store, call.checked(guard.settings.redact))
            if isinstance(result := await guard.while_wanted(request, work), table.OnDisk):
                return await asyncio.to_thread(lambda: json_response(to_jsonable_python(result(guard.settings))))
            return json_response(result)

    return answer


def _document(app: FastAPI) -> dict[str, Any]:
    """The OpenAPI document. It is made only when first asked for, which holds the event loop for half a second."""
    described = FastAPI(title=app.title, version=app.version, description=app.description)
    for operation, _, tag in _offered():
        spec, _ = describe(operation.function, skip=2)
        described.add_api_route(
            operation.path,
            lambda: None,
            methods=[operation.method],
            name=operation.name,
            operation_id=operation.name,
            tags=[tag],
            description=spec.description,
            response_model=get_type_hints(operation.function)["return"],
            responses={status: {"model": Refusal, "description": text} for status, text in REFUSALS.items()},
            dependencies=[Depends(HTTPBearer(auto_error=False))],
            openapi_extra=_described(operation, dict(spec.parameters)),
        )
    return described.openapi()


def _described(operation: Operation, schema: dict[str, Any]) -> dict[str, Any]:
    if operation.method == "GET":
        return {
            "parameters": [
                {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": shape}
                for name, shape in schema["properties"].items()
            ]
        }
    return {
        "parameters": [{"name": KEY, "in": "header", "schema": {"type": "string", "maxLength": MAX_KEY}}],
        "requestBody": {"required": "required" in schema, "content": {"application/json": {"schema": schema}}},
    }


class _Mcp:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guard = self._guard
        identify, name = await guard.identify(Request(scope), holder_of)

        async def run(operation: Operation, arguments: Arguments, key: str) -> Any:
            call = Invocation(identify, operation, arguments, key)
            return await perform(guard.store, call.checked(guard.settings.redact))

        with guard.admitted(name):
            mcp_server = await asyncio.to_thread(import_module, "orchestrator.gateways.mcp_server")
            await mcp_server.answer_http(run, scope, receive, send, MAX_BODY)
