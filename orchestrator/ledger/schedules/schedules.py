"""Keeping schedules. The next due time is a column, so downtime cannot lose it. `firing` acts on it."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.team import days, roster
from orchestrator.ledger.work import branches, tasks
from orchestrator.ledger.work.terms import Terms
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.options import split_options, yes_or_no
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When, duration_text
from orchestrator.settings.fields import http_url
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Schedule
from orchestrator.store.states import EventKind, Priority, View
from orchestrator.store.tx import Tx

MAX_SCHEDULES = 100
OPTIONS = {"missed": ("run", "skip"), "quiet": ("no", "yes")}
MAX_REMINDER = 2000
MAX_WATCH_TEXT = 25_000  # the rest of a task's text is for the difference
MAX_URL = 2000


@dataclass(frozen=True)
class Watch:
    """What is asked for about a page. None leaves it as it is."""

    url: str | None = None  # or "off"
    spend: bool | None = None


NO_WATCH = Watch()


def draft(
    tx: Tx, place: Place, when: When, new: tasks.NewTask, *, quiet: bool = False, watch: Watch = NO_WATCH
) -> Schedule:
    """Check a schedule, for `enter` to add. Its text may start with options such as `quiet=yes` and `watch=URL`."""
    agent = roster.named(tx, place.project, new.to)
    require_room(tx, place.project)
    schedule = _with_text(tx, replace(timed(tx, place, when), agent=agent.name, quiet=quiet), new.text, watch)
    return checked(tx, replace(schedule, look_at=tx.now if schedule.watch else None))


def enter(tx: Tx, schedule: Schedule) -> Schedule:
    schedule = db.schedules.add(tx, schedule)
    headline = f"{_name(schedule)} added: {schedule.spec}"
    events.record(tx, schedule, EventKind.SCHEDULE, headline, one_line(schedule.text))
    return schedule


def require_room(tx: Tx, project: str) -> None:
    if len(active(tx, project)) >= MAX_SCHEDULES:
        raise CrewlineError(f"There are {MAX_SCHEDULES} schedules and reminders already. Delete one first.")


def checked(tx: Tx, schedule: Schedule) -> Schedule:
    shortest = tx.config.schedules.min_interval
    if schedule.reminder and not 0 < len(schedule.text) <= MAX_REMINDER:
        raise CrewlineError(f"A reminder needs a text that says of what, of at most {MAX_REMINDER:,} characters.")
    if not 0 < len(schedule.text) <= tasks.MAX_TEXT:
        raise CrewlineError(f"A schedule needs a text that says what to do, of at most {tasks.MAX_TEXT:,} characters.")
    if schedule.watch and len(schedule.text) > MAX_WATCH_TEXT:
        raise CrewlineError(f"A watch's text has at most {MAX_WATCH_TEXT:,} characters.")
    if schedule.watch and len(upcoming(tx, schedule, 2)) == 1:
        raise CrewlineError('A watch looks again and again, so it needs a time that repeats, such as "every 1h".')
    if any(later - earlier < shortest for earlier, later in pairwise(upcoming(tx, schedule, 5))):
        raise CrewlineError(f"The shortest interval is {duration_text(shortest)} (schedules.min_interval).")
    return schedule


def edit(
    tx: Tx, schedule: Schedule, when: When | None, text: str | None, quiet: bool | None, watch: Watch = NO_WATCH
) -> Schedule:
    """Change what is not None. A task that it has already given stays as it is."""
    if quiet and schedule.reminder:
        raise CrewlineError("A reminder cannot be quiet. Pause it or delete it instead.")
    new = schedule if quiet is None else replace(schedule, quiet=quiet)
    new = _with_watch(new, watch) if text is None else _with_text(tx, new, text, watch)
    if new.watch != schedule.watch:
        db.pages.delete(tx, db.pages.c.schedule_id == schedule.id)
        new = replace(new, look_at=tx.now if new.watch and not schedule.paused else None, look_failures=0)
    if when and when.spec != schedule.spec:
        zone = days.zone(tx)
        new = replace(new, spec=when.spec, zone=zone.key, deadline=when.after(tx.now, zone))
    changes = {name: value for name, value in vars(checked(tx, new)).items() if value != getattr(schedule, name)}
    if schedule.paused:
        changes["deadline"] = None
    return _change(tx, schedule, "changed", **changes)


def set_digest(tx: Tx, place: Place, when: When | None) -> None:
    """Replace a project's daily digest, or with None end it. It is a schedule with no agent."""
    c = db.schedules.c
    digest = (c.project == place.project, c.agent == "", ~c.reminder, ~c.deleted)
    db.schedules.update_all(tx, *digest, deleted=True, deadline=None)
    if when:
        db.schedules.add(tx, timed(tx, place, when))


def active(tx: Tx, project: str) -> list[Schedule]:
    """The schedules and the reminders."""
    c = db.schedules.c
    return [one for one in db.schedules.all(tx, c.project == project, ~c.deleted) if one.agent or one.reminder]


def find(tx: Tx, project: str, number: str, *, deleted_too: bool = False) -> Schedule:
    c, digits = db.schedules.c, number.strip().removeprefix("#")
    is_number = digits.isascii() and digits.isdecimal() and len(digits) < 19
    found = db.schedules.first(tx, c.project == project, c.id == int(digits)) if is_number else None
    if found and (found.agent or found.reminder) and (deleted_too or not found.deleted):
        return found
    raise CrewlineError(f'There is no schedule "{one_line(number, 20)}". /schedules lists them.')


def upcoming(tx: Tx, schedule: Schedule, count: int = 3) -> list[datetime]:
    times: list[datetime] = []
    due, zone = schedule.deadline, days.zone(tx)
    while due and len(times) < count:
        times.append(due)
        due = When(schedule.spec).after(due, zone)
    return times


def pause(tx: Tx, schedule: Schedule) -> Schedule:
    return _change(tx, schedule, "paused", paused=True, deadline=None, look_at=None)


def times_paused(tx: Tx, schedule: Schedule) -> int:
    c = db.events.c
    its = (c.project == schedule.project, c.kind == EventKind.SCHEDULE)
    return db.events.count(tx, *its, c.headline == f"{_name(schedule)} paused")


def resume(tx: Tx, schedule: Schedule) -> Schedule:
    if not schedule.paused:
        return schedule
    zone = days.zone(tx)
    if (due := When(schedule.spec).after(tx.now, zone)) is None:
        raise CrewlineError("Its one time has passed. Run it now, or delete it.")
    return _change(tx, schedule, "resumed", paused=False, failures=0, deadline=due, zone=zone.key)


def delete(tx: Tx, schedule: Schedule) -> Schedule:
    return _change(tx, schedule, "deleted", deleted=True, deadline=None, look_at=None)


def bring_back(tx: Tx, schedule: Schedule, when: When | None = None) -> Schedule:
    """Undo a deletion. One whose only time has passed needs a new `when`."""
    if not schedule.deleted:
        return schedule
    require_room(tx, schedule.project)
    zone = days.zone(tx)
    if (due := (when or When(schedule.spec)).after(tx.now, zone)) is None and not schedule.paused:
        raise CrewlineError("Its one time has passed. Give it a new time.")
    return _change(tx, schedule, "is back", deleted=False, deadline=None if schedule.paused else due, zone=zone.key)


def follow_zone(tx: Tx) -> None:
    """Work out the due times anew after a change of time zone, since a time of day then means another moment."""
    c, zone = db.schedules.c, days.zone(tx)
    for schedule in db.schedules.all(tx, c.deadline > tx.now, c.zone != zone.key):
        when = When(schedule.spec)
        due = schedule.deadline if when.interval else when.after(tx.now, zone)
        outbox.redraw(tx, View.SCHEDULE, db.schedules.update(tx, schedule, zone=zone.key, deadline=due))


def orphans(tx: Tx, project: str) -> dict[str, list[Schedule]]:
    """The schedules whose agent is gone, or will be at the next start, by the agent's name."""
    found: dict[str, list[Schedule]] = {}
    configured = roster.configured(tx, project)
    for schedule in active(tx, project):
        agent = roster.find(tx, project, schedule.agent)
        if schedule.agent and schedule.agent not in configured and (agent is None or agent.configured):
            found.setdefault(schedule.agent, []).append(schedule)
    return found


def orphans_text(agent: str, orphaned: list[Schedule]) -> str:
    numbers = ", ".join(str(schedule.id) for schedule in orphaned)
    which = f"schedule {numbers}" if len(orphaned) == 1 else f"schedules {numbers}"
    return (
        f"{agent} is no longer on the team, so {which} cannot run. Add [agents.{agent}] to crewline.toml and restart, "
        "or delete what is not needed under /schedules. Once that file lists agents, they are the whole team."
    )


def report_orphans(tx: Tx, project: str) -> None:
    """Tell the owner, once and before any falls due, of the schedules that have lost their agent."""
    for agent, orphaned in orphans(tx, project).items():
        if running := [schedule for schedule in orphaned if not schedule.paused]:
            headline, once = f"⚠️ {agent} is gone, but has scheduled work", f"orphans:{running[-1].id}"
            detail = orphans_text(agent, running)
            events.record(tx, running[0], EventKind.SKIPPED, headline, detail, tell=Priority.ANSWER, once=once)


def timed(tx: Tx, place: Place, when: When) -> Schedule:
    zone = days.zone(tx)
    due = when.after(tx.now, zone)
    return Schedule(project=place.project, place_id=place.id, spec=when.spec, zone=zone.key, deadline=due)


def _with_text(tx: Tx, schedule: Schedule, text: str, watch: Watch) -> Schedule:
    if schedule.reminder:
        return _with_watch(replace(schedule, text=text.strip()), watch)
    options, text = split_options(text, (*OPTIONS, "watch", "spend", "repo"))
    if repo := options.pop("repo", None):
        schedule = replace(
            schedule, repo=None if repo.lower() == "none" else branches.known(tx, schedule.project, repo)
        )
    spend = yes_or_no("spend", options.pop("spend")) if "spend" in options else watch.spend
    schedule = _with_watch(schedule, Watch(options.pop("watch", watch.url), spend))
    if not schedule.watch and re.search(r"(?i)(?<!\S)watch ?= ?\S?https?://", text):
        raise CrewlineError("Put watch=URL before the text, and after the agent's name, with no space in it.")
    for name, value in options.items():
        if value.lower() not in OPTIONS[name]:
            raise CrewlineError(f'{name} is "{one_line(value, 20)}", but it must be {" or ".join(OPTIONS[name])}.')
    new = tasks.NewTask.read(text)
    if new.terms != Terms():
        raise CrewlineError("A schedule takes no priority, start, due or hold. Set those on a task that it has given.")
    if new != tasks.NewTask(text):
        raise CrewlineError(
            "A schedule takes no after, reviewer or check. To have its results checked, "
            f"set reviewer or check under agents.{schedule.agent} in crewline.toml."
        )
    skips = options["missed"].lower() == "skip" if "missed" in options else schedule.skips_missed
    quiet = options["quiet"].lower() == "yes" if "quiet" in options else schedule.quiet
    return replace(schedule, text=text, skips_missed=skips, quiet=quiet)


def _with_watch(schedule: Schedule, watch: Watch) -> Schedule:
    """Apply a change of page or of leave to spend. That leave was given for one page, and does not pass to another."""
    url = _page(watch.url.strip()) if watch.url else schedule.watch
    spend = schedule.spend and url == schedule.watch if watch.spend is None else watch.spend
    if url and schedule.reminder:
        raise CrewlineError("A reminder cannot watch a page. Add a schedule for that.")
    if spend and not url:
        raise CrewlineError("spend is only for a schedule with watch=URL. Any other spends within the tiers already.")
    return replace(schedule, watch=url, spend=spend)


def _page(written: str) -> str:
    if written.lower() in ("off", "no", "none"):
        return ""
    url = written.strip("<>`").rstrip(",")
    url = url if "://" in url or "." not in url else f"https://{url}"
    try:
        if len(url) > MAX_URL or "@" in http_url(url).split("/")[2] or one_line(url, MAX_URL) != url:
            raise ValueError(f"must have no password or hidden character, and at most {MAX_URL:,} characters")
    except ValueError as error:
        raise CrewlineError(f'watch is "{one_line(written.rpartition("@")[2], 60)}", but it {error}.') from None
    return url


def _name(schedule: Schedule) -> str:
    return f"{'Reminder' if schedule.reminder else 'Schedule'} {schedule.id}"


def _change(tx: Tx, schedule: Schedule, verb: str, **changes: object) -> Schedule:
    events.record(tx, schedule, EventKind.SCHEDULE, f"{_name(schedule)} {verb}")
    outbox.redraw(tx, View.SCHEDULE, schedule)
    return db.schedules.update(tx, schedule, **changes)
