"""Durations, and schedules as people write them."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from orchestrator.protocol import timing_words
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.patterns import pattern
from orchestrator.protocol.text import one_line
from orchestrator.protocol.timing_words import MONTH, WEEKDAY

MAX_DURATION = timedelta(days=3650)  # keeps every deadline far from the end of the calendar
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MORNING = time(9)  # for a start or a reminder that names only a day
END_OF_DAY = time(23, 59)  # for a due date
PARTS_OF_DAY = {"morning": MORNING, "afternoon": time(15), "evening": time(18), "night": time(20)}
EARLIEST_PLAIN_HOUR = 7  # "at 8" is in the morning, but "at 3" may well be in the afternoon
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
MOMENTS = '"Friday", "tomorrow 14:00", "31 Dec" or "in 2 hours"'
NO_CLOCK = 'is not a time of day: write one such as "9am" or "18:30"'

UNIT = r"(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])"
PART = rf"(\d{{1,12}}(?:\.\d{{1,6}})?) *+({UNIT})"
DURATION = rf"{PART}(?:,? *+(?:and ++)?{PART}){{0,5}}"
DAYS = rf"(?:day|weekdays?|weekends?|{WEEKDAY}(?:(?: *+, *+(?:and ++)?| ++and ++| *+- *+| ++to ++){WEEKDAY}){{0,6}})"
DATE = r"\d{4}-\d\d-\d\d"
NTH = r"\d\d?(?:st|nd|rd|th)?\b"
CALENDAR = rf"(?:(?:the ++)?{NTH} ++(?:of ++)?{MONTH}|{MONTH} ++(?:the ++)?{NTH}(?![:.]\d))(?:,? ++\d{{4}}\b)?"
PART_OF_DAY = "|".join(PARTS_OF_DAY)
DAY = (
    rf"(?:(?:every|each) ++(?P<days>{DAYS}|(?P<each_part>{PART_OF_DAY}))"
    r"|(?P<plural>daily|weekdays|weekends|(?:sun|mon|tues|wednes|thurs|fri|satur)days)"
    rf"|(?P<day>today|tonight|this(?= ++(?:{PART_OF_DAY}))|(?:the ++)?(?:day after )?tomorrow)"
    rf"|(?:(?P<named>{WEEKDAY}),? ++)?(?P<date>{DATE}|{CALENDAR})"
    rf"|(?:(?P<which>next|this|coming) ++)?(?P<weekday>{WEEKDAY}))"
    rf"(?: ++(?P<part>{PART_OF_DAY})\b)?"
)
CLOCK = r"(?P<clock>noon|midnight|(?P<hour>\d\d?)(?>[:.](?P<minute>\d\d)(?::00)?)?+(?> *+(?P<half>[ap])\.?m\b\.?)?+)"
SPOKEN_CLOCK = rf"{CLOCK}(?> ++o['’]?clock)?+(?> ++(?:in the|at) ++(?P<of>{PART_OF_DAY})\b)?+"
END = r"(?:[,:]?\s++|\.?$)"

QUOTED = pattern(rf"""["“„'‘`]((?>o['’]clock|[^"“”'‘’`])*+)["“”'‘’`]{END}""")
CRON = pattern(r"((?:[\d*][\d*/,-]{0,200} ++){2}\S{1,200} ++\S{1,200} ++\S{1,200})(?:\s++|$)")
SHORTHAND = pattern(rf"@({'|'.join(SHORTHANDS)}){END}")
RELATIVE = pattern(
    rf"(?:(?P<word>every|in) ++(?P<span>{DURATION}|(?:an? ++)?(?:second|minute|hour)|a ++(?:day|week))|hourly){END}"
)
STAMP = pattern(rf"({DATE}[t ]\d\d:\d\d(?::\d\d(?:\.\d{{1,6}})?)?(?:z|[+-]\d\d:\d\d)){END}")
ON = r"(?P<on>(?:on|at|by) ++)?"
DAY_THEN_CLOCK = pattern(
    rf"{ON}{DAY}(?! ++{NTH} ++(?:of ++)?{MONTH})(?:,? ++(?P<at>(?:at|by) ++)?|t){SPOKEN_CLOCK}{END}"
)
CLOCK_THEN_DAY = pattern(rf"(?P<at>(?:at|by) ++)?{SPOKEN_CLOCK},? ++{ON}{DAY}{END}")
DAY_ALONE = pattern(rf"{ON}{DAY}{END}")
CLOCK_ALONE = pattern(rf"(?P<at>(?:at|by|to) ++)?{SPOKEN_CLOCK}{END}")
OWN_ZONE = pattern(rf"(?:my|local) ++time{END}")
HINTS = (
    (r"(?:on |at )?\d\d?[/.]\d\d?[/.]\d", "could have the day or the month first: write the date as YYYY-MM-DD"),
    (r"every (?:\d+ )?(?:month|year)|monthly|yearly", 'needs a day and a time: use cron, such as "0 9 1 * *"'),
    (r"every week\b|weekly", 'needs a day and a time, such as "every monday at 9am"'),
    (rf"{ON}{DAY}", 'needs a time of day: add one such as "at 9am" or "at 18:30"'),
    (r"(?:next|this) (?:week|month|year)", 'needs a day, such as "next Monday" or "31 Dec"'),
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

    @property
    def is_once(self) -> bool:
        return " " not in self.spec

    def clock(self, zone: ZoneInfo) -> time | None:
        """Its time of day, if it has just one."""
        if self.is_once:
            return datetime.fromisoformat(self.spec).astimezone(zone).time()
        minute, hour = self.spec.split()[:2]
        return time(int(hour), int(minute)) if minute.isdecimal() and hour.isdecimal() else None

    def after(self, moment: datetime, zone: ZoneInfo) -> datetime | None:
        """The first time strictly after `moment`, in UTC, or None if there are no more."""
        moment = moment.astimezone(UTC)
        if interval := self.interval:
            return moment + interval
        times = [datetime.fromisoformat(self.spec)] if self.is_once else CronSim(self.spec, moment.astimezone(zone))
        # In autumn's repeated hour, the next time by the clock may be over already.
        return next((due for local in times if (due := local.astimezone(UTC)) > moment), None)

    def describe(self, zone: ZoneInfo) -> str:
        if self.interval:
            return self.spec
        if not self.is_once:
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


def parse_when(text: str, zone: ZoneInfo, now: datetime, default: time | None = None) -> When:
    """A schedule. With a `default` time of day, a day will do alone, and so will a time, for the next one to come."""
    when, rest = split_when(text, zone, now, default)
    if rest:
        raise _refusal(rest, f"is left over after the time: write only something like {_examples(default)}")
    return when


def split_when(text: str, zone: ZoneInfo, now: datetime, default: time | None = None) -> tuple[When, str]:
    """The schedule that starts the text, and the rest as it was written."""
    text = text.lstrip()
    if quoted := QUOTED.match(text):
        return parse_when(quoted[1], zone, now, default), text[quoted.end() :]
    plain = text.translate(PLAIN)
    try:
        when, end = _leading(plain, zone, now, default)
        due = when.after(now, zone)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise _refusal(text, f'has an impossible {field}: cron is written like "0 9 * * 1-5"') from None
    except (ValueError, OverflowError):
        raise _refusal(text, "has a date or time that does not exist: write it as YYYY-MM-DD HH:MM") from None
    if own_zone := OWN_ZONE.match(plain, end):
        end = own_zone.end()
    refuse_more_timing(text, when, text[end:], zone)
    if due is None:
        raise _refusal(text[:end], _past(zone, now) if when.is_once else "never comes: check its day and month")
    return when, text[end:]


def refuse_more_timing(text: str, when: When, rest: str, zone: ZoneInfo) -> None:
    if why := timing_words.after_schedule(rest, once=when.is_once):
        raise _refusal(
            text,
            f'{why}, which says more than one schedule can. Give the time in {zone}, as in "every Monday at 10:00", or '
            "use five-field cron. If those words belong to the task, put the schedule in quotes",
        )


def parse_moment(text: str, zone: ZoneInfo, now: datetime, default: time) -> datetime:
    """One time to come, in UTC."""
    when = parse_when(text, zone, now, default)
    if not when.is_once:
        raise _refusal(text, f"repeats, but one time is needed here, such as {MOMENTS}")
    return datetime.fromisoformat(when.spec)


def length_of_time(text: str) -> int:
    """How many characters at the start of a text look like one time, whether or not that time is valid."""
    plain = text.translate(PLAIN)
    forms = (STAMP, DAY_THEN_CLOCK, CLOCK_THEN_DAY, DAY_ALONE, RELATIVE, CLOCK_ALONE)
    found = next(filter(None, (form.match(plain) for form in forms)), None)
    if (both := DAY_THEN_CLOCK.match(plain)) and both["clock"].isdecimal() and not (both["at"] or both["of"]):
        found = DAY_ALONE.match(plain)  # in "due=Friday 20 flyers", the number belongs to the task
    if found and timing_words.names_zone(text[found.end() :]):
        raise _refusal(text, "names a time zone: give the time in the owner's zone, or as an ISO time with its offset")
    return found.end() if found else 0


def read_stamp(text: str) -> datetime | None:
    """An ISO time with its offset, which is how a resolved time is stored. It may be past."""
    try:
        found = STAMP.fullmatch(text.strip().translate(PLAIN))
        return datetime.fromisoformat(found[1].upper()).astimezone(UTC) if found else None
    except (ValueError, OverflowError):
        return None


def move_when(when: When, text: str, zone: ZoneInfo, now: datetime) -> When:
    """A schedule's new times. A time alone keeps its days, and a day alone keeps its time."""
    before = when.clock(zone)
    if (match := CLOCK_ALONE.fullmatch(text.strip().translate(PLAIN))) is None:
        return parse_when(text, zone, now, before or MORNING)
    if before is None:
        raise _refusal(text, f'cannot move "{when.spec}", which has no one time of day: give the whole schedule')
    # For something that is at 20:00, "9" is the nearer of the two.
    is_later = not match["minute"] and before.hour > max(12, int(match["hour"] or 0) + 6)
    clock = _clock(match, "evening" if is_later else None, plain_hours=True)
    if not when.is_once:
        return When(" ".join([str(clock.minute), str(clock.hour), *when.spec.split()[2:]]))
    day = datetime.fromisoformat(when.spec).astimezone(zone).date()
    return parse_when(f"{day} {clock:%H:%M}", zone, now)


def parse_clock(text: str) -> time:
    """A time of day, such as "9am" or "18:30"."""
    if match := re.fullmatch(CLOCK, text.strip().translate(PLAIN), re.ASCII):
        return _clock(match)
    raise _refusal(text, NO_CLOCK)


def _leading(text: str, zone: ZoneInfo, now: datetime, default: time | None) -> tuple[When, int]:
    if match := CRON.match(text):
        when = When(" ".join(match[1].split()))
    elif match := SHORTHAND.match(text):
        when = When(SHORTHANDS[match[1]])
    elif match := STAMP.match(text):
        when = _once(datetime.fromisoformat(match[1].upper()))
    elif match := DAY_THEN_CLOCK.match(text) or CLOCK_THEN_DAY.match(text):
        clock = _clock(match, _part_of_day(match), plain_hours=bool(match["at"]) or match.end() == len(text))
        when = _on_day(match, clock, zone, now, is_schedule=default is None)
    elif (match := DAY_ALONE.match(text)) and (usual := PARTS_OF_DAY.get(_part_of_day(match) or "", default)):
        when = _on_day(match, usual, zone, now, is_schedule=default is None)
    elif default and (match := CLOCK_ALONE.match(text)) and (match["at"] or not match["clock"].isdecimal()):
        clock, local = _clock(match, plain_hours=True), now.astimezone(zone)
        day = local.date() if clock > local.time() else local.date() + timedelta(days=1)
        when = _at(match[0], day, clock, zone)
    elif match := RELATIVE.match(text):
        span = match["span"] or "hour"
        duration = parse_duration(span if span[0].isdigit() else f"1 {span.split()[-1]}")
        if duration < timedelta(seconds=1):
            raise _refusal(match[0], "is too short: the least is 1s")
        is_once = match["word"] == "in"
        when = _once(now.astimezone(UTC) + duration) if is_once else When(f"every {duration_text(duration)}")
    else:
        start = one_line(text)
        kind = "time" if default else "schedule"
        hint = next((hint for words, hint in HINTS if re.match(words, start)), None)
        raise _refusal(text, hint or f"is not a {kind}: write something like {_examples(default)}")
    return when, match.end()


def _examples(default: time | None) -> str:
    return MOMENTS if default else EXAMPLES


def _part_of_day(match: re.Match[str]) -> str | None:
    return "night" if match["day"] == "tonight" else match["part"] or match["each_part"]


def _on_day(match: re.Match[str], clock: time, zone: ZoneInfo, now: datetime, *, is_schedule: bool) -> When:
    if days := "day" if match["each_part"] else match["days"] or match["plural"]:
        return When(f"{clock.minute} {clock.hour} * * {_weekdays(days)}")
    if is_schedule and match["weekday"] and not (match["on"] or match["which"]):
        raise _refusal(match[0], 'could mean once or weekly: start with "next" or with "every"')
    local = now.astimezone(zone)
    today, tomorrow = local.date(), local.date() + timedelta(days=1)
    earliest = today if clock > local.time() and match["which"] != "next" else tomorrow
    if match["weekday"]:
        day = earliest + timedelta(days=(WEEKDAYS.index(match["weekday"][:3]) - earliest.isoweekday()) % 7)
    elif match["date"]:
        day = _date(match["date"], today)
        if match["named"] and WEEKDAYS[day.isoweekday() % 7] != match["named"][:3]:
            raise _refusal(match[0], f"names the wrong weekday: {day} is a {day:%A}")
    elif "after" in match["day"]:
        day = tomorrow + timedelta(days=1)
    else:
        day = tomorrow if match["day"].endswith("tomorrow") else today
    if clock == time(0) and _part_of_day(match) == "night":  # the midnight that ends that night's day
        day += timedelta(days=1)
    return _at(match[0], day, clock, zone)


def _date(text: str, today: date) -> date:
    """A date in ISO form or with its month's name. With no year it is the next such day."""
    month = re.search(MONTH, text)
    if month is None:
        return date.fromisoformat(text)
    day, *year = map(int, re.findall(r"\d+", text))
    number = MONTHS.index(month[0][:3]) + 1
    coming = today.year if (number, day) >= (today.month, today.day) else today.year + 1
    return date(year[0] if year else coming, number, day)


def _at(text: str, day: date, clock: time, zone: ZoneInfo) -> When:
    local = datetime.combine(day, clock, zone)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise _refusal(text, f"is skipped or repeated when the clocks change in {zone}: choose another time")
    return _once(local)


def _clock(match: re.Match[str], part: str | None = None, *, plain_hours: bool = False) -> time:
    """Read a time of day. `part` is such as "evening". With `plain_hours`, a bare 7 to 12 is that hour."""
    if not match["hour"]:
        return time(12 if match["clock"] == "noon" else 0)
    hour, minute, half = int(match["hour"]), int(match["minute"] or 0), match["half"]
    if hour > 23 or minute > 59 or (half and not 1 <= hour <= 12):
        raise _refusal(match["clock"], NO_CLOCK)
    part = match.groupdict().get("of") or part
    if part == "night" and not half and (hour == 12 or hour < 6):
        raise _refusal(match[0], 'could be on either day: give the day and a time such as "1am"')
    if part and not half and 1 <= hour <= 12:
        half = "a" if part == "morning" else "p"
    if not half and not match["minute"] and 1 <= hour <= 12 and not (plain_hours and hour >= EARLIEST_PLAIN_HOUR):
        raise _refusal(f"at {hour}", f'could be morning or evening: write "{hour}am" or "{hour}pm"')
    return time(hour % 12 + (12 if half == "p" else 0) if half else hour, minute)


def _weekdays(days: str) -> str:
    """Cron's last field for "weekday", "mon-fri" or "monday and thursday"."""
    if days in ("day", "daily"):
        return "*"
    if days.startswith("week"):
        return "1-5" if days.startswith("weekday") else "0,6"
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
