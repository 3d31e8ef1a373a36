"""A payment's life, when things go wrong."""

import pytest

from orchestrator.ledger.money import payments
from orchestrator.ledger.runs import outcomes, runs
from orchestrator.ledger.work import claims
from orchestrator.store import schema as db
from orchestrator.store.states import PaymentState
from tests.support.till import till_fixture  # noqa: F401


def test_a_payment_is_on_record_before_it_runs_and_runs_once(till):
    claim = till.start()
    payment = till.spend(claim, "5").payment
    assert (till.states, payment.ran) == (["started"], "./pay")
    till.write(payments.finish, payment.id, PaymentState.PAID, "receipt 7")
    assert all(
        words in till.spend(claim, "5").text for words in ("Crewline made the payment", payment.key, "receipt 7")
    )


def test_no_payment_starts_in_a_pause_or_under_an_old_fence(till):
    till.spend(first := till.start(), "100")
    till.decide("Approve")
    claim = till.claim("jim")
    with pytest.raises(runs.StaleClaim):
        till.spend(first, "100")
    till.say("/pause")
    with pytest.raises(runs.Paused):
        till.spend(claim, "100")
    assert till.states == ["reserved"]


def test_with_no_command_it_is_approved_not_paid(till):
    till.configure(money={"command": None})
    assert "approved, not paid" in till.spend(till.start(), "5").text


def test_a_failure_releases_its_amount(till):
    till.pay(claim := till.start(), "19", outcome=PaymentState.FAILED)
    assert till.message("Payment failed: $19.00").card.silent
    assert till.pay(claim, "19", "2")


def test_a_failure_rings_if_the_owner_takes_the_payment_for_made(till):
    till.spend(till.start(), "100")
    till.decide("Approve")
    till.pay(till.claim("jim"), "100", outcome=PaymentState.FAILED)
    assert not till.message("Payment failed: $100.00").card.silent


def test_a_failure_rings_once_in_a_quiet_schedule_where_no_result_would(till):
    till.say("/schedule every 1h jim quiet=yes Top up the account.")
    for _ in range(2):
        till.advance("1h")
        till.pay(claim := till.claim("jim"), "5", outcome=PaymentState.FAILED)
        till.reply(claim, "[DONE] Nothing to report.")
    assert [shown.card.silent for shown in till.messages("Payment failed")] == [False, True]


@pytest.mark.parametrize(("answer", "told"), [("It was paid", "Paid $19.00"), ("not paid", "failed")])
def test_after_a_crash_the_owner_says_what_happened(till, answer, told):
    payment = till.spend(claim := till.start(), "19").payment
    till.write(claims.release, claim)
    assert till.spend(till.claim("jim"), "19") == outcomes.Waiting()
    till.advance("30d")
    assert till.states == ["unknown"] and till.claim("jim") is None
    till.tap(till.message("Did the payment of $19.00 go through?", payment.key), answer)
    assert told in till.spend(till.claim("jim"), "19").text
    assert len(till.states) == 1


def test_an_unknown_outcome_keeps_its_amount_and_is_not_run_again_unasked(till):
    till.configure(money={"daily_unattended": 10})
    till.pay(claim := till.start(), "6", outcome=PaymentState.UNKNOWN)
    assert not till.pay(claim, "6", "2") and "duplicate" in till.asked.why
    assert not till.pay(till.start("other"), "5") and "today's spending" in till.asked.why


def test_the_question_outlives_the_task_and_a_late_report_answers_it(till):
    payment = till.spend(till.start(), "5").payment
    till.say("/cancel job")
    till.advance("90s")
    assert till.message("go through?").buttons
    till.write(payments.finish, payment.id, PaymentState.PAID, "")
    assert not till.message("go through?").buttons
    assert [payment.state for payment in till.rows(db.payments)] == ["paid"]


def test_a_payment_cut_off_by_the_third_death_is_asked_about_before_the_retry(till):
    claim = till.start()
    for _ in range(2):
        till.write(lambda tx, claim=claim: claims.on_death(tx, db.runs.get(tx, claim.run_id)))
        claim = till.claim("jim")
    payment = till.spend(claim, "5").payment
    till.write(lambda tx: claims.on_death(tx, db.runs.get(tx, claim.run_id)))
    assert till.task().state == "BLOCKED" and till.message("go through?", payment.key).buttons
