"""Durations, and schedules as people write them."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

MAX_DURATION = timedelta(days=3650)  # keeps every deadline far from the end of the calendar
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
SHORTHANDS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
EXAMPLES = '"every weekday at 9am", "every 15m", "tomorrow 18:30", "in 10m" or cron such as "0 9 * * 1-5"'

UNIT = r"(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])"
PART = rf"(\d{{1,12}}(?:\.\d{{1,6}})?) *+({UNIT})"
DURATION = rf"{PART}(?:,? *+(?:and ++)?{PART}){{0,5}}"
WEEKDAY = r"(?:(?:sun|mon|tues|wednes|thurs|fri|satur)days?|sun|mon|tues?|wed|thu|thurs?|fri|sat)\b"
DAYS = rf"(?:day|weekdays?|weekends?|{WEEKDAY}(?:(?: *+, *+(?:and ++)?| ++and ++| *+- *+| ++to ++){WEEKDAY}){{0,6}})"
DATE = r"\d{4}-\d\d-\d\d"
DAY = rf"(?:(?:every|each) ++(?P<days>{DAYS})|(?P<plural>daily|weekdays|weekends)|(?P<day>today|tomorrow|{DATE}))"
CLOCK = r"(?P<clock>noon|midnight|(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?::00)?)?+(?: *+(?P<half>[ap])\.?m\b\.?)?+)"
END = r"(?:[,:]?\s++|\.?$)"

QUOTED = re.compile(rf"""["“„'‘`]([^"“”'‘’`]*+)["“”'‘’`]{END}""")
CRON = re.compile(r"((?:[\d*][\d*/,-]{0,200} ++){2}\S{1,200} ++\S{1,200} ++\S{1,200})(?:\s++|$)")
SHORTHAND = re.compile(rf"@({'|'.join(SHORTHANDS)}){END}")
RELATIVE = re.compile(rf"(?:(?P<word>every|in) ++(?P<span>{DURATION}|(?:an? ++)?(?:second|minute|hour))|hourly){END}")
STAMP = re.compile(rf"({DATE}[t ]\d\d:\d\d(?::\d\d(?:\.\d{{1,6}})?)?(?:z|[+-]\d\d:\d\d)){END}")
DAY_THEN_CLOCK = re.compile(rf"(?:(?:on|at) ++)?{DAY}(?:,? ++(?:at ++)?|t){CLOCK}{END}")
CLOCK_THEN_DAY = re.compile(rf"(?:at ++)?{CLOCK} ++(?:on ++)?{DAY}{END}")
# More of the schedule, in a form that is not understood. Passing it on as the task would run that at the wrong times.
LEFT_OVER = re.compile(
    rf"(?:at|and|from|until|between|starting) ++(?:at ++)?(?:\d|noon)|(?:on|except) ++(?:on ++)?{DAYS}\b|weekdays\b"
    r"|(?:[*?]|\d-\d|utc|gmt|ces?t|[ecmp][sd]t|\d\d?(?::\d\d|[ap]m))(?!\S)"
)
HINTS = (
    (r"(?:on |at )?\d\d?[/.]\d\d?[/.]\d", "could have the day or the month first: write the date as YYYY-MM-DD"),
    (r"every (?:\d+ )?(?:month|year)|monthly|yearly", 'needs a day and a time: use cron, such as "0 9 1 * *"'),
    (r"every week\b|weekly", 'needs a day and a time, such as "every monday at 9am"'),
    (rf"(?:on |at )?{DAY}", 'needs a time of day: add one such as "at 9am" or "at 18:30"'),
    (rf"(?:on |next )?{WEEKDAY}", 'could mean once or weekly: give a date as YYYY-MM-DD, or start with "every"'),
    (r"(?:every|in) \d+(?: |$)", 'needs a unit: s, m, h, d or w, as in "every 15m"'),
    (r"[\d*][\d*/,-]* [\d*]", "is not cron, which has five fields: minute, hour, day of month, month and weekday"),
    (rf"(?:at )?{CLOCK}(?: |$)", 'needs a day and a clear time, such as "today 9am" or "every day at 21:00"'),
)
# One character for one, so that positions in the result are positions in what was typed.
PLAIN = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ–—−\t\xa0\u202f", "abcdefghijklmnopqrstuvwxyz---   ")


@dataclass(frozen=True)
class When:
    """A schedule. Its `spec` is five cron fields, "every " and a duration, or one ISO time in UTC."""

    spec: str

    @property
    def interval(self) -> timedelta | None:
        return parse_duration(self.spec.removeprefix("every ")) if self.spec.startswith("every ") else None

    def after(self, moment: datetime, zone: ZoneInfo) -> datetime | None:
        """The first time strictly after `moment`, in UTC, or None if there are no more."""
        moment = moment.astimezone(UTC)
        if interval := self.interval:
            return moment + interval
        times = CronSim(self.spec, moment.astimezone(zone)) if " " in self.spec else [datetime.fromisoformat(self.spec)]
        # In autumn's repeated hour, the next time by the clock may be over already.
        return next((due for local in times if (due := local.astimezone(UTC)) > moment), None)

    def describe(self, zone: ZoneInfo) -> str:
        if self.interval:
            return self.spec
        if " " in self.spec:
            words = CronSim(self.spec, datetime.min.replace(tzinfo=UTC)).explain()
            return f"{words[0].lower()}{words[1:]} ({zone})"
        local = datetime.fromisoformat(self.spec).astimezone(zone)
        return f"once, on {local:%a} {local.day} {local:%b %Y at %H:%M} ({zone})"


def parse_duration(text: str) -> timedelta:
    plain = text.translate(PLAIN).strip()
    if not re.fullmatch(DURATION, plain):
        raise _refusal(text, 'is not a duration: write a number and a unit, such as "30s", "10m" or "1h30m"')
    parts = re.findall(PART, plain)
    seconds = sum(float(count) * SECONDS["ms" if unit.startswith(("ms", "mil")) else unit[0]] for count, unit in parts)
    if seconds > MAX_DURATION.total_seconds():
        raise _refusal(text, f"is too long: the most is {duration_text(MAX_DURATION)}")
    return timedelta(seconds=seconds)


def duration_text(duration: timedelta) -> str:
    rest = max(duration, timedelta(0))
    parts = []
    for unit in "dhm":
        count, rest = divmod(rest, timedelta(seconds=SECONDS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    if rest or not parts:
        parts.append(f"{rest.total_seconds():f}".rstrip("0").rstrip(".") + "s")
    return " ".join(parts)


def parse_when(text: str, zone: ZoneInfo, now: datetime) -> When:
    when, rest = split_when(text, zone, now)
    if rest:
        raise _refusal(rest, f"is left over after the schedule: write only something like {EXAMPLES}")
    return when


def split_when(text: str, zone: ZoneInfo, now: datetime) -> tuple[When, str]:
    """The schedule that starts the text, and the rest as it was written."""
    text = text.lstrip()
    if quoted := QUOTED.match(text):
        return parse_when(quoted[1], zone, now), text[quoted.end() :]
    plain = text.translate(PLAIN)
    try:
        when, end = _leading(plain, zone, now)
        due = when.after(now, zone)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise _refusal(text, f'has an impossible {field}: cron is written like "0 9 * * 1-5"') from None
    except (ValueError, OverflowError):
        raise _refusal(text, "has a date or time that does not exist: write it as YYYY-MM-DD HH:MM") from None
    if LEFT_OVER.match(plain, end):
        raise _refusal(text, "says more than one schedule can: use five-field cron, or put the schedule in quotes")
    if due is None:
        raise _refusal(text[:end], "never comes: check its day and month" if " " in when.spec else _past(zone, now))
    return when, text[end:]


def parse_clock(text: str) -> time:
    """A time of day, such as "9am" or "18:30"."""
    if match := re.fullmatch(CLOCK, text.strip().translate(PLAIN), re.ASCII):
        return _clock(match)
    raise _refusal(text, 'is not a time of day: write one such as "9am" or "18:30"')


def _leading(text: str, zone: ZoneInfo, now: datetime) -> tuple[When, int]:
    if match := CRON.match(text):
        when = When(" ".join(match[1].split()))
    elif match := SHORTHAND.match(text):
        when = When(SHORTHANDS[match[1]])
    elif match := STAMP.match(text):
        when = _once(datetime.fromisoformat(match[1].upper()))
    elif match := DAY_THEN_CLOCK.match(text) or CLOCK_THEN_DAY.match(text):
        when = _on_day(match, zone, now)
    elif match := RELATIVE.match(text):
        span = match["span"] or "hour"
        duration = parse_duration(span if span[0].isdigit() else f"1 {span.split()[-1]}")
        if duration < timedelta(seconds=1):
            raise _refusal(match[0], "is too short: the least is 1s")
        is_once = match["word"] == "in"
        when = _once(now.astimezone(UTC) + duration) if is_once else When(f"every {duration_text(duration)}")
    else:
        start = one_line(text)
        hint = next((hint for pattern, hint in HINTS if re.match(pattern, start)), None)
        raise _refusal(text, hint or f"is not a schedule: write something like {EXAMPLES}")
    return when, match.end()


def _on_day(match: re.Match[str], zone: ZoneInfo, now: datetime) -> When:
    clock = _clock(match)
    if not match["day"]:
        return When(f"{clock.minute} {clock.hour} * * {_weekdays(match['days'] or match['plural'])}")
    today = now.astimezone(zone).date()
    day = {"today": today, "tomorrow": today + timedelta(days=1)}.get(match["day"]) or date.fromisoformat(match["day"])
    local = datetime.combine(day, clock, zone)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise _refusal(match[0], f"is skipped or repeated when the clocks change in {zone}: choose another time")
    return _once(local)


def _clock(match: re.Match[str]) -> time:
    if not match["hour"]:
        return time(12 if match["clock"] == "noon" else 0)
    hour, minute, half = int(match["hour"]), int(match["minute"] or 0), match["half"]
    if hour > 23 or minute > 59 or (half and not 1 <= hour <= 12):
        raise _refusal(match["clock"], 'is not a time of day: write one such as "9am" or "18:30"')
    if not half and not match["minute"] and 1 <= hour <= 12:
        raise _refusal(f"at {hour}", f'could be morning or evening: write "{hour}am" or "{hour}pm"')
    return time(hour % 12 + (12 if half == "p" else 0) if half else hour, minute)


def _weekdays(days: str) -> str:
    """Cron's last field for "weekday", "mon-fri" or "monday and thursday"."""
    if days.startswith(("da", "week")):
        return "*" if days.startswith("da") else "1-5" if days.startswith("weekday") else "0,6"
    numbers: set[int] = set()
    for first, last in re.findall(rf"({WEEKDAY})(?: *(?:-|to) *({WEEKDAY}))?", days):
        start, stop = WEEKDAYS.index(first[:3]), WEEKDAYS.index((last or first)[:3])
        numbers.update((start + step) % 7 for step in range((stop - start) % 7 + 1))
    return ",".join(map(str, sorted(numbers)))


def _once(moment: datetime) -> When:
    return When(moment.astimezone(UTC).isoformat())


def _past(zone: ZoneInfo, now: datetime) -> str:
    return f"is in the past: give a time after {now.astimezone(zone):%Y-%m-%d %H:%M} ({zone})"


def _refusal(text: str, reason: str) -> CrewlineError:
    return CrewlineError(f'"{one_line(text, 60)}" {reason}.')
