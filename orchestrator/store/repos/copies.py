"""Crewline's own bare copy of each repository. It holds the tasks' branches, and no agent can write to it."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.settings.repos import RepoConfig
from orchestrator.settings.sources import expand
from orchestrator.store import workspace
from orchestrator.store.repos.git import Git
from orchestrator.system import locks
from orchestrator.system.git import GitFault

FOLDER = "repos"  # in CREWLINE_HOME
HEADS = "refs/heads/"
FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
FROM_SOURCE = (*FETCH, "--update-shallow")


class Unusable(CrewlineError):
    """A repository cannot be used until the owner mends it or its settings, so no retry would help."""


def machine(home: Path) -> str:
    """The id of this home's copies, by which services that share a database know whose a branch is."""
    if not (home / FOLDER / "machine").exists():
        workspace.write_bytes(home / FOLDER, "machine", secrets.token_hex(8).encode(), replace=False)
    return (home / FOLDER / "machine").read_text()


def path_of(settings: Settings, name: str) -> Path:
    return (settings.home / FOLDER / f"{name}.git").absolute()


def folder_at(settings: Settings, written: str) -> Path:
    return (settings.home / expand(written, settings.env.get("HOME", "~"))).absolute()


@dataclass(frozen=True)
class Source:
    """A repository as the owner has it: a folder or an address."""

    settings: Settings
    name: str

    @property
    def config(self) -> RepoConfig:
        if self.name not in self.settings.config.repos:
            raise Unusable(f"repos.{self.name} is no longer in crewline.toml. Add it again.")
        return self.settings.config.repos[self.name]

    @property
    def folder(self) -> Path | None:
        return folder_at(self.settings, self.config.path) if self.config.path else None

    @property
    def address(self) -> str:
        return self.config.url or str(self.folder)

    def git(self) -> Git:
        """Git in the owner's folder, with every filter off: a merged change may have written one, or its script."""
        if not (self.folder and os.path.isdir(self.folder)):  # noqa: PTH112
            raise Unusable(f"There is no folder {self.folder}. Correct repos.{self.name}.path.")
        git = Git(self.settings, self.folder, as_user=True)
        keys = (key.decode(errors="surrogateescape") for key in git.entries("config", "--list", "--name-only", "-z"))
        filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
        off = {f"{one}.{key}": "" for one in filters for key in ("clean", "smudge", "process", "required")}
        quiet = {"gc.auto": "0", "maintenance.auto": "false", "merge.stat": "false"}
        return replace(git, config=off | quiet, env={"GIT_ALLOW_PROTOCOL": "file"})

    def target(self) -> str:
        """The branch that new tasks start from, and are merged into."""
        if self.folder:
            self.git()
        wanted, where = self.config.branch, f"repos.{self.name}"
        git = Git(self.settings, Path("/"), as_user=True)
        git.require_version()
        try:
            found = git("ls-remote", "--symref", "--", self.address, HEADS + wanted if wanted else "HEAD")
        except GitFault as error:
            cure = (
                "path names the top folder of a Git repository" if self.folder else "url is right, and Git may sign in"
            )
            raise GitFault(f"{self.name} cannot be read. Check that {where}.{cure}. {error}") from None
        if wanted and not found:
            raise Unusable(f"{self.name} has no branch {wanted}. Correct {where}.branch.")
        if not (wanted or found.startswith(f"ref: {HEADS}")):
            raise Unusable(
                f"{self.name} has no commit, or is on no branch. Make a first commit, such as a README, or name a "
                f"branch: /settings {where}.branch=NAME"
            )
        return wanted or found.partition("\t")[0].removeprefix(f"ref: {HEADS}")

    def remote(self) -> str:
        """Where Push sends a branch, if anywhere: the url, or the folder's origin or only remote."""
        if not self.folder:
            return self.address
        git = self.git()
        names = git("remote").split()
        if "origin" not in names and len(names) != 1:
            return ""
        address = git("remote", "get-url", "--push", "--", "origin" if "origin" in names else names[0])
        return address if ":" in address else str(self.folder / expand(address, self.settings.env.get("HOME", "~")))


@dataclass(frozen=True)
class Copy:
    source: Source
    git: Git

    def fetch(self, target: str) -> str:
        """Bring in the owner's branch, and return its commit."""
        ours = "refs/crewline/upstream"
        self.git.signed_in()(*FROM_SOURCE, "--", self.source.address, f"+{HEADS}{target}:{ours}")
        return self.git("rev-parse", ours)

    def fetch_all(self) -> None:
        self.git.signed_in()(*FROM_SOURCE, "--prune", "--", self.source.address, f"+{HEADS}*:refs/crewline/all/*")

    def find(self, revision: str) -> str:
        """The commit of that name, or nothing if this copy lacks it."""
        return self.git("rev-parse", "-q", "--verify", f"{revision}^{{commit}}", also_fine=1)

    def require(self, commit: str) -> None:
        if not self.find(commit):
            raise CrewlineError(
                f"The commit {commit[:12]} is not in {self.git.folder}. Restore a backup that has it, or give the "
                "work as a new task."
            )

    def point(self, branch: str, commit: str) -> None:
        self.git("update-ref", HEADS + branch, commit)

    def delete(self, branch: str) -> None:
        self.git("update-ref", "-d", HEADS + branch)

    def contains(self, tip: str, commit: str) -> bool:
        return self.git.succeeds("merge-base", "--is-ancestor", commit, tip)

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def commit(self, tree: str, parents: Sequence[str], message: str, author: str = "") -> str:
        git = replace(self.git, env={**self.git.env, "GIT_AUTHOR_NAME": author}) if author else self.git
        text = f"{git.settings.redact(message).strip()}\n".replace("\0", "").encode(errors="replace")
        return git("commit-tree", tree, *(word for parent in parents for word in ("-p", parent)), given=text)

    def replay(self, tip: str, base: str, commit: str) -> tuple[str, list[str]]:
        """Like `combine`, for only what `commit` has changed since `base`, when `tip` no longer descends from that."""
        return self.combine(commit, self.commit(self.tree(tip), [base], "The target as it is now"))

    def combine(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree of a merge, with markers where it has conflicts, and the files that have."""
        done = self.git.run("merge-tree", "--write-tree", "--name-only", "-z", ours, theirs, also_fine=1)
        tree, *files = done.stdout.partition(b"\0\0")[0].rstrip(b"\0").decode(errors="replace").split("\0")
        return tree, (files or ["(a renamed folder)"]) if done.returncode else []


@contextmanager
def opened(settings: Settings, name: str) -> Iterator[Copy]:
    """Take a turn at a copy, which is made if need be. The service and a command may both want it."""
    path = path_of(settings, name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locks.held(path.with_suffix(".lock")) as lock:
            if not path.exists():
                shutil.rmtree(draft := path.with_suffix(".new"), ignore_errors=True)
                Git(settings, path.parent, lock=lock)("init", "--bare", "--template=", str(draft))
                draft.rename(path)
            for left in (*path.glob("*.lock"), *path.glob("refs/**/*.lock")):  # by a power cut
                left.unlink(missing_ok=True)
            yield Copy(Source(settings, name), Git(settings, path, env={"GIT_DIR": str(path)}, lock=lock))
    except OSError as error:
        raise CrewlineError(f"{error.filename or path} cannot be used ({error.strerror}).") from None
