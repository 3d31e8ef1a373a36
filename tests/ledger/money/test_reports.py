"""What /spend says: the past by payee, the audit trail, and the worst case."""

import csv
import io
from datetime import UTC, datetime

import pytest

from orchestrator.ledger.money import budgets, reports, worst_case
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.store import schema as db
from orchestrator.store.states import PaymentState
from tests.support.desk import TEAM
from tests.support.till import till_fixture  # noqa: F401


def test_the_month_by_payee_with_failures_and_estimates_apart(till):
    till.advance("30d")
    till.pay(claim := till.start(), "1", payee="December Ltd")
    till.reply(claim, "[DONE] Paid.")
    till.advance("1d")
    claim = till.start("january")
    for call, (amount, payee) in enumerate([("2", "Acme Ltd"), ("3", "ACME ltd.")], 2):
        assert till.pay(claim, amount, str(call), payee=payee)
    assert till.pay(claim, "4", "4", PaymentState.FAILED, payee="Bolt")
    guess = budgets.Charge(cost=250_000, estimated=True)
    till.write(budgets.settle, claim, till.write(budgets.reserve, claim, guess), guess)
    text = till.say("/spend")
    assert "Total: payments $6.00 ($4.00 in failed attempts), models $0.2500 ($0.2500 of it estimated)" in text
    assert "This month by payee\nAcme Ltd: $5.00\nBolt: $0.00 ($4.00 in failed attempts)\n\n" in text


def test_the_audit_trail_comes_as_a_file_for_an_owner(till):
    till.pay(till.start(), "12", payee="=cmd()")
    till.say("/spend")
    till.tap(till.message("Left alone"), "CSV", Sender("Member (2)", Rank.MEMBER))
    assert not till.messages("Audit trail")
    till.tap(till.message("Left alone"), "CSV")
    till.say("/spend CSV")
    by_button, by_command = (shown.card.files[0] for shown in till.messages("Audit trail"))
    (row,) = csv.DictReader(io.StringIO(by_command.content.decode()))
    assert by_button == by_command and (row["amount"], row["currency"], row["payee"]) == ("12.00", "USD", "'=cmd()")


@pytest.mark.parametrize(
    ("settings", "figure"),
    [
        ({}, "$3,410.00: $3,100.00 in payments and $310.00 in model cost"),
        ({"projects": {"shop": {"daily_unattended": 10, "daily_budget": 1}}}, "$3,751.00: $3,410.00 in payments"),
        ({"money": {"monthly_unattended": 300}, "budget": {"monthly": 50}}, "$350.00: $300.00 in payments and $50.00"),
        ({"money": {"monthly_unattended": 9000, "daily_unattended": 1}}, "$341.00: $31.00 in payments"),
        ({"money": {"peer_from": 0, "owner_above": 0}}, "$310.00: $0.00 in payments"),
        ({"money": {"currency": "EUR"}}, "3.100 € in payments and $310.00 in model cost"),
    ],
)
def test_the_worst_case_follows_the_settings(till, settings, figure):
    till.configure(agents=TEAM, **settings)
    assert f"Left alone for 30 days, this can spend at most {figure}" in till.say("/spend")


def test_the_worst_case_follows_the_chat(till):
    till.say("/budget daily 20")
    assert till.read(worst_case.of).cost == 620_000_000
    till.say("/budget monthly 100")
    worst = till.read(worst_case.of)
    assert (worst.cost, worst.unset) == (100_000_000, ["money.monthly_unattended"])


def test_the_worst_case_names_what_is_outside_it(till):
    till.configure(transcription={"model": "whisper-1"})
    till.start()
    till.say("[AUTHORIZED:financial:$500:2026-12-01:me]", reply_to=till.message("job ·"))
    assert "no known price" not in till.read(worst_case.of).text
    till.say("/model jim anthropic:claude-unheard-of")
    text = till.read(worst_case.of).text
    for words in ("155,000,000 tokens", "price (jim)", "(coder)", "(remote)", "voice notes", "grant of $500.00"):
        assert words in text
    assert "calls that broke off" in text


@pytest.mark.parametrize(("month", "touched"), [(1, 31), (3, 32), (4, 31), (10, 31)])
def test_thirty_days_touch_one_more_when_the_clocks_go_forward(till, month, touched):
    till.configure(timezone="Europe/Berlin")
    till.now = datetime(2027, month, 10, 22, 30, tzinfo=UTC)
    worst = till.read(worst_case.of)
    assert (worst.payments, worst.cost) == (touched * 100_00, touched * 10_000_000)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("./pay --key hunter2", "./pay …"),
        ("python3 pay.py hunter2", "python3 pay.py …"),
        ("env KEY=hunter2 ./pay", "env …"),
        ("python3 pay.py", "python3 pay.py"),
    ],
)
def test_the_payment_commands_arguments_are_neither_stored_nor_shown(till, command, shown):
    till.configure(money={"command": command.split()})
    till.pay(till.start(), "12")
    (payment,) = till.rows(db.payments)
    assert payment.ran == till.read(reports.audit, "default")[0].ran == shown
    till.write(db.payments.update, payment, ran=command)  # as earlier versions stored it
    assert till.read(reports.audit, "default")[0].ran == shown
