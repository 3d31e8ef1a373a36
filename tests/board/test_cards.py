"""Whatever waits for the owner is on Home, however old it is and whatever has become of its message."""

import pytest

from orchestrator.board import cards
from orchestrator.chat import buttons
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.owner import scheduling, work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.schedules import watches
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import retention
from orchestrator.ledger.work import blocks, merges
from orchestrator.protocol.times import parse_duration
from orchestrator.store import schema as db
from tests.support.desk import OWNER
from tests.support.repos import REPOS, finish_with_a_change

ME = Asker(OWNER, "default")


def labels(listed):
    return [[one.label for line in posted.card.buttons for one in line] for posted in listed]


def waiting(desk):
    return desk.read(cards.inbox, ME).waiting


def press(desk, posted, label):
    (data,) = (one.data for line in posted.card.buttons for one in line if one.label == label)
    return desk.write(lambda tx: buttons.press(tx, places.place(tx), OWNER, data))


def a_change(desk):
    desk.configure(repos=REPOS)
    finish_with_a_change(desk, desk.start(text="repo=shop Fix it."))


def many_messages(desk):
    desk.write(lambda tx: [outbox.note(tx, places.place(tx), text="News.") for _ in range(11)])


def pruning(desk):
    assert desk.chat
    desk.advance("3d")
    for batch in desk.read(retention.expired, parse_duration("1d"), None):
        desk.write(retention.delete, *batch)


@pytest.mark.parametrize("meanwhile", [many_messages, pruning])
def test_a_change_and_a_reminder_outlast_their_messages(desk, monkeypatch, meanwhile):
    monkeypatch.setattr(cards, "LOOKED_THROUGH", 10)
    a_change(desk)
    desk.write(scheduling.remind, ME, "in 1 hour", "Call the bank.")
    desk.advance("2h")
    meanwhile(desk)
    change, reminder = found = waiting(desk)
    assert labels(found) == [["Merge", "Push", "Discard"], ["Done", "Snooze", "Tomorrow"]]
    assert "1 file changed" in change.card.text and reminder.card.text == "Call the bank."
    press(desk, change, "Discard")
    press(desk, reminder, "Done")
    assert waiting(desk) == []


def test_a_change_waits_until_it_is_merged_and_then_is_gone(desk):
    a_change(desk)
    press(desk, *waiting(desk), "Merge")
    desk.advance("2d")
    assert "the merge waits" in waiting(desk)[0].card.text
    desk.write(merges.failed, desk.read(db.branches.first), "The disk is full.")
    (failed,) = waiting(desk)
    assert "The disk is full." in failed.card.text
    press(desk, failed, "Merge")
    desk.write(merges.merged, desk.read(db.branches.first))
    assert desk.read(cards.inbox, ME) == cards.Inbox([], 0, [])
    assert [one.label for one in desk.read(cards.of_task, ME, desk.read(work.show_task, ME, "job"))[0]] == ["Push"]


def test_a_reminder_that_repeats_is_one_card(desk):
    desk.write(scheduling.remind, ME, "every day at 8", "Take the pill.")
    desk.advance("3d")
    press(desk, *waiting(desk), "Done")
    assert waiting(desk) == []


def test_a_schedule_that_paused_itself_waits_and_one_that_the_owner_paused_does_not(desk):
    desk.write(scheduling.add_schedule, ME, "every 1h", "Look.", "jim")
    desk.write(scheduling.add_schedule, ME, "every 1h", "Count.", "jim")
    desk.write(scheduling.change_schedule, ME, "2", paused=True)
    desk.write(lambda tx: db.agents.update_all(tx, db.agents.c.name == "jim", held_offline=True))
    desk.advance("3d")
    (paused,) = waiting(desk)
    assert "jim is offline" in paused.card.text
    press(desk, paused, "Resume")
    assert waiting(desk) == []


def test_a_page_that_cannot_be_read_is_a_notice_for_just_as_long(desk):
    desk.write(scheduling.add_schedule, ME, "every 1h", "Look.", watch="https://example.com/prices")
    desk.write(watches.failed, *desk.read(watches.due), None, "404")
    assert len(desk.read(cards.inbox, ME).notices) == 1
    desk.advance("2d")
    (notice,) = desk.read(cards.inbox, ME).notices
    assert "cannot read its page" in notice.card.text
    desk.write(watches.saw, *desk.read(watches.due), None, watches.Sight("Prices", ""))
    assert desk.read(cards.inbox, ME).notices == []


def test_accept_takes_only_the_result_that_was_shown(desk):
    def stuck_with(draft):
        desk.write(lambda tx: blocks.wait_for_owner(tx, db.tasks.update(tx, db.tasks.first(tx), draft=draft), "Wrong."))
        return waiting(desk)[0]

    desk.start()
    first = stuck_with("Seven.")
    assert "Seven." in first.card.text and "/accept" not in first.card.text and "reply" not in first.card.text
    press(desk, first, "Retry")
    second = stuck_with("Eight.")
    assert "has moved on" in press(desk, first, "Accept this result") and desk.task().is_open
    press(desk, second, "Accept this result")
    assert desk.task().result == "Eight."
