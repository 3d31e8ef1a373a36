"""The registry's repository.

A change is committed straight on top of the remote's branch, without the working tree or the local branch. So a push
that fails, or a crash, leaves nothing to undo, and nobody's own commits or edits are ever at stake.
"""

import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode, one_line
from orchestrator.settings.load import Settings
from orchestrator.system import locks
from orchestrator.system.git import SIGN_IN, UNATTENDED, GitFault, run_git

TRIES = 3
SECONDS = 60  # for one git command
MAX_FILE = 1_000_000


class Repository:
    def __init__(self, settings: Settings) -> None:
        config = settings.config.network
        if not config.repo_url:
            raise CrewlineError("There is no registry yet. Run: crewline network init --repo-url URL")
        self.path, self._url, self._redact = settings.home / config.local_path, config.repo_url, settings.redact
        self._branch, self._theirs = config.branch, f"refs/remotes/origin/{config.branch}"
        self._env = settings.child_env(SIGN_IN) | UNATTENDED

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lock the repository, made if need be, since the service and a command may both want it."""
        if not (self.path / ".git").exists():
            self.path.mkdir(parents=True, exist_ok=True)
            self._git("init", f"--initial-branch={self._branch}")
        with locks.held(Path(self._git("rev-parse", "--absolute-git-dir")) / "crewline.lock"):
            if "origin" not in self._git("remote").split():
                self._git("remote", "add", "--", "origin", self._url)
            yield

    def fetch(self) -> None:
        """Fetch the remote's branches, by a pattern, since an empty remote has none yet."""
        self._git("fetch", "--prune", "--", self._url, "+refs/heads/*:refs/remotes/origin/*")

    def read(self, name: str) -> str | None:
        """A file as the remote had it at the last fetch."""
        if not (self._tip() and self._git("ls-tree", self._theirs, "--", name)):
            return None
        too_large = int(self._git("cat-file", "-s", f"{self._theirs}:{name}")) > MAX_FILE
        if too_large or (text := decode(self._run("cat-file", "blob", f"{self._theirs}:{name}"))) is None:
            raise GitFault(f"{name} in the registry is not text of at most {MAX_FILE:,} bytes. Mend it there.")
        return text

    def change(self, message: str, edit: Callable[[], Mapping[str, str]]) -> None:
        """Commit and push the files that `edit` returns. It runs anew on each try, and reads what it needs."""
        for left in reversed(range(TRIES)):
            self.fetch()
            if not (files := edit()):
                return
            try:
                commit = self._commit(message, files)
                self._git("push", "--", self._url, f"{commit}:refs/heads/{self._branch}")
            except GitFault:
                if not left:
                    raise
                time.sleep(random.uniform(0.05, 0.5))  # or two sites would collide again
            else:
                self._git("update-ref", self._theirs, commit)
                return

    def update_working_tree(self) -> None:
        """Update the files for people who look. Their own commits are rebased, or on a conflict all stays."""
        with suppress(GitFault):
            if self._tip() and self._git("symbolic-ref", "--short", "HEAD") == self._branch:
                try:
                    self._git("merge", "--ff-only", self._theirs)
                except GitFault:
                    try:
                        self._git("rebase", "--no-autostash", self._theirs)
                    except GitFault:
                        self._git("rebase", "--abort")

    def _tip(self) -> str:
        return self._git("for-each-ref", "--format=%(objectname)", "--count=1", self._theirs)

    def _commit(self, message: str, files: Mapping[str, str]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            tip, index = self._tip(), str(Path(folder, "index"))
            self._git("read-tree", tip or "--empty", GIT_INDEX_FILE=index)
            for name, text in files.items():
                blob = self._run("hash-object", "-w", "--stdin", given=text.encode(errors="replace")).decode().strip()
                self._git("update-index", "--add", "--cacheinfo", f"100644,{blob},{name}", GIT_INDEX_FILE=index)
            tree = self._git("write-tree", GIT_INDEX_FILE=index)
        return self._git("commit-tree", tree, *(["-p", tip] if tip else []), "-m", one_line(message))

    def _git(self, *arguments: str, **env: str) -> str:
        return self._run(*arguments, env=env).decode(errors="replace").strip()

    def _run(self, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        try:
            done = run_git(["git", *arguments], self.path, {**self._env, **(env or {})}, given, SECONDS)
        except subprocess.TimeoutExpired:
            raise GitFault(f"git {arguments[0]} took more than {SECONDS} seconds. Check network.repo_url.") from None
        except OSError as error:
            raise GitFault(f"git cannot be run ({error.strerror}). Install it.") from None
        if done.returncode:
            said = self._redact(done.stderr.decode(errors="replace"))
            raise GitFault(f"git {arguments[0]} failed: {one_line(said, 300)}")
        return done.stdout
