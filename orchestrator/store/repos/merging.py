"""The two things that leave Crewline's copy: a merge and a push. Each can be repeated after a crash."""

from dataclasses import replace

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.repos.copies import FETCH, HEADS, Copy
from orchestrator.store.repos.git import GitFault

TRIES = 3  # someone else may move the target meanwhile
OFFERED = "refs/crewline/merge"
FORWARD = ("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")


def merge(copy: Copy, commit: str, target: str, message: str) -> list[str]:
    """Bring a commit into the owner's branch, unless it is there. Returns the files in conflict, if that prevents it.

    The merge is made in the copy, so all that the owner's repository ever does is to move forward.
    """
    for left in reversed(range(TRIES)):
        tip = copy.fetch(target)
        copy.require(commit)
        if copy.contains(tip, commit):
            break
        merged = commit
        if not copy.contains(commit, tip):
            tree, conflicts = copy.combine(tip, commit)
            if conflicts or tree == copy.tree(tip):  # the same change may have come another way, such as squashed
                return conflicts
            merged = copy.commit(tree, [tip, commit], message)
        try:
            _move_forward(copy, target, merged)
            break
        except GitFault:
            if not left or copy.fetch(target) == tip:
                raise
    return []


def push(copy: Copy, commit: str, branch: str) -> None:
    copy.require(commit)
    if not (remote := copy.source.remote()):
        raise CrewlineError(f"{copy.source.name} has no remote any more.")
    _push(copy, remote, commit, branch)


def _push(copy: Copy, remote: str, commit: str, branch: str) -> None:
    plainly = ("--quiet", "--no-follow-tags", "--no-recurse-submodules", "--no-signed")
    copy.git.signed_in()("push", *plainly, "--", remote, f"{commit}:{HEADS}{branch}")


def _move_forward(copy: Copy, target: str, merged: str) -> None:
    if not copy.source.folder:
        return _push(copy, copy.source.address, merged, target)
    copy.git("update-ref", OFFERED, merged)
    theirs = replace(copy.source.git(), lock=copy.git.lock)
    on_target = theirs.run("symbolic-ref", "-q", "HEAD", also_fine=1)[1] == f"{HEADS}{target}\n".encode()
    if not on_target or theirs("rev-parse", "--is-bare-repository") == "true":
        # Unlike update-ref, this refuses a branch that is being rebased, or that another worktree has.
        theirs(*FETCH, "--no-prune", "--", str(copy.git.folder), f"{OFFERED}:{HEADS}{target}")
        return None
    theirs(*FETCH, "--no-prune", "--", str(copy.git.folder), OFFERED)
    try:
        replace(theirs, config={**theirs.config, f"branch.{target}.mergeOptions": ""})(*FORWARD, merged)
    except GitFault as error:
        if "would be overwritten" not in str(error) and "would lose" not in str(error):
            raise
        files = str(error).partition("merge: ")[2].partition(" Please ")[0] or str(error)
        raise GitFault(
            f"It would overwrite your uncommitted work in {theirs.folder}: {files}. Commit or stash that first."
        ) from None
    return None
