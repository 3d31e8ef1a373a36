"""What becomes of a finished branch. Git is outside the database, so the owner's tap waits here until it is done."""

from dataclasses import replace

from orchestrator.ledger.journal import events
from orchestrator.ledger.team import projects, roster
from orchestrator.ledger.work import branches, tasks
from orchestrator.ledger.work.branches import Saved
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import listed
from orchestrator.protocol.text import one_line, quoted
from orchestrator.store import schema as db
from orchestrator.store.schema import Branch, Place, Task
from orchestrator.store.states import BranchAction, BranchState, EventKind, Priority
from orchestrator.store.tx import Tx

SHORTEST_COMMIT = 7  # digits
REWRITTEN = (
    "The history of {} was rewritten after this work began, so it has only the change and not that commit, which "
    "would have brought back the old history."
)


def shown(tx: Tx, task: Task, commit: str) -> Branch:
    """The task's finished branch, if it is still at the commit that the owner saw."""
    if (branch := branches.of(tx, task)) is None:
        raise CrewlineError(f"{task.name} has no branch, since it was given with no repo=.")
    if branch.state in branches.IN_USE:
        raise CrewlineError(f"Work on {branch.name} goes on. Wait for its result, or cancel the task.")
    if branch.state in (BranchState.DISCARDED, BranchState.EMPTY):
        raise CrewlineError(f"{branches.standing(branch)}.")
    if commit and not (len(commit) >= SHORTEST_COMMIT and branch.commit.startswith(commit.lower())):
        raise CrewlineError(f"{branch.name} is not at that commit now, so nothing was done. Use its latest result.")
    return branch


def want(tx: Tx, branch: Branch, action: BranchAction, by: str) -> Branch:
    projects.require_writable(tx, branch.project, "nothing is merged or pushed")
    branches.known(tx, branch.project, branch.repo)
    if branch.wanted is action:
        return branch
    if branch.wanted:
        raise CrewlineError(f"The {branch.wanted} of {branch.name} is under way. Try again in a moment.")
    if action is BranchAction.PUSH and not branch.has_remote:
        raise CrewlineError(f"{branch.repo} has no remote to push to.")
    if action is BranchAction.MERGE:
        _require_unmerged(branch)
        if branch.conflicts:
            raise CrewlineError(
                f"{branch.name} has a conflict that is not resolved. Reply to the task to have it done."
            )
    headline = f"{by} asks to {action} {branch.name}"
    events.record(tx, _task(tx, branch), EventKind.BRANCH, headline, f"Commit {branch.commit}")
    return branches.change(tx, branch, wanted=action, note="")


def discard(tx: Tx, branch: Branch, by: str) -> Branch:
    """Give a branch up. That is possible even while a merge waits, as its machine may be gone for good.

    Such a merge may have gone through already, so it stays `wanted` until that machine has looked.
    """
    _require_unmerged(branch)
    events.record(tx, _task(tx, branch), EventKind.BRANCH, f"{by} discards {branch.name}", f"Commit {branch.commit}")
    wanted = branch.wanted if branch.wanted is BranchAction.MERGE else None
    return branches.change(tx, branch, state=BranchState.DISCARDED, wanted=wanted, note="", tidy=False)


def due(tx: Tx, machine: str) -> list[Branch]:
    """The branches for which this machine has something to do, with the owner's wishes first."""
    c = db.branches.c
    found = {one.id: one for one in (*db.branches.all(tx, c.wanted.is_not(None)), *db.branches.all(tx, ~c.tidy))}
    return [branch for branch in found.values() if branch.machine in ("", machine)]


def merged(tx: Tx, branch: Branch, *, rewritten: bool = False) -> None:
    if (now := db.branches.get(tx, branch.id)).state is not BranchState.MERGED:
        remarks = [REWRITTEN.format(now.target)] if rewritten else []
        remarks += ["Discard came too late to stop it."] if now.state is BranchState.DISCARDED else []
        now = branches.change(tx, now, state=BranchState.MERGED, wanted=None, tidy=False)
        _confirm(tx, now, f"🔀 Merged {_task(tx, now).name} into {now.target} of {now.repo}", now.commit, *remarks)


def called_off(tx: Tx, branch: Branch, fault: str = "") -> None:
    """Close the merge of a discarded branch. It has not happened or, with a `fault`, that could not be found out."""
    task = _task(tx, branches.change(tx, db.branches.get(tx, branch.id), wanted=None))
    if fault:
        headline = f"⚠️ {task.name} is discarded, but may have been merged into {branch.target} just before"
        events.record(tx, task, EventKind.BRANCH, headline, fault, tell=Priority.ROUTINE)


def pushed(tx: Tx, branch: Branch) -> None:
    now = db.branches.get(tx, branch.id)
    now = branches.change(tx, now, pushed=branch.commit, wanted=None if now.wanted is BranchAction.PUSH else now.wanted)
    _confirm(tx, now, f"⬆️ Pushed {now.name} to the remote of {now.repo}", branch.commit)


def failed(tx: Tx, branch: Branch, reason: str) -> None:
    """Give the buttons back, so that the owner can try again."""
    if (now := db.branches.get(tx, branch.id)).wanted is branch.wanted and now.state is not BranchState.DISCARDED:
        now, task = branches.change(tx, now, wanted=None, note=reason), _task(tx, now)
        headline = f"⚠️ The {branch.wanted} of {task.name} did not go through"
        branches.tell(tx, task, now, EventKind.BRANCH, headline, f"{reason}\nThe branch is kept.", ring=True)


def conflicted(tx: Tx, branch: Branch, files: list[str]) -> None:
    """Send a conflict back to the agent, as a follow-up with the same checks. Its result needs a new tap."""
    if (now := db.branches.get(tx, branch.id)).wanted is not BranchAction.MERGE or now.state is BranchState.DISCARDED:
        return
    names = listed([one_line(name, 100) for name in files[:20]])
    try:
        with tx.savepoint():
            task = _give_back(tx, branches.change(tx, now, wanted=None, conflicts=files), names)
    except CrewlineError as error:
        failed(tx, branch, f"It conflicts with {now.target} in {names}, and no agent could be asked. {error}")
        return
    headline = f"↩️ {now.name} conflicts with {now.target}, so it was not merged"
    detail = f"{task.assignee} resolves the conflict in {names}. You get the new diff to merge."
    events.record(tx, task, EventKind.BRANCH, headline, detail, tell=Priority.ROUTINE)


def stopped(tx: Tx, branch: Branch, saved: Saved | None, fault: str = "") -> None:
    """Show the owner what a cancelled task has left, if anything."""
    if (now := db.branches.get(tx, branch.id)).state is not BranchState.STOPPED:
        return
    now, task = branches.make_ready(tx, branches.record(tx, now, saved) if saved else now), _task(tx, now)
    if now.state is BranchState.READY or fault or now.note:
        headline = f"🌿 {task.name} was cancelled, and has left changes that are unfinished and unchecked"
        text = f"{branches.offer_text(now)}\n{fault}".strip()
        branches.tell(tx, task, now, EventKind.BRANCH, headline, text, ring=False)
        branches.send_diff(tx, task, now)


def show_again(tx: Tx, task_id: int, place: Place) -> None:
    """Bring a change that waits for the owner to where they are."""
    task = replace(db.tasks.get(tx, task_id), place_id=place.id)
    branch = shown(tx, task, "")
    branches.tell(tx, task, branch, None, f"🌿 {task.name} waits for you", branches.offer_text(branch), ring=False)


def tidied(tx: Tx, branch: Branch) -> None:
    """Note that the disk fits the branch as it was read. If that has moved on since, it is due again."""
    now = db.branches.get(tx, branch.id)
    if (now.state, now.task_id) == (branch.state, branch.task_id):
        db.branches.update(tx, now, tidy=True)


def after_restore(tx: Tx) -> None:
    """The branches are now wherever the backup was restored, and a tap from before it may have been carried out."""
    db.branches.update_all(tx, db.branches.c.machine != "", machine="")
    for branch in db.branches.all(tx, db.branches.c.wanted.is_not(None)):
        failed(tx, branch, "Crewline was restored from a backup, so it may have been done since. Tap again to be sure.")


def _give_back(tx: Tx, branch: Branch, names: str) -> Task:
    first, last = branches.tasks_on(tx, branch)[0], _task(tx, branch)
    agent = roster.find(tx, last.project, last.assignee) or roster.able(tx, last.project, None)
    text = (
        f"Resolve a merge conflict in {names}. {branch.target} has changed since this work began, and has now been "
        "merged into your checkout. Edit the files so that both changes are kept and no conflict marker is left. "
        f"The work was:\n{quoted(first.text, 5000)}"
    )
    has_reviewer = first.reviewer != agent.name and roster.find(tx, first.project, first.reviewer or "")
    reviewer = first.reviewer if has_reviewer else None
    stem = f"{first.name[:50]}-conflict"
    new = tasks.NewTask(text, agent.name, reviewer=reviewer, check=first.check, stem=stem, repo=branch.repo)
    return tasks.create(tx, db.places.get(tx, last.place_id), new, follows_id=last.id, check_by=first.check_by)


def _require_unmerged(branch: Branch) -> None:
    if branch.state is BranchState.MERGED:
        raise CrewlineError(f"{branch.name} is merged already.")


def _confirm(tx: Tx, branch: Branch, headline: str, commit: str, *remarks: str) -> None:
    detail = " ".join([f"Commit {commit[: branches.SHOWN_COMMIT]}.", *remarks])
    events.record(tx, _task(tx, branch), EventKind.BRANCH, headline, detail, tell=Priority.ROUTINE)


def _task(tx: Tx, branch: Branch) -> Task:
    return db.tasks.get(tx, branch.task_id)
