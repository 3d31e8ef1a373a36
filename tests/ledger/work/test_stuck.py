"""The phone rings once for each result and each cause, and a stuck task has one live card."""

import pytest

from orchestrator.chat.cards import stuck_card
from orchestrator.ledger.journal import events, stuck
from orchestrator.ledger.owner import team
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.work import blocks, tasks
from orchestrator.store.states import EventKind
from tests.support.desk import OWNER, TEAM


def get_stuck(desk, *names, reason="The site is down."):
    for name in names:
        desk.say(f"[TASK:{name}] Do it.")
        stick(desk, name, reason)


def stick(desk, name, reason="The site is down."):
    desk.write(lambda tx: blocks.wait_for_owner(tx, tasks.find(tx, "default", name), reason))


def rung(desk):
    """The messages that arrive with a sound from now on."""
    known = {shown.row.id for shown in desk.chat}
    heard = []

    def listen():
        for shown in desk.chat:
            if shown.row.id not in known and not shown.card.silent:
                heard.append(shown.card.title)
            known.add(shown.row.id)
        return heard

    return listen


def states(desk, *names):
    return [desk.task(name).state for name in names]


def test_33_tasks_of_which_3_get_stuck_ring_33_times_and_the_digest_agrees_with_the_status(desk):
    listen = rung(desk)
    for number in range(33):
        failures = 4 if number < 3 else 2 if number < 6 else 1 if number < 9 else 0
        desk.say(f"@jim [TASK:t{number}] Do it.")
        for agent in ["jim", "jim", "clawdy", "clawdy"][:failures]:
            desk.reply(desk.claim(agent), f"[BLOCKED] Shop {number} is shut.")
            listen()
            desk.advance("5s")
        if failures < 4:
            desk.reply(desk.claim(desk.task(f"t{number}").assignee), f"[DONE] Price {number}.")
    assert (len(listen()), sum("needs you" in title for title in listen()), len(desk.chat)) == (33, 3, 66)
    desk.message("t3 · DONE", "(jim, block 2): Shop 3 is shut.", "clawdy takes over t3 from jim")
    digest, status = desk.say("/digest"), desk.say("/status")
    assert all(words in page for words in ("Needs you: 3", "Open tasks: 3") for page in (digest, status))
    assert all(f"t{number}: Price {number}." in digest for number in range(3, 33))
    for words in ("Done: 30", "Mended itself: 6", "t3: clawdy took over after “Shop 3", "t8: retried after"):
        assert words in digest
    assert len(listen()) == 33


def test_the_newest_stuck_card_is_the_only_message_with_buttons(desk):
    get_stuck(desk, "job")
    listen = rung(desk)
    desk.tap(desk.message("needs you"), "Give to")
    desk.say("/approvals")
    assert [shown.card.title for shown in desk.messages("job") if "Retry" in shown.buttons] == [
        desk.chat[-1].card.title
    ]
    assert not desk.message("job · BLOCKED").buttons
    desk.tap(desk.chat[-1], "Retry")
    assert [list(shown.buttons) for shown in desk.chat if shown.buttons] == [["Stop", "Details"]]
    assert listen() == []


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("http 401:  bad key (req_0b)", True),
        ("HTTP 403: Bad key (req_0a).", False),
        ("HTTP 401: Bad key (req_0a). It was revoked.", False),
    ],
)
def test_a_cause_is_the_whole_reason(other, same):
    assert (stuck.cause_of("HTTP 401: Bad key (req_0a).") == stuck.cause_of(other)) == same


@pytest.mark.parametrize(("label", "after"), [("Retry all", "TASK"), ("Cancel all", "CANCELLED")])
def test_a_shared_card_rings_once_and_acts_only_on_what_it_showed(desk, label, after):
    listen = rung(desk)
    get_stuck(desk, "a", "b", "back")
    listen()
    seen = desk.message("3 tasks are BLOCKED", "a, b, back")
    get_stuck(desk, "late")
    get_stuck(desk, "other", reason="No such file.")
    desk.say("/retry back")
    stick(desk, "back")
    assert "Only an owner" in desk.tap(seen, label, sender=Sender("Member (3)", Rank.MEMBER))
    desk.tap(seen, label)
    assert states(desk, "a", "b", "back", "late", "other") == [after, after, "BLOCKED", "BLOCKED", "BLOCKED"]
    assert "moved on" in desk.tap(seen, label)
    desk.tap(desk.message("2 tasks are BLOCKED", "late, back"), label)
    assert not desk.message("Several tasks were stuck").buttons
    assert len(listen()) == 2


def test_a_card_that_cannot_name_them_all_leaves_the_rest_for_the_next_tap(desk, monkeypatch):
    monkeypatch.setattr(stuck_card, "NAMED", 2)
    get_stuck(desk, "a", "b", "c")
    desk.tap(desk.message("1 more"), "Cancel all")
    assert "Retry" in desk.message("c is BLOCKED and needs you").buttons


def test_cancel_all_takes_a_parent_and_its_subtask(desk):
    desk.reply(desk.start(), "@clawdy [TASK:sub] Check the sums.")
    for name in ("job", "sub"):
        stick(desk, name)
    desk.tap(desk.message("2 tasks"), "Cancel all")
    assert states(desk, "job", "sub") == ["CANCELLED", "CANCELLED"]


def test_a_reply_to_a_shared_card_reaches_one_task(desk):
    get_stuck(desk, "a", "b")
    assert "Begin with the name" in desk.say("Use the mirror.", reply_to=desk.message("2 tasks"))
    assert "Hint from owner: use the mirror" in desk.say("A: use the mirror", reply_to=desk.message("2 tasks"))
    assert states(desk, "a", "b") == ["TASK", "BLOCKED"]
    desk.say("Ask Ann.", reply_to=desk.message("b is BLOCKED and needs you"))
    assert states(desk, "b") == ["TASK"]


def test_retry_all_takes_every_stuck_task_unless_one_is_named_all(desk):
    get_stuck(desk, "c", "b", reason="No such file.")
    desk.say("/retry all of the files are back", reply_to=desk.message("c · BLOCKED"))
    get_stuck(desk, "a", "all")
    desk.say("/retry all")
    assert states(desk, "a", "all", "b", "c") == ["BLOCKED", "TASK", "BLOCKED", "TASK"]
    assert desk.say("/retry all") == "🔁 Tried again: b, a."
    assert desk.say("/retry all") == "No task is stuck."


def test_a_result_that_waits_to_be_accepted_keeps_its_own_card(desk):
    for name in ("a", "b"):
        desk.reply(desk.start(name, text="reviewer=clawdy Count."), f"[DONE] Seven of {name}.")
        stick(desk, name)
    assert len(desk.messages("needs you", "/accept")) == 2


def test_the_digests_buttons_work_and_go_stale_safely(desk):
    get_stuck(desk, "job")
    desk.spend(desk.start("server", "clawdy"), "100")
    desk.say("/digest")
    digest = desk.message("The last 24 hours", "Needs you: 2")
    desk.tap(digest, "Decide: $100.00")
    desk.tap(desk.chat[-1], "Deny")
    assert "Already settled. ❌ Denied" in desk.tap(digest, "Decide")
    desk.tap(digest, "Retry job")
    stick(desk, "job")
    assert "moved on" in desk.tap(digest, "Cancel job")
    assert states(desk, "job") == ["BLOCKED"]


def test_a_decision_rings_once_and_so_does_a_cause_that_is_reported_daily(desk):
    listen = rung(desk)
    desk.spend(desk.start(), "100")
    for day in (1, 2, 3, 9):
        desk.write(events.announce, "default", EventKind.SYNC, "No sync", once=f"sync:{day}")
        listen()
        desk.advance("12h" if day < 3 else "6d")
    assert len(desk.messages("Spend $100.00?")) == 2
    assert [title for title in listen() if "job" not in title] == ["💰 Spend $100.00?", "No sync", "No sync"]


def test_another_chat_gets_a_card_of_its_own(desk):
    get_stuck(desk, "a")
    desk.write(lambda tx: tasks.create(tx, places.place(tx, "desk", "7"), tasks.NewTask("Do it.", name="private")))
    stick(desk, "private")
    assert len(desk.messages("and needs you")) == 2


@pytest.mark.parametrize(("agents", "end"), [(["jim"], "jim"), (["jim", "clawdy"], "clawdy")])
def test_an_invited_script_gives_no_hint_and_takes_nothing_over(desk, agents, end):
    desk.configure(agents={name: TEAM[name] for name in agents})
    desk.write(lambda tx: team.invite_agent(tx, Asker(OWNER, "default"), "cron"))
    desk.call("cron", "create_task", text="Do it.", to="jim", name="job")
    for agent in sorted(agents * 2, reverse=True):
        desk.reply(desk.claim(agent), "[BLOCKED] No.")
        desk.advance("5s")
    desk.message("job is BLOCKED and needs you", f"It is with {end}.")


@pytest.mark.parametrize("skipped_first", [True, False])
def test_a_schedule_that_skips_for_a_stuck_task_adds_no_ring_and_no_button(desk, skipped_first):
    desk.say("/schedule every 2m report")
    desk.advance("4m" if skipped_first else "2m")
    listen = rung(desk)
    stick(desk, "report")
    desk.advance("2m")
    assert not desk.message("is skipped").buttons
    assert listen() == ["🛑 report is BLOCKED and needs you"]


def test_a_card_that_has_scrolled_away_comes_again_when_another_task_joins_it(desk):
    get_stuck(desk, "a")
    desk.advance("1d")
    listen = rung(desk)
    get_stuck(desk, "b")
    assert listen() == ["🛑 2 tasks are BLOCKED by one cause, which needs you"]
    get_stuck(desk, "c")
    (card,) = (shown for shown in desk.chat if "Retry all" in shown.buttons)
    desk.tap(card, "Retry all")
    assert len(listen()) == 1 and states(desk, "a", "b", "c") == ["TASK"] * 3


def test_a_chat_that_goes_deaf_again_the_next_day_rings_again(desk):
    listen = rung(desk)
    for hour, gap in enumerate(["1h", "1h", "20h", "1h"]):
        desk.write(events.announce, "default", EventKind.DEAF, "Deaf", once=f"deaf:{hour}")
        desk.advance(gap)
    assert listen() == ["Deaf", "Deaf"]
