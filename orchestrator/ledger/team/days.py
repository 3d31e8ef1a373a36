"""The owner's time zone, and where its days begin."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from orchestrator.ledger.team import preferences, state
from orchestrator.store.tx import Tx

QUIET_HOURS = state.text("quiet")


def zone(tx: Tx) -> ZoneInfo:
    return ZoneInfo(preferences.setting(tx, "timezone", tx.config.timezone))


def local_time(tx: Tx, moment: datetime) -> str:
    return f"{moment.astimezone(zone(tx)):%a %d %b %H:%M}"


def day_start(tx: Tx, days_ahead: int = 0) -> datetime:
    """Midnight in the owner's time zone."""
    ours = zone(tx)
    return datetime.combine(tx.now.astimezone(ours).date() + timedelta(days=days_ahead), time(), ours)


def quiet_hours(tx: Tx) -> tuple[time, time] | None:
    start, _, end = QUIET_HOURS.get(tx).partition("-")
    return (time.fromisoformat(start), time.fromisoformat(end)) if end else None


def set_quiet_hours(tx: Tx, hours: tuple[time, time] | None) -> None:
    QUIET_HOURS.put(tx, hours and f"{hours[0]:%H:%M}-{hours[1]:%H:%M}")


def is_quiet(tx: Tx) -> bool:
    if (hours := quiet_hours(tx)) is None:
        return False
    (start, end), now = hours, tx.now.astimezone(zone(tx)).time()
    return start <= now < end if start < end else not end <= now < start
