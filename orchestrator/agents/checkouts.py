"""Gives a run its checkout, and commits what the agent has done there before its word is taken."""

import asyncio
import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from orchestrator.agents.host import uploads
from orchestrator.agents.host.agent_code import Reach
from orchestrator.agents.tools.base import HeldRun
from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import branches
from orchestrator.ledger.work.branches import Saved
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, one_line
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.repos import checkouts, copies, diffs
from orchestrator.store.repos.checkouts import Checkout
from orchestrator.store.repos.copies import HEADS, Copy, Source, Unusable
from orchestrator.store.schema import Branch, Run, Task
from orchestrator.store.states import RunKind
from orchestrator.store.tx import Tx

T = TypeVar("T")
UPLOAD = re.compile(rf"\b{uploads.FOLDER}/[^\s/,\"'`]*[^\s/,\"'`.)]")
LEFT_OUT = "⚠️ Left out, as each is a submodule or a repository of its own: {}. The files will be kept in {}."

log = logging.getLogger(__name__)


async def in_copy(settings: Settings, repo: str, act: Callable[[Copy], T]) -> T:
    """Do some Git work in Crewline's copy of a repository, once no other is under way there.

    Its thread is its own, so a slow remote holds up no other repository, and no stop: any of it can be done again.
    """

    def work() -> None:
        if not done.set_running_or_notify_cancel():
            return
        try:
            with copies.opened(settings, repo) as copy:
                result = act(copy)
            done.set_result(result)
        except CrewlineError as error:
            done.set_exception(error)
        except Exception as error:  # one odd repository must not stop the service at every start
            log.exception("Git work in %s failed.", repo)
            fault = f"Crewline hit an error of its own ({type(error).__name__}). Its log has the details."
            done.set_exception(CrewlineError(fault))

    done: Future[T] = Future()
    threading.Thread(target=work, name="git", daemon=True).start()
    return await asyncio.wrap_future(done)


def require_out_of_reach(source: Source) -> None:
    """Refuse a repository that agents can write, since Git trusts its settings."""
    if _is_in_reach(source.settings, source.address):
        raise Unusable(
            f"The repository {source.name} is in a folder that agents can write, so Git could run their code with "
            f"your rights. Move it out of {source.settings.home}, and correct repos.{source.name}."
        )


def require_remote_out_of_reach(source: Source) -> None:
    """Refuse a remote that agents can write, since a push to a folder runs that folder's hooks."""
    if _is_in_reach(source.settings, source.remote()):
        raise CrewlineError(
            f"The remote of {source.name} is a folder that agents can write, so a push could run their code with "
            f"your rights. Move it out of {source.settings.home}."
        )


def _is_in_reach(settings: Settings, address: str) -> bool:
    local = unquote(address.removeprefix("file://"))
    return local.startswith("/") and bool(Reach(settings).entered_by(Path(local)))


async def enter(held: HeldRun) -> Settings:
    """The run's settings, with its checkout for a workspace if its task has a branch."""
    if (found := await held.store.glance(_place, held.run) if held.run.holds_task else None) is None:
        return held.settings
    (branch, task), settings = found, held.settings
    if branch.parents is None:
        require_out_of_reach(Source(settings, branch.repo))
        facts = await in_copy(settings, branch.repo, lambda copy: _start(copy, branch, task))
        branch = await held.store.write(_begin, held, branch, facts)
    if not (path := checkouts.path_of(settings, branches.folder(task))).exists():
        await in_copy(settings, branch.repo, lambda copy: make(copy, branch, task))
    return settings.inside(path)


async def lend_uploads(held: HeldRun, text: str) -> None:
    """Bring into the checkout the files from the chat that a message names, since the agent sees no other folder."""
    for path in UPLOAD.findall(text) if held.settings.checkout else ():
        with suppress(CrewlineError, OSError):
            await asyncio.to_thread(checkouts.lend, held.settings, path)


async def save(held: HeldRun) -> tuple[Branch, Saved] | None:
    """Commit an attempt's work. Checks and reviews come after that, so nothing that they write is in the change."""
    if not (held.settings.checkout and held.run.kind is RunKind.TASK):
        return None
    found = await held.store.read(_place, held.run)
    assert found is not None
    return found[0], await in_copy(held.settings, found[0].repo, lambda copy: commit(copy, *found))


def commit(copy: Copy, branch: Branch, task: Task) -> Saved:
    """Make the files one commit, in place of this task's last, so the history holds only what a diff has shown."""
    assert branch.parents
    is_merge, tip = len(branch.parents) > 1, copy.find(branch.commit) or copy.find(HEADS + branch.name)
    checkout = Checkout(copy, branches.folder(task))
    tree, nested = checkout.read(tip if is_merge else branch.parents[0])  # a retry may ignore what the last try added
    if not is_merge and tree == copy.tree(branch.parents[0]):
        tip = branch.parents[0]
    elif tree != copy.tree(tip):
        tip = copy.commit(tree, branch.parents, _message(branch, task, is_merge), task.assignee)
    copy.point(branch.name, tip)
    diff = diffs.between(copy, branch.base, tip)
    if diff.summary and (filtered := checkout.filtered(branch.base, tip)):
        names = one_line(", ".join(filtered), 300)
        warning = f"⚠️ Committed as they are, without their filter, such as Git LFS or git-crypt: {names}"
        diff = replace(diff, summary=f"{diff.summary}\n{warning}")
    checkout.keep(wanted=bool(nested))
    left_out = LEFT_OUT.format(one_line(", ".join(nested), 300), checkout.kept) if nested else ""
    return Saved(tip, diff, diffs.with_markers(copy, branch.base, tip), left_out)


def _message(branch: Branch, task: Task, is_merge: bool) -> str:
    if is_merge:
        return f"Merge {branch.target} into {branch.name}"
    subject = one_line(task.text.partition("\n")[0], 72)
    body = "" if subject == task.text else f"{clip(task.text, 2000)}\n\n"
    return f"{subject}\n\n{body}Crewline task {task.name} (number {task.id})."


def _place(tx: Tx, run: Run) -> tuple[Branch, Task] | None:
    branch = branches.of_run(tx, run)
    return (branch, db.tasks.get(tx, branch.task_id)) if branch else None


def _begin(tx: Tx, held: HeldRun, branch: Branch, facts: dict[str, Any]) -> Branch:
    runs.sign_of_life(tx, runs.held(tx, held.claim))
    return branches.begin(tx, branch, **facts)


def _start(copy: Copy, branch: Branch, task: Task) -> dict[str, Any]:
    """Work out where a checkout starts: at the owner's branch, at the earlier work, or at a merge of the two."""
    source, target = copy.source, branch.target or copy.source.target()
    facts: dict[str, Any] = {"target": target, "has_remote": bool(source.remote()), "by_url": not source.folder}
    if not branch.commit:
        tip = copy.fetch(target)
        facts |= {"base": tip, "commit": tip, "parents": [tip]}
        if (unknown := copy.find(HEADS + branch.name)) and not copy.contains(tip, unknown):  # from before a restore
            copy.point(f"{branch.name}-kept-{unknown[:8]}", unknown)
    elif branch.conflicts:
        copy.require(branch.commit)
        parents = [branch.commit, tip := copy.fetch(target)]
        if copy.contains(tip, branch.base):
            tree = copy.combine(*parents)[0]
        else:  # the owner has rewritten their branch, and its old commits must not come back
            tree, parents = copy.replay(tip, branch.base, branch.commit)[0], [tip]
        merged = copy.commit(tree, parents, _message(branch, task, is_merge=len(parents) > 1))
        facts |= {"base": tip, "commit": merged, "parents": parents}
    else:
        copy.require(branch.commit)
        facts |= {"commit": branch.commit, "parents": [branch.commit]}
    Checkout(copy, branches.folder(task)).set_aside()
    copy.point(branch.name, facts["commit"])
    return facts | {"machine": copies.machine(source.settings.home)}


def make(copy: Copy, branch: Branch, task: Task) -> None:
    """Make a checkout that has been begun, unless it is there."""
    if (checkout := Checkout(copy, branches.folder(task))).path.exists():
        return
    if not copy.find(HEADS + branch.name):  # as after the restore of a backup with only the database
        copy.fetch(branch.target)
        copy.require(branch.commit)
        copy.point(branch.name, branch.commit)
    checkout.make(branch.name, branch.target, branch.base)
