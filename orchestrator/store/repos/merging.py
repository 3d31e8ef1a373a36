"""The two things that leave Crewline's copy: a merge and a push. Each can be repeated after a crash."""

from dataclasses import dataclass, field, replace

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store.repos.copies import FETCH, HEADS, Copy
from orchestrator.store.repos.git import Git
from orchestrator.system.git import GitFault

TRIES = 3  # someone else may move the target meanwhile
OFFERED = "refs/crewline/merge"
FORWARD = ("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
PICKED = "(cherry picked from commit {})"  # as Git itself notes it


@dataclass(frozen=True)
class Outcome:
    rewritten: bool  # the owner's branch no longer has the commit that the work began from
    conflicts: list[str] = field(default_factory=list)  # the files that have prevented the merge


def merge(copy: Copy, base: str, commit: str, target: str, message: str) -> Outcome:
    """Bring a commit into the owner's branch, unless it is there.

    The merge is made in the copy, so all that the owner's repository ever does is to move forward. If the owner
    has amended or dropped `base`, only the change is taken, since a merge would bring back what no diff has shown.
    """
    for left in reversed(range(TRIES)):
        tip = copy.fetch(target)
        copy.require(commit)
        if done := found_in(copy, tip, base, commit):
            return done
        merged = commit
        if rewritten := not copy.contains(tip, base):
            tree, conflicts = copy.replay(tip, base, commit)
            if conflicts or tree == copy.tree(tip):
                return Outcome(rewritten, conflicts)
            merged = copy.commit(tree, [tip], f"{message}\n\n{PICKED.format(commit)}")
        elif not copy.contains(commit, tip):
            tree, conflicts = copy.combine(tip, commit)
            if conflicts:
                return Outcome(rewritten, conflicts)
            merged = copy.commit(tree, [tip, commit], message)
        try:
            _move_forward(copy, target, merged)
            break
        except GitFault:
            if not left or copy.fetch(target) == tip:
                raise
    return Outcome(rewritten)


def found_in(copy: Copy, tip: str, base: str, commit: str) -> Outcome | None:
    """How a commit has been merged into `tip`, if it has."""
    if copy.find(commit) and copy.contains(tip, commit):
        return Outcome(rewritten=False)
    if copy.find(base) and copy.contains(tip, base):
        return None
    picked = copy.git("rev-list", "-1", "--fixed-strings", f"--grep={PICKED.format(commit)}", tip)
    return Outcome(rewritten=True) if picked else None


def push(copy: Copy, base: str, commit: str, target: str, branch: str) -> None:
    copy.require(commit)
    if not (remote := copy.source.remote()):
        raise CrewlineError(f"{copy.source.name} has no remote any more.")
    if not copy.contains(copy.fetch(target), base):
        raise CrewlineError(
            f"You have amended or dropped the commit {base[:12]} of {target} since this work began, and a push would "
            "publish it. Merge takes only the change."
        )
    _push(copy, remote, commit, branch)


def _push(copy: Copy, remote: str, commit: str, branch: str) -> None:
    plainly = ("--quiet", "--no-follow-tags", "--no-recurse-submodules", "--no-signed")
    copy.git.signed_in()("push", *plainly, "--", remote, f"{commit}:{HEADS}{branch}")


def _move_forward(copy: Copy, target: str, merged: str) -> None:
    if not copy.source.folder:
        return _push(copy, copy.source.address, merged, target)
    copy.git("update-ref", OFFERED, merged)
    theirs = replace(copy.source.git(), lock=copy.git.lock)
    theirs(*FETCH, "--no-prune", "--", str(copy.git.folder), OFFERED)
    on_target = theirs.run("symbolic-ref", "-q", "HEAD", also_fine=1).stdout == f"{HEADS}{target}\n".encode()
    if not on_target or theirs("rev-parse", "--is-bare-repository") == "true":
        # Unlike update-ref, this refuses a branch that is being rebased, or that another worktree has.
        theirs(*FETCH, "--no-prune", "--", str(copy.git.folder), f"{OFFERED}:{HEADS}{target}")
        return None
    edited = theirs.entries("diff-tree", "-r", "--name-only", "--diff-filter=MT", "-z", "HEAD", merged)
    if deleted := sorted(set(edited) & set(theirs.entries("ls-files", "--deleted", "-z"))):  # Git would put them back
        raise _in_the_way(theirs, one_line(b", ".join(deleted).decode(errors="replace"), 300))
    try:
        replace(theirs, config={**theirs.config, f"branch.{target}.mergeOptions": ""})(*FORWARD, merged)
    except GitFault as error:
        if "would be overwritten" not in str(error) and "would lose" not in str(error):
            raise
        raise _in_the_way(theirs, str(error).partition("merge: ")[2].partition(" Please ")[0] or str(error)) from None
    return None


def _in_the_way(theirs: Git, files: str) -> GitFault:
    return GitFault(
        f"It would overwrite your uncommitted work in {theirs.folder}: {files}. Commit or stash that first."
    )
