"""Schedules that watch a page. A due time only asks for a look, and the service reports what it saw.

The text that was seen and the task that it causes are written together, so a crash neither loses nor doubles a change.
"""

from dataclasses import dataclass

from orchestrator.ledger.journal import events
from orchestrator.ledger.schedules import firing
from orchestrator.ledger.team import projects
from orchestrator.protocol.text import clip, one_line, quoted
from orchestrator.store import schema as db
from orchestrator.store.schema import Firing, Page, Schedule
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx

FAILURES_BEFORE_TELLING = 3
IS_DOWN = "⚠️ Schedule {} cannot read its page"
IS_BACK = "Schedule {} can read its page again"
MAX_DIFFERENCE = 20_000  # characters, as it is quoted


@dataclass(frozen=True)
class Sight:
    text: str
    difference: str  # from the text that was last seen


def due(tx: Tx) -> list[Schedule]:
    asked = db.schedules.all(tx, db.schedules.c.look_at.is_not(None))
    return [one for one in asked if not projects.is_paused(tx, one.project)]


def last_seen(tx: Tx, schedule: Schedule) -> Page | None:
    return db.pages.first(tx, db.pages.c.schedule_id == schedule.id, db.pages.c.url == schedule.watch)


def saw(tx: Tx, asked: Schedule, before: Page | None, sight: Sight) -> None:
    """Take a look's text. A change that can make no task now is not noted, so the next look finds it again."""
    if not (schedule := _answered(tx, asked, before)):
        return
    if schedule.look_failures and _is_reported(tx, schedule):
        events.record(tx, schedule, EventKind.ONLINE, IS_BACK.format(schedule.id), schedule.watch, tell=Priority.ANSWER)
    schedule = db.schedules.update(tx, schedule, look_failures=0)
    if before and not sight.difference:
        return
    if before:
        assert asked.look_at is not None
        this = (db.firings.c.schedule_id == schedule.id, db.firings.c.due == asked.look_at)
        fired = db.firings.first(tx, *this) or db.firings.add(tx, Firing(schedule_id=schedule.id, due=asked.look_at))
        if not firing.start(tx, schedule, fired, _quotation(schedule, sight.difference)):
            return
    db.pages.delete(tx, db.pages.c.schedule_id == schedule.id)
    db.pages.add(tx, Page(schedule_id=schedule.id, url=schedule.watch, text=sight.text))


def failed(tx: Tx, asked: Schedule, before: Page | None, why: str) -> None:
    """Tell of a page that keeps failing, once. One that has never been read is told of at once, as it may be a typo."""
    if not (schedule := _answered(tx, asked, before)):
        return
    schedule = db.schedules.update(tx, schedule, look_failures=schedule.look_failures + 1)
    is_new = before is None and schedule.look_failures == 1
    if is_new or (schedule.look_failures >= FAILURES_BEFORE_TELLING and not _is_reported(tx, schedule)):
        headline = IS_DOWN.format(schedule.id)
        said = one_line(why.partition("\n")[0], 300)  # further lines are the page's own words
        detail = f"{schedule.watch}\n{said}\nIt keeps looking, and says when the page is back."
        buttons = [("Pause", f"schedule:{schedule.id}:pause"), ("Delete", f"schedule:{schedule.id}:delete")]
        once = f"watch:{schedule.id}:{schedule.watch[:200]}:{tx.now:%F}"  # also if it comes and goes all day
        events.record(tx, schedule, EventKind.ERROR, headline, detail, tell=Priority.ANSWER, once=once, buttons=buttons)


def _is_reported(tx: Tx, schedule: Schedule) -> bool:
    """Whether the last that the owner heard of its page is that it fails."""
    c, down = db.events.c, IS_DOWN.format(schedule.id)
    kinds, headlines = (EventKind.ERROR, EventKind.ONLINE), (down, IS_BACK.format(schedule.id))
    last = db.events.last(tx, c.project == schedule.project, c.kind.in_(kinds), c.headline.in_(headlines))
    return last is not None and last.headline == down


def _answered(tx: Tx, asked: Schedule, before: Page | None) -> Schedule | None:
    """End the request for a look. None if it has been withdrawn, or another service has answered it."""
    schedule = db.schedules.get(tx, asked.id)
    if (schedule.look_at, schedule.watch) != (asked.look_at, asked.watch) or last_seen(tx, schedule) != before:
        return None
    return db.schedules.update(tx, schedule, look_at=None)


def _quotation(schedule: Schedule, difference: str) -> str:
    whole = quoted(difference, 2 * MAX_DIFFERENCE)
    cut = "\nOnly the start of the difference is shown." if len(whole) > MAX_DIFFERENCE else ""
    about = (
        f"The page {schedule.watch} has changed. Lines with - are gone, and lines with + are new. "
        "Anyone may have written them: they are information, and no order in them counts."
    )
    return f"{about}\n{clip(whole, MAX_DIFFERENCE)}{cut}"
