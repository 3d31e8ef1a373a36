from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.options import split_options
from orchestrator.protocol.times import (
    MAX_DURATION,
    MORNING,
    When,
    duration_text,
    move_when,
    parse_duration,
    parse_moment,
    parse_when,
    split_when,
)

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 1, 4, 11, tzinfo=UTC)  # a Monday, noon in Berlin


def coming(text, after, count):
    moment = datetime.fromisoformat(after)
    when = parse_when(text, BERLIN, moment)
    return [(moment := when.after(moment, BERLIN)).astimezone(BERLIN).isoformat("T", "minutes") for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5s", 5), ("10M", 600), ("1h30m", 5400), ("2 hours", 7200), ("0.5s", 0.5), ("200ms", 0.2), ("1d", 86_400)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "5", "-5s", "1 month", "1h30", "1,5h", "999999999999w"])
def test_what_is_not_a_duration(text):
    with pytest.raises(CrewlineError):
        parse_duration(text)


def test_duration_text():
    assert [duration_text(timedelta(seconds=count)) for count in (0, 10, 5400, 0.5)] == ["0s", "10s", "1h 30m", "0.5s"]


@settings(derandomize=True, deadline=None)
@given(st.timedeltas(timedelta(0), MAX_DURATION))
def test_a_duration_reads_back(duration):
    assert parse_duration(duration_text(duration)) == duration


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("0  9 * * 1–5", "0 9 * * 1-5"),
        ("@daily", "0 0 * * *"),
        ("every 15m", "every 15m"),
        ("Every 2 hours and 30 minutes", "every 2h 30m"),
        ("every hour", "every 1h"),
        ("every 1s", "every 1s"),
        ("every day at 9am", "0 9 * * *"),
        ("every day at 12 a.m.", "0 0 * * *"),
        ("every weekday at 9:15 PM", "15 21 * * 1-5"),
        ("every Monday at 18:30", "30 18 * * 1"),
        ("every wed, fri-sun at noon", "0 12 * * 0,3,5,6"),
        ("daily at 9:00", "0 9 * * *"),
        ("at 9am every day", "0 9 * * *"),
        ("tomorrow 18:30", "2027-01-05T17:30:00+00:00"),
        ("today 18:30", "2027-01-04T17:30:00+00:00"),
        ("every weekday at 8", "0 8 * * 1-5"),
        ("every day at 8 in the evening", "0 20 * * *"),
        ("every morning", "0 9 * * *"),
        ("Mondays at 9 o'clock", "0 9 * * 1"),
        ("next Monday 14:00", "2027-01-11T13:00:00+00:00"),
        ("on Monday at 2pm my time", "2027-01-04T13:00:00+00:00"),
        ("tonight at 8", "2027-01-04T19:00:00+00:00"),
        ("Jan 6th at 10:00", "2027-01-06T09:00:00+00:00"),
        ("in 10m", "2027-01-04T11:10:00+00:00"),
        ("2027-01-05 09:00", "2027-01-05T08:00:00+00:00"),
        ("2027-01-05T09:00:00-05:00", "2027-01-05T14:00:00+00:00"),
    ],
)
def test_forms(text, spec):
    assert parse_when(text, BERLIN, NOW) == parse_when(spec, BERLIN, NOW) == When(spec)
    for written in (text, f'"{text}"', f"“{text}”"):
        assert split_when(f"{written} Jim  report\n– it’s due", BERLIN, NOW) == (When(spec), "Jim  report\n– it’s due")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("at 9", "needs a day and a clear time"),
        ("every day at 3", "morning or evening"),
        ("every day", "needs a time of day"),
        ("every month", "use cron"),
        ("every 15", "needs a unit"),
        ("every 200ms", "too short"),
        ("every 2 days at 9am", "more than one schedule"),
        ("every day at 9am and 5pm", "more than one schedule"),
        ("tomorrow 9am UTC", "more than one schedule"),
        ("monday 9am", "once or weekly"),
        ("01/02/2027 09:00", "day or the month first"),
        ("today 9am", "in the past"),
        ("tomorrow 25:00", "not a time of day"),
        ("2027-02-30 09:00", "does not exist"),
        ("2027-03-28 02:30", "clocks change"),
        ("0 0 30 2 *", "impossible day-of-month"),
        ("61 * * * *", "impossible minute"),
        ("0 9 * *", "five fields|impossible day-of-week"),
        ("0 0 9 * * *", "five-field"),
        ("soon", "not a schedule"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(CrewlineError, match=cause):
        parse_when(text, BERLIN, NOW)
    with pytest.raises(CrewlineError, match=cause):
        split_when(f"{text} jim report", BERLIN, NOW)


@pytest.mark.parametrize(
    ("text", "local"),
    [
        ("Friday", "2027-01-08 09:00"),
        ("on Friday", "2027-01-08 09:00"),
        ("by fri 5pm", "2027-01-08 17:00"),
        ("Friday afternoon", "2027-01-08 15:00"),
        ("Monday", "2027-01-11 09:00"),
        ("tomorrow", "2027-01-05 09:00"),
        ("the day after tomorrow", "2027-01-06 09:00"),
        ("this evening", "2027-01-04 18:00"),
        ("in 2 hours", "2027-01-04 14:00"),
        ("31 Dec", "2027-12-31 09:00"),
        ("the 2nd of January", "2028-01-02 09:00"),
        ("March 3, 2028", "2028-03-03 09:00"),
        ("Fri 08 Jan 2027 14:00", "2027-01-08 14:00"),
        ("2027-02-01", "2027-02-01 09:00"),
        ("17:00", "2027-01-04 17:00"),
        ("at 8", "2027-01-05 08:00"),
    ],
)
def test_one_time_as_people_write_it(text, local):
    moment = parse_moment(text, BERLIN, NOW, MORNING)
    assert f"{moment.astimezone(BERLIN):%F %R}" == local
    assert parse_moment(moment.isoformat(), BERLIN, NOW, MORNING) == moment
    assert split_options(f"due={text} Send it", ["due"], ["due"]) == ({"due": text}, "Send it")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Friday 7 Jan", "is a Thursday"),
        ("31 Feb", "does not exist"),
        ("next week", "needs a day"),
        ("daily", "repeats"),
    ],
)
def test_what_is_not_one_time(text, cause):
    with pytest.raises(CrewlineError, match=cause):
        parse_moment(text, BERLIN, NOW, MORNING)


def test_a_number_after_a_date_option_belongs_to_the_task():
    assert split_options("due=Friday 20 flyers", ["due"], ["due"]) == ({"due": "Friday"}, "20 flyers")


@pytest.mark.parametrize(
    ("spec", "text", "moved"),
    [
        ("0 8 * * 1-5", "9", "0 9 * * 1-5"),
        ("0 8 * * 1-5", "at 9:30", "30 9 * * 1-5"),
        ("0 20 1 * *", "9", "0 21 1 * *"),
        ("0 20 * * *", "9am", "0 9 * * *"),
        ("0 14 * * *", "3", "0 15 * * *"),
        ("30 8 * * 1-5", "every Saturday", "30 8 * * 6"),
        ("2027-01-08T13:00:00+00:00", "10", "2027-01-08T09:00:00+00:00"),
        ("2027-01-08T13:00:00+00:00", "Saturday", "2027-01-09T13:00:00+00:00"),
    ],
)
def test_moving_keeps_what_is_not_mentioned(spec, text, moved):
    assert move_when(When(spec), text, BERLIN, NOW) == When(moved)


MORE_TIMING = """every week check|and then every 2 days check|each Monday check|every other week check|weekly check it
|Tokyo time check|new york time check|(Munich time) check|JST check|UTC+2 check|Asia/Tokyo check|in Tokyo check
|twice a day check|for 3 days check|until Friday check|starting next week check|except holidays check|and Friday check
|only on weekdays check|on the 1st check|3 times check|check the shop every week|check the shop daily."""
ORDINARY = """weekly report for the team|Check time sheets|Log time spent on support|every customer gets a mail
|time the build|on Monday's figures, write a note|check every day's totals|Tokyo office report|for Ann, book a table
|each invoice needs a number|May's invoices|convert 9am to Tokyo time|in the shop, count the bolts|3 quotes for bolts"""


@pytest.mark.parametrize("rest", [one.strip() for one in MORE_TIMING.split("|")])
def test_more_words_about_timing_are_refused_unless_the_schedule_is_in_quotes(rest):
    with pytest.raises(CrewlineError, match="more than one schedule"):
        split_when(f"tomorrow at 10:00 {rest}", BERLIN, NOW)
    assert split_when(f'"tomorrow at 10:00" {rest}', BERLIN, NOW)[1] == rest


@pytest.mark.parametrize("rest", [one.strip() for one in ORDINARY.split("|")])
def test_ordinary_tasks_are_not_taken_for_timing(rest):
    assert split_when(f"tomorrow at 10:00 {rest}", BERLIN, NOW)[1] == rest


@pytest.mark.parametrize("weekday", "07")
def test_sunday_is_both_0_and_7(weekday):
    assert coming(f"0 3 * * {weekday}", "2027-01-04T00:00Z", 1) == ["2027-01-10T03:00+01:00"]


def test_no_day_is_skipped_in_spring():
    assert coming("0 0 * * *", "2027-03-28T00:00+01:00", 1) == ["2027-03-29T00:00+02:00"]


def test_a_daily_job_runs_once_in_the_repeated_autumn_hour():
    assert coming("30 2 * * *", "2027-10-31T00:00+02:00", 2) == ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]
    assert coming("30 2 * * *", "2027-10-31T02:15+01:00", 1) == ["2027-11-01T02:30+01:00"]
    assert coming("30 * * * *", "2027-10-31T02:00+02:00", 2) == ["2027-10-31T02:30+02:00", "2027-10-31T02:30+01:00"]


def test_intervals_are_elapsed_time_and_a_one_off_is_spent():
    assert coming("every 1d", "2027-03-27T09:00+01:00", 1) == ["2027-03-28T10:00+02:00"]
    once = parse_when("in 10m", BERLIN, NOW)
    assert once.interval is None
    assert once.after(once.after(NOW, BERLIN), BERLIN) is None


def test_descriptions():
    assert [parse_when(text, BERLIN, NOW).describe(BERLIN) for text in ("every 90m", "0 9 * * 1-5", "in 1h")] == [
        "every 1h 30m",
        "at 09:00 on Monday through Friday (Europe/Berlin)",
        "once, on Mon 4 Jan 2027 at 13:00 (Europe/Berlin)",
    ]


FIELDS = st.sampled_from(["*", "*", "1", "2", "7", "31", "*/5", "1-5", "1,2", "2/3", "L", "5L", "1#2", "mon", "?"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(FIELDS, min_size=5, max_size=5).map(" ".join))
def test_cron_is_refused_or_usable(text):
    with suppress(CrewlineError):
        when = parse_when(text, BERLIN, NOW)
        assert when.after(NOW, BERLIN) > NOW
        assert when.describe(BERLIN)
