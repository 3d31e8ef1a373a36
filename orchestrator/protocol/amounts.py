"""Money as text. Payments are integer cents, and model cost is integer micro-dollars."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, one_line

MAX_CENTS = 999_999_999_99  # so that 1e9 fails as a JSON number too, which reaches a tool as 1000000000.0
# No third decimal, because "1.000" is a thousand in much of the world.
PLAIN_NUMBER = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3}){1,5}|\d{1,18})(?:\.\d\d?)?|\.\d\d?", re.ASCII)

SCALES = {"": 1, "k": 10**3, " thousand": 10**3, "m": 10**6, " million": 10**6, "bn": 10**9, " billion": 10**9}
DOLLAR = r"US ?\$|\$|USD|(?:US )?dollars?|bucks?"
FOREIGN = (
    r"[¢-¥\u20a0-\u20c0฿元円]|(?-i:[A-Z]{1,3}\$|TRY|PHP|RON)|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|RUB|BRL"
    r"|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|UAH|ILS|AED|SAR|THB|IDR|VND|NGN|TWD|euros?|pounds?|quid|yen|yuan|rupees?|francs?"
    r"|pesos?|ro?ubles?|kron[ae]r?|kr|zł|cents?|grand|(?:Canadian|Australian|Singapore|Hong Kong|New Zealand) dollars?"
)
COIN = r"BTC|XBT|ETH|USDT|USDC|XRP|LTC|XMR|BNB|DOGE|(?-i:SOL|ADA|DOT)|bitcoins?|ether|ethereum|sats|satoshis?"
NUMBER_WORD = (
    r"two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]{3,5}teen|(?:twen|thir|for|fif|six|seven|eigh"
    r"|nine)ty|(?:dozen|hundred|thousand|million|billion)s?(?: of)?"
)
# Matches every number, so that no digit is read twice. One with no unit on either side is only a count.
FIGURE = re.compile(
    rf"""(?:(?P<before>(?:(?<![a-z])|(?=\W))(?:{DOLLAR}|(?:{FOREIGN})(?: ?\$)?|{COIN})) ?)?"""
    rf"""(?P<number>(?:(?<!\w)\.)?\d++(?:[.,'’_]\d++| \d{{3}}(?!\d))*+|(?<![a-z])(?:an?|one|{NUMBER_WORD})\b)"""
    r"""(?P<scale> ?(?:k|m|mm|mn|mil|b|bn|hundred|thousand|million|billion|trillion|lakh|crore)\b|e[+-]?\d++)?"""
    rf"""(?:[ -]?(?P<after>{DOLLAR}|{FOREIGN}|{COIN})(?:(?<=[a-z])(?![a-z])|(?<![a-z])(?! ?\.?\d)))?""",
    re.IGNORECASE,
)
# In a sentence that names money, each of these means that the total may be more than the figures add up to.
OPEN_ENDED = re.compile(
    r"\b(?:each|apiece|ea|per|every|twice|thrice|double|triple|times|recurring|(?:hour|dai|night|week|month|quarter"
    r"|year|annual)ly|an? (?:hour|day|night|week|month|year|piece|head|person|seat)|at least|or more|plus (?![$\d]))\b"
    r"|×|\dx\b|(?<![$\d.,])\d++ x\b|(?<![a-z])x ?[$\d]|\d ?\* ?\$?\d|(?:\d|\dk|usd|dollars|\$) ?/ ?[a-z]",
    re.IGNORECASE,
)
RANGE = re.compile(r" ?(?:[-–—]|to|or) ?\$?\d|\+(?! ?[$\d])", re.IGNORECASE)
UNIT_PRICE = re.compile(r"(?:\bat|@) ?$", re.IGNORECASE)
SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[A-Z])")
SPENDING = re.compile(
    r"(?<![a-z])(?:buy|pay|payment|purchas|(?<!\bin )order(?! by\b)|transfer|subscrib|spend|wir|donat|renew|invest|book"
    r"|rent|hir|tip|bid|refund|reimburs|deposit|withdraw|remit|charg|fund|acquir|procur|settl|upgrad|pre-?(?:order|pay)"
    r"|checkout|top[ -]up|sign up|venmo)(?:e|[pdrt]?ing)?(?![a-z])"
    r"|\b(?:send|give|move)(?:ing)? (?:\S{1,80} ){0,2}(?:[$€£]|USD|\d)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reading:
    """Money found in prose. With no `cents` it is ambiguous or foreign, and only the owner can say."""

    cents: int | None
    quote: str


def parse_amount(value: object) -> int:
    """Cents from the typed argument of a spend request."""
    if isinstance(value, int) and abs(value) > MAX_CENTS:
        value = "1e9 or more"  # str() refuses an integer of thousands of digits
    text = str(value).strip()
    cents = _cents(text.removeprefix("$").lstrip())
    if not cents:
        raise CrewlineError(
            f'"{one_line(text, 40)}" is not an amount: give dollars from 0.01 to {dollars(MAX_CENTS)}, '
            'with at most two decimals, such as "19.99".'
        )
    return cents


def decimal_text(cents: int) -> str:
    return f"{Decimal(cents) / 100:.2f}"


def dollars(cents: int) -> str:
    return f"{'-' if cents < 0 else ''}${Decimal(abs(cents)) / 100:,.2f}"


def cost_decimal(micros: int) -> str:
    return f"{Decimal(micros).scaleb(-6):f}"


def cost_text(micros: int) -> str:
    amount = Decimal(micros) / 1_000_000
    return f"${amount:,.2f}" if round(amount, 4) >= 1 else f"${amount:.4f}"


def dollar_figures(text: str) -> set[int]:
    """Every plain amount that follows a dollar sign, in cents."""
    found = set()
    for figure in re.findall(r"\$\s?([\d,.]{0,20}\d)", text):
        with suppress(CrewlineError):
            found.add(parse_amount(figure))
    return found


def read_amount(text: str) -> Reading | None:
    """The total of the money that the text names. Where it could be read two ways, it is never the smaller."""
    found = [reading for sentence in _sentences(text) for reading in _readings(sentence)]
    total = sum(reading.cents or 0 for reading in found)
    unclear = total > MAX_CENTS or any(reading.cents is None for reading in found)
    if not total and not unclear:
        return None
    return Reading(None if unclear else total, clip(" + ".join(reading.quote for reading in found), 200))


def read_order(text: str) -> Reading | None:
    """The money that the text names, if it also tells someone to spend. Best effort: the typed gate is the promise."""
    return read_amount(text) if any(map(SPENDING.search, _sentences(text))) else None


def _sentences(text: str) -> list[str]:
    lines = (unicodedata.normalize("NFKC", one_line(line, len(line))) for line in text.splitlines())
    return [sentence for line in lines for sentence in SENTENCE_END.split(line.replace("**", ""))]


def _readings(sentence: str) -> list[Reading]:
    readings = []
    unclear = bool(OPEN_ENDED.search(sentence))
    count_end = None
    for figure in FIGURE.finditer(sentence):
        start, end = figure.span()
        if figure["before"] or figure["after"]:
            readings.append(Reading(_value(figure), figure[0]))
            priced = count_end == start - 1 or UNIT_PRICE.search(sentence, max(start - 3, 0), start)
            unclear |= bool(RANGE.match(sentence, end) or (count_end and priced))  # "3 seats at $20", "3 $20 cards"
        elif figure[0].lower() not in ("a", "an", "one", "1"):
            count_end = end
    return [Reading(None, sentence)] if readings and unclear else readings


def _value(figure: re.Match[str]) -> int | None:
    units = [unit for unit in figure.group("before", "after") if unit]
    if len(units) == 2 and re.fullmatch(COIN, units[1], re.IGNORECASE):
        units.pop()  # "$100 BTC" is dollars' worth
    scale = SCALES.get((figure["scale"] or "").lower())
    if scale is None or not all(re.fullmatch(DOLLAR, unit, re.IGNORECASE) for unit in units):
        return None
    return _cents(figure["number"], scale)


def _cents(number: str, scale: int = 1) -> int | None:
    if not PLAIN_NUMBER.fullmatch(number):
        return None
    cents = int(Decimal(number.replace(",", "")) * 100) * scale
    return cents if cents <= MAX_CENTS else None
