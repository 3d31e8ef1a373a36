"""Starts Git with nobody at a terminal, for repositories, the network's registry and skills."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError

MAX_OUTPUT = 100_000_000
MAX_ERRORS = 100_000
SIGN_IN = (  # the variables with which Git reaches a remote as the user
    *("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_SSL_CAINFO", "XDG_CONFIG_HOME"),
    *("https_proxy", "HTTPS_PROXY", "http_proxy", "no_proxy", "NO_PROXY"),
)
NAME, EMAIL = "Crewline", "crewline@localhost"
UNATTENDED = {
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), NAME),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), EMAIL),
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}


class GitFault(CrewlineError):
    """Git or a remote refused or failed, so the same may succeed later. The text has Git's own words."""


def run_git(
    argv: Sequence[str], folder: Path, env: Mapping[str, str], given: bytes, seconds: float, lock: int | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Wait for one command, which inherits `lock`. Raises TimeoutExpired, or OSError if it never started.

    Files and a session of its own let it finish even if this process is killed, and give ssh no terminal to ask on.
    """
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        source.write(given)
        source.seek(0)
        process = subprocess.Popen(
            argv,
            cwd=folder,
            env=env,
            stdin=source,
            stdout=out,
            stderr=err,
            start_new_session=True,
            pass_fds=() if lock is None else (lock,),
        )
        try:
            code = process.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
        out.seek(0)
        err.seek(0)
        output = out.read(min(MAX_OUTPUT, os.fstat(out.fileno()).st_size))
        return subprocess.CompletedProcess(argv, code, output, err.read(MAX_ERRORS))
