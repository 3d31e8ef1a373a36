"""Model budgets and the rate governor."""

import pytest

from orchestrator.ledger.money import budgets
from orchestrator.ledger.money.budgets import Booked, Charge, Later
from orchestrator.ledger.runs import outcomes
from orchestrator.ledger.team import places
from orchestrator.ledger.work import claims, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.desk import TEAM
from tests.support.till import EVERYONE, till_fixture  # noqa: F401

DOLLAR = Charge(cost=1_000_000)
LIMITS = {
    "the model budget of job": {"budget": {"task": 2}},
    "today's model budget": {"budget": {"task": 99, "daily": 2}},
    "jim's model budget for today": {
        "budget": {"task": 99},
        "agents": TEAM | {"jim": TEAM["jim"] | {"daily_budget": 2}},
    },
}


def calls(till, claim, count, worst=DOLLAR, cost=None):
    """How many of the calls are let through."""
    for made in range(count):
        if not isinstance(booked := till.write(budgets.reserve, claim, worst), Booked):
            return made
        till.write(budgets.settle, claim, booked, cost or worst)
    return count


@pytest.mark.parametrize("label", LIMITS)
def test_work_waits_at_each_limit_until_it_is_raised(till, label):
    till.configure(**LIMITS[label])
    assert calls(till, till.start(), 9) == 2
    assert (till.task().waiting_on, till.task().blocks) == ("budget", 0)
    card = till.message(f"Work waits on {label}")
    assert list(card.buttons) == ["Raise by $2.00", "Cancel"]
    assert ["Already" in till.tap(card, "Raise") for _ in "12"] == [False, True]
    assert calls(till, till.claim("jim"), 9) == 2


def test_a_tree_shares_a_budget_and_a_card_and_cancel_ends_all_of_it(till):
    till.reply(till.start(), "@jim [TASK:a] One.\n@clawdy [TASK:b] Two.")
    assert [calls(till, till.claim(agent), 9) for agent in TEAM] == [2, 0]
    (card,) = till.messages("Work waits")
    till.tap(card, "Cancel")
    assert {task.state for task in till.rows(db.tasks)} == {"CANCELLED"}


def test_the_worst_case_is_held_until_the_call_is_settled(till):
    claim = till.start()
    first, _ = (till.write(budgets.reserve, claim, DOLLAR) for _ in "12")
    assert till.write(budgets.reserve, claim, Charge(cost=1)) == Later()
    till.write(budgets.settle, claim, first, Charge(cost=10))
    assert calls(till, claim, 1, Charge(cost=999_990)) == 1


def test_a_call_cut_off_by_a_crash_keeps_its_worst_case(till):
    till.write(budgets.reserve, claim := till.start(), DOLLAR)
    till.write(claims.release, claim)
    assert calls(till, till.claim("jim"), 9) == 1


def test_the_warning_comes_once_at_80_percent(till):
    claim, tenth = till.start(), Charge(cost=200_000)
    calls(till, claim, 7, tenth)
    assert not till.messages("80%")
    calls(till, claim, 1, tenth)
    assert "$1.60 of $2.00" in till.message("80%").text
    till.configure()
    calls(till, claim, 2, tenth)
    assert len(till.messages("80%")) == 1


def test_midnight_renews_the_day_and_ends_its_raises(till):
    till.configure(budget={"daily": 1, "task": 99}, timezone="Asia/Tokyo")  # it is 18:00 there
    calls(till, till.start(), 9)
    till.decide("Raise")
    calls(till, till.claim("jim"), 9)
    till.advance("5h59m")
    assert till.claim("jim") is None
    till.advance("1m")
    assert not till.message("A new day has begun").buttons
    assert calls(till, till.claim("jim"), 9) == 1


def test_a_model_with_no_price_is_limited_by_tokens_until_it_gets_one(till):
    till.configure(budget={"task_tokens": 2500})
    assert calls(till, till.start(), 9, Charge(unpriced=1000)) == 2
    assert len(till.messages("jim has no known price", "limited by tokens")) == 1
    assert "Raise by 10,000 tokens" in till.message("2,000 tokens of 2,500 tokens").buttons
    free = TEAM["jim"] | {"price": {"input": 0, "output": 0}}
    till.configure(budget={"task_tokens": 2500}, agents=TEAM | {"jim": free})
    assert calls(till, till.claim("jim"), 3, Charge()) == 3


def test_only_a_changed_budget_lets_work_go_on_at_a_restart(till):
    calls(till, till.start(), 9)
    till.configure()
    assert till.claim("jim") is None
    till.configure(budget={"task": 3})
    assert calls(till, till.claim("jim"), 9) == 1


def test_a_conversation_waits_and_a_verdict_gives_up(till):
    till.configure(budget={"daily": 0})
    till.say("hello")
    assert till.write(budgets.reserve, till.claim("jim", RunKind.CHAT), DOLLAR) == outcomes.Waiting()
    till.spend(till.start(), "35")
    with pytest.raises(CrewlineError, match="does not fit today's model budget"):
        till.write(budgets.reserve, till.claim("clawdy", RunKind.VERDICT), DOLLAR)


def test_the_governor_delays_and_never_drops_and_the_delay_is_no_timeout(till):
    till.configure(tasks={"timeout": "30s"})
    claim = till.start()
    delays = [till.write(budgets.reserve, claim, Charge(cost=1)).delay for _ in range(21)]
    assert delays == [0] * 10 + [60] * 10 + [120]
    assert till.write(budgets.reserve, till.start("other", "clawdy"), Charge()).delay == 0
    till.advance("2m")
    assert till.task().blocks == 0


def test_a_review_waits_at_a_budget(till):
    till.configure(budget={"daily": 0}, agents=TEAM | {"jim": TEAM["jim"] | {"reviewer": "clawdy"}})
    till.reply(till.start(), "[DONE] Finished.")
    assert till.write(budgets.reserve, till.claim("clawdy", RunKind.REVIEW), DOLLAR) == outcomes.Waiting()
    till.advance("1h")
    till.decide("Raise")
    assert calls(till, till.claim("clawdy", RunKind.REVIEW), 1) == 1


def test_the_month_spans_projects_shares_one_card_and_renews_as_old_calls_leave_it(till):
    agents = TEAM | {"clerk": TEAM["jim"] | {"project": "shop"}}
    till.configure(budget={"monthly": 5, "task": 99}, agents=agents, tasks={"timeout": "100d"})
    claim = till.start()
    assert calls(till, claim, 3) == 3
    till.advance("10d")
    till.write(lambda tx: tasks.create(tx, places.home(tx, "shop"), tasks.NewTask("Sell.", "clerk"), "owner"))
    assert [calls(till, one, 9) for one in (till.claim("clerk"), claim)] == [2, 0]
    (card,) = till.messages("Work waits")
    assert "for 30 days" in card.text and "Renews by itself: Fri 01 Jan 00:00" in card.text
    assert len(till.messages("80% of the model budget for 30 days")) == 1
    till.advance("20d")
    assert till.claim("jim") is None
    till.advance("15h")
    assert calls(till, till.claim("jim"), 9) == 3


def test_the_month_is_set_in_chat_and_a_raise_of_it_lasts_thirty_days(till):
    till.configure(budget={"task": 99}, tasks={"timeout": "100d"})
    assert "all projects: no limit" in till.say("/budget")
    assert "all projects: $1.00" in till.say("/budget monthly 1")
    assert calls(till, till.start(), 9) == 1
    till.say("/budget monthly 2")
    assert calls(till, till.claim("jim"), 9) == 1
    till.decide("Raise by $2.00")
    assert calls(till, claim := till.claim("jim"), 2) == 2
    till.advance("31d")
    assert calls(till, claim, 9) == 2


def test_a_last_call_gets_what_is_left_but_never_the_room_of_one_in_flight(till):
    claim, least = till.start(), Charge(cost=100_000)
    first = till.write(budgets.reserve, claim, Charge(cost=1_500_000))
    assert till.write(budgets.reserve, claim, DOLLAR, least) == Later()
    till.write(budgets.settle, claim, first, first.reserved)
    last = till.write(budgets.reserve, claim, DOLLAR, least)
    assert last.reserved == Charge(cost=500_000)
    till.write(budgets.settle, claim, last, Charge(cost=400_001))
    assert till.write(budgets.reserve, claim, DOLLAR, least) == outcomes.Waiting()


@pytest.mark.parametrize(
    ("agent", "lasted", "booked"), [("jim", "1s", 200_000), ("jim", "1m", None), ("coder", "1s", None)]
)
def test_calls_that_break_off_at_once_take_a_tenth_at_most_and_others_keep_their_reservation(
    till, agent, lasted, booked
):
    till.configure(agents=EVERYONE | {"jim": TEAM["jim"] | {"calls_per_minute": 99}})
    claim, tries = till.start(agent=agent), 66 if booked else 3
    for _ in range(tries):
        lost = till.write(budgets.reserve, claim, Charge(cost=150_000))
        till.advance(lasted)
        till.write(budgets.settle_lost, claim, lost)
    assert sum(one.cost for one in till.rows(db.calls) if one.estimated) == (booked or 450_000)
    assert calls(till, claim, 9) == 1 and not till.rows(db.calls)[-1].estimated
    assert "of it estimated" in till.message("Work waits").text


def test_a_program_that_reports_no_cost_has_a_cap_on_its_starts(till):
    till.configure(agents=EVERYONE | {"coder": {"command": ["coder"], "daily_starts": 3}})
    assert calls(till, till.start(agent="coder"), 9, Charge(unpriced=10)) == 3
    assert "3 starts of 3 starts" in till.message("agents.coder.daily_starts").text
    till.decide("Raise by 3 starts")
    assert calls(till, till.claim("coder"), 9, Charge()) == 3
    till.advance("15h")
    assert calls(till, till.claim("coder"), 9, Charge()) == 3
