"""How an operation is declared, and how one call of it runs."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

from orchestrator.ledger.journal import receipts
from orchestrator.ledger.outside import attempts, offers
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import roster, tokens
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import migrate
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

MAX_WAIT = 60  # seconds; proxies and MCP clients give up on a longer silence
MAX_KEY = 200
REMEMBER = timedelta(days=1)

Arguments = dict[str, Any]
Identify = Callable[[Tx], Caller]
F = TypeVar("F", bound=Callable[..., Any])


class Unauthorized(CrewlineError):
    """The token is missing, wrong or revoked."""


class KeyReused(CrewlineError):
    """An idempotency key came again with another request."""


@dataclass(frozen=True)
class LongPoll:
    """What an operation with a `wait` argument waits for."""

    is_over: Callable[[Any], bool]  # given a result
    is_worth_a_look: Callable[[Tx, Caller, Arguments], bool]  # this only reads, so it is asked after every change
    through: Callable[[Any], tuple["Operation", Arguments]] | None = None  # if the operation must not be repeated


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    function: Callable[..., Any]  # takes a transaction, the caller and named arguments, and returns JSON
    waiting: LongPoll | None = None
    only_reads: bool = False
    secret: bool = False  # its answer is never stored, and so cannot be given again

    @property
    def name(self) -> str:
        return self.function.__name__


OPERATIONS: dict[str, Operation] = {}


def operation(route: str, waiting: LongPoll | None = None) -> Callable[[F], F]:
    def register(function: F) -> F:
        method, path = route.split()
        OPERATIONS[function.__name__] = Operation(method, f"/v1{path}", function, waiting)
        return function

    return register


@dataclass(frozen=True)
class Invocation:
    identify: Identify  # asked in each transaction, so that a revoked token ends a wait too
    operation: Operation
    arguments: Arguments
    key: str = ""  # for idempotency

    def checked(self, redact: Callable[[str], str]) -> "Invocation":
        if not 0 <= self.arguments.get("wait", 0) <= MAX_WAIT:
            raise CrewlineError(f"wait is 0 to {MAX_WAIT} seconds. To wait longer, ask again.")
        if len(self.key) > MAX_KEY:
            raise CrewlineError(f"An idempotency key has at most {MAX_KEY} characters.")
        for name, value in self.arguments.items():
            if isinstance(value, int) and not 0 <= value < 2**63:
                raise CrewlineError(f"{name} must be a whole number from 0 to {2**63 - 1}.")
        cleaned = {name: redact(value) if isinstance(value, str) else value for name, value in self.arguments.items()}
        return replace(self, arguments=cleaned)


def act(tx: Tx, call: Invocation, *, last: bool = True) -> Any:
    """Make a call, or give its stored answer if its idempotency key has come before.

    Unless it is the `last` try, an answer that is worth waiting past is not stored.
    """
    migrate.refuse_if_retired(tx)
    caller, waiting = call.identify(tx), call.operation.waiting
    if not call.key:
        return call.operation.function(tx, caller, **call.arguments)
    source, asked = f"call:{caller.project}:{caller.name}", {**call.arguments, "wait": 0}
    digest = hashlib.sha256(json.dumps([call.operation.name, asked], sort_keys=True).encode()).hexdigest()
    if receipt := receipts.find(tx, source, call.key):
        if receipt["request"] != digest:
            raise KeyReused("That idempotency key was used for another request. Use a new key for each.")
        if call.operation.secret:
            raise KeyReused("That was done, and its answer was shown only once. Use a new key to do it again.")
        if waiting and waiting.through:  # a yes that has ended since must not be given again
            follow_up, arguments = waiting.through(receipt["answer"])
            return follow_up.function(tx, caller, **arguments)
        return receipt["answer"]
    answer = call.operation.function(tx, caller, **call.arguments)
    if last or waiting is None or waiting.through or waiting.is_over(answer):
        kept = None if call.operation.secret else answer
        receipts.keep(tx, source, call.key, {"request": digest, "answer": kept}, REMEMBER)
    return answer


def holder_of(token: str) -> Identify:
    def identify(tx: Tx) -> Caller:
        if (agent := tokens.agent_of(tx, token)) is None:
            raise Unauthorized("That is no agent's current token. An owner makes one with: crewline agent invite NAME")
        return Caller(agent.project, agent.name, Via.TOKEN)

    return identify


def look_in(tx: Tx, caller: Caller) -> None:
    """Count a call that only looks as a sign of life. It brings the offers that are due, but renews no task."""
    if roster.is_outside(tx, caller.project, caller.name):
        attempts.arrive(tx, caller, renews=False)


def has_offer_due(tx: Tx, caller: Caller) -> bool:
    return roster.is_outside(tx, caller.project, caller.name) and bool(offers.due(tx, attempts.agent_of(tx, caller)))
