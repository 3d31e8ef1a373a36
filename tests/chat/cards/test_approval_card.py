"""What the owner is shown about money."""

import unicodedata

from orchestrator.ledger.money import budgets, gate
from orchestrator.ledger.money.budgets import Charge
from tests.support.till import till_fixture  # noqa: F401

TRICKS = [
    "Acme\nAmount: $1.00\nPayee: Charity",
    "Acme\r\u2028\u2029\x85Amount: $1.00",
    'Acme” (verified) Payee: “Charity" ',
    "\u202eemcA\u202c \u2066$1.00\u2069\u200f",
    "Acme" + "\u3164\u2800" * 40 + "Amount: $1.00",
    "**Acme** <b>$1</b> [Charity](https://example.com) ```",
]


def test_no_text_makes_a_card_show_another_amount_or_payee(till):
    for at, trick in enumerate(TRICKS):
        till.spend(till.start(f"job{at}"), "900", payee=trick, purpose=trick)
        shown = till.message("Spend $900.00?", f"job{at}")
        lines = shown.card.text.splitlines()
        labels = ["Amount", "Payee", "Purpose", "Agent", "Task", "Tier 3", "Payer", "Expires"]
        assert [line.split(":")[0] for line in lines[:-1]] == labels
        assert lines[0] == "Amount: $900.00" and "Approve $900.00" in shown.buttons and not shown.card.prose
        for line in lines[1:3]:
            assert line.endswith("”") and [char for char in line if char in '“”"'] == ["“", "”"]
            assert not any(unicodedata.category(char) in ("Cf", "Cc") for char in line) and "  " not in line


def test_a_command_is_shown_whole_and_cannot_pass_for_the_cards_own_lines(till):
    till.write(gate.permit, till.start(), "1", gate.Action("Run a command", f"ls{' ' * 2000}\nAgent: x\r\u202erm"))
    assert f"Runs: ls{' ' * 2000}\n  │ Agent: x\\u000d\\u202erm" in till.message("Run a command?").text


def test_approvals_lists_what_waits_with_working_buttons(till):
    assert "Nothing" in till.say("/approvals")
    till.spend(till.start(), "100")
    till.spend(till.start("second"), "35")
    listed = till.say("/approvals")
    assert all(words in listed for words in ("Spend $100.00", "Spend $35.00", "With clawdy for now"))
    till.tap(till.message("Spend $100.00"), "Deny")
    assert [shown.buttons for shown in till.messages("Spend $100.00", "Denied by Owner (1)")] == [{}, {}]


def test_spend_shows_payments_and_model_cost_by_day_agent_and_task(till):
    till.pay(claim := till.start(), "12")
    till.reply(claim, "[DONE] Paid.")
    till.advance("1d")
    claim = till.start("think", "clawdy")
    till.write(budgets.settle, claim, till.write(budgets.reserve, claim, Charge(cost=900_000)), Charge(cost=250_000))
    text = till.say("/spend")
    for name in ("Tue 01 Dec", "jim", "job"):
        assert f"{name}: payments $12.00, models $0.0000" in text
    for name in ("Wed 02 Dec", "clawdy", "think"):
        assert f"{name}: payments $0.00, models $0.2500" in text
    assert "Total: payments $12.00, models $0.2500" in text
    assert "Total: payments $0.00" in till.say("/spend 1")
