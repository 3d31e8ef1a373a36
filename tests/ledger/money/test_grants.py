"""The AUTHORIZED tag, as the ledger takes it."""

import pytest

from orchestrator.ledger.owner import team
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.store import schema as db
from tests.support.till import till_fixture  # noqa: F401

TAG = "[AUTHORIZED:financial:$100:2026-12-01:Sam]"
BTC = "[AUTHORIZED:financial:buy:BTC:$100:2026-12-01T08:59:00Z:Sam]"


def grant(till, tag=TAG):
    claim = till.start()
    assert "Granted: one payment of $100.00" in till.say(tag, till.message("job ·"))
    return claim


@pytest.mark.parametrize("tag", [TAG, BTC])
def test_both_shapes_settle_a_request_that_fits(till, tag):
    till.spend(till.start(), "100", purpose="some BTC")
    assert "Approved: $100.00 to Acme" in till.say(tag)
    assert till.pay(till.claim("jim"), "100", purpose="some BTC")
    assert till.asked.decided_by == "Owner (1)"


def test_a_tag_that_is_unclear_or_stale_or_not_an_owners_settles_nothing(till):
    assert "Which task" in till.say(TAG)
    till.spend(till.start(), "100")
    for tag, answer in [
        (TAG.replace("100", "101"), "does not fit"),
        (BTC, "does not fit"),
        (TAG.replace("12-01", "11-29"), "grants nothing"),
        (TAG.replace("12-01", "11-30T08:59"), "grants nothing"),
        (TAG.replace("2026", "2027"), "grants nothing"),
    ]:
        assert answer in till.say(tag)
    assert "Only an owner" in till.say(TAG, sender=Sender("Owner (1)", Rank.SCRIPT))
    till.spend(till.start("second"), "100", payee="Other")
    assert "Which one?" in till.say(TAG)
    assert [one.state for one in till.rows(db.approvals)] == ["pending", "pending"]
    assert "Approved: $100.00 to Other" in till.say(TAG, till.message("Other"))
    assert "Nothing was approved" in till.say(TAG, till.message("Payee", "Other"))


def test_an_agents_tag_does_nothing_and_the_owner_is_told(till):
    till.spend(till.start(), "100")
    till.reply(till.start("other", "clawdy"), TAG)
    till.message("clawdy wrote an AUTHORIZED tag")
    assert [one.state for one in till.rows(db.approvals)] == ["pending"]


def test_a_grant_is_for_one_payment(till):
    claim = grant(till)
    assert "Nothing was added" in till.say(TAG, till.message("job ·"))
    assert [till.pay(claim, "100", call) for call in "12"] == [True, False]


def test_a_grant_above_a_new_task_reaches_its_subtasks_and_no_other_task(till):
    till.say(f"{BTC}\n@jim [TASK:job] Get coins.")
    assert not till.pay(till.start("other", "clawdy"), "100", purpose="BTC")
    till.reply(till.claim("jim"), "@clawdy [TASK:part] Get them.")
    assert till.pay(till.claim("clawdy"), "100", purpose="btc")


@pytest.mark.parametrize(("amount", "purpose"), [("99", "BTC"), ("101", "BTC"), ("100", "DOGE")])
def test_a_grant_covers_no_other_amount_or_action(till, amount, purpose):
    assert not till.pay(grant(till, BTC), amount, purpose=purpose)


def test_a_grant_expires(till):
    till.configure(tasks={"timeout": "2d"})
    claim = grant(till)
    till.advance("24h")
    assert not till.pay(claim, "100")


def test_a_grant_ends_with_a_handoff(till):
    till.reply(grant(till), "@clawdy [HANDOFF:job] Yours.")
    assert not till.pay(till.claim("clawdy"), "100")


def test_a_later_refusal_of_the_payee_beats_a_grant_and_a_later_grant_beats_the_refusal(till):
    claim = grant(till)
    till.spend(till.start("other", "clawdy"), "70")
    till.decide("Deny")
    assert not till.pay(claim, "100")
    till.advance("1m")
    till.say(f"{TAG}\n@jim [TASK:anew] Pay after all.")
    assert till.pay(till.claim("jim"), "100")


def test_a_grant_never_hides_a_possible_duplicate(till):
    claim = grant(till)
    assert till.pay(claim, "100")
    claim = till.retry(claim)
    till.say(TAG, till.message("job ·"))
    assert not till.pay(claim, "100")


@pytest.mark.parametrize(("rank", "is_paid"), [(Rank.OWNER, True), (Rank.SCRIPT, False), (Rank.CAPTION, False)])
def test_only_the_owners_own_choice_of_agent_inherits_a_grant(till, rank, is_paid):
    till.say(f"{TAG}\n@jim [TASK:job] Renew the server.")
    till.reply(till.claim("jim"), "@clawdy [TASK:part] Look at the offers.")
    till.say("/give part jim", sender=Sender("a script", rank))
    assert bool(till.pay(till.claim("jim"), "100")) is is_paid
    assert bool(till.messages("Words from")) is not is_paid


@pytest.mark.parametrize(("rank", "is_paid"), [(Rank.OWNER, True), (Rank.SCRIPT, False)])
def test_only_the_owner_brings_a_cancelled_subtask_back_under_a_grant(till, rank, is_paid):
    till.say(f"{TAG}\n@jim [TASK:job] Renew the server.")
    till.reply(till.claim("jim"), "@clawdy [TASK:part] Look at the offers.")
    till.say("/cancel part")
    till.say("/restart part", sender=Sender("a script", rank))
    assert bool(till.pay(till.claim("clawdy"), "100")) is is_paid


@pytest.mark.parametrize(("rank", "state"), [(Rank.OWNER, "approved"), (Rank.SCRIPT, "pending")])
@pytest.mark.parametrize("blocked", [False, True])
def test_a_token_that_a_script_makes_for_a_tasks_agent_brings_no_grant_with_it(till, rank, state, blocked):
    till.write(team.invite_agent, Asker(Sender("Owner (1)", Rank.OWNER), "default"), "ann")
    till.say(f"{TAG}\n@ann [TASK:job] Renew the server.")
    if blocked:  # so that it has no run
        till.call("ann", "claim_task")
        till.call("ann", "block_task", task="job", reason="The site is down.")
    till.write(team.invite_agent, Asker(Sender("somebody", rank), "default"), " Ann")
    if blocked:
        till.say("/retry job")
    till.call("ann", "claim_task")
    assert till.call("ann", "request_spend", amount="100", payee="Other", purpose="x")["state"] == state
