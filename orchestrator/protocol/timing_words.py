"""Words about timing at the edges of a task's text. Passed on as the task, they would leave it at the wrong times."""

import re
from functools import cache
from zoneinfo import available_timezones

from orchestrator.protocol.patterns import pattern

WEEKDAY = r"(?:(?:sun|mon|tues|wednes|thurs|fri|satur)days?|sun|mon|tues?|wed|thu|thurs?|fri|sat)\b"
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|(?:octo|novem|decem)ber|oct|nov|dec)\b"
)
PERIOD = r"(?:sec|second|min|minute|hour|day|weekday|weekend|week|fortnight|month|quarter|year|morning|evening|night)s?"
COUNT = r"(?:\d+(?:st|nd|rd|th)?|an?|one|two|three|four|five|six|ten|other|second|third|few)"
# "Monday's figures" and "day-old bread" are no times.
WHOLE = r"\b(?!['’-]\w)"
DAY = rf"(?:{WEEKDAY}|{MONTH} \d\d?|\d\d?(?:st|nd|rd|th)? {MONTH}|\d{{4}}-\d\d-\d\d|today|tomorrow|next {PERIOD})"
EVERY = rf"(?:every|each) (?:{COUNT} ?)?(?:{PERIOD}|{WEEKDAY}|[smhdw]){WHOLE}"
OFTEN = r"(?:hourly|daily|nightly|weekly|monthly|quarterly|yearly|annually)"
# After "weekly", these make it a description of the work, as in "weekly report".
THINGS = (
    r"(?:report|summary|digest|backup|review|update|meeting|newsletter|sales|stats|statistics|numbers|figures|totals"
    r"|stand-?up|briefing|plan|invoice|budget|payroll|rent|menu|metrics|overview|recap|round-?up|status|team)s?\b"
)
REPEATS = rf"(?:and |then ){{0,2}}(?:repeat(?:ing|ed)? )?(?:{EVERY}|(?:once|twice|\w+ times) (?:an?|per) {PERIOD}\b)"
MORE = pattern(
    rf"{REPEATS}|(?:bi-?weekly|fortnightly)\b(?! {THINGS})|\d+ times\b"
    r"|(?:at|and|or|from|to|until|till|between|starting) (?:at )?(?:\d|noon|midnight)"
    rf"|(?:on|and|or|from|until|till|through|starting|beginning|ending|except|but not|not|only) (?:on |from )?"
    rf"(?:{DAY}|week(?:day|end)s?|(?:public |bank )?holidays|the \d\d?(?:st|nd|rd|th)(?! floor)){WHOLE}"
    rf"|for (?:the next )?{COUNT} {PERIOD}{WHOLE}|(?:weekdays|weekends|tomorrow){WHOLE}"
    r"|(?:[*?]|\d-\d|\d\d?(?::\d\d|[ap]m))(?!\S)"
)
MORE_THAN_ONCE = pattern(rf"(?:and |then )?(?:repeat )?{OFTEN}\b(?! {THINGS})")
ENDS_REPEATING = pattern(rf"\b(?:{EVERY}|{OFTEN})[.!]?$")
ZONE = pattern(
    r"(?:in )?(?:(?:utc|gmt)(?:[+-]\d[\d:]*)?|[cew]es?t|[ecmp][sd]t|[epc]t|[bijk]st|msk|a[ecw][sd]t|nz[sd]t|sgt|hkt"
    r"|(?:africa|america|asia|australia|europe|pacific|atlantic|indian|us)/\S+|[+-]\d\d:?\d\d)[,:)]?(?!\S)"
)
SOME_TIME = pattern(r"(?:in )?((?:[^\W\d][\w.'’-]* ){1,3}?)time(?: ?zone)?\b[,:)]?(?!\S)", re.IGNORECASE)
# After "time", these make it the subject of the work, as in "Check time sheets".
ABOUT_TIME = pattern(
    r"$| (?:sheets?|spent|tracking|entries|logs?|series|zones?|off|slots?|limits?|to|for|on|in|of|with|the|how|is)\b"
)
REGIONS = ("eastern", "central", "mountain", "pacific", "uk", "us", "japan", "china", "india", "beijing", "european")


def after_schedule(text: str, *, once: bool) -> str | None:
    """Why this text cannot follow a schedule, or None if it is an ordinary task."""
    start = _opening(text).lower()
    if names_zone(text):
        return "names a time zone"
    if MORE.match(start) or (once and MORE_THAN_ONCE.match(start)):
        return "goes on about when"
    if once and ENDS_REPEATING.search(" ".join(text[-60:].lower().split())):
        return "is for one time, but ends by repeating"
    return None


def names_zone(text: str) -> bool:
    """Whether a text starts with a time zone, such as "UTC+2" or "Tokyo time"."""
    if ZONE.match((text := _opening(text)).lower()):
        return True
    if found := SOME_TIME.match(text):
        words = found[1].split()
        if _is_place(words) or _is_place(words[:1]):
            return True
        return all(word[0].isupper() for word in words) and not ABOUT_TIME.match(text, found.end())
    first, *words = text.replace(",", " ").split() or [""]
    return first.lower() == "in" and (_is_place(words[:1]) or _is_place(words[:2]))


def _opening(text: str) -> str:
    return " ".join(text[:200].split()).lstrip("(")


def _is_place(words: list[str]) -> bool:
    return "_".join(words).lower() in _places()


@cache
def _places() -> frozenset[str]:
    return frozenset({*REGIONS, *(name.rpartition("/")[2].lower() for name in available_timezones() if "/" in name)})
