"""Tiers, running totals, refusals and duplicates."""

import pytest

from orchestrator.ledger.money import gate
from orchestrator.ledger.runs import outcomes, runs
from orchestrator.ledger.talk import model_replies
from orchestrator.ledger.work import blocks, decisions
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.states import Payer, PaymentState, RunKind
from tests.support.desk import TEAM
from tests.support.till import till_fixture  # noqa: F401


def test_the_borders_of_the_tiers(till):
    till.configure(money={"daily_unattended": 1000})
    for at, amount in enumerate(["19.99", "20.00", "50.00", "50.01", "50.99", "1,000"]):
        claim = till.start(f"job{at}")
        if till.pay(claim, amount):
            till.reply(claim, "[DONE] Paid.")
    assert [one.tier for one in till.rows(db.approvals)] == [1, 2, 2, 3, 3, 3]
    assert till.states == ["paid", "reserved", "reserved"]


def test_tier_3_logs_its_tag_alerts_the_owner_and_runs_nothing(till):
    assert till.spend(till.start(), "100") == outcomes.Waiting()
    assert any("[BLOCKED:financial-gate:tier3]" in event.headline for event in till.rows(db.events))
    assert list(till.message("Spend $100.00").buttons) == ["Approve $100.00", "Deny"]
    assert (till.task().waiting_on, till.task().blocks, till.states) == ("approval", 0, [])


def test_three_payments_of_19_are_three_tiers_however_they_are_spread(till):
    claim = till.start()
    assert till.pay(claim, "19")
    till.reply(claim, "@jim [TASK:a] Get one.\n@jim [TASK:b] Get another.")
    assert not till.pay(till.claim("jim"), "19", payee="Other")
    assert not till.pay(till.claim("jim"), "19", payee="Third")
    assert [one.tier for one in till.rows(db.approvals)] == [1, 2, 3]
    assert "total to $57.00" in till.message("Spend $19.00").text


def test_a_conversation_cannot_spend_and_its_tasks_share_a_total(till):
    till.say("get two things")
    chat = till.claim("jim", RunKind.CHAT)
    with pytest.raises(CrewlineError, match="belongs to a task"):
        till.spend(chat, "1")
    till.reply(chat, "@jim [TASK:a] One.\n@clawdy [TASK:b] Two.")
    assert [till.pay(till.claim(agent), "19") for agent in TEAM] == [True, False]


def test_what_the_owner_approved_counts_against_no_total(till):
    till.spend(till.start(), "500")
    till.decide("Approve")
    claim = till.claim("jim")
    assert till.pay(claim, "500") and till.pay(claim, "19", "2")


def test_the_daily_cap_holds_across_jobs_until_the_owners_midnight(till):
    till.configure(money={"daily_unattended": 30}, timezone="Asia/Tokyo")  # it is 18:00 there

    def pays(name, amount):
        if paid := till.pay(claim := till.start(name), amount, payee=name):
            till.reply(claim, "[DONE] Paid.")
        return paid

    assert [pays("a", "15"), pays("b", "15"), pays("c", "0.01")] == [True, True, False]
    till.message("today's spending without you past $30.00")
    till.advance("5h59m")
    assert not pays("d", "1")
    till.advance("1m")
    assert pays("e", "15")


def test_a_reservation_from_before_midnight_counts_on_the_new_day(till):
    till.configure(money={"daily_unattended": 50})
    till.spend(till.start(), "45")
    till.advance("16h")
    assert not till.pay(till.start("next"), "10")


def test_a_peer_approves_and_nobody_else_can(till):
    till.spend(till.start(), "35")
    for agent in ("jim", "coder"):
        with pytest.raises(CrewlineError, match="not yours"):
            till.write(decisions.peer_decides, till.asked, agent, yes=True, answer="")
    till.verdict("APPROVED: buy $35 of supplies")
    assert till.pay(till.claim("jim"), "35")
    assert till.asked.decided_by == "clawdy" and not till.messages("Spend $35.00?")


@pytest.mark.parametrize(
    "words", [None, "Looks fine, I guess.", "APPROVED: needed\nREFUSED: too dear", "APPROVED: $3.50"]
)
def test_silence_or_an_unclear_verdict_goes_to_the_owner(till, words):
    till.spend(till.start(), "35")
    till.verdict(words) if words else till.advance("10m")
    assert till.claim("jim") is None
    till.decide("Approve")
    assert till.pay(till.claim("jim"), "35")


def test_an_outside_agent_is_no_peer(till):
    till.configure(agents={"jim": TEAM["jim"], "remote": {"external": True}})
    till.spend(till.start(), "35")
    assert till.message("no other agent to ask").buttons


def test_a_refusal_holds_through_a_smaller_amount_a_retry_and_a_takeover(till):
    till.spend(till.start(), "35")
    till.verdict("REFUSED: too dear")
    claim = till.claim("jim")
    assert "too dear" in till.spend(claim, "35").text
    for agent, following in (("jim", "jim"), ("jim", "clawdy"), ("clawdy", "clawdy")):
        assert not till.pay(claim, "1", "2", payee="Other")
        assert "refused an earlier request in this job" in till.asked.why
        till.decide("Deny")
        claim = till.retry(till.claim(agent), following)
    assert till.states == ["released"]


def test_a_refusal_holds_for_its_payee_for_a_day(till):
    till.spend(till.start(), "100", payee="ACME, Inc.")
    till.decide("Deny")
    till.say("/cancel job")
    till.advance("23h")
    assert not till.pay(till.start("typed"), "1", payee="acme inc")
    till.reply(till.start("words"), "PROPOSE: pay Acme Inc $1")
    assert "this payee" in till.asked.why
    till.advance("1h")
    assert till.pay(till.start("later"), "1", payee="acme inc")


def test_a_refusal_of_words_holds_for_the_payee_that_they_name(till):
    till.reply(till.start(), "PROPOSE: pay Acme $100")
    till.decide("Deny")
    assert not till.pay(till.start("other", "clawdy"), "1")


def test_a_refusal_overtakes_a_peers_unused_yes(till):
    till.spend(till.start(), "35")
    till.verdict("APPROVED: fine")
    till.spend(till.start("other", "clawdy"), "100")
    till.decide("Deny")
    assert not till.pay(till.claim("jim"), "35")
    assert till.message("Spend $35.00", "refused").buttons


def test_a_lowered_limit_overtakes_a_peers_unused_yes(till):
    till.spend(till.start(), "35")
    till.verdict("APPROVED: fine")
    till.configure(money={"owner_above": 30})
    assert not till.pay(till.claim("jim"), "35")
    till.decide("Approve")
    assert till.pay(till.claim("jim"), "35")


def test_a_payment_of_an_earlier_attempt_is_a_possible_duplicate(till):
    claim = till.start()
    assert till.pay(claim, "2") and till.pay(claim, "2", "2")
    claim = till.retry(claim)
    assert till.pay(claim, "3") and till.pay(claim, "2", "2", payee="Other")
    assert not till.pay(claim, "2", "3", payee="ACME", purpose="in other words")
    assert till.message("Possible duplicate").buttons


def test_a_cancelled_subtask_is_an_earlier_attempt(till):
    till.reply(till.start(), "@clawdy [TASK:part] Get it.")
    assert till.pay(till.claim("clawdy"), "2")
    till.say("/cancel part")
    assert not till.pay(till.claim("jim"), "2")


def test_a_retry_keeps_an_unused_yes_for_the_same_request_only_and_once(till):
    till.spend(till.start(), "100")
    till.decide("Approve")
    claim = till.retry(till.claim("jim"))
    assert till.pay(claim, "100", "a")
    assert not till.pay(claim, "100", "b")


@pytest.mark.parametrize("other", [{"amount": "99"}, {"payee": "Other"}, {"purpose": "a boat"}])
def test_a_yes_covers_nothing_else(till, other):
    till.spend(till.start(), "100")
    till.decide("Approve")
    assert not till.pay(till.retry(till.claim("jim")), **{"amount": "100", **other})


@pytest.mark.parametrize("how", ["cancel", "handoff", "takeover"])
def test_an_unused_yes_ends_with_a_cancel_a_handoff_or_a_takeover(till, how):
    till.spend(till.start(), "100")
    till.decide("Approve")
    claim = till.claim("jim")
    if how == "cancel":
        till.say("/cancel job")
    elif how == "handoff":
        till.reply(claim, "@clawdy [HANDOFF:job] Yours.")
    else:
        till.reply(claim := till.retry(claim), "[BLOCKED] Again.")
    assert (till.asked.state, till.states) == ("void", ["released"])
    with pytest.raises(runs.StaleClaim):
        till.spend(claim, "100")
    assert how == "cancel" or not till.pay(till.claim("clawdy"), "100")


def test_a_card_that_said_nobody_pays_does_not_pay_after_a_command_is_set(till):
    till.configure(money={"command": None})
    till.spend(till.start(), "100")
    till.configure()
    till.tap(till.message("Payer: nobody"), "Approve")
    assert not till.pay(till.claim("jim"), "100")
    till.message("The settings changed")
    till.tap(till.message("Payer: Crewline"), "Approve")
    assert till.pay(till.claim("jim"), "100")
    assert till.states == [PaymentState.RELEASED, PaymentState.PAID]


@pytest.mark.parametrize("now", [{"amount": 900_00}, {"always_ask": True}])
def test_a_call_whose_rule_has_changed_is_asked_anew(till, now):
    wanted = {"amount": 30_00, "payee": "shop", "purpose": "a call", "payer": Payer.ASKER, "action": "buy {}"}
    till.write(gate.spend, till.start(), "1", gate.Spend(**wanted))
    till.verdict("APPROVED: fine")
    assert till.write(gate.spend, till.claim("jim"), "1", gate.Spend(**wanted | now)) == outcomes.Waiting()
    assert (till.asked.tier, till.states) == (3, ["released"])


def test_what_a_card_cannot_show_is_refused(till):
    with pytest.raises(CrewlineError, match="201 characters"):
        till.spend(till.start(), "1", payee="x" * 201)
    assert till.rows(db.approvals) == []


def run_command(till, claim, call, family="shell", exactly=None):
    return till.write(gate.permit, claim, call, gate.Action("Run a command", exactly or f"ls {call}", family))


def allowed(till):
    run_command(till, till.start(), "1")
    assert "Allowed for this task by Owner" in till.decide(gate.ALLOW_FOR_TASK)
    claim = till.claim("jim")
    assert run_command(till, claim, "1") == run_command(till, claim, "2") == outcomes.Go()
    return claim


def test_a_plain_yes_to_an_action_is_for_that_action_once(till):
    run_command(till, till.start(), "1")
    till.decide("Approve")
    assert run_command(till, till.claim("jim"), "1", exactly="rm -r .") == outcomes.Waiting()
    till.decide("Approve")
    claim = till.claim("jim")
    assert [run_command(till, claim, "1", exactly="rm -r .") for _ in "12"] == [outcomes.Go(), outcomes.INTERRUPTED]
    assert run_command(till, claim, "2") == outcomes.Waiting()


def test_allow_for_this_task_lasts_through_a_retry_but_covers_no_spending(till):
    claim = till.retry(allowed(till))
    assert run_command(till, claim, "3") == outcomes.Go()
    wanted = gate.Spend(100_00, "shell", "a call", Payer.ASKER, "ls 4")
    assert till.write(gate.spend, claim, "4", wanted) == outcomes.Waiting()
    assert list(till.message("Spend $100.00").buttons) == ["Approve $100.00", "Deny"]


@pytest.mark.parametrize("change", ["family", "subtask", "handoff", "there and back", "expiry"])
def test_where_allow_for_this_task_ends(till, change):
    till.configure(tasks={"timeout": "2d"})
    claim = allowed(till)
    if change == "subtask":
        till.reply(claim, "@jim [TASK:part] Do a part.")
        claim = till.claim("jim")
    elif change in ("handoff", "there and back"):
        till.reply(claim, "@clawdy [HANDOFF:job] Yours.")
        if change == "there and back":
            till.write(blocks.owner_gives, till.task(), "jim")
        claim = till.claim(till.task().assignee)
    elif change == "expiry":
        till.advance("24h")
    assert run_command(till, claim, "3", "web" if change == "family" else "shell") == outcomes.Waiting()


@pytest.mark.parametrize(
    ("reason", "stands"),
    [("Fine.", True), ("$35 is under $50", True), ("$20 is enough", False), ("$20 instead of $35", False)],
)
def test_a_typed_yes_to_another_amount_goes_to_the_owner(till, reason, stands):
    till.spend(till.start(), "35")
    till.write(lambda tx, asked: model_replies.judge_typed(tx, asked, "clawdy", reason, yes=True), till.asked)
    assert (till.asked.decided_by == "clawdy") is stands
    assert ("gave no clear answer" in till.asked.why) is not stands
