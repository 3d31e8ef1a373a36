from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.protocol.amounts import (
    MAX_CENTS,
    Reading,
    cost_text,
    decimal_text,
    dollars,
    parse_amount,
    read_amount,
    read_order,
)
from orchestrator.protocol.errors import CrewlineError


@pytest.mark.parametrize(
    ("value", "cents"),
    [("100", 100_00), ("19.9", 19_90), (" $100.00 ", 100_00), ("1,000.50", 1000_50), (7, 7_00), (19.99, 19_99)],
)
def test_typed_amounts(value, cents):
    assert parse_amount(value) == cents


@pytest.mark.parametrize(
    "value",
    [
        *["-5", "0", "NaN", "1e9", "0.001", "1.000", "1,00", "0,500", "١٢", "１２", "1_0", "", "5\n0", "1000000000.01"],
        *[-5, 0, float("nan"), float("inf"), 1e9, 0.001, True, None, [5], Decimal("NaN")],
        pytest.param(10**5000, id="huge"),
    ],
)
def test_what_is_not_an_amount(value):
    with pytest.raises(CrewlineError, match=r"^.* is not an amount: .*$"):
        parse_amount(value)


def test_formats():
    assert [dollars(1000_00), dollars(-5), decimal_text(1000_00)] == ["$1,000.00", "-$0.05", "1000.00"]
    assert [cost_text(micros) for micros in (0, 12_300, 999_999, 2_500_000)] == ["$0.0000", "$0.0123", "$1.00", "$2.50"]


@pytest.mark.parametrize(
    ("text", "cents"),
    [
        ("buy $1,000 of X", 1000_00),
        ("pay $50.99", 50_99),
        ("pay USD 75", 75_00),
        ("pay 75 dollars", 75_00),
        ("pay $1.5k", 1500_00),
        ("pay $ 20", 20_00),
        ("pay $19.99.", 19_99),
        ("pay $20.00, then $50.01", 70_01),
        ("pay US$20 and 30$ and $5 USD", 55_00),
        ("pay $2 million", 2_000_000_00),
        ("pay $1\u200b00", 100_00),
        ("pay ＄１００", 100_00),
        ("Buy $100 BTC", 100_00),
        ("buy BTC $100", 100_00),
        ("buy $35 X", 35_00),
        ("buy a book at $12", 12_00),
        ("send Ann **$60**", 60_00),
        ("Pay $20 to Ann. Then check each of the 847 rows.", 20_00),
        ("Renew the domain.\nIt costs $12", 12_00),
    ],
)
def test_orders_with_a_clear_total(text, cents):
    assert read_order(text).cents == cents


@pytest.mark.parametrize(
    "words",
    [
        *["$1.000", "60 €", "0.01 BTC", "€60", "£5", "EUR 60", "C$20", "CAD $20", "$20 CAD", "$10 and 5 euros"],
        *["$1,5", "$1 000", "$1'000", "$1e9", "$0.001", "$5 k", "$١٠٠", "fifty dollars", "a hundred bucks", "2 grand"],
        *["3 x $20", "$20 x3", "3×$20", "$20 each", "$9 per month", "$9/mo", "$9 monthly", "$9 a month", "$20 twice"],
        *["3 seats at $20", "three seats @ $20", "3 $20 cards", "$20-50", "$20 to $80", "$20+", "$19 plus shipping"],
        "$2,000,000,000",
    ],
)
def test_an_unclear_total_is_for_the_owner(words):
    assert read_order(f"buy {words}").cents is None


@pytest.mark.parametrize(
    "text",
    [
        "[TASK:p4-sync] fetch 847 rows",
        "[DONE:price] BTC $94,230",
        "order 847 rows by date",
        "list those over $500 in order to compare them",
        "find what we paid for the $60 plan",
        "send me a report when BTC passes $94,000",
        "buy nothing but the $0 plan",
    ],
)
def test_numbers_that_are_not_spending(text):
    assert read_order(text) is None


def test_a_reading_quotes_its_words():
    assert read_amount("it was $5, then 7 dollars") == Reading(12_00, "$5 + 7 dollars")
    assert read_amount("seats: 3 x $20") == Reading(None, "seats: 3 x $20")


@settings(derandomize=True, deadline=None)
@given(st.integers(1, MAX_CENTS))
def test_what_is_written_reads_back(cents):
    assert parse_amount(dollars(cents)) == parse_amount(decimal_text(cents)) == cents
    assert read_order(f"Pay {dollars(cents)}.").cents == cents
