"""A task's branch in a repository, from the task's start until its change is put before the owner."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.runs import runs
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import listed, lower
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Attachment, Branch, Outgoing, Run, Task
from orchestrator.store.states import (
    AgentKind,
    BranchAction,
    BranchState,
    EventKind,
    Priority,
    RunState,
    TaskState,
    View,
)
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.store.repos.diffs import Diff

SHOWN_COMMIT = 12  # digits
IN_USE = (BranchState.WORKING, BranchState.STOPPED)  # its checkout holds the work
UNSETTLED = (*IN_USE, BranchState.READY)
OUTSIDE = "{} works outside Crewline, so it cannot work in a repository's checkout. Name another agent."


@dataclass(frozen=True)
class Saved:
    """A checkout's files, as a commit."""

    commit: str
    diff: "Diff"
    unresolved: list[str]  # the files that still have a conflict's markers
    left_out: str = ""  # a warning, if there are files that Git cannot take


def of(tx: Tx, task: Task) -> Branch | None:
    return db.branches.first(tx, db.branches.c.name == task.branch) if task.branch else None


def of_run(tx: Tx, run: Run) -> Branch | None:
    """The branch in whose checkout a run works."""
    return of(tx, runs.task_of(tx, run)) if run.holds_task else None


def folder(task: Task) -> str:
    """The name of a task's checkout, which Git also takes in a branch's name."""
    return re.sub(r"[^\w]+", "-", task.name)[:50].strip("-") + f"-{task.id}"


def repos_of(tx: Tx, project: str) -> list[str]:
    return [name for name, repo in tx.config.repos.items() if repo.project in (None, project)]


def known(tx: Tx, project: str, name: str) -> str:
    if lower(name) not in (names := repos_of(tx, project)):
        cure = f"The repositories are {listed(names)}." if names else "Add one with /repo add NAME ADDRESS."
        raise CrewlineError(f'There is no repository "{one_line(name, 64)}". {cure}')
    return lower(name)


def suits(task: Task, agent: Agent) -> bool:
    return not task.branch or agent.kind is not AgentKind.EXTERNAL


def is_within_reach(tx: Tx, run: Run, machine: str | None) -> bool:
    """Whether a process with the copies of this `machine`, or with none, may take a run."""
    branch = of_run(tx, run)
    return branch is None or (machine is not None and branch.machine in ("", machine))


def must_take_turns(tx: Tx, run: Run) -> bool:
    """Whether another run is in this one's checkout, and one of them has no sandbox.

    Git's settings there are reset before it starts, so nobody may write them while it runs.
    """
    if not (tx.config.repos and run.holds_task and (branch := of_run(tx, run))):
        return False
    c = db.runs.c
    inside = (c.state == RunState.RUNNING, c.task_id.in_([task.id for task in tasks_on(tx, branch)]), c.id != run.id)
    others = [one for one in db.runs.all(tx, *inside) if one.holds_task]
    return bool(others) and not all(_is_confined(tx, one.agent) for one in (run, *others))


def _is_confined(tx: Tx, agent: str) -> bool:
    config = tx.config.agents.get(agent)
    return tx.config.shell.sandbox and (config is None or bool(config.model) or config.sandbox)


def choose(tx: Tx, agent: Agent, named: str | None, links: dict[str, Any]) -> tuple[str | None, Branch | None]:
    """A new task's repository, and the branch that it goes on with: its parent's, or that of the task it follows."""
    is_outside, before = agent.kind is AgentKind.EXTERNAL, links.get("parent_id") or links.get("follows_id")
    if named and is_outside:
        raise CrewlineError(OUTSIDE.format(agent.name))
    earlier = of(tx, db.tasks.get(tx, before)) if before and not (is_outside or links.get("speakers")) else None
    if not (wanted := named or (earlier and earlier.repo)):
        return None, None
    repo = known(tx, agent.project, wanted)
    if not (earlier and earlier.repo == repo and earlier.state in UNSETTLED):
        return repo, None
    if earlier.wanted:  # it takes the branch's commit, which must stay the one that was shown
        doing = "merged" if earlier.wanted is BranchAction.MERGE else "pushed"
        raise CrewlineError(f"{earlier.name} is being {doing}. Send that again in a moment.")
    return repo, earlier


def attach(tx: Tx, task: Task, earlier: Branch | None) -> Task:
    """Give a new task its branch. It shares a checkout that is in use, and otherwise gets its own."""
    assert task.repo
    if earlier is None:
        new = Branch(project=task.project, repo=task.repo, name=f"crewline/{folder(task)}", task_id=task.id)
        return db.tasks.update(tx, task, branch=db.branches.add(tx, new).name)
    afresh = {} if earlier.state in IN_USE else {"task_id": task.id, "parents": None}
    change(tx, earlier, state=BranchState.WORKING, note="", **afresh)
    db.outbox.update_all(tx, db.outbox.c.merge_key == _key(earlier), merge_key=None)  # those show an earlier commit
    return db.tasks.update(tx, task, branch=earlier.name)


def begin(tx: Tx, branch: Branch, **facts: Any) -> Branch:
    """Record where a new checkout starts from, unless that is known."""
    now = db.branches.get(tx, branch.id)
    return db.branches.update(tx, now, **facts) if now.parents is None and now.task_id == branch.task_id else now


def record(tx: Tx, branch: Branch, saved: Saved) -> Branch:
    branch, patch = db.branches.get(tx, branch.id), saved.diff.patch
    if branch.diff_id:
        db.attachments.delete(tx, db.attachments.c.id == branch.diff_id)
    name = f"{branch.name.removeprefix('crewline/')}.diff"
    diff_id = db.attachments.add(tx, Attachment(name=name, content=patch)).id if patch else None
    facts = {"commit": saved.commit, "conflicts": saved.unresolved or None}
    if saved.diff.summary:
        facts |= {"summary": f"{saved.diff.summary}\n{saved.left_out}".strip(), "note": ""}
    else:
        facts |= {"summary": "", "note": saved.left_out}
    return db.branches.update(tx, branch, diff_id=diff_id, **facts)


def patch(tx: Tx, branch: Branch) -> str:
    return db.attachments.get(tx, branch.diff_id).content.decode(errors="replace") if branch.diff_id else ""


def unresolved(tx: Tx, task: Task) -> str:
    """Why a DONE cannot be taken, if it is for a conflict that is still there."""
    if (branch := of(tx, task)) and branch.conflicts and branch.task_id == task.id:
        return f"The conflict's markers are still in {listed(branch.conflicts[:20])}. Resolve it there."
    return ""


def closing(tx: Tx, task: Task) -> Branch | None:
    """A task's branch, if no other open task has it."""
    branch = of(tx, task)
    return None if branch is None or any(one.is_open and one.id != task.id for one in tasks_on(tx, branch)) else branch


def settle(tx: Tx, task: Task) -> None:
    """Follow the closing of a task. What a cancelled one has done is still to be read from its checkout."""
    if (branch := closing(tx, task)) and task.state is TaskState.DONE:
        make_ready(tx, branch)
    elif branch:
        change(tx, branch, state=BranchState.STOPPED, tidy=False)


def make_ready(tx: Tx, branch: Branch) -> Branch:
    return change(tx, branch, state=BranchState.READY if branch.summary else BranchState.EMPTY, tidy=False)


def change(tx: Tx, branch: Branch, **changes: Any) -> Branch:
    """Update a branch, with every message that has its buttons."""
    branch, c = db.branches.update(tx, branch, **changes), db.outbox.c
    for row in db.outbox.all(tx, c.merge_key == _key(branch)):
        outbox.edit(tx, row, buttons=outbox.button_row(buttons(branch)))
    for task in tasks_on(tx, branch):
        outbox.redraw(tx, View.TASK, task)
    return branch


def tasks_on(tx: Tx, branch: Branch) -> list[Task]:
    return db.tasks.all(tx, db.tasks.c.branch == branch.name)


def buttons(branch: Branch) -> list[tuple[str, str]]:
    """What the owner can do with a branch now. Each button names the commit that it was shown with."""
    actions = []
    if branch.state is BranchState.READY and not (branch.wanted or branch.conflicts):
        actions.append("Merge")
    pushable = branch.state is BranchState.READY or (branch.state is BranchState.MERGED and not branch.by_url)
    if pushable and branch.has_remote and branch.pushed != branch.commit and not branch.wanted:
        actions.append("Push")
    if branch.state is BranchState.READY:
        actions.append("Discard")
    return [(label, f"branch:{branch.task_id}:{branch.commit[:SHOWN_COMMIT]}:{label.lower()}") for label in actions]


def standing(branch: Branch) -> str:
    """Where a branch stands, in one line."""
    states = {
        BranchState.READY: "waits for Merge or Discard",
        BranchState.MERGED: f"merged into {branch.target}",
        BranchState.DISCARDED: "discarded",
        BranchState.EMPTY: "no file changed",
    }
    stands = states.get(branch.state)
    if branch.wanted and branch.state is not BranchState.DISCARDED:
        stands = f"the {branch.wanted} waits for the Crewline that has this branch"
    pushed = "pushed" if branch.pushed and branch.pushed == branch.commit else ""
    return ", ".join(filter(None, [f"Repository {branch.repo}", f"branch {branch.name}", stands, pushed]))


def offer_text(branch: Branch) -> str:
    if branch.state is BranchState.EMPTY:
        return f"No file changed in {branch.repo}.\n{branch.note}".strip()
    takes = f"pushes it to {branch.target} at the remote" if branch.by_url else f"takes it into {branch.target}"
    how = f"Merge {takes}." + (" Push sends only this branch to the remote." if branch.has_remote else "")
    commit = f"Repository {branch.repo}, branch {branch.name}, commit {branch.commit[:SHOWN_COMMIT]}."
    return f"{commit}\n{branch.summary}\n{how}"


def send_diff(tx: Tx, task: Task, branch: Branch, wait: datetime | None = None) -> None:
    """Queue the diff as a file of its own, since retention deletes those that were sent."""
    if branch.diff_id:
        file = db.attachments.get(tx, branch.diff_id)
        outbox.add_file(tx, task.place_id, Priority.ANSWER, file, f"📎 {file.name}", task_id=task.id, not_before=wait)


def tell(
    tx: Tx, task: Task, branch: Branch, kind: EventKind | None, headline: str, text: str, prose: str = "", *, ring: bool
) -> None:
    """Send news of a branch with its buttons. With a `kind`, log it too."""
    if kind:
        events.record(tx, task, kind, headline, "\n\n".join(filter(None, [prose, text])))
    note = Outgoing(
        place_id=task.place_id,
        view=View.NOTE,
        priority=Priority.ANSWER,
        silent=not ring,
        kind=kind or "",
        task_id=task.id,
        title=headline,
        text=text,
        prose=prose,
        buttons=outbox.button_row(buttons(branch)),
        merge_key=_key(branch),
    )
    outbox.add(tx, note)


def _key(branch: Branch) -> str:
    return f"branch:{branch.id}"
