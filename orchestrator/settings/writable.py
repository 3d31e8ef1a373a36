"""The folders in which agents write, and whether a path depends on one of them."""

import os
from pathlib import Path

MAX_LINKS = 40


class Writable:
    """Those of one home, and any `others`. Each may be a link, also a single project's workspace."""

    def __init__(self, home: Path, *others: Path) -> None:
        named = [home / name for name in ("workspace", "workspaces", "checkouts", "programs")]
        self._folders = [Path(os.path.realpath(one)).parts for one in (*named, *home.glob("workspaces/*"), *others)]

    def entered_by(self, path: Path, links: int = 0) -> Path | None:
        """Where an absolute path enters one. Passing through counts, as an agent could turn that step into a link."""
        at = Path("/")  # and not the path's own anchor, which may be "//"
        for depth, part in enumerate(path.parts[1:], 2):
            at = at.parent if part == ".." else at / part
            if any(at.parts[: len(folder)] == folder for folder in self._folders):
                return at.joinpath(*path.parts[depth:])
            if links < MAX_LINKS and os.path.islink(at):  # noqa: PTH114 - a word may be too long for a path
                return self.entered_by(at.parent.joinpath(at.readlink(), *path.parts[depth:]), links + 1)
        return None
