"""One model call: a model that works is chosen, its worst case reserved, and its turn awaited.

Nothing here waits for a provider. The ledger does that, so a wait holds no worker and outlasts a restart.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from orchestrator.agents import transcript
from orchestrator.agents.models import Credentials, Model, Models, credentials
from orchestrator.agents.providers import history
from orchestrator.agents.providers.base import ProviderError, Reply, Request, Said, Stop, Usage
from orchestrator.agents.tools.base import HeldRun
from orchestrator.ledger.journal import events
from orchestrator.ledger.money import budgets
from orchestrator.ledger.money.budgets import Booked, Charge, Later
from orchestrator.ledger.runs import outages, runs
from orchestrator.ledger.runs.outcomes import Waiting
from orchestrator.ledger.runs.runs import Claim, StaleClaim
from orchestrator.ledger.work import provider_waits, tasks
from orchestrator.ledger.work.provider_waits import Choice
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.store import schema as db
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

ASK_AGAIN_SECONDS = 0.5
MAX_ACTIVITY = 100
PING_USAGE = Usage(input=20, output=16)  # what a lost one is charged; OpenAI takes no lower limit on a reply
PING = Request("", (), (Said("Reply with OK."),), max_tokens=PING_USAGE.output)
PING_TIMEOUT = timedelta(seconds=45)
STRIKES = 2  # failures of one request, each between two answered pings, that make it the request's fault


@dataclass(frozen=True)
class Answer:
    """A reply with its bill, which the caller settles in the transaction that saves the reply."""

    reply: Reply
    model: Model
    booked: Booked
    charge: Charge
    tokens: int

    def settle(self, tx: Tx, claim: Claim) -> None:
        budgets.settle(tx, claim, self.booked, self.charge, self.tokens)
        provider_waits.answered(tx, claim)


@dataclass(frozen=True)
class _Caller:
    store: Store
    claim: Claim

    async def alive(self) -> None:
        await self.store.write(lambda tx: runs.sign_of_life(tx, runs.held(tx, self.claim)))

    async def doing(self, activity: str) -> None:
        await self.store.write(self._doing, one_line(activity, MAX_ACTIVITY))

    def _doing(self, tx: Tx, activity: str) -> None:
        runs.sign_of_life(tx, run := runs.held(tx, self.claim))
        provider_waits.answered(tx, self.claim)  # a turn can last for hours, and others wait for this probe
        if run.holds_task:
            tasks.report_activity(tx, run, activity)

    async def use_permission(self, call_id: str, name: str) -> bool:
        return await self.store.write(self._use_permission, f"permission:{call_id}", name)

    def _use_permission(self, tx: Tx, once: str, name: str) -> bool:
        run = runs.held(tx, self.claim)
        if db.events.first(tx, db.events.c.project == run.project, db.events.c.once == once):
            return False
        events.record(tx, run, EventKind.PERMITTED, f"{run.agent} uses {one_line(name, 64)}, as approved", once=once)
        return True


class _Rerouted(Exception):
    """The ledger has chosen otherwise than the call was prepared for."""


async def call(held: HeldRun, models: Models, lineup: Sequence[AgentConfig], request: Request) -> Answer:
    """Ask the first model of the `lineup` that works.

    Raises CrewlineError if the request itself is at fault, and StaleClaim if the run now waits.
    """
    return await _Call(held, models, lineup, request).make()


class _Call:
    def __init__(self, held: HeldRun, models: Models, lineup: Sequence[AgentConfig], request: Request) -> None:
        self._held, self._models, self._lineup, self._request = held, models, lineup, request
        self._write, self._claim = held.store.write, held.claim
        self._routes = outages.routes_of(held.run.agent, lineup)
        self._choice = Choice(0)  # the usual one, so that choosing costs no transaction of its own
        self._tried: set[int] = set()
        self._answers_pings: int | None = None  # the route that has just done so
        self._suspicion: ProviderError | None = None  # how the request failed there all the same
        self._strikes: Counter[int] = Counter()
        self._unfit: dict[int, str] = {}
        self._overdue = False

    async def make(self) -> Answer:
        if self._lineup[0].model and self._claim.fence > 1:  # it may have waited
            self._overdue = await self._held.store.read(provider_waits.is_overdue, self._held.run)
        while True:
            key = self._key(renew=self._choice.probing)
            unchecked = self._overdue and self._answers_pings != self._choice.index
            pinging = self._choice.in_doubt or self._suspicion is not None or unchecked
            try:
                if not pinging:
                    return await self._send(self._lineup[self._choice.index], self._request)
                await self._ping()
            except _Rerouted:
                continue
            except ProviderError as error:
                await self._take_failure(error, key, pinging)

    async def _take_failure(self, error: ProviderError, key: Credentials, pinging: bool) -> None:
        index = self._choice.index
        if self._request.on_text:  # whatever broke the stream may well break the next one
            self._request.on_text("")
            self._request = replace(self._request, on_text=None)
        if reply := error.unfinished:
            await self._write(lambda tx: transcript.save(tx, runs.held(tx, self._claim), reply))
        if error.cause is None or not self._routes:
            await self._write(provider_waits.answered, self._claim)
            raise CrewlineError(str(error)) from None
        if error.cause is Cause.UNCLEAR and self._answers_pings == index and not pinging:
            self._suspicion = error
            return
        if error.cause is Cause.BUSY and self._overdue and self._answers_pings == index and not pinging:
            self._unfit[index] = str(error)  # with no second ping, since it may have asked for a wait
            return
        self._answers_pings, self._suspicion = None, None
        if not error.cause.passes and self._key(renew=True) != key:  # the owner has already cured it
            return
        self._tried.add(index)
        failure = outages.Failure(error.cause, self._held.settings.redact(str(error)), error.retry_after)
        await self._write(provider_waits.failed, self._claim, self._routes[index], failure)

    async def _ping(self) -> None:
        """Tell a provider that fails from a request that makes it fail. If its answer is lost, it costs little."""
        agent = self._lineup[self._choice.index]
        is_local = (agent.base_url or "").startswith("http://")  # it may need minutes to load its model
        timeout = agent.timeout if is_local else min(agent.timeout or PING_TIMEOUT, PING_TIMEOUT)
        try:
            answer = await self._send(agent.model_copy(update={"timeout": timeout}), PING, is_ping=True)
            await self._write(answer.settle, self._claim)
        except ProviderError as error:
            if error.cause:
                raise
            await self._write(provider_waits.answered, self._claim)
        if self._suspicion and self._answers_pings == self._choice.index:
            self._strikes[self._choice.index] += 1
            if self._strikes[self._choice.index] >= STRIKES:
                self._unfit[self._choice.index] = str(self._suspicion)
        self._answers_pings, self._suspicion, self._choice = self._choice.index, None, Choice(self._choice.index)

    async def _send(self, agent: AgentConfig, request: Request, *, is_ping: bool = False) -> Answer:
        held, claim = self._held, self._claim
        model = await self._models.get(held.run.agent, agent, held.settings)
        account = outages.route_of(agent).account if agent.model else ""
        request = replace(request, turns=history.for_account(request.turns, account))
        worst_usage = model.pricing.worst_case(request)
        worst, least = model.charge(worst_usage), model.least_charge(worst_usage)
        while True:
            booked = await self._book(worst, least)
            room = model.longest_reply(worst_usage, booked.reserved)
            try:
                reply = await model.provider.complete(
                    replace(request, caller=_Caller(held.store, claim), max_tokens=room)
                )
            except ProviderError as error:
                if error.maybe_billed and not error.usage:
                    lost = replace(booked, reserved=model.charge(PING_USAGE)) if is_ping else booked
                    await self._write(budgets.settle_lost, claim, lost)
                else:
                    await self._write(budgets.settle, claim, booked, model.charge(error.usage or Usage()))
                raise
            usage = reply.usage or replace(worst_usage, output=room)  # a call that reports no usage is not free
            charge = replace(model.charge(usage), estimated=reply.usage is None)
            answer = Answer(replace(reply, account=account), model, booked, charge, usage.input + usage.output)
            if reply.stop is not Stop.TRUNCATED or room == worst_usage.output:
                return answer
            await self._write(answer.settle, claim)  # the budget cut it short, so it waits for room for all of it
            least = worst

    async def _book(self, worst: Charge, least: Charge) -> Booked:
        while isinstance(booking := await self._write(self._reserve, worst, least), Later):
            await asyncio.sleep(ASK_AGAIN_SECONDS)
        if not isinstance(booking, Booked):
            raise self._detour(booking)
        if booking.delay > 0:
            await asyncio.sleep(booking.delay)
            try:  # a pause or an outage may have begun meanwhile
                if (choice := await self._write(self._choose)) != self._choice:
                    raise self._detour(choice)
            except (StaleClaim, runs.Paused, _Rerouted, CrewlineError):
                await self._write(budgets.settle, self._claim, booking, Charge())
                raise
        return booking

    def _choose(self, tx: Tx) -> Choice | Waiting:
        return provider_waits.choose(tx, self._claim, self._routes, self._tried, self._unfit)

    def _reserve(self, tx: Tx, worst: Charge, least: Charge) -> Booked | Later | Choice | Waiting:
        self._held.require_current(tx)
        choice = self._choose(tx)
        return budgets.reserve(tx, self._claim, worst, least) if choice == self._choice else choice

    def _detour(self, choice: Choice | Waiting) -> Exception:
        if isinstance(choice, Waiting):
            return StaleClaim()
        self._choice = choice
        return _Rerouted()

    def _key(self, *, renew: bool) -> Credentials:
        return credentials(self._routes[self._choice.index], self._held.settings, renew=renew) if self._routes else ()
