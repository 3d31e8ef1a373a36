"""The folders that agents work in. Each is a whole clone, so Git works there, also in the sandbox.

Once a folder is handed over, Crewline never uses its `.git` again. It reads the files alone, through its own copy.
"""

import hashlib
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store import workspace
from orchestrator.store.repos.copies import HEADS, Copy
from orchestrator.store.repos.git import Git
from orchestrator.system.git import EMAIL, NAME

FOLDER = "checkouts"  # in CREWLINE_HOME
NEVER_ADDED = (
    *(f"/{workspace.OUTPUT_FOLDER}/", f"{workspace.DRAFT}*"),
    *("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".venv/", "node_modules/"),
)
MAX_NEW_FILES, MAX_NEW_BYTES = 20_000, 500_000_000
SUBMODULE, REGULAR = b"160000 ", b"100"  # how their modes begin


def path_of(settings: Settings, name: str) -> Path:
    return (settings.home / FOLDER / name).absolute()


@dataclass(frozen=True)
class Checkout:
    copy: Copy
    name: str

    @property
    def path(self) -> Path:
        return path_of(self.copy.git.settings, self.name)

    def make(self, branch: str, target: str, base: str) -> None:
        """Clone the branch, and nothing of any other task's. The folder gets its name only when it is whole."""
        _remove(draft := _beside(self.path, "new"))
        draft.parent.mkdir(parents=True, exist_ok=True)
        git = replace(self.copy.git, env={})
        only = ("--single-branch", "--no-tags", "--branch", branch)
        # With --no-local no file is a hard link into the copy, through which an agent could change that.
        git("clone", "--quiet", "--no-local", "--template=", *only, "--", str(git.folder), str(draft))
        git = replace(git, folder=draft)
        git("remote", "remove", "origin")
        git("config", "user.name", NAME)
        git("config", "user.email", EMAIL)
        git("update-ref", HEADS + target, base)
        workspace.write_bytes(draft, ".git/info/exclude", "".join(f"{one}\n" for one in NEVER_ADDED).encode())
        draft.rename(self.path)

    def set_aside(self) -> None:
        """Keep a folder that the ledger does not know, as after a restore, when a task's number comes up again."""
        if self.path.exists():
            self.path.rename(_beside(self.path, f"kept-{secrets.token_hex(4)}"))

    @property
    def kept(self) -> Path:
        """Where it goes if it has files that no commit holds. Nothing ever deletes that."""
        return _beside(self.path, "kept")

    def keep(self, *, wanted: bool) -> None:
        """Say whether `remove` is to keep the files."""
        if wanted:
            _beside(self.path, "keep").touch()
        else:
            _beside(self.path, "keep").unlink(missing_ok=True)

    def remove(self) -> None:
        if _beside(self.path, "keep").exists() and self.path.exists():
            if not self.kept.exists():
                self.path.rename(self.kept)
            self.set_aside()
        self.keep(wanted=False)
        for path in (self.path, _beside(self.path, "new")):
            _remove(path)
        _beside(self.path, "lent").unlink(missing_ok=True)

    def read(self, like: str) -> tuple[str, list[str]]:
        """Store the files as a tree, tracking what the commit `like` tracks.

        Also names the folders whose files are left out: repositories, and submodules that are not empty.
        """
        with tempfile.TemporaryDirectory() as scratch:
            env = {**self.copy.git.env, "GIT_WORK_TREE": str(self.path), "GIT_INDEX_FILE": f"{scratch}/index"}
            git = replace(self.copy.git, folder=self.path, env=env)
            git("read-tree", like)
            # Git would look into a submodule with that one's own settings, so none is in the index meanwhile.
            before = git.entries("ls-files", "--stage", "-z")
            links = [one for one in before if one.startswith(SUBMODULE)]
            modules = [one.partition(b"\t")[2] for one in links]
            git("update-index", "--force-remove", "-z", "--stdin", given=_joined(modules))
            git("add", "--update")
            git("update-index", "-z", "--index-info", given=_joined(self._untouched(git, before)))
            new, nested = self._untracked(git, tuple(one + b"/" for one in modules))
            git("update-index", "--add", "--replace", "-z", "--stdin", given=_joined(new))
            git("update-index", "-z", "--index-info", given=_joined(links))
            return git("write-tree"), nested

    def filtered(self, base: str, tip: str) -> list[str]:
        """The changed files that the repository wants a filter for, which Crewline never runs."""
        git = replace(self.copy.git, folder=self.path, env={**self.copy.git.env, "GIT_WORK_TREE": str(self.path)})
        changed = self.copy.git.entries("diff-tree", "-r", "--name-only", "--diff-filter=d", "-z", base, tip)
        said = git.run("check-attr", "-z", "--stdin", "filter", given=_joined(changed)).stdout.split(b"\0")
        rows = zip(said[::3], said[2::3], strict=False)
        return [name.decode(errors="replace") for name, one in rows if one not in (b"unspecified", b"unset")]

    def _untouched(self, git: Git, before: list[bytes]) -> list[bytes]:
        """The entries that only a rule on line endings has changed, since their files are still as committed."""
        was = {one.partition(b"\t")[2]: one for one in before}
        same = []
        for now in set(git.entries("ls-files", "--stage", "-z")) - set(before):
            old = was.get(name := now.partition(b"\t")[2], b"")
            if now.startswith(REGULAR) and old.split()[:1] == now.split()[:1]:
                with (self.path / os.fsdecode(name)).open("rb") as file:
                    header = b"blob %d\0" % os.fstat(file.fileno()).st_size
                    blob = hashlib.file_digest(file, partial(hashlib.sha1, header, usedforsecurity=False))
                if blob.hexdigest().encode() == old.split()[1]:
                    same.append(old)
        return same

    def _untracked(self, git: Git, modules: tuple[bytes, ...]) -> tuple[list[bytes], list[str]]:
        lent = _beside(self.path, "lent")
        skipped = [f"--exclude={one}" for one in NEVER_ADDED] + ([f"--exclude-from={lent}"] if lent.exists() else [])
        found = git.entries("ls-files", "--others", "--exclude-standard", *skipped, "-z")
        filled = [module for module in modules if any((one + b"/").startswith(module) for one in found)]
        found = [one for one in found if not (one + b"/").startswith(modules)]
        new = [one for one in found if not one.endswith(b"/")]
        sizes = ((self.path / os.fsdecode(one)).lstat().st_size for one in new)
        if len(new) > MAX_NEW_FILES or sum(sizes) > MAX_NEW_BYTES:
            raise CrewlineError(
                f"The checkout has more than {MAX_NEW_FILES:,} new files, or {MAX_NEW_BYTES // 10**6} MB of them. "
                "Delete what is generated or downloaded, or list it in .gitignore."
            )
        return new, [one.decode(errors="replace") for one in (*found, *filled) if one.endswith(b"/")]


def lend(settings: Settings, path: str) -> None:
    """Put a file of the team's workspace in the run's checkout, where it never becomes part of the change."""
    assert settings.checkout
    if not os.path.lexists(settings.checkout / path):
        data = workspace.read_bytes(settings.team_workspace, path)
        with _beside(settings.checkout, "lent").open("a", encoding="utf-8") as lent:
            lent.write("/" + re.sub(r"([][*?\\])", r"\\\1", path) + "\n")
        workspace.write_bytes(settings.checkout, path, data, replace=False)


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.name}.{ending}")


def _joined(entries: Sequence[bytes]) -> bytes:
    return b"".join(one + b"\0" for one in entries)


def _remove(path: Path) -> None:
    """Delete a folder, with any in it that a build has made read-only."""
    for folder, inner, _ in os.walk(path):
        for one in (Path(folder, name) for name in inner):
            if not one.is_symlink() and not os.access(one, os.R_OK | os.W_OK | os.X_OK):
                one.chmod(stat.S_IRWXU)
    if path.exists():
        shutil.rmtree(path)
