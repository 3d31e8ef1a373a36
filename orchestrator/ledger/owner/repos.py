"""Repositories, and what tasks have changed in them. A `commit` is the one that the owner was shown."""

import os
from dataclasses import dataclass

from orchestrator.ledger.journal import file_changes
from orchestrator.ledger.owner import task_views, undo
from orchestrator.ledger.owner.changes import Arguments, Do, Wording, tells
from orchestrator.ledger.owner.settings import SettingsChange, change_settings, files, worded
from orchestrator.ledger.owner.table import Asker, Effect, OnDisk, operation
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import branches, merges, tasks
from orchestrator.protocol import names
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.settings.repos import ADDRESS
from orchestrator.store import schema as db
from orchestrator.store.history import index as history
from orchestrator.store.history.diffs import patch
from orchestrator.store.repos import checkouts, copies, diffs
from orchestrator.store.schema import Branch
from orchestrator.store.states import BranchAction, BranchState
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class BranchView:
    repo: str
    name: str
    task: str  # the latest that has had a checkout of it
    task_id: int
    state: BranchState
    target: str
    commit: str
    summary: str
    wanted: BranchAction | None  # asked for, and not yet done
    pushed: bool
    fault: str  # of the latest merge or push


@dataclass(frozen=True)
class RepoList:
    repos: list[str]
    branches: list[BranchView]  # those that are neither merged nor discarded


@dataclass(frozen=True)
class TaskDiff:
    summary: str
    diff: str
    branch: BranchView | None = None


def view(tx: Tx, branch: Branch) -> BranchView:
    task, pushed = db.tasks.get(tx, branch.task_id), bool(branch.pushed) and branch.pushed == branch.commit
    facts = (branch.state, branch.target, branch.commit, branch.summary, branch.wanted, pushed, branch.note)
    return BranchView(branch.repo, branch.name, task.name, task.id, *facts)


@operation(Effect.LOOK, "/repos", Rank.MEMBER)
def list_repos(tx: Tx, asker: Asker) -> RepoList:
    """List the repositories, and the branches that are neither merged nor discarded."""
    c = db.branches.c
    found = db.branches.all(tx, c.state.in_(branches.UNSETTLED), c.project == asker.project)
    return RepoList(branches.repos_of(tx, asker.project), [view(tx, branch) for branch in found])


@operation(Effect.LOOK, "/tasks/diff", Rank.SCRIPT)
def show_diff(tx: Tx, asker: Asker, name: str) -> OnDisk[TaskDiff]:
    """Show what a task has changed. In a repository that is its whole branch."""
    task = tasks.find(tx, asker.project, name)
    if (branch := branches.of(tx, task)) is None:
        return _plain_diff(asker.project, file_changes.of(tx, task))
    saved = TaskDiff(branch.summary, branches.patch(tx, branch), view(tx, branch))
    folder = branches.folder(db.tasks.get(tx, branch.task_id))

    def read(settings: Settings) -> TaskDiff:
        if not (branch.state in branches.IN_USE and branch.parents and checkouts.path_of(settings, folder).exists()):
            return saved
        with copies.opened(settings, branch.repo) as copy:
            now = diffs.between(copy, branch.base, checkouts.Checkout(copy, folder).read(branch.commit)[0])
        return TaskDiff(now.summary, now.patch.decode(errors="replace"), saved.branch)

    return OnDisk(asker.project, read)


def _plain_diff(project: str, changed: list[file_changes.Changed]) -> OnDisk[TaskDiff]:
    parts = [(part, task_views.REMARKS[one.standing]) for one in changed for part in one.parts]

    def read(settings: Settings) -> TaskDiff:
        with history.opened(settings) as index:
            return TaskDiff(undo.summary(changed), patch(index, parts, settings.redact))

    return OnDisk(project, read)


@operation(Effect.WIDEN, "/tasks/merge")
def merge_task(tx: Tx, asker: Asker, name: str, commit: str = "") -> BranchView:
    """Merge a finished task's branch into the owner's repository. With `commit`, only if the branch is at that one."""
    return view(tx, merges.want(tx, _shown(tx, asker, name, commit), BranchAction.MERGE, asker.name))


@operation(Effect.WIDEN, "/tasks/push")
def push_task(tx: Tx, asker: Asker, name: str, commit: str = "") -> BranchView:
    """Push a finished task's branch to the remote, without merging it. With `commit`, only if it is at that one."""
    return view(tx, merges.want(tx, _shown(tx, asker, name, commit), BranchAction.PUSH, asker.name))


@operation(Effect.STEER, "/tasks/discard")
def discard_task(tx: Tx, asker: Asker, name: str, commit: str = "") -> BranchView:
    """Delete a finished task's branch. Its diff is kept. With `commit`, only if the branch is at that one."""
    return view(tx, merges.discard(tx, _shown(tx, asker, name, commit), asker.name))


@operation(Effect.WIDEN, "/repos/add")
def add_repo(tx: Tx, asker: Asker, name: str, address: str, branch: str = "") -> SettingsChange:
    """Add a Git repository for tasks to work in. `name` is one word. `address` is its URL, or its folder on this
    machine. Leave `branch` out unless the owner named one."""
    if (name := names.checked(names.place_name, name)) in tx.config.repos:
        raise CrewlineError(f"There is a repository called {name} already. Choose another name.")
    table = {"url" if ADDRESS.fullmatch(address.strip()) else "path": address.strip(), "branch": branch.strip()}
    if "path" in table and not os.path.lexists(copies.folder_at(files(tx).last_good, table["path"])):
        raise CrewlineError("There is no such folder on Crewline's machine. An address starts with https:// or git@.")
    if asker.project != names.DEFAULT_PROJECT:
        table["project"] = asker.project
    return change_settings(tx, asker, {f'repos."{name}".{key}': value for key, value in table.items() if value})


@operation(Effect.WIDEN, "/repos/remove")
def remove_repo(tx: Tx, asker: Asker, name: str) -> SettingsChange:
    """Take a repository out of the settings. Nothing in it is deleted."""
    name, c = branches.known(tx, asker.project, name), db.branches.c
    if left := db.branches.count(tx, c.state.in_(branches.UNSETTLED), c.repo == name):
        raise CrewlineError(f"{name} has unmerged branches: {left}. Merge or discard them first; /repo shows them.")
    return change_settings(tx, asker, {f'repos."{name}"': None})


@tells(add_repo)
def _add(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    return worded(do(), f"Add the repository {names.lower(given['name'])}")


@tells(remove_repo)
def _remove(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    return worded(do(), f"Remove the repository {names.lower(given['name'])}")


@tells(merge_task)
@tells(push_task)
def _merge_or_push(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    shown: BranchView = do()
    what, branch = f"{shown.wanted} {shown.task}", _shown(tx, asker, given["name"], "")
    pinned = {"name": f"#{shown.task_id}", "commit": shown.commit}
    return Wording(what[0].upper() + what[1:], f"Asked to {what}", branches.offer_text(branch), pinned=pinned)


@tells(discard_task)
def _discard(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    shown: BranchView = do()
    facts = f"Repository {shown.repo}, branch {shown.name}.\n{shown.summary}"
    pinned = {"name": f"#{shown.task_id}", "commit": shown.commit}
    return Wording(f"Discard {shown.task}", f"Discarded {shown.task}", facts, pinned=pinned)


def _shown(tx: Tx, asker: Asker, name: str, commit: str) -> Branch:
    return merges.shown(tx, tasks.find(tx, asker.project, name), commit)
