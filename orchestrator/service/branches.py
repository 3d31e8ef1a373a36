"""Does the Git work that the ledger has noted: merges, pushes, reading what a cancelled task left, and clean-up."""

import asyncio
import logging
from contextlib import suppress

from orchestrator.agents.checkouts import commit, in_copy, make, require_out_of_reach, require_remote_out_of_reach
from orchestrator.ledger.work import branches, merges
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.repos import checkouts, copies, merging
from orchestrator.store.repos.checkouts import Checkout
from orchestrator.store.repos.copies import Copy, Source
from orchestrator.store.schema import Branch, Task
from orchestrator.store.states import BranchAction, BranchState
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

log = logging.getLogger("crewline")


async def run(store: Store, settings: Settings) -> None:
    """Do what is due. Each repository does one thing at a time, and waits for no other, whose remote may be slow."""
    watch, machine = store.watch(db.branches), await asyncio.to_thread(copies.machine, settings.home)
    busy: set[str] = set()

    async def work_off(repo: str) -> None:
        while await step(store, settings, machine, repo):
            pass
        busy.remove(repo)
        watch.ring()

    async with asyncio.TaskGroup() as group:
        while True:
            for repo in {branch.repo for branch in await store.read(merges.due, machine)} - busy:
                busy.add(repo)
                group.create_task(work_off(repo))
            await watch.wait()


async def step(store: Store, settings: Settings, machine: str, repo: str) -> bool:
    """Do the next thing, if there is one. Each can be done again, should the process die before it is recorded."""
    if (found := await store.read(_next, settings, machine, repo)) is None:
        return False
    settings, branch, tasks = found
    if branch.wanted and branch.state is BranchState.DISCARDED:
        await _see_if_merged(store, settings, branch)
    elif branch.wanted:
        await _carry_out(store, settings, branch)
    elif branch.state is BranchState.STOPPED:
        await _read_what_is_left(store, settings, branch, next(one for one in tasks if one.id == branch.task_id))
    else:
        try:
            await in_copy(settings, branch.repo, lambda copy: _tidy(copy, branch, tasks))
        except CrewlineError as error:
            log.warning("%s could not be cleaned up. %s", branch.name, error)
        await store.write(merges.tidied, branch)
    return True


def _next(tx: Tx, settings: Settings, machine: str, repo: str) -> tuple[Settings, Branch, list[Task]] | None:
    due = [branch for branch in merges.due(tx, machine) if branch.repo == repo]
    return (settings.under(tx.config), due[0], branches.tasks_on(tx, due[0])) if due else None


async def _carry_out(store: Store, settings: Settings, branch: Branch) -> None:
    def merge(copy: Copy) -> merging.Outcome:
        return merging.merge(copy, branch.base, branch.commit, branch.target, f"Merge branch '{branch.name}'")

    def push(copy: Copy) -> None:
        require_remote_out_of_reach(copy.source)
        merging.push(copy, branch.base, branch.commit, branch.target, branch.name)

    try:
        require_out_of_reach(Source(settings, branch.repo))
        if branch.wanted is BranchAction.PUSH:
            await in_copy(settings, branch.repo, push)
            await store.write(merges.pushed, branch)
        elif (done := await in_copy(settings, branch.repo, merge)).conflicts:
            await store.write(merges.conflicted, branch, done.conflicts)
        else:
            await store.write(merges.merged, branch, rewritten=done.rewritten)
    except CrewlineError as error:
        await store.write(merges.failed, branch, settings.redact(str(error)))


async def _see_if_merged(store: Store, settings: Settings, branch: Branch) -> None:
    """Find out whether a merge that Discard has called off had gone through before that, unrecorded."""

    def look(copy: Copy) -> merging.Outcome | None:
        require_out_of_reach(copy.source)
        return merging.found_in(copy, copy.fetch(branch.target), branch.base, branch.commit)

    try:
        if done := await in_copy(settings, branch.repo, look):
            await store.write(merges.merged, branch, rewritten=done.rewritten)
        else:
            await store.write(merges.called_off, branch)
    except CrewlineError as error:
        await store.write(merges.called_off, branch, settings.redact(str(error)))


async def _read_what_is_left(store: Store, settings: Settings, branch: Branch, task: Task) -> None:
    def read(copy: Copy) -> branches.Saved:
        make(copy, branch, task)  # after a restore, the work is on the branch alone
        return commit(copy, branch, task)

    saved, fault, path = None, "", checkouts.path_of(settings, branches.folder(task))
    try:
        saved = await in_copy(settings, branch.repo, read) if branch.parents else None
    except CrewlineError as error:
        fault = f"Its latest files could not be read. {error}"
        with suppress(OSError):  # under another name it is never cleaned up
            fault += f" They are kept in {path.rename(path.with_name(f'{path.name}.kept'))}."
    await store.write(merges.stopped, branch, saved, fault)


def _tidy(copy: Copy, branch: Branch, tasks: list[Task]) -> None:
    """Remove the checkouts whose work is committed. The branch goes only once it has nothing left to lose."""
    for task in tasks:
        if task.id != branch.task_id or branch.state not in branches.IN_USE:
            Checkout(copy, branches.folder(task)).remove()
    tip = copy.find(copies.HEADS + branch.name)
    if tip and branch.state not in branches.UNSETTLED and tip == branch.commit:
        copy.delete(branch.name)
