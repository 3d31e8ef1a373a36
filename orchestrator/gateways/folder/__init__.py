"""The shared folder, for agents that can only read and write files."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from orchestrator.gateways import dropped_files
from orchestrator.gateways.folder import incoming, outgoing, people, state_files, status, switch_files
from orchestrator.gateways.folder.layout import SWITCH, Layout
from orchestrator.ledger.outside import attempts, presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import projects, roster, state
from orchestrator.ledger.upkeep import switches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import lower
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

# The projects that have been laid out. One whose folder then goes missing is off, and is not made anew.
JOINED = state.Key[list[str]]("folder:projects", [])


def join(tx: Tx, project: str) -> None:
    JOINED.put(tx, sorted({*JOINED.get(tx), project}))


def switches_of(tx: Tx, project: str) -> tuple[switches.Switch, switches.Switch]:
    return switches.current(tx, None), switches.current(tx, project)


async def prepare(settings: Settings, store: Store) -> None:
    """Read the switches before any work starts, since one may have been turned off while Crewline was down."""
    with suppress(OSError, CrewlineError):  # the first scan meets the same fault, and reports it
        await _Scan(settings, store).switches()


async def run(settings: Settings, store: Store) -> None:
    seconds = settings.config.folder.scan.total_seconds()
    await dropped_files.keep_up(store, "The shared folder", seconds, _Scan(settings, store).step)


class _Scan:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store, self._scanner = settings, store, dropped_files.Scanner()
        self._inboxes: dict[str, set[people.Inbox]] = {}  # as last seen, by project
        self._leases: dict[str, set[state_files.Lease]] = {}

    async def switches(self) -> list[Layout]:
        settings, store = self._settings, self._store
        known = await store.read(JOINED.get)
        for project in await store.read(db.projects.all):
            layout = Layout.of(settings, project.name)
            if project.name not in known and (project.name == projects.DEFAULT_PROJECT or layout.path.is_dir()):
                await asyncio.to_thread(layout.lay_out, *await store.read(switches_of, project.name))
                await store.write(join, project.name)
                known.append(project.name)
        layouts = [Layout.of(settings, project) for project in known]
        files: list[tuple[Path, str | None]] = [(one.path / SWITCH, one.project) for one in layouts]
        for path, name in [(layouts[0].root / SWITCH, None), *files]:
            await switch_files.sync(settings, store, path, name)
        return layouts

    async def step(self) -> None:
        parts = (self._people, self._incoming, self._outgoing, self._status)
        await dropped_files.each([partial(part, layout) for layout in await self.switches() for part in parts])

    async def _people(self, layout: Layout) -> None:
        project, store = layout.project, self._store
        inboxes = await asyncio.to_thread(people.look, layout)
        if any(one.exited is not None for one in inboxes):  # what it sent before it left still counts
            unread = await asyncio.to_thread(incoming.senders, layout)
            inboxes = [one for one in inboxes if one.exited is None or one.name not in unread]
        for inbox in inboxes:
            if inbox not in self._inboxes.get(project, ()):
                await store.write(people.note, project, inbox)
        self._inboxes[project] = set(inboxes)
        agents = await store.read(people.everyone, project)
        for buried in await asyncio.to_thread(people.keep_inboxes, layout, agents, datetime.now(UTC)):
            await store.write(presence.forget_address, buried)  # from now on, deleting EXITED.md brings it back
        leases = await asyncio.to_thread(status.leases_of_others, layout)
        if renewed := {lower(one.holder) for one in leases - self._leases.get(project, leases)}:
            await store.write(_renew, project, renewed)
        self._leases[project] = leases

    async def _incoming(self, layout: Layout) -> None:
        found = await asyncio.to_thread(incoming.waiting, layout, self._scanner)
        await dropped_files.each(partial(incoming.take, self._settings, self._store, layout, *one) for one in found)

    async def _outgoing(self, layout: Layout) -> None:
        agents = filter(people.uses_files, await self._store.read(roster.team, layout.project))
        await dropped_files.each(partial(outgoing.deliver, self._settings, self._store, layout, one) for one in agents)

    async def _status(self, layout: Layout) -> None:
        await asyncio.to_thread(status.write, layout, await self._store.read(status.gather, layout.project))


def _renew(tx: Tx, project: str, names: set[str]) -> None:
    for agent in roster.team(tx, project):
        if agent.name in names and people.uses_files(agent):
            attempts.arrive(tx, Caller(project, agent.name, Via.FOLDER))
