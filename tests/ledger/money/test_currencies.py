"""Limits are in one currency. Any other goes to the owner, is shown as what it is, and is never converted."""

import pytest

from orchestrator.ledger.money import gate, payments, reports
from orchestrator.ledger.runs import outcomes
from orchestrator.protocol.amounts import parse_money
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import Config
from orchestrator.store.states import PaymentState
from tests.support.till import till_fixture  # noqa: F401

EUROS = {"currency": "EUR"}


def pay(till, claim, typed, call="1", payee="Acme"):
    """True if the payment ran."""
    money = parse_money(typed, till.database.config.money.currency)
    verdict = till.write(gate.spend, claim, call, gate.Spend(money.cents, payee, "paper", currency=money.currency))
    if isinstance(verdict, outcomes.Go):
        till.write(payments.finish, verdict.payment.id, PaymentState.PAID, "")
    return isinstance(verdict, outcomes.Go)


@pytest.mark.parametrize(("typed", "audited"), [("900 €", ("900.00", "EUR")), ("2 BTC", ("2", "BTC"))])
def test_another_currency_goes_to_the_owner_and_is_shown_as_what_it_is(till, typed, audited):
    assert not pay(till, till.start(), typed)
    assert f"must handle {audited[1]}" in till.message(f"Spend {typed}?").text
    till.decide(f"Approve {typed}")
    assert pay(till, till.claim("jim"), typed)
    assert f"Today: payments {typed}," in till.say("/status")
    assert f"Acme: {typed}" in till.say("/spend")
    assert [(one.amount, one.currency) for one in till.read(reports.audit, "default")] == [audited]


def test_an_approved_proposal_is_never_shown_as_nothing(till):
    for name, words in ("desk", "a desk for 900 €"), ("coins", "900 LINK (gas $3)"):
        till.reply(till.start(name, "coder"), f"PROPOSE: buy {words}")
        till.decide("Approve")
        claim = till.claim("coder")
        assert "APPROVED" in till.news(claim)
        till.reply(claim, "[DONE] Bought.")
    assert "Total: payments 900 € + 1 of an unclear amount," in till.say("/spend")


def test_the_tiers_are_in_the_owners_currency(till):
    till.configure(money={**EUROS, "owner_above": "1.234,50 €"})
    assert pay(till, till.start(), "19,99 €")
    assert not pay(till, till.start("big", "clawdy"), "1.234,51")
    assert till.asked.why.endswith("over 1.234,50 €.")
    till.reply(till.start("words", "coder"), "PROPOSE: buy 5,50 € of paper")
    assert (till.asked.amount, till.asked.tier) == (5_50, 1)
    assert till.start("dollars", "remote", "Buy $5 of ink.") is None and till.asked.tier == 3


def test_stored_dollars_stay_dollars(till):
    claim = till.start()
    assert pay(till, claim, "15")
    till.say("[AUTHORIZED:financial:100:2026-12-01:me]", reply_to=till.message("job ·"))
    assert not pay(till, till.start("other", "clawdy"), "70", payee="Bolt")
    till.configure(money=EUROS)
    assert "Spend $70.00?" in till.say("/approvals")
    assert pay(till, claim, "15", "2") and till.asked.tier == 1
    assert "Total: payments 15 € + $15.00," in (text := till.say("/spend")) and "today: 15 € of 100 €" in text
    assert not pay(till, claim, "100", "3")  # the grant is for dollars
    assert "Approved: 100 € to Acme" in till.say("[AUTHORIZED:financial:100,00 €:2026-12-01:me]")
    assert "does not fit" in till.say("[AUTHORIZED:financial:70 €:2026-12-01:me]")


def test_the_api_takes_and_gives_a_currency(till):
    till.start(agent="remote")
    answer = till.call("remote", "request_spend", amount="3,000", currency="JPY", payee="Acme", purpose="ink")
    assert (answer["state"], answer["amount"], answer["currency"]) == ("pending", "3000", "JPY")
    assert till.message("Spend ¥3,000?")


def test_settings_are_written_as_their_owner_writes_amounts():
    money = {"currency": "jpy", "peer_from": "¥3,000", "owner_above": 8000}
    config = Config.model_validate({"money": money, "projects": {"shop": {"daily_unattended": "15,000円"}}})
    assert (config.money.currency, config.money.peer_from, config.daily_unattended("shop")) == (
        "JPY",
        3000_00,
        15000_00,
    )
    assert Config.model_validate(config.model_dump()) == config


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"money": {**EUROS, "peer_from": "$10"}}, "nothing is converted"),
        ({"money": {"peer_from": "10 €"}}, "money.currency is USD"),
        ({"money": {**EUROS, "owner_above": "1.500"}}, "one reading"),
        ({"money": {"currency": "JPY", "peer_from": 9.5}}, "no decimals"),
        ({"money": {"currency": "EUX"}, "projects": {"shop": {"daily_unattended": "5 €"}}}, 'is "EUX".*"EUR"'),
        ({"money": EUROS, "budget": {"daily": "10 €"}}, "must be dollars"),
    ],
)
def test_a_setting_in_doubt_is_refused(settings, cure):
    with pytest.raises(CrewlineError, match=cure):
        Config.model_validate(settings)
