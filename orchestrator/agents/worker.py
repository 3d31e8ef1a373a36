"""Claims runs, keeps their leases, and stops each one as soon as its claim is lost."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from orchestrator.agents import runner
from orchestrator.agents.models import Connect, Models
from orchestrator.agents.providers.connect import connect
from orchestrator.agents.tools.base import HeldRun
from orchestrator.agents.tools.toolbox import Toolbox
from orchestrator.ledger.runs.runs import Claim, Paused, StaleClaim
from orchestrator.ledger.team import roster
from orchestrator.ledger.upkeep import shared_rules
from orchestrator.ledger.work import claims
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import AgentConfig
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.backends import is_outage
from orchestrator.store.database import cause
from orchestrator.store.schema import Run
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

Claimed = tuple[Claim, Run, list[AgentConfig]]

PAYMENT_GRACE_SECONDS = 20  # how long a stop waits for a payment in flight; systemd waits 90
RELEASE_SECONDS = 5  # how long a stop waits for the database; after that the leases run out by themselves

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, store: Store, settings: Settings, connect: Connect = connect, name: str = "", only: Collection[str] = ()
    ) -> None:
        """Set up a worker. One that has a `name` runs outside a service."""
        self._store, self._settings, self._name = store, settings, name
        self._agents = list(only) or settings.config.own_agents
        self._rules = shared_rules.digests(settings.config) if name else {}
        self._held: dict[Claim, tuple[HeldRun, asyncio.Task[None]]] = {}
        self._looking: asyncio.Task[tuple[set[Claim], list[Claimed]]] | None = None
        self._models = Models(connect)
        self._toolbox = Toolbox(settings)
        self._watch = store.watch(db.runs, db.projects, db.agents)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as loops:
                loops.create_task(self._claim())
                loops.create_task(self._renew())
        finally:
            await self._stop()

    async def _claim(self) -> None:
        while True:
            self._looking = asyncio.create_task(self._store.write(self._look, list(self._held)))
            lost, claimed = await asyncio.shield(self._looking)  # a stop needs its answer, to give those runs back
            for claim in lost & self._held.keys():
                self._interrupt(claim)
            for claim, run, lineup in claimed:
                held = HeldRun(self._store, self._settings.of(run.project), claim, run)
                self._held[claim] = held, asyncio.create_task(self._work(held, lineup))
            await self._watch.wait()

    def _look(self, tx: Tx, taken: list[Claim]) -> tuple[set[Claim], list[Claimed]]:
        if self._name:
            shared_rules.require_same_rules(tx, self._rules)
        lost, claimed = claims.lost(tx, taken), claims.claim(tx, self._agents, worker=self._name)
        return lost, [(claim, run, roster.models_of(tx, run.project, run.agent)) for claim, run in claimed]

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._settings.config.tasks.lease.total_seconds() / 3)
            if self._held:
                await self._store.write(claims.renew, list(self._held))

    def _interrupt(self, claim: Claim) -> None:
        """Stop a run. A payment is left to finish, since stopping it would only make its outcome unknown."""
        held, task = self._held[claim]
        if not held.stopping and not held.paying:
            task.cancel()
        held.stopping = True
        task.add_done_callback(lambda _: self._held.pop(claim, None))

    async def _work(self, held: HeldRun, lineup: list[AgentConfig]) -> None:
        try:
            await self._attempt(held, lineup)
        except Exception as error:
            news = "Run %d was cut off (%s). It resumes when its lease ends."
            log.error(news, held.run.id, cause(error), extra={"task": held.run.task_id})
        finally:
            self._held.pop(held.claim, None)

    async def _attempt(self, held: HeldRun, lineup: list[AgentConfig]) -> None:
        try:
            held.settings.workspace.mkdir(parents=True, exist_ok=True)
            held.tools = await self._toolbox.tools_for(held.run)
            await runner.work(held, self._models, lineup)
        except StaleClaim:
            pass
        except Paused:
            await self._store.write(claims.release, held.claim)
        except CrewlineError as error:
            await self._store.write(claims.give_up, held.claim, self._settings.redact(str(error)))
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("Run %d failed.", held.run.id, extra={"task": held.run.task_id})
            reason = f"Crewline hit an error of its own ({type(error).__name__}). Its log has the details."
            await self._store.write(claims.give_up, held.claim, reason)

    async def _release(self, taken: set[Claim]) -> None:
        if self._looking:
            with suppress(Exception):  # then it claimed nothing, and the claim loop has raised the error
                taken |= {claim for claim, *_ in (await self._looking)[1]}
        await asyncio.gather(*(self._store.write(claims.release, claim) for claim in taken))

    async def _stop(self) -> None:
        """Give every run back, so that the next start goes on at once and counts no death."""
        taken = dict(self._held)
        for claim in taken:
            self._interrupt(claim)
        if tasks := [task for _, task in taken.values()]:
            _, paying = await asyncio.wait(tasks, timeout=PAYMENT_GRACE_SECONDS)
            for task in paying:
                task.cancel()
            await asyncio.wait(tasks, timeout=RELEASE_SECONDS)
        with suppress(DBAPIError, TimeoutError):
            async with asyncio.timeout(RELEASE_SECONDS):
                await self._release(set(taken))
        await self._toolbox.close()
        await self._models.close()
