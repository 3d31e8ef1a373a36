"""The Git registry, through which sites know of each other's agents.

A change waits in the database until it is pushed, so a remote that is away delays it and stops nothing.
"""

import asyncio
import time
import uuid
from dataclasses import asdict, dataclass

from orchestrator.gateways import dropped_files
from orchestrator.gateways.network import registry, sites
from orchestrator.gateways.network.git import Repository
from orchestrator.gateways.network.registry import Change, Registry
from orchestrator.ledger.journal import events, updates
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import CONSTITUTION, MAX_CONSTITUTION
from orchestrator.settings.load import Settings
from orchestrator.store.database import Database
from orchestrator.store.schema import Update
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store
from orchestrator.system.git import GitFault

CHANGES, ANNOUNCEMENTS = "registry", "announcement"  # queues
RECONCILE_SECONDS = 24 * 3600
RETRY_SECONDS = 60


@dataclass
class Outcome:
    registry: Registry
    refusals: list[str]


def queue(tx: Tx, kind: str, fields: dict[str, str]) -> None:
    change = Change(kind, fields, registry.stamp(tx.now), str(uuid.uuid4()))
    updates.store(tx, CHANGES, {change.msg_id: asdict(change)})


def sync(settings: Settings, database: Database) -> Outcome:
    """Push the changes that wait, and bring the roster in line with the registry. This blocks."""
    repository, refusals = Repository(settings), []
    with repository.turn():
        repository.fetch()
        for waiting in database.read(updates.unhandled, CHANGES):
            try:
                pushed = _push(repository, Change(**waiting.body), database.read(sites.OURS.get))
                database.write(_pushed, waiting, pushed)
            except GitFault:
                raise
            except CrewlineError as error:
                refusals.append(str(error))
                database.write(_refused, waiting, str(error))
        found, rules = registry.read(repository.read(registry.FILE)), (repository.read(CONSTITUTION) or "").strip()
        if len(rules) > MAX_CONSTITUTION:  # cutting it short would drop rules unnoticed
            cure = f"Shorten it to {MAX_CONSTITUTION:,}."
            raise GitFault(f"{CONSTITUTION} in the registry has {len(rules):,} characters. {cure}")
        database.write(sites.reconcile, found, rules)
        repository.update_working_tree()
    return Outcome(found, refusals)


def _push(repository: Repository, change: Change, ours: list[str]) -> Registry:
    def edit() -> dict[str, str]:
        before = registry.read(repository.read(registry.FILE))
        after = registry.applied(before, change, ours=change.fields["agent_id"] in ours)
        return {} if after is before else {registry.FILE: registry.written(after)}

    if change.type != registry.SNAPSHOT:
        repository.change(f"{change.type} {change.fields['agent_id']}", edit)
    return registry.read(repository.read(registry.FILE))


def _pushed(tx: Tx, waiting: Update, found: Registry) -> None:
    change = Change(**waiting.body)
    if updates.take(tx, waiting):
        if change.type == registry.REGISTER:
            sites.claim(tx, change.fields["agent_id"])
        updates.store(tx, ANNOUNCEMENTS, {change.msg_id: registry.announcement(found, change)})


def _refused(tx: Tx, waiting: Update, reason: str) -> None:
    updates.take(tx, waiting)
    events.announce(tx, tx.config.network.project, EventKind.REGISTRY, "⚠️ The registry refused a change", reason)


async def run(settings: Settings, store: Store) -> None:
    due = 0.0

    async def step() -> None:
        nonlocal due
        waiting = await store.read(updates.unhandled, CHANGES)
        if waiting or time.time() >= due:
            await asyncio.to_thread(sync, settings, store.database)
            due = time.time() + RECONCILE_SECONDS

    await dropped_files.keep_up(store, "The Git registry", RETRY_SECONDS, step)
