"""Taking back what a task changed in the plain workspace. The wish waits here until a service has carried it out."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.ledger.journal import events, file_changes, outbox
from orchestrator.ledger.journal.file_changes import Changed, Standing
from orchestrator.ledger.owner import task_views
from orchestrator.ledger.owner.changes import Arguments, Do, Wording, tells
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.history.index import UNDONE
from orchestrator.store.schema import Undo
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

MOST_LISTED = 20
DOUBTS = {
    Standing.UNSURE: "it may be somebody else's change",
    Standing.MIXED: "somebody else changed it in between",
}


@dataclass(frozen=True)
class Plan:
    undo: Undo
    project: str
    aside: str  # the folder of the workspace that gets whatever is replaced
    changes: list[Changed]
    left: dict[str, str]  # why each of the other files is not touched


@operation(Effect.STEER, "/tasks/undo")
def undo_task(tx: Tx, asker: Asker, name: str) -> str:
    """Put back the workspace files that a closed task and its subtasks changed. A file that anybody else has changed,
    or may have, is left and listed. Whatever is replaced is kept."""
    task = tasks.find(tx, asker.project, name)
    if busy := next((one for one in file_changes.family(tx, task) if one.is_open), None):
        raise CrewlineError(f"{busy.name} is still open. Stop it first, or wait for its result.")
    if db.undos.first(tx, db.undos.c.task_id == task.id, ~db.undos.c.done):
        return f"The changes of {task.name} are being taken back already."
    standings = {one.standing for one in file_changes.of(tx, task)}
    if Standing.OWN not in standings:
        what = "Its changes are undone already" if Standing.UNDONE in standings else "No change is known to be its own"
        raise CrewlineError(f"There is nothing to undo for {task.name}. {what}.")
    db.undos.add(tx, Undo(task_id=task.id, place_id=asker.place(tx).id, asker=asker.name))
    return f"Taking back the changes of {task.name}."


@tells(undo_task)
def _undo(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    task = tasks.find(tx, asker.project, given["name"])
    do()
    what, files = f"the file changes of {task.name}", clip(summary(file_changes.of(tx, task)), 1500)
    return Wording(f"Take back {what}", f"Asked to take back {what}", text=files, pinned={"name": f"#{task.id}"})


def summary(changed: list[Changed]) -> str:
    return "\n".join(task_views.file_view(one).line for one in changed)


def next_plan(tx: Tx) -> Plan | None:
    if (undo := db.undos.first(tx, ~db.undos.c.done)) is None:
        return None
    task, changes, left = db.tasks.get(tx, undo.task_id), [], {}
    later = file_changes.changed_later_by(tx, found := file_changes.of(tx, task))
    for one in found:
        if one.standing in DOUBTS:
            left[one.whole.path] = DOUBTS[one.standing]
        elif one.standing is Standing.OWN and one.whole.path in later:
            left[one.whole.path] = f"{later[one.whole.path].name} has changed it since"
        elif one.standing is Standing.OWN:
            changes.append(one)
    return Plan(undo, task.project, f"{UNDONE}/{undo.created_at:%Y%m%d-%H%M%S}-{task.id}-{undo.id}", changes, left)


def finish(tx: Tx, plan: Plan, left: Mapping[str, str]) -> None:
    """Report an undo, once. `left` has the files of the plan that could not be put back."""
    if (undo := db.undos.get(tx, plan.undo.id)).done:
        return
    db.undos.update(tx, undo, done=True)
    task, undone = db.tasks.get(tx, undo.task_id), [one for one in plan.changes if one.whole.path not in left]
    for one in undone:
        file_changes.mark_undone(tx, one)
    lines = [
        *_listed("Put back", [one.whole.path for one in undone if one.whole.old.digest]),
        *_listed("Removed", [one.whole.path for one in undone if not one.whole.old.digest]),
        *_listed("Left as it is", [f"{one_line(path, 100)}: {why}" for path, why in {**plan.left, **left}.items()]),
    ]
    if any(one.whole.new.digest for one in undone):
        lines.append(f"What was replaced or removed is kept. See: /files {plan.aside}")
    headline = f"↩️ Undo of {task.name}" if undone else f"↩️ Nothing of {task.name} was undone"
    events.record(tx, task, EventKind.CHANGED, f"{headline}, for {undo.asker}", "\n".join(lines))
    outbox.note(tx, db.places.get(tx, undo.place_id), title=headline, text="\n".join(lines), task_id=task.id)


def _listed(title: str, entries: list[str]) -> list[str]:
    if not entries:
        return []
    more = [f"… and {len(entries) - MOST_LISTED:,} more"] if len(entries) > MOST_LISTED else []
    return [f"{title}:", *(f"• {one_line(entry, 250)}" for entry in entries[:MOST_LISTED]), *more]
