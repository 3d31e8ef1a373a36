"""Schedules fire when they should. The desk starts on Tuesday 1 December 2026, 09:00 UTC."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.ledger.upkeep import sweep
from orchestrator.store import schema as db
from tests.support.desk import TEAM
from tests.support.till import till_fixture  # noqa: F401


def fired(desk):
    return [f"{firing.due:%a %d %H:%M}" for firing in desk.rows(db.firings) if firing.task_id]


def work_through(desk, duration, step="1h", result="Fine."):
    end = desk.now + duration
    while desk.now < end:
        desk.advance(step)
        if claim := desk.claim("jim"):
            desk.reply(claim, f"[DONE] {result}")


def be_down(desk, duration):
    desk.now += duration
    desk.configure()
    desk.write(sweep.sweep)


@pytest.fixture
def berlin(desk):
    """Tasks wait patiently here, so that a test can move in long steps."""
    desk.configure(timezone="Europe/Berlin", tasks={"timeout": "100d"})
    return desk


def test_a_new_schedule_shows_its_next_three_times(berlin):
    confirmed = berlin.say("/schedule every weekday at 9am clawdy check the prices")
    assert "Next (Europe/Berlin): Wed 02 Dec 09:00; Thu 03 Dec 09:00; Fri 04 Dec 09:00" in confirmed


@pytest.mark.parametrize("weekday", ["0", "7"])
def test_sunday_is_zero_or_seven(berlin, weekday):
    berlin.say(f"/schedule 0 3 * * {weekday} report")
    berlin.advance("7d")
    assert fired(berlin) == ["Sun 06 02:00"]


@pytest.mark.parametrize(
    ("start", "cron", "due_in_utc"),
    [
        (datetime(2027, 3, 27, 12, tzinfo=UTC), "0 0 * * *", ["Sat 27 23:00", "Sun 28 22:00", "Mon 29 22:00"]),
        (datetime(2027, 10, 29, 12, tzinfo=UTC), "30 2 * * *", ["Sat 30 00:30", "Sun 31 00:30", "Mon 01 01:30"]),
    ],
)
def test_a_daily_job_runs_once_a_day_when_the_clocks_change(berlin, start, cron, due_in_utc):
    berlin.now = start
    berlin.say(f"/schedule {cron} report")
    work_through(berlin, timedelta(days=3), step="6h")
    assert fired(berlin) == due_in_utc


def test_two_seconds_late_is_not_missed(desk):
    desk.say("/schedule every 1h missed=skip report")
    be_down(desk, timedelta(hours=1, seconds=2))
    assert [(firing.missed, bool(firing.task_id)) for firing in desk.rows(db.firings)] == [(False, True)]
    assert desk.rows(db.schedules)[0].deadline == datetime(2026, 12, 1, 11, tzinfo=UTC)


@pytest.mark.parametrize(("policy", "runs", "told"), [("", 1, "runs once now"), ("missed=skip", 0, "is skipped")])
@pytest.mark.parametrize("when", ["every 1h", "0 * * * *"])
def test_after_downtime_it_runs_once_or_skips_and_the_miss_is_recorded(desk, when, policy, runs, told):
    desk.say(f"/schedule {when} {policy} report")
    be_down(desk, timedelta(hours=5, minutes=30))
    assert (len(desk.rows(db.tasks)), [firing.missed for firing in desk.rows(db.firings)]) == (runs, [True])
    desk.message("missed Tue 01 Dec 10:00", told)


def test_a_one_off_runs_once(berlin):
    berlin.say("/schedule tomorrow 18:30 call back")
    work_through(berlin, timedelta(days=3), step="1d")
    assert fired(berlin) == ["Wed 02 17:30"]
    assert not berlin.message("will not run again").buttons


def test_runs_do_not_overlap_and_the_owner_is_told_once(berlin):
    berlin.say("/schedule every 1h report")
    berlin.advance("5h")
    (skipped,) = berlin.messages("is skipped", "still open")
    berlin.tap(skipped, "Cancel it and run now")
    assert "has run again since" in berlin.tap(skipped, "Cancel it and run now")
    assert [task.state for task in berlin.rows(db.tasks)] == ["CANCELLED", "TASK"]


def test_the_buttons_pause_resume_run_and_delete(berlin):
    berlin.say("/schedule every 1h report")
    berlin.say("/schedules")
    berlin.tap(berlin.message("Schedules"), "1")
    berlin.tap(berlin.message("Schedule 1"), "Pause")
    berlin.advance("3h")
    assert fired(berlin) == []
    berlin.tap(berlin.message("Schedule 1"), "Resume")
    berlin.tap(berlin.message("Schedule 1"), "Run now")
    assert "still open" in berlin.tap(berlin.message("Schedule 1"), "Run now")
    berlin.tap(berlin.message("Schedule 1"), "Delete")
    berlin.advance("3h")
    assert len(berlin.rows(db.tasks)) == 1
    assert [shown.buttons for shown in berlin.messages("Schedule 1")] == [{}, {}]


@pytest.mark.parametrize(
    ("result", "told"), [("Nothing to report.", 0), ("Nothing to report, but the disk is full.", 1)]
)
def test_a_monitor_is_silent_unless_it_has_news(desk, result, told):
    desk.say("/schedule every 1h quiet=yes watch the disk")
    work_through(desk, timedelta(hours=1), result=result)
    assert (desk.rows(db.tasks)[0].state, len(desk.chat)) == ("DONE", 1 + told)


def test_repeated_failure_pauses_it_with_an_alert(desk):
    desk.configure(agents={"jim": TEAM["jim"]})
    desk.say("/schedule every 1h report")  # nobody claims it, so it gets stuck
    desk.advance("1d")
    (alert,) = desk.messages("is paused", "3 times in a row")
    assert (alert.card.silent, desk.rows(db.schedules)[0].deadline) == (False, None)


def test_a_schedule_has_a_shortest_interval_and_a_daily_cap(desk):
    desk.configure(schedules={"min_interval": "5m", "max_per_day": 2})
    assert "shortest interval is 5m" in desk.say("/schedule * * * * * report")
    desk.say("/schedule every 1h report")
    work_through(desk, timedelta(hours=15))
    assert fired(desk) == ["Tue 01 10:00", "Tue 01 11:00", "Wed 02 00:00"]
    assert len(desk.messages("rests until tomorrow")) == 1


def test_schedules_follow_a_change_of_time_zone(berlin):
    berlin.say("/schedule every day at 9am report")
    assert "America/New_York" in berlin.say("/timezone new york")
    berlin.advance("12h")
    assert fired(berlin) == ["Tue 01 14:00"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("every day at 3 report", "morning or evening"),
        ("0 0 30 2 * report", "0 0 30 2 *"),
        ("every 1h missed=maybe report", "run or skip"),
        ("every 1h jim", "needs a text"),
    ],
)
def test_what_is_ambiguous_or_impossible_is_refused_with_its_cause(desk, command, cause):
    assert cause in desk.say(f"/schedule {command}")
    assert desk.rows(db.schedules) == []


def test_the_digest_needs_no_model(desk):
    desk.reply(desk.start("prices"), "[DONE] 12 cents.")
    desk.spend(claim := desk.start("server"), "5")
    desk.spend(claim, "100", call="2")
    desk.say("/digest 6pm")
    runs = len(desk.rows(db.runs))
    desk.advance("9h")
    desk.message("Done: 1\n• prices: 12 cents.", "Needs you: 2\n• $100.00 to Acme", "($5.00 still to pay)")
    assert len(desk.rows(db.runs)) == runs
    desk.say("/digest off")
    desk.advance("1d")
    assert len(desk.messages("The last 24 hours")) == 1


def test_a_schedule_resumed_in_another_zone_follows_the_way_back(till):
    till.configure(timezone="Europe/Berlin")
    for command in ("/schedule every day at 9am report", "/schedule pause 1", "/timezone tokyo", "/schedule resume 1"):
        till.say(command)
    till.say("/timezone berlin")
    assert till.rows(db.schedules)[0].deadline == datetime(2026, 12, 2, 8, tzinfo=UTC)


def test_a_one_off_that_is_held_up_can_still_be_run(till):
    till.say("/schedule in 5m report")
    till.say("/schedule run 1")
    till.advance("5m")
    till.tap(till.message("is skipped"), "Cancel it and run now")
    assert [task.state for task in till.rows(db.tasks)] == ["CANCELLED", "TASK"]


@pytest.mark.parametrize("options", ["reviewer=clawdy", 'quiet=yes check="make test"'])
def test_a_check_on_a_schedule_is_refused_rather_than_ignored(till, options):
    assert "crewline.toml" in till.say(f"/schedule every 1h {options} report")
    assert till.rows(db.schedules) == []


def test_a_monitor_that_delegates_is_silent_too(till):
    till.say("/schedule every 1h quiet=yes watch the disk")
    till.advance("1h")
    till.reply(till.claim("jim"), "@clawdy [TASK:df] How full is it?")
    till.reply(till.claim("clawdy"), "[DONE] 12%.")
    till.news(claim := till.claim("jim"))
    till.reply(claim, "[DONE] Nothing to report.")
    assert (till.rows(db.tasks)[0].state, len(till.chat)) == ("DONE", 1)


def test_a_monitor_does_not_crowd_other_work_out_of_the_digest(till):
    till.say("/schedule every 1h quiet=yes watch")
    work_through(till, timedelta(hours=9), result="Nothing to report.")
    till.reply(till.start("prices"), "[DONE] 12 cents.")
    assert "Done: 10\n• watch ×9: Nothing to report.\n• prices: 12 cents." in till.say("/digest")


def test_a_start_tells_once_of_schedules_that_have_lost_their_agent(desk):
    for agent in ("jim", "jim", "clawdy"):
        desk.say(f"/schedule every 2h {agent} count the stock")
    for _ in range(2):
        desk.configure(agents={"clawdy": TEAM["clawdy"]})
    [told] = desk.messages("has scheduled work")
    assert "schedules 1, 2 cannot run" in told.text and "[agents.jim]" in told.text
