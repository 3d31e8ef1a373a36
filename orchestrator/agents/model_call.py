"""One model call: its worst case reserved, its turn awaited, and the only layer of retries."""

import asyncio
from dataclasses import dataclass, replace

from orchestrator.agents.providers.base import Provider, ProviderError, Reply, Request, Stop, Usage
from orchestrator.agents.providers.pricing import Pricing
from orchestrator.ledger.journal import events
from orchestrator.ledger.money import budgets
from orchestrator.ledger.money.budgets import Booked, Charge, Later
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.runs import Claim, StaleClaim
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

RETRY_SECONDS = (1.0, 2.0, 4.0)
LONGEST_RETRY_SECONDS = 60.0  # past this, another agent is the better way forward
ASK_AGAIN_SECONDS = 0.5


@dataclass(frozen=True)
class Model:
    provider: Provider
    pricing: Pricing

    def charge(self, usage: Usage) -> Charge:
        if self.pricing.known:
            return Charge(cost=self.pricing.cost(usage))
        return Charge(unpriced=usage.input + usage.output)

    def least_charge(self, worst: Usage) -> Charge:
        """What must be free in a budget for a call to be made at all."""
        return self.charge(self.pricing.shortened(worst))

    def longest_reply(self, worst: Usage, reserved: Charge) -> int:
        """The tokens of output that a reservation covers. Each of them costs the same."""
        least, most = self.least_charge(worst).amount, self.charge(worst).amount
        if reserved.amount >= most:
            return worst.output
        shortest = self.pricing.shortened(worst).output
        return shortest + (worst.output - shortest) * (reserved.amount - least) // (most - least)


@dataclass(frozen=True)
class Answer:
    """A reply with its bill, which the caller settles in the transaction that saves the reply."""

    reply: Reply
    booked: Booked
    charge: Charge
    tokens: int

    def settle(self, tx: Tx, claim: Claim) -> None:
        budgets.settle(tx, claim, self.booked, self.charge, self.tokens)


@dataclass(frozen=True)
class _Caller:
    store: Store
    claim: Claim

    async def alive(self) -> None:
        await self.store.write(lambda tx: runs.sign_of_life(tx, runs.held(tx, self.claim)))

    async def use_permission(self, call_id: str, name: str) -> bool:
        return await self.store.write(self._use_permission, f"permission:{call_id}", name)

    def _use_permission(self, tx: Tx, once: str, name: str) -> bool:
        run = runs.held(tx, self.claim)
        if db.events.first(tx, db.events.c.project == run.project, db.events.c.once == once):
            return False
        events.record(tx, run, EventKind.PERMITTED, f"{run.agent} uses {one_line(name, 64)}, as approved", once=once)
        return True


async def call(store: Store, claim: Claim, model: Model, request: Request) -> Answer:
    """Get a model's reply. Raises CrewlineError when the provider refuses the request or stays down."""
    worst_usage = model.pricing.worst_case(request)
    worst, pauses = model.charge(worst_usage), iter(RETRY_SECONDS)
    least = model.least_charge(worst_usage)
    while True:
        booked = await _book(store, claim, worst, least)
        room = model.longest_reply(worst_usage, booked.reserved)
        try:
            reply = await model.provider.complete(replace(request, caller=_Caller(store, claim), max_tokens=room))
        except ProviderError as error:
            if error.maybe_billed and not error.usage:
                await store.write(budgets.settle_lost, claim, booked)
            else:
                await store.write(budgets.settle, claim, booked, model.charge(error.usage or Usage()))
            if request.on_text:  # whatever broke the stream may well break the next one
                request.on_text("")
                request = replace(request, on_text=None)
            if not error.outage:
                raise CrewlineError(str(error)) from None
            if (pause := next(pauses, None)) is None or (error.retry_after or 0) > LONGEST_RETRY_SECONDS:
                raise CrewlineError(f"The provider stayed down: {error}") from None
            await asyncio.sleep(pause if error.retry_after is None else error.retry_after)
        else:
            usage = reply.usage or replace(worst_usage, output=room)  # a call that reports no usage is not free
            charge = replace(model.charge(usage), estimated=reply.usage is None)
            answer = Answer(reply, booked, charge, usage.input + usage.output)
            if reply.stop is not Stop.TRUNCATED or room == worst_usage.output:
                return answer
            await store.write(answer.settle, claim)  # the budget cut it short, so it waits for room for all of it
            least = worst


async def _book(store: Store, claim: Claim, worst: Charge, least: Charge) -> Booked:
    while isinstance(booking := await store.write(budgets.reserve, claim, worst, least), Later):
        await asyncio.sleep(ASK_AGAIN_SECONDS)
    if not isinstance(booking, Booked):
        raise StaleClaim
    if booking.delay > 0:
        await asyncio.sleep(booking.delay)
        try:
            await store.write(runs.proceed, claim)
        except (StaleClaim, runs.Paused):
            await store.write(budgets.settle, claim, booking, Charge())
            raise
    return booking
