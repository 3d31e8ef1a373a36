"""Reminders, changing a schedule, and what a run knows of the one before."""

from datetime import timedelta

import pytest

from orchestrator.agents import recap
from orchestrator.ledger.outside import offers
from orchestrator.ledger.owner import scheduling
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.upkeep import sweep
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from tests.support.desk import OWNER

ME = Asker(OWNER, "default")


def change(desk, **changes):
    return desk.write(scheduling.change_schedule, ME, "1", **changes)


def arrived(desk):
    return desk.messages("🔔 Reminder")


@pytest.mark.parametrize("switch", ["/resume", "/pause", "/readonly"])
def test_a_reminder_arrives_once_in_any_mode_and_needs_no_agent(desk, switch):
    desk.say(switch)
    desk.say("/remind me on Friday to call the bank")
    desk.say("/digest off")
    (reminder,) = desk.read(scheduling.list_schedules, ME)
    assert (f"{reminder.upcoming[0]:%a %H:%M}", reminder.text) == ("Fri 09:00", "call the bank")
    desk.advance("20d")
    (card,) = arrived(desk)
    assert "call the bank" in card.text and not desk.rows(db.runs)
    desk.tap(card, "Done")
    assert not desk.message("Reminder done").buttons


def test_a_snooze_brings_it_once_more_however_often_it_is_tapped(desk):
    desk.say("/remind every 1d Water the plants")
    desk.advance("1d")
    (card,) = arrived(desk)
    desk.tap(card, "Snooze")
    desk.tap(card, "Snooze")
    assert desk.message("Snoozed until") and not arrived(desk)
    desk.advance("1h")
    assert len(arrived(desk)) == 1
    desk.advance("23h")
    assert len(arrived(desk)) == 2


def test_a_reminder_that_was_missed_comes_late_and_says_so(desk):
    desk.say("/remind in 2 hours Call the bank")
    desk.now += timedelta(days=3)
    desk.write(sweep.sweep)
    assert "This was for" in desk.message("🔔 Reminder").text


def test_a_schedule_is_moved_reworded_deleted_and_brought_back(desk):
    added = desk.write(scheduling.add_schedule, ME, "every weekday at 8", "Check the shop.", "jim", True)
    desk.say("/schedule move 1 to 9")
    moved = change(desk, text="Check the till.")
    assert (moved.when, moved.quiet, moved.upcoming[0].hour) == ("0 9 * * 1-5", True, 9)
    assert change(desk, paused=True, when="9:30").upcoming == []
    assert change(desk, delete=True).deleted and not desk.read(scheduling.list_schedules, ME)
    assert change(desk, delete=False).paused
    assert change(desk, when=added.when, text=added.text, paused=False) == added


def test_a_spent_reminder_comes_back_only_with_a_new_time(desk):
    desk.say("/remind in 1h Call the bank")
    desk.advance("2h")
    with pytest.raises(CrewlineError, match="has passed"):
        change(desk, delete=False)
    change(desk, delete=False, when="in 1h")
    desk.advance("1h")
    assert len(arrived(desk)) == 2


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({}, "what to change"), ({"when": "every 1s"}, "shortest"), ({"when": "9:30"}, "no one time of day")],
)
def test_a_bad_change_changes_nothing(desk, changes, cause):
    added = desk.write(scheduling.add_schedule, ME, "every 2h", "Look.")
    with pytest.raises(CrewlineError, match=cause):
        change(desk, **changes)
    assert desk.read(scheduling.list_schedules, ME) == [added]


def test_timing_after_the_agents_name_is_refused_too(desk):
    desk.say("/schedule tomorrow at 10:00 jim every week check the shop")
    assert desk.message("more than one schedule") and not desk.rows(db.schedules)


def test_a_run_sees_the_last_result_that_said_something(desk):
    desk.say("/schedule every 1h jim quiet=yes Check the prices.")
    for result in ("Bolts cost 4.", "Bolts cost 5.\nNuts are gone.", "Nothing to report."):
        desk.advance("1h")
        desk.reply(desk.claim("jim"), f"[DONE] {result}")
    desk.advance("1h")
    task = desk.rows(db.tasks)[-1]
    for told in ("\n".join(desk.read(recap.background, task)), desk.read(offers.brief, task)):
        assert "> Bolts cost 5.\n> Nuts are gone." in told and "cost 4" not in told
