"""Which files of the plain workspace a task has changed, and which of those changes are surely its own.

A change that was seen while several tasks' steps ran gets a row for each of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from sqlalchemy import select

from orchestrator.store import schema as db
from orchestrator.store.history.index import Difference, Version
from orchestrator.store.schema import FileChange, Task
from orchestrator.store.states import RunState
from orchestrator.store.tx import Tx

KEPT_FOR = timedelta(days=30)  # after a task has closed


class Standing(StrEnum):
    OWN = "own"
    UNSURE = "unsure"  # another step ran at the same time, or Crewline was killed during this one
    MIXED = "mixed"  # somebody else changed the file between two of this task's changes
    UNDONE = "undone"


@dataclass(frozen=True)
class Seen:
    difference: Difference
    tasks: frozenset[int | None]  # one of which made it; None stands for anybody else


@dataclass(frozen=True)
class Changed:
    """All that a task and its subtasks did to one file."""

    parts: list[Difference]  # more than one if others changed it in between
    standing: Standing
    rows: list[FileChange]

    @property
    def whole(self) -> Difference:
        return self.parts[0]._replace(new=self.parts[-1].new)


def record(tx: Tx, project: str, seen: Sequence[Seen]) -> None:
    unseen = _has_unseen_writers(tx, project)
    lineages = {task: _lineage(tx, task) for task in {task for one in seen for task in one.tasks}}
    for one in seen:
        first, *others = lines = [lineages[task] for task in one.tasks]
        above_all = next((task for task in first if all(task in line for line in others)), None)
        _add(tx, project, one.difference, [line[0] for line in lines if line], None if unseen else above_all)


def _add(tx: Tx, project: str, change: Difference, tasks: list[int], sure_of: int | None) -> None:
    """Store a change for each task that may have made it. One task's successive changes to a file share a row."""
    (path, old, new), c = change, db.file_changes.c
    last = db.file_changes.last(tx, c.project == project, c.path == path)
    if last and not last.undone and last.task_id in tasks:
        if _difference(last) == change:  # it is seen again, after a crash
            return
        if tasks == [sure_of] == [last.sure_of] and _difference(last).new == old:
            db.file_changes.update(tx, last, new_digest=new.digest, new_mode=new.mode)
            return
    for task in tasks:
        row = FileChange(
            project=project,
            task_id=task,
            sure_of=sure_of,
            path=path,
            old_digest=old.digest,
            old_mode=old.mode,
            new_digest=new.digest,
            new_mode=new.mode,
        )
        db.file_changes.add(tx, row)


def _lineage(tx: Tx, task_id: int | None) -> list[int]:
    """A task and those above it. After a restore, the disk may know of one that the ledger does not."""
    task = db.tasks.first(tx, db.tasks.c.id == task_id) if task_id else None
    return [task.id, *_lineage(tx, task.parent_id)] if task else []


def _has_unseen_writers(tx: Tx, project: str) -> bool:
    """Whether other workers may be writing too. Machines that share one folder do not know of each other's steps."""
    running = db.runs.all(tx, db.runs.c.state == RunState.RUNNING, db.runs.c.project == project)
    return not tx.config.workspace.sync and len({run.worker for run in running}) > 1


def family(tx: Tx, task: Task) -> list[Task]:
    """A task and all below it."""
    return [task, *(one for child in db.tasks.all(tx, db.tasks.c.parent_id == task.id) for one in family(tx, child))]


def of(tx: Tx, task: Task) -> list[Changed]:
    """What a task and its subtasks changed, in the order of paths. A file that ended as it began is left out."""
    ids, by_path = {one.id for one in family(tx, task)}, defaultdict[str, list[FileChange]](list)
    for row in db.file_changes.all(tx, db.file_changes.c.task_id.in_(ids)):
        by_path[row.path].append(row)
    found = (_changed(rows, ids) for _, rows in sorted(by_path.items()))
    return [one for one in found if any(part.old != part.new for part in one.parts)]


def _changed(rows: list[FileChange], ids: set[int]) -> Changed:
    in_force = [row for row in rows if not row.undone]
    parts, previous = list[Difference](), None
    for step in map(_difference, in_force or rows):
        if step == previous:  # the row of another subtask, for the same change
            continue
        if parts and step.old == parts[-1].new:
            parts[-1] = parts[-1]._replace(new=step.new)
        else:
            parts.append(step)
        previous = step
    if not in_force:
        return Changed(parts, Standing.UNDONE, rows)
    if any(row.sure_of not in ids for row in in_force):
        return Changed(parts, Standing.UNSURE, in_force)
    return Changed(parts, Standing.MIXED if len(parts) > 1 else Standing.OWN, in_force)


def _difference(row: FileChange) -> Difference:
    return Difference(row.path, Version(row.old_digest, row.old_mode), Version(row.new_digest, row.new_mode))


def changed_later_by(tx: Tx, changed: Sequence[Changed]) -> dict[str, Task]:
    """The latest task that has changed each of these files since, unless that has been undone."""
    if not (lasts := {one.whole.path: one.rows[-1] for one in changed}):
        return {}
    c, oldest = db.file_changes.c, min(lasts.values(), key=lambda row: row.id)
    return {
        row.path: db.tasks.get(tx, row.task_id)
        for row in db.file_changes.all(tx, c.id > oldest.id, c.project == oldest.project, ~c.undone)
        if row.path in lasts and row.id > lasts[row.path].id and _difference(row).old != _difference(row).new
    }


def mark_undone(tx: Tx, changed: Changed) -> None:
    for row in changed.rows:
        db.file_changes.update(tx, row, undone=True)


def expire(tx: Tx, project: str) -> set[str]:
    """Forget the changes of tasks that closed long ago. Returns the digests of the versions that are still needed."""
    c, t, long_ago = db.file_changes.c, db.tasks.c, tx.now - KEPT_FOR
    lately = select(t.id).where(t.closed_at.is_(None) | (t.closed_at >= long_ago))
    recent = select(t.id).where(t.id.in_(lately) | t.root_id.in_(lately))
    db.file_changes.delete(tx, c.project == project, c.created_at < long_ago, c.task_id.not_in(recent))
    rows = tx.execute(select(c.old_digest, c.new_digest).where(c.project == project))
    return {digest for row in rows for digest in row}
