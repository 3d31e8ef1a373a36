"""Resets a checkout's Git settings before anything starts there without a sandbox.

Programs run `git status` unasked, and an owner allows it without a thought. Either would run what another agent, even
a confined one, has put into `.git`.
"""

import os
import shutil
import stat
from contextlib import suppress

from orchestrator.settings.load import Settings

RESET = ("hooks", "config", "config.worktree", "commondir", "modules")
PLAIN = b"""\
[core]
\trepositoryformatversion = 0
\tbare = false
[diff]
\tignoreSubmodules = all
[user]
\tname = Crewline
\temail = crewline@localhost
"""


def reset(settings: Settings) -> None:
    """No link is followed, since it could lead to a repository of the owner's."""
    if settings.checkout is None or not os.path.lexists(path := settings.checkout / ".git"):
        return
    if not stat.S_ISDIR(path.lstat().st_mode):  # it would send Git to another folder for its settings
        path.unlink()
        return
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for name in RESET:
            with suppress(FileNotFoundError):
                is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
                (shutil.rmtree if is_folder else os.unlink)(name, dir_fd=folder)
        with os.fdopen(os.open("config", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
            file.write(PLAIN)
    finally:
        os.close(folder)
