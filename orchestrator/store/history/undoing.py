"""Puts files back as they were. Whatever is in the way is moved aside first, so a crash at any point loses nothing."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import workspace
from orchestrator.store.history.index import MAX_FILE_BYTES, Difference, Index, Version, is_direct

CHANGED_SINCE = "it has changed since"
NOT_KEPT = f"its earlier version was not kept (a link, over {MAX_FILE_BYTES // 10**6} MB, or no room)"


def undo(index: Index, root: Path, changes: Sequence[Difference], aside: str) -> dict[str, str]:
    """Undo each change whose file is still as it left it, by the index's last look. Returns why the others were left.

    Called again after a crash, it goes on from where it was.
    """
    left = {}
    holders = {one.new.wherever(): one for one in changes if one.new.digest}
    for change in sorted(changes, key=lambda one: _turn(index, one, holders)):
        holder = holders.get(change.old.wherever())
        try:
            _undo(index, root, change, f"{aside}/{change.path}", f"{aside}/{holder.path}" if holder else None)
        except CrewlineError as error:
            left[change.path] = str(error)
    return left


def _turn(index: Index, change: Difference | None, holders: dict[Version, Difference]) -> int:
    """New files go first, as one may lie where an old one belongs. A moved file waits for the path that it went to."""
    passed = set()
    while change and change.old.digest and change.path not in passed:
        passed.add(change.path)
        change = None if index.has(change.old) else holders.get(change.old.wherever())
    return len(passed)


def _undo(index: Index, root: Path, change: Difference, aside: str, moved_to: str | None) -> None:
    """If the task only moved the old file, that is at `moved_to` by now, and serves where no version was kept."""
    path, now = change.path, index.version(change.path)
    if now.wherever() == change.old.wherever():
        return
    is_half_done = not now.digest and os.path.lexists(root / aside)
    if not (now == change.new or is_half_done) or not is_direct(root, path):
        raise CrewlineError(CHANGED_SINCE)
    content = index.content(change.old) if change.old.digest else None
    if change.old.digest and content is None and not (moved_to and os.path.lexists(root / moved_to)):
        raise CrewlineError(NOT_KEPT)
    if now.digest:
        workspace.move(root, path, aside)
    if not change.old.digest:
        return
    workspace.delete_empty_folders(root, path)
    try:
        if content is not None:
            is_back = workspace.write_bytes(root, path, content, replace=False, mode=stat.S_IMODE(change.old.mode))
        elif is_back := not os.path.lexists(root / path):
            workspace.move(root, str(moved_to), path)
    except CrewlineError:  # such as a full disk. The report will say that the file was left, so it must be there
        if change.new.digest and os.path.lexists(root / aside) and not os.path.lexists(root / path):
            workspace.move(root, aside, path)
        raise
    if not is_back:
        raise CrewlineError(CHANGED_SINCE)
