"""Tags, amounts and times. What a parser returns is also used, as the ledger would use it."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from orchestrator.ledger.work.tasks import MAX_TEXT, NewTask
from orchestrator.protocol import amounts, tags, times
from tests.support.fuzz import Parser

ZONE = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 3, 27, 12, tzinfo=UTC)  # the day before the clocks change
LONGEST_REPLY = 1_000_000

REPLIES = (
    "[DONE:prices] Bolts cost 12 cents.",
    "@jim [TASK:fetch] Fetch it. Reply [DONE:fetch]\n**[HANDOFF: x]** @clawdy take it",
    "[ACK:a]\n[STATUS:a] half way\nThe total is 42. [DONE:a]",
    "PROPOSE: buy $35 of X\n**APPROVED:** fine\nDENIED.",
    "```python\n[DONE:x] no\n```\n> [BLOCKED:x] no\n`[ACK]` “[RETRY:x]” 'it's' [done](http://x)\n[QUESTION:q] Which?",
    "OK, acknowledged. Standing by for further instructions.",
)
AUTHORIZATIONS = (
    "financial:$100:2027-03-27:ann",
    "financial:buy:BTC:$1,000.50:2027-03-27T10:00:00.5+01:00:ann",
    "financial:5:9999-12-31:a",
    "financial:5:0001-01-01 00:00Z:a",
)
ORDERS = (
    "Buy $1,000.50 of X and pay USD 75. Then send Ann 1.5k dollars.",
    "order 3 seats at $20 each, or 60 € / month, plus 0.01 BTC",
    "transfer twenty bucks, $5-10, 1 000 kr, 2 x US$ 1e3 or a dozen of Canadian dollars",
)
SCHEDULES = (
    "every weekday at 9am check the prices",
    "*/30 8-18 * * 1-5 look",
    "0 0 L 2 5#2",
    '"0 3 1,15 jan-mar/2 5L" tidy',
    "0 0 LW * sun",
    "@daily: report",
    "every 1h30m and 2.5 seconds",
    "in an hour",
    "at 18:30 every mon-wed, friday and sun",
    "tomorrow 2:30 a.m.",
    "2030-01-05T09:00:00.5+01:00",
    "on 9999-12-31 at 23:59",
)


def reply(text):
    for final in (False, True):
        for tag in tags.parse(text, final=final).tags:
            tags.is_filler(tag.text)
    tags.is_filler(text)


def name(text):
    tags.slug(text)
    tags.task_name(text)


def authorization(text):
    granted = tags.read_authorization(tags.Tag(tags.Kind.AUTHORIZED, text), ZONE)
    return granted.earliest > NOW, granted.latest < NOW


def schedule(text):
    when, _ = times.split_when(text, ZONE, NOW)
    when.describe(ZONE)
    when.after(when.after(NOW, ZONE), ZONE)


PARSERS = [
    Parser("tags", reply, REPLIES, LONGEST_REPLY, pieces=("~~~", "``", "__", "    ", "«", "„", "‘", "AUTHORIZED")),
    Parser("task names", name, ("Fetch-the_prices.2", "“कीमत” — it's"), MAX_TEXT),
    Parser("task options", NewTask.read, ('after=a,b reviewer=jim check="make test" do it', "check=“x” y"), MAX_TEXT),
    Parser("authorisations", authorization, AUTHORIZATIONS, MAX_TEXT),
    Parser("typed amounts", lambda text: amounts.parse_money(text, "USD"), ("19.99", "$ 1,000", ".5"), MAX_TEXT),
    Parser("amounts in prose", amounts.read_order, ORDERS, MAX_TEXT, pieces=("×", "’", "**", "million", "zł")),
    Parser("schedules", schedule, SCHEDULES, MAX_TEXT, pieces=("noon", "today", "“", "”", "?", "31", "0", "7")),
    Parser("durations", times.parse_duration, ("1h30m", "2 days, 3.5 hours and 10ms"), MAX_TEXT),
    Parser("times of day", times.parse_clock, ("9am", "18:30:00", "noon", "12.05 p.m."), MAX_TEXT),
]
