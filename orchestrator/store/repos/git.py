"""Runs Git so that it starts nothing that an agent could have written: no hook, no filter and no monitor."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.system.git import SIGN_IN, UNATTENDED, GitFault, run_git

SECONDS = 600  # for one command, which may be the first copy of a large repository
OLDEST = (2, 38)  # which can merge without a working tree
ALWAYS = {
    **UNATTENDED,
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_DEFAULT_HASH": "sha1",
    "GIT_DEFAULT_REF_FORMAT": "files",
}
NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
GUARDS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.alternateRefsCommand": "true",
    "submodule.recurse": "false",
    "gc.autoDetach": "false",
    "core.fsync": "committed",
}


@dataclass(frozen=True)
class Git:
    """Git in one folder. It reads the user's own settings only with `as_user`."""

    settings: Settings
    folder: Path
    as_user: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)
    lock: int | None = None  # inherited, so a command that outlives a killed service holds off the next one

    def __call__(self, *arguments: str, given: bytes = b"", also_fine: int = 0) -> str:
        return self.run(*arguments, given=given, also_fine=also_fine).stdout.decode(errors="replace").strip()

    def succeeds(self, *arguments: str) -> bool:
        """Run a command that answers a question with the exit code 0 or 1."""
        return self.run(*arguments, also_fine=1).returncode == 0

    def entries(self, *arguments: str) -> list[bytes]:
        """The output of a command that ends each entry with a NUL."""
        return self.run(*arguments).stdout.split(b"\0")[:-1]

    def require_version(self) -> None:
        found = re.search(r"(\d+)\.(\d+)", self("version"))
        if found and (int(found[1]), int(found[2])) < OLDEST:
            oldest = ".".join(map(str, OLDEST))
            raise GitFault(f"This is Git {found[0]}, and repositories need {oldest} or later. Upgrade it.")

    def signed_in(self) -> "Git":
        """The Git that can reach a remote. It gets no lock, since ssh and credential helpers can stay on for hours."""
        return replace(self, as_user=True, lock=None)

    def run(self, *arguments: str, given: bytes = b"", also_fine: int = 0) -> subprocess.CompletedProcess[bytes]:
        env = self._environment()
        if not (program := shutil.which("git", path=env.get("PATH", os.defpath))):
            raise GitFault("Git is not installed, and repositories need it. Install it.")
        try:
            done = run_git([str(Path(program).absolute()), *arguments], self.folder, env, given, SECONDS, self.lock)
        except subprocess.TimeoutExpired:
            raise GitFault(f"git {arguments[0]} took more than {SECONDS // 60} minutes, and was stopped.") from None
        except OSError as error:
            raise GitFault(f"Git cannot be run in {self.folder} ({error.strerror}).") from None
        if done.returncode not in (0, also_fine):
            said = self.settings.redact(done.stderr.decode(errors="replace"))
            raise GitFault(f"git {arguments[0]} says: {one_line(said, 500)}")
        return done

    def _environment(self) -> dict[str, str]:
        env = self.settings.child_env(SIGN_IN) if self.as_user else self.settings.child_env(()) | NO_USER_SETTINGS
        config = GUARDS | dict(self.config)
        for at, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value}
        ceiling = str(self.folder.resolve().parent)  # so that it never takes a repository further up for this one
        return env | ALWAYS | {"GIT_CONFIG_COUNT": str(len(config)), "GIT_CEILING_DIRECTORIES": ceiling, **self.env}
