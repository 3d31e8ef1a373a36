"""With no payment command, the owner pays by hand."""

import pytest

from orchestrator.ledger.team.authority import Rank, Sender
from tests.support.till import till_fixture  # noqa: F401


@pytest.fixture(autouse=True)
def no_command(till):
    till.configure(money={"command": None})


def ringing(till, *words):
    return [shown for shown in till.messages(*words) if not shown.card.silent]


def test_the_approved_card_becomes_the_one_to_pay(till):
    till.spend(till.start(), "180")
    till.decide("Approve")
    claim = till.claim("jim")
    assert "approved, not paid" in till.spend(claim, "180").text
    till.reply(claim, "[DONE] Asked.")
    till.advance("3d")
    (card,) = ringing(till, "$180.00")
    assert card.card.title == "🧾 To pay: $180.00" and card.card.copyable == ("180.00", "Acme", "supplies")
    assert "$180.00 to Acme is still to pay" in till.say("/status")
    assert "payments $0.00 ($180.00 still to pay)" in till.say("/spend")
    assert "To pay: $180.00" in till.say("/approvals")

    till.tap(card, "Paid", Sender("Member (2)", Rank.MEMBER))
    assert till.states == ["to_pay"]
    assert "Paid by hand, said Owner (1)" in till.tap(card, "Paid")
    assert "Already settled" in till.tap(card, "Not paying")
    assert till.states == ["paid"] and not any("Paid" in shown.buttons for shown in till.chat)
    assert till.message("🧾 Paid: $180.00") and not till.messages("Spend $180.00?")
    assert "Total: payments $180.00, " in till.say("/spend") and "Nothing needs you" in till.say("/status")


def test_a_small_one_rings_once_and_counts_until_it_is_dropped(till):
    claim = till.start()
    for _ in range(2):  # the second is the same call, repeated after a restart
        till.spend(claim, "12")
    (card,) = ringing(till, "$12.00")
    assert "without you today: $12.00" in till.say("/spend")
    till.tap(card, "Not paying")
    assert till.message("🧾 Not paying: $12.00")
    assert "without you today: $0.00" in (text := till.say("/spend")) and "still to pay" not in text
    assert "Not paying" in till.spend(claim, "12").text


def test_what_an_agent_pays_itself_is_not_the_owners_to_pay(till):
    till.reply(till.start(agent="coder"), "PROPOSE: buy $12 of X")
    assert till.states == ["recorded"] and "Nothing waits" in till.say("/approvals")
