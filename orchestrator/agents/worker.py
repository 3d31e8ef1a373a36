"""Claims runs, keeps their leases, and stops each one as soon as its claim is lost."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from orchestrator.agents import checkouts, runner
from orchestrator.agents.models import Connect, Models
from orchestrator.agents.providers.connect import connect
from orchestrator.agents.tools import toolbox
from orchestrator.agents.tools.base import HeldRun, Outdated
from orchestrator.agents.tools.mcp.connections import Servers
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.runs import Claim, Paused, StaleClaim
from orchestrator.ledger.team import roster
from orchestrator.ledger.upkeep import shared_rules
from orchestrator.ledger.work import claims
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.backends import is_outage
from orchestrator.store.database import cause
from orchestrator.store.repos import copies
from orchestrator.store.schema import Run
from orchestrator.store.tx import Tx
from orchestrator.store.writer import IN_BACKGROUND, Store

Claimed = tuple[Claim, Run, Settings, list[AgentConfig]]

PAYMENT_GRACE_SECONDS = 20  # how long a stop waits for a payment in flight; systemd waits 90
RELEASE_SECONDS = 5  # how long a stop waits for the database; after that the leases run out by themselves

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, store: Store, settings: Settings, connect: Connect = connect, name: str = "", only: Collection[str] = ()
    ) -> None:
        """Set up a worker. One that has a `name` runs outside a service."""
        self._store, self._settings, self._name = store, settings, name
        self._machine = copies.machine(settings.home)
        self._only, self._standing_by = only, ""
        self._rules = shared_rules.digests(settings.config) if name else {}
        self._held: dict[Claim, tuple[HeldRun, asyncio.Task[None]]] = {}
        self._claiming: asyncio.Task[list[Claimed]] | None = None
        self._models = Models(connect)
        self._servers = Servers()
        self._changed = asyncio.Event()  # the settings
        self._watch = store.watch(db.runs, db.projects, db.agents)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as loops:
                loops.create_task(self._claim())
                loops.create_task(self._renew())
        finally:
            await self._stop()

    async def _claim(self) -> None:
        latest, retiring = self._settings, False
        while True:
            lost, is_wanted = await self._store.glance(self._look, list(self._held))
            for claim in lost & self._held.keys():
                self._interrupt(claim)
            if is_wanted:
                self._claiming = asyncio.create_task(self._store.write(self._take))
                for claim, run, settings, lineup in await asyncio.shield(self._claiming):  # a stop gives these back
                    held = HeldRun(self._store, settings, claim, run, is_current=self._is_current)
                    self._held[claim] = held, asyncio.create_task(self._work(held, lineup))
            if latest is not self._settings:
                latest, retiring = self._settings, True
                self._changed.set()
            if retiring:  # the MCP servers of earlier settings, each once no run has it any more
                in_use = [held.settings for held, _ in self._held.values()]
                retiring = any(settings.config is not latest.config for settings in in_use)
                await self._servers.close([latest, *in_use])
            await self._watch.wait()

    def _look(self, tx: Tx, taken: list[Claim]) -> tuple[set[Claim], bool]:
        return claims.lost(tx, taken), claims.any_ready(tx, self._agents(tx))

    def _take(self, tx: Tx) -> list[Claimed]:
        claimed = claims.claim(tx, self._agents(tx), worker=self._name, machine=self._machine)
        return [(claim, run, *self._equipment(tx, run)) for claim, run in claimed]

    def _agents(self, tx: Tx) -> list[str]:
        """Take up the settings in force, and say whom this may run: nobody, if its rules are not the service's."""
        if tx.config is not self._settings.config:
            self._settings = self._settings.under(tx.config)
            self._rules = shared_rules.digests(tx.config) if self._name else {}
        if self._name and (difference := shared_rules.difference(tx, self._rules)) != self._standing_by:
            self._standing_by = difference
            log.warning("%s", f"{difference} It stands by until then." if difference else "The worker works again.")
        if self._standing_by:
            return []
        return [name for name in tx.config.own_agents if name in self._only or not self._only]

    def _equipment(self, tx: Tx, run: Run) -> tuple[Settings, list[AgentConfig]]:
        return self._settings.of(run.project), roster.models_of(tx, run.project, run.agent)

    def _is_current(self, tx: Tx, settings: Settings) -> bool:
        return tx.config is settings.config and not (self._name and shared_rules.difference(tx, self._rules))

    def _equip_again(self, tx: Tx, claim: Claim) -> tuple[Settings, list[AgentConfig]]:
        if (run := runs.held(tx, claim)).agent not in self._agents(tx):
            raise Paused  # given back, for whoever runs that agent now
        return self._equipment(tx, run)

    async def _renew(self) -> None:
        while True:
            with suppress(TimeoutError):  # a change ends the wait, since it may have shortened the lease
                async with asyncio.timeout(self._settings.config.tasks.lease.total_seconds() / 3):
                    await self._changed.wait()
            self._changed.clear()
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
        IN_BACKGROUND.set(True)
        try:
            await self._attempt(held, lineup)
        except Exception as error:
            news = "Run %d was cut off (%s). It resumes when its lease ends."
            log.error(news, held.run.id, cause(error), extra={"task": held.run.task_id})
        finally:
            self._held.pop(held.claim, None)

    async def _follow(self, held: HeldRun, lineup: list[AgentConfig]) -> None:
        """Work on a run, through any changes of the settings."""
        held.settings.workspace.mkdir(parents=True, exist_ok=True)
        while True:
            held.settings = await checkouts.enter(held)
            held.tools = await toolbox.tools_for(held.run, held.settings, self._servers)
            with suppress(Outdated):
                return await runner.work(held, self._models, lineup)
            held.settings, lineup = await self._store.write(self._equip_again, held.claim)

    async def _attempt(self, held: HeldRun, lineup: list[AgentConfig]) -> None:
        try:
            await self._follow(held, lineup)
        except StaleClaim:
            pass
        except Paused:
            await self._store.write(claims.release, held.claim)
        except copies.Unusable as error:
            await self._store.write(claims.leave_to_owner, held.claim, self._settings.redact(str(error)))
        except CrewlineError as error:
            await self._store.write(claims.give_up, held.claim, self._settings.redact(str(error)))
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("Run %d failed.", held.run.id, extra={"task": held.run.task_id})
            reason = f"Crewline hit an error of its own ({type(error).__name__}). Its log has the details."
            await self._store.write(claims.give_up, held.claim, reason)

    async def _release(self, taken: set[Claim]) -> None:
        if self._claiming:
            with suppress(Exception):  # then it claimed nothing, and the claim loop has raised the error
                taken |= {claim for claim, *_ in await self._claiming}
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
        await self._servers.close()
        await self._models.close()
