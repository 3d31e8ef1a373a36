"""What agents are told about repositories."""

from orchestrator.ledger.work import branches
from orchestrator.protocol.text import quoted
from orchestrator.store.schema import Run, Task
from orchestrator.store.states import RunKind
from orchestrator.store.tx import Tx

DIFF_LENGTH = 40_000

WORKING = """\
Your workspace is a checkout of the Git repository {repo}, on the branch {name}, which starts from {target}. Only this \
task and its subtasks see it. Read its README, AGENTS.md or CLAUDE.md first, if it has one.
When you finish, Crewline commits the files as they then are, without those that Git ignores, and the owner decides on \
the merge. So delete any scratch file. You may use git, but you need not commit, and cannot push. Stay on this branch, \
and leave nothing in a stash. A tracked file stays until you delete it. Nothing inside a submodule or another \
repository is committed. Submodules are empty here, and Git LFS files are only pointers. In your result, say briefly \
what you changed and how you tested it."""
FOLLOW_UP = " For more work on a finished task's branch, use follow_up: a new task would not have its changes."


def available(tx: Tx, run: Run) -> str:
    if run.kind not in (RunKind.CHAT, RunKind.TASK) or not (names := branches.repos_of(tx, run.project)):
        return ""
    return (
        f"The owner's Git repositories: {', '.join(names)}. Only a task that is given with the option repo sees one: "
        f"pass repo to delegate, or start the task's text with repo={names[0]}. It works on a branch of its own, and "
        "its subtasks share that. Nothing is merged or pushed until the owner taps a button under its result."
    ) + (FOLLOW_UP if run.kind is RunKind.CHAT else "")


def for_holder(tx: Tx, task: Task) -> str:
    if (branch := branches.of(tx, task)) is None:
        return ""
    so_far = f"\nAlready changed on this branch:\n{quoted(branch.summary)}" if branch.summary else ""
    return WORKING.format(repo=branch.repo, name=branch.name, target=branch.target) + so_far


def for_reviewer(tx: Tx, task: Task) -> str:
    if (branch := branches.of(tx, task)) is None:
        return ""
    where = f"Your workspace is its checkout of the Git repository {branch.repo}, on the branch {branch.name}."
    if not branch.summary:
        return f"{where} No file was changed."
    diff = quoted(branches.patch(tx, branch), DIFF_LENGTH)
    return f"{where} The change:\n{quoted(branch.summary)}\n\nIts diff, of which a long one is cut:\n{diff}"
