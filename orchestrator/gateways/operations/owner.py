"""The owner operations as routes under /v1/owner, so that they share the limits and the idempotency of the others."""

import inspect
from functools import wraps
from typing import Any

from pydantic_core import to_jsonable_python

from orchestrator.gateways.operations.base import Identify, Operation, Unauthorized
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.owner import table
from orchestrator.ledger.team import authority, projects, tokens
from orchestrator.protocol.names import DEFAULT_PROJECT, lower
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx


def route(operation: table.Operation[..., Any]) -> Operation:
    """Wrap an owner operation as a route, which takes the project besides the operation's own arguments."""

    @wraps(operation.function)
    def call(tx: Tx, _: Caller, project: str = DEFAULT_PROJECT, **given: Any) -> Any:
        asker = table.Asker(authority.TOKEN_HOLDER, projects.known(tx, lower(project)))
        result = operation(tx, asker, **given)
        return result if isinstance(result, table.OnDisk) else to_jsonable_python(result)

    own = inspect.signature(operation.function)
    project = inspect.Parameter("project", inspect.Parameter.KEYWORD_ONLY, default=DEFAULT_PROJECT, annotation=str)
    call.__signature__ = own.replace(parameters=[*own.parameters.values(), project])  # type: ignore[attr-defined]
    call.__annotations__ = {**call.__annotations__, "return": operation.result}
    call.__name__, looks = f"owner_{operation.name}", operation.effect is table.Effect.LOOK
    return Operation("GET" if looks else "POST", f"/v1/owner{operation.path}", call, None, looks, operation.secret)


def owner_with(token: str) -> Identify:
    def identify(tx: Tx) -> Caller:
        if tokens.is_owner_token(tx, token):
            return Caller("", authority.OWNER, Via.TOKEN)
        if tokens.agent_of(tx, token):
            raise authority.Forbidden("That is an agent's token. These routes need the owner token.")
        raise Unauthorized("That is not the current owner token. `crewline token` makes a new one.")

    return identify
