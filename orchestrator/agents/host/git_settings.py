"""Resets a checkout's Git settings before anything starts there without a sandbox.

Programs run `git status` unasked, and an owner allows it without a thought. Either would run what another agent, even
a confined one, has put into `.git`.
"""

import asyncio
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from orchestrator.settings.load import Settings

RESET = ("hooks", "config", "config.worktree", "commondir", "modules")
# Any folder can be made up as one, with settings. Codex would drop GIT_CONFIG_KEY_0, for the word "KEY".
NO_BARE_REPOSITORY = {"GIT_CONFIG_PARAMETERS": "'safe.bareRepository=explicit'"}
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


async def reset(settings: Settings) -> dict[str, str]:
    """Reset the checkout and every repository inside it. Returns the variables to start the program with."""
    if settings.checkout is None:
        return {}
    await asyncio.to_thread(_reset_all, settings.checkout)
    return NO_BARE_REPOSITORY


def _reset_all(checkout: Path) -> None:
    def on_unreadable(error: OSError) -> None:
        if os.access(error.filename, os.X_OK):  # Git could enter it, though it cannot be listed
            raise error

    for folder, inner, files in os.walk(checkout, onerror=on_unreadable):
        for name in (one for one in (*inner, *files) if one.lower() == ".git"):
            _reset(Path(folder, name))


def _reset(path: Path) -> None:
    """Reset one `.git`. No link is followed, since it could lead to a repository of the owner's."""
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
