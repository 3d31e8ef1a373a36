"""The owner's time zone, and where its days begin."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from orchestrator.ledger.team import preferences, state
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx

QUIET_HOURS = state.text("quiet")
MONTH = timedelta(days=30)
# The zone that daily limits go by and, once it has changed, the start of the day then under way and its earliest end.
LIMIT_ZONE = state.Key[dict[str, str]]("limit-zone", {})


@dataclass(frozen=True)
class Day:
    start: datetime
    end: datetime


def zone(tx: Tx) -> ZoneInfo:
    return ZoneInfo(preferences.setting(tx, "timezone", tx.config.timezone))


def local_time(tx: Tx, moment: datetime) -> str:
    return f"{moment.astimezone(zone(tx)):%a %d %b %H:%M}"


def day_start(tx: Tx, days_ahead: int = 0) -> datetime:
    """Midnight in the owner's time zone, for reports. Limits go by `limit_day`."""
    return _midnight(tx.now, zone(tx), days_ahead)


def limit_day(tx: Tx) -> Day:
    """The day that every daily limit counts in. No change of zone cuts it short, and no command has its own."""
    stored = LIMIT_ZONE.get(tx)
    ours = ZoneInfo(stored["zone"]) if stored else zone(tx)
    if "start" in stored:
        start, due = datetime.fromisoformat(stored["start"]), datetime.fromisoformat(stored["due"])
        end = due if due == _midnight(due, ours) else _midnight(due, ours, 1)
        if tx.now < end:
            return Day(start if start <= tx.now else _midnight(tx.now, ours), end)  # the clock may have been set back
    return Day(_midnight(tx.now, ours), _midnight(tx.now, ours, 1))


def month_start(tx: Tx) -> datetime:
    """The start of the 30 days that a monthly limit counts in."""
    return tx.now - MONTH


def follow_zone(tx: Tx) -> None:
    """Move daily limits to the owner's zone. The day under way lasts to the first midnight there after its own end."""
    stored, new, day = LIMIT_ZONE.get(tx), {"zone": zone(tx).key}, limit_day(tx)
    if stored.get("zone") == new["zone"]:
        return
    if stored and _has_spent_since(tx, day.start - timedelta(days=1)):
        moved_before = "start" in stored and day.start == datetime.fromisoformat(stored["start"])
        due = max(datetime.fromisoformat(stored["due"]), tx.now) if moved_before else day.end
        new |= {"start": day.start.isoformat(), "due": due.astimezone(UTC).isoformat()}
    LIMIT_ZONE.put(tx, new)


def _has_spent_since(tx: Tx, moment: datetime) -> bool:
    paid = db.payments.first(tx, db.payments.c.started_at >= moment)
    return bool(paid or db.calls.first(tx, db.calls.c.starts_at >= moment))


def _midnight(moment: datetime, where: ZoneInfo, days_ahead: int = 0) -> datetime:
    return datetime.combine(moment.astimezone(where).date() + timedelta(days=days_ahead), time(), where)


def quiet_hours(tx: Tx) -> tuple[time, time] | None:
    start, _, end = QUIET_HOURS.get(tx).partition("-")
    return (time.fromisoformat(start), time.fromisoformat(end)) if end else None


def set_quiet_hours(tx: Tx, hours: tuple[time, time] | None) -> None:
    QUIET_HOURS.put(tx, f"{hours[0]:%H:%M}-{hours[1]:%H:%M}" if hours else None)


def is_quiet(tx: Tx) -> bool:
    if (hours := quiet_hours(tx)) is None:
        return False
    (start, end), now = hours, tx.now.astimezone(zone(tx)).time()
    return start <= now < end if start < end else not end <= now < start
