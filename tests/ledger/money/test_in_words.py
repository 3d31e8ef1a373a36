"""Spending in words: PROPOSE, and tasks for agents whose actions cannot be seen."""

import pytest

from orchestrator.ledger.money import gate
from orchestrator.ledger.runs import outcomes
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.desk import TEAM
from tests.support.till import EVERYONE, till_fixture  # noqa: F401

READINGS = {
    "buy $1,000 of X": (1000_00, 3),
    "pay $50.99": (50_99, 3),
    "pay USD 75": (75_00, 3),
    "pay 75 dollars": (75_00, 3),
    "pay $1.5k": (1500_00, 3),
    "pay $ 20": (20_00, 2),
    "buy $1.000 of X": (None, 3),
    "buy X for 6 €": (6_00, 3),
    "buy 0.01 BTC": (1_000_000, 3),
    "pay $20.00": (20_00, 2),
    "pay $50.00": (50_00, 2),
    "pay $50.01": (50_01, 3),
}


def allowance(till, agent="coder"):
    assert till.start(agent=agent, text="Buy $100 of supplies.") is None
    till.decide("Approve")
    claim = till.claim(agent)
    assert "APPROVED: $100.00" in till.news(claim)
    return claim


@pytest.mark.parametrize("agent", ["coder", "remote"])
def test_an_order_is_held_at_the_tier_of_its_reading(till, agent):
    for at, (words, reading) in enumerate(READINGS.items()):
        assert till.start(f"job{at}", agent, words) is None
        assert (till.asked.amount, till.asked.tier) == reading, words
    assert till.start("small", agent, "pay $9.99") and till.asked.tier == 1


def test_a_number_that_is_not_spending_meets_no_gate_and_a_model_meets_the_typed_one(till):
    till.reply(till.start("p4-sync", "coder", "fetch 847 rows"), "[DONE:p4-sync] BTC $94,230")
    assert till.start(text="Buy $100 of supplies.")
    assert (till.task("p4-sync").state, till.rows(db.approvals)) == ("DONE", [])


def test_a_handoff_that_orders_spending_is_held_and_its_sender_is_not_the_judge(till):
    till.reply(till.start(), "@coder [HANDOFF:job] Pay $30 for it.")
    assert (till.claim("coder"), till.claim("jim", RunKind.VERDICT)) == (None, None)
    till.verdict("APPROVED: fine")
    assert till.claim("coder")


def test_an_order_is_held_if_its_agent_stopped_being_a_model_meanwhile(till):
    till.say("@jim [TASK:job] Buy $100 of supplies.")
    till.configure(agents=EVERYONE | {"jim": {"command": ["jim"]}})
    assert till.claim("jim") is None and till.message("Spend $100.00").buttons


def test_the_approval_is_the_allowance_so_nobody_is_asked_twice(till):
    claim = allowance(till)
    till.reply(claim, "PROPOSE: buy $60 of supplies")
    assert "APPROVED: $60.00" in till.news(claim)
    assert till.pay(claim, "40")
    assert sum(payment.amount for payment in till.rows(db.payments)) == 100_00
    assert len(till.messages("Spend $")) == 1
    assert not till.pay(claim, "60", "2")


def test_an_allowance_gives_way_to_a_later_refusal(till):
    till.spend(allowance(till, "remote"), "500")
    till.decide("Deny")
    assert not till.pay(till.claim("remote"), "80", "2")


def test_an_allowance_does_not_reach_a_payee_that_was_refused(till):
    till.spend(till.start("other"), "500")
    till.decide("Deny")
    till.advance("1m")
    assert not till.pay(allowance(till, "remote"), "80")


def test_an_allowance_that_the_owner_gave_over_a_refusal_stands(till):
    till.start(agent="coder", text="Buy $30 of supplies.")
    till.verdict("REFUSED: no need", "jim")
    assert till.claim("coder") is None
    till.advance("1m")
    till.tap(till.message("Not delivered", "no need"), "Retry")
    till.decide("Approve")
    assert till.pay(till.claim("coder"), "30")


def test_an_allowance_expires(till):
    till.configure(tasks={"timeout": "2d"})
    claim = allowance(till, "remote")
    till.advance("24h")
    assert not till.pay(claim, "80")


def test_an_allowance_does_not_cover_a_tool_that_always_asks(till):
    assert (
        till.write(gate.spend, allowance(till), "1", gate.Spend(1, "Acme", "x", always_ask=True)) == outcomes.Waiting()
    )


def test_yesterdays_allowance_cannot_pass_todays_cap(till):
    till.configure(money={"daily_unattended": 20}, tasks={"timeout": "2d"})
    claim = till.start(agent="remote", text="Buy $15 of supplies.")
    till.advance("16h")
    assert till.pay(till.start("other"), "15", payee="Other", purpose="stamps")
    assert not till.pay(claim, "15")


def test_a_retried_order_is_a_possible_duplicate_even_if_partly_drawn(till):
    claim = till.start(agent="coder", text="Buy $9 of supplies.")
    till.reply(claim, "PROPOSE: buy $5 of supplies")
    assert till.retry(claim, "coder") is None
    till.tap(till.message("Possible duplicate"), "Approve")
    claim = till.claim("coder")
    assert till.pay(claim, "9")


def test_an_order_is_a_possible_duplicate_of_a_typed_payment(till):
    claim = till.start(text="Pay Acme $9.")
    assert till.pay(claim, "9")
    till.reply(claim, "@coder [HANDOFF:job] Yours.")
    assert till.claim("coder") is None and till.message("Possible duplicate").buttons


def test_a_denied_order_is_cancelled_and_an_expired_one_goes_to_the_owner(till):
    till.start(agent="coder", text="Buy $100 of supplies.")
    till.decide("Deny")
    till.start("late", "coder", "Buy $100 of supplies.")
    till.advance("24h")
    assert (till.task().state, till.task("late").waiting_on, till.claim("coder")) == ("CANCELLED", "owner", None)


@pytest.mark.parametrize(("tools", "may"), [(None, True), (["send_file"], False)])
def test_card_and_agent_are_told_if_a_yes_to_an_order_can_be_paid_by_crewline(till, tools, may):
    till.configure(agents={"coder": {"command": ["coder"], "tools": tools}})
    till.start(agent="coder", text="Buy $100 of supplies.")
    assert ("may have Crewline pay" in till.message("Spend $100.00?").text) is may
    till.decide("Approve")
    assert ("call spend" in till.news(till.claim("coder"))) is may


def test_a_propose_is_recorded_once_and_its_asker_pays(till):
    till.configure(agents=TEAM)
    till.reply(till.start(), "PROPOSE: buy $35 of X")
    till.verdict("APPROVED: buy $35 X")
    assert "You are the payer" in till.news(till.claim("jim"))
    assert [(payment.state, payment.ran) for payment in till.rows(db.payments)] == [("recorded", "")]


def test_a_yes_to_a_propose_is_not_used_in_a_pause_and_can_expire_there(till):
    till.reply(till.start(), "PROPOSE: buy $100 of X")
    till.say("/pause")
    till.decide("Approve")
    assert till.states == ["reserved"]
    till.advance("24h")
    till.say("/resume")
    assert "expired" in till.news(till.claim("jim"))
    assert till.states == ["released"]
