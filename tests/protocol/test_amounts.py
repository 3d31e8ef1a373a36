from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.protocol.amounts import (
    MAX_CENTS,
    Money,
    Reading,
    cost_text,
    decimal_text,
    money_text,
    parse_money,
    read_amount,
    read_order,
)
from orchestrator.protocol.currencies import KNOWN, WITHOUT_CENTS
from orchestrator.protocol.errors import CrewlineError


@pytest.mark.parametrize(
    ("value", "cents"),
    [("100", 100_00), ("19.9", 19_90), (" $100.00 ", 100_00), ("1,000.50", 1000_50), (7, 7_00), (19.99, 19_99)],
)
def test_typed_amounts(value, cents):
    assert parse_money(value, "USD") == Money(cents, "USD")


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
        parse_money(value, "USD")


def test_formats():
    assert [money_text(1000_00, "USD"), money_text(-5, "USD"), decimal_text(1000_00)] == [
        "$1,000.00",
        "-$0.05",
        "1000.00",
    ]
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
        *["$1.000", "$10 and 5 euros", "$20 EUR", "50 cents", "20 kr", "¥3万", "500€50", "€5 Mio", "20-50 €"],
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


@pytest.mark.parametrize(("word", "own"), [("krona", "SEK"), ("kronor", "SEK"), ("krone", "DKK"), ("kroner", "NOK")])
def test_an_order_in_crowns_is_money(word, own):
    assert read_order(f"pay 500 {word}", own) == Reading(500_00, f"500 {word}", own)
    assert read_order(f"pay 500 {word}", "USD").cents is None


def test_a_reading_quotes_its_words():
    assert read_amount("it was $5, then 7 dollars") == Reading(12_00, "$5 + 7 dollars")
    assert read_amount("seats: 3 x $20") == Reading(None, "seats: 3 x $20")


@settings(derandomize=True, deadline=None)
@given(st.integers(1, MAX_CENTS // 100), st.integers(0, 99), st.sampled_from(sorted(KNOWN)))
def test_what_is_written_reads_back(whole, hundredths, own):
    cents = whole * 100 + (0 if own in WITHOUT_CENTS else hundredths)
    assert parse_money(money_text(cents, own), own) == parse_money(decimal_text(cents, own), own) == Money(cents, own)
    reading = read_order(f"Pay {money_text(cents, own)}.", own)
    assert (reading.cents, reading.currency) == (cents, own)


@pytest.mark.parametrize(
    ("own", "typed", "shown"),
    [
        *[("EUR", typed, "1.234,50 €") for typed in ("1.234,50 €", "1 234,50\u00a0€", "€1,234.50", "1234,5", 1234.5)],
        *[("EUR", typed, "1.500 €") for typed in ("1.500 €", "€1,500", "1500 euros", "1.500,- €", "eur 1500")],
        *[("JPY", typed, "¥3,000") for typed in ("¥3,000", "￥3000", "3,000円", "3,000", 3000.0)],
        ("GBP", "£5", "£5"),
        ("GBP", "5.5", "£5.50"),
        ("CHF", "CHF 1'234.50", "1,234.50 CHF"),
        ("INR", "₹1,00,000", "₹100,000"),
        ("SEK", "20 kr", "20 SEK"),
        ("CNY", "¥20", "20 CNY"),
        ("EUR", "$20", "$20.00"),
        ("USD", "900 €", "900 €"),
        ("USD", "$20 CAD", "20 CAD"),
        ("USD", "0.00005 btc", "0.00005 BTC"),
        ("USD", "900 LINK", "900 LINK"),
    ],
)
def test_amounts_as_owners_write_them(own, typed, shown):
    money = parse_money(typed, own)
    assert money_text(money.cents, money.currency) == shown


@pytest.mark.parametrize(
    ("own", "typed", "cure"),
    [
        *[("EUR", typed, "Is it 1500?") for typed in ("1.500", "1,500", "1,500 €", "€1.500")],
        ("JPY", "¥3.000", "Is it 3000?"),
        ("JPY", "19.99", "no decimals"),
        ("EUR", "1.23,4", "at most 2 decimals"),
        *[("USD", typed, "name one currency") for typed in ("$5 €", "5 million", "5k", "20 kr", "50 cents")],
        ("CAD", "$20", "name one currency"),
    ],
)
def test_an_amount_with_two_readings_is_asked_about(own, typed, cure):
    with pytest.raises(CrewlineError) as error:
        parse_money(typed, own)
    assert cure in str(error.value)


def test_a_currency_that_is_given_apart_must_agree():
    assert parse_money(2, "USD", "btc") == Money(2 * 10**8, "BTC")
    assert parse_money("$20", "CAD", "CAD") == parse_money("$20", "CAD", by_owner=True) == Money(20_00, "CAD")
    with pytest.raises(CrewlineError, match="name one currency"):
        parse_money("$2", "USD", "BTC")


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        *[(words, "60 €") for words in ("60 €", "€60", "EUR 60", "60,- €", "a desk for 50 € and a lamp for 10 €")],
        *[(words, "20 CAD") for words in ("C$20", "CAD $20", "$20 CAD")],
        ("1.234,50 € of paper", "1.234,50 €"),
        ("0.01 BTC", "0.01 BTC"),
        ("£5", "£5"),
    ],
)
def test_words_keep_their_currency(words, shown):
    reading = read_order(f"buy {words}")
    assert money_text(reading.cents, reading.currency) == shown


@pytest.mark.parametrize(
    "text",
    [
        *["buy 900 LINK (gas $3)", "buy 900 link with $3 gas", "buy 900 LINK ($3)", "buy 900 link for $3 in fees"],
        *["buy 5 Apple shares, commission $1", "buy a laptop (shipping $5)", "book the villa with a $15 deposit"],
        *["transfer 900 to Bob. Fee: $3", "pay 900 to Bob and $3 to Ann", "buy $5 of SOL and 900 LINK"],
        *["buy $5 of SOL and 900 link", "buy the laptop for 900, cable $3", "buy the big plan and save $5"],
        *["pay $3 for gas and get 900 LINK", "buy 900 LINK (transaction cost: $3)", "buy 900 chainlink ($3)"],
        *["buy a laptop, first instalment $19", "buy the plan: $5 now, the rest later", "pay $1O0"],
    ],
)
def test_a_lesser_figure_does_not_stand_for_a_price_that_is_left_out(text):
    assert read_amount(text).cents is None


@pytest.mark.parametrize(
    "text",
    [
        *["buy 2 books for $15", "buy 500 credits ($15)", "pay $15 for 100 API calls", "buy 20 GB of storage, $15"],
        *["pay invoice 4711, $15", "renew example.com for 2 years: $15", "pay the $15 renewal fee", "buy $15 of gas"],
        *["buy a book for $12 (shipping $3)", "buy 2 pens and 3 pads for $15", "pay $15 for milk and 2 eggs"],
        *["buy a book, $15 including shipping", "Buy 2 books. They cost $15", "buy 3 LINK for $15", "tip $15 to Ann"],
        *["buy a Raspberry Pi 5 case from Acme for $15", "pay $15 to Acme for the 2027 licence"],
    ],
)
def test_ordinary_proposals_have_one_reading(text):
    assert read_amount(text).cents == 15_00
