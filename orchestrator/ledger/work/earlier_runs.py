"""What a schedule's task is told of the runs before it, so that it can report only what has changed."""

from orchestrator.ledger.team import days
from orchestrator.protocol.text import fold, quoted
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import TaskState
from orchestrator.store.tx import Tx

RESULT_LENGTH = 20_000
PAGE = 200


def last_report(tx: Tx, task: Task) -> str:
    """The schedule's last result that said something, quoted. Empty if there is none."""
    c, before = db.tasks.c, task.id
    while task.schedule_id:
        page = db.tasks.latest(tx, PAGE, c.schedule_id == task.schedule_id, c.id < before, c.state == TaskState.DONE)
        for earlier in reversed(page):
            if earlier.result and earlier.closed_at and not is_no_news(earlier.result):
                when, report = days.local_time(tx, earlier.closed_at), quoted(earlier.result, RESULT_LENGTH)
                return f"This task repeats. To compare with, its last report, of {when}:\n{report}"
        if len(page) < PAGE:
            break
        before = page[0].id
    return ""


def is_no_news(result: str) -> bool:
    """Only the very words count, not "Nothing to report, except…"."""
    return fold(result) == "nothingtoreport"
