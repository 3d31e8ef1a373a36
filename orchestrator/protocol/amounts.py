"""Money as text. A payment is an integer of cents with a currency, and model cost is integer micro-dollars."""

import re
import unicodedata
from bisect import bisect
from dataclasses import dataclass
from decimal import Decimal

from orchestrator.protocol import currencies
from orchestrator.protocol.currencies import USD
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.patterns import pattern
from orchestrator.protocol.text import clip, one_line

MAX_CENTS = 999_999_999_99  # so that 1e9 fails as a JSON number too, which reaches a tool as 1000000000.0
TYPED = pattern(
    r"(?P<before>[^\d.,+-]{0,20}?) ?(?P<number>[.,]?\d(?:[\d.,'’ ]{0,30}\d)?)(?:[.,][-–])? ?(?P<after>\D{0,20})"
)
WITH_POINT = pattern(r"(?:[1-9]\d{0,2}(?:(?:,\d{3}){1,5}|(?:,\d\d){1,3},\d{3})|\d{1,18})(?:\.\d+)?|\.\d+", re.ASCII)
WITH_COMMA = pattern(r"(?:[1-9]\d{0,2}(?:(?:\.\d{3}){1,5}|(?: \d{3}){1,5})|\d{1,18})(?:,\d+)?", re.ASCII)
ONE_OR_A_THOUSAND = pattern(r"[1-9]\d{0,2}[.,]\d{3}")

SCALES = {"": 1, "k": 10**3, " thousand": 10**3, "m": 10**6, " million": 10**6, "bn": 10**9, " billion": 10**9}
DOLLAR = r"US ?\$|\$|USD|(?:US )?dollars?|bucks?"
FOREIGN = (
    r"[¢-¥\u20a0-\u20c0฿元円]|(?-i:[A-Z]{1,3}\$|TRY|PHP|RON)|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|RUB|BRL"
    r"|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|UAH|ILS|AED|SAR|THB|IDR|VND|NGN|TWD|ISK|BGN|RSD|MYR|KES|EGP|PKR|ARS|CLP|(?-i:COP)|Kč"
    r"|euros?|pounds?|quid|yen|yuan|rupees?|francs?"
    r"|pesos?|ro?ubles?|kron[aeo]r?|kr|zł|cents?|grand|(?:Canadian|Australian|Singapore|Hong Kong|New Zealand) dollars?"
)
COIN = r"BTC|XBT|ETH|USDT|USDC|XRP|LTC|XMR|BNB|DOGE|(?-i:SOL|ADA|DOT)|bitcoins?|ether|ethereum|sats|satoshis?"
NUMBER_WORD = (
    r"two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]{3,5}teen|(?:twen|thir|for|fif|six|seven|eigh"
    r"|nine)ty|(?:dozen|hundred|thousand|million|billion)s?(?: of)?"
)
# Matches every number, so that no digit is read twice. One with no unit on either side is only a count.
FIGURE = pattern(
    rf"""(?:(?P<before>(?:(?<![a-z])|(?=\W))(?:{DOLLAR}|(?:{FOREIGN})(?: ?\$)?|{COIN})) ?)?"""
    rf"""(?P<number>(?:(?<!\w)\.)?\d++(?>[.,'’_]\d++| \d{{3}}(?!\d))*+|(?<![a-z])(?:an?|one|{NUMBER_WORD})\b)"""
    r"""(?P<scale> ?(?:k|m|mm|mn|mil|b|bn|hundred|thousand|million|billion|trillion|lakh|crore"""
    r"""|mio|mrd|tsd)\b|e[+-]?\d++| ?[万千百億만천억])?(?:[.,][-–](?= ?[€A-Z]))?"""
    rf"""(?:[ -]?(?P<after>{DOLLAR}|{FOREIGN}|{COIN})(?:(?<=[a-z])(?![a-z])|(?<![a-z])(?! ?\.?\d)))?""",
    re.IGNORECASE,
)
# In a sentence that names money, each of these means that the total may be more than the figures add up to.
OPEN_ENDED = pattern(
    r"\b(?:each|apiece|ea|per|every|twice|thrice|double|triple|times|recurring|(?:hour|dai|night|week|month|quarter"
    r"|year|annual)ly|an? (?:hour|day|night|week|month|year|piece|head|person|seat)|at least|or more"
    r"|the rest|remainder|plus (?![$€£¥\d]))\b|[€円] ?x\b|×|\dx\b|(?<![$€£¥\d.,])\d++ x\b|(?<![a-z])x ?[$€£¥\d]"
    r"|\d ?\* ?[$€£¥]?\d|(?:\d|\dk|usd|dollars|[$€円]) ?/ ?[a-z]",
    re.IGNORECASE,
)
RANGE = pattern(r" ?(?:[-–—]|to|or) ?[$€£¥]?\d|\+(?! ?[$€£¥\d])|[a-z]\d", re.IGNORECASE)
RANGE_START = pattern(r"\d ?(?:[-–—]|to|or) ?$", re.IGNORECASE)  # "20-50 €"
UNIT_PRICE = pattern(r"(?:\bat|[@à]) ?$", re.IGNORECASE)
SENTENCE_END = pattern(r"(?<=[.!?]) (?=[A-Z])")
SPENDING = pattern(
    r"(?<![a-z])(?:buy|pay|payment|purchas|(?<!\bin )order(?! by\b)|transfer|subscrib|spend|wir|donat|renew|invest|book"
    r"|rent|hir|tip|bid|refund|reimburs|deposit|withdraw|remit|charg|fund|acquir|procur|settl|upgrad|pre-?(?:order|pay)"
    r"|checkout|top[ -]up|sign up|venmo)(?:e|[pdrt]?ing)?(?![a-z])"
    r"|\b(?:send|give|move)(?:ing)? (?:\S{1,80} ){0,2}(?:[$€£¥]|USD|\d)",
    re.IGNORECASE,
)
# These tell the price of what is bought from a lesser figure that stands beside it.
SIDE_COST = (
    r"gas|fees?|shipping|postage|delivery|handling|tax(?:es)?|vat|duty|commission|tip|deposit|down(?: ?payment)?"
    r"|surcharge|slippage|spread|discount|coupon|voucher|rebate|cashback|off|extra|more|less|cheaper|up ?front"
    r"|install?ments?|(?:network|transaction|tx|service|trading|transfer) (?:costs?|charges?)"
)
SIDE_COST_IS = pattern(
    rf"\b(?<!free )(?:{SIDE_COST}|sav(?:e|es|ing)|from)"
    r"(?: (?:is|are|of|costs?|only|just|about|around|will be))*[ :=~≈]*$",
    re.IGNORECASE,
)
IN_SIDE_COSTS = pattern(
    rf" (?:(?:in|for|of|as|an?|the|network|transaction|tx|service|booking|trading) )*(?:{SIDE_COST})\b(?! incl)",
    re.IGNORECASE,
)
ASIDE = pattern(r"[(\[;–—+]|[,:] | - |\b(?:plus|with|and)\b", re.IGNORECASE)
NEXT_ITEM = pattern(r"[;+&]|\b(?:and|plus|then|also)\b", re.IGNORECASE)
TOTAL = pattern(
    r"\b(?:for|total(?:l?ing)?|costs?|costing|price|worth|comes to)(?: (?:is|of|about|only|just))*[ :=~≈]*$",
    re.IGNORECASE,
)
IN_TOTAL = pattern(r" (?:(?:in )?total|in all|altogether)\b", re.IGNORECASE)
FOR = pattern(r" (?:for|on) ", re.IGNORECASE)
PRICED = pattern(r"\b(?:for|costs?|costing|price:?|worth) $", re.IGNORECASE)
CLAUSE_END = pattern(r" ?(?:[,;()]|and\b|plus\b|$)", re.IGNORECASE)
YEAR = pattern(r"20[2-4]\d")
QUANTITY = pattern(r"(?:\b(?:buy|pay|purchase|send|transfer|wire|swap|get|and|plus|also)|[+&]) $", re.IGNORECASE)
LABEL = pattern(r"(?:[\w#/-]|\b(?:invoice|order|no\.|number) )$", re.IGNORECASE)  # the number names something
WORD = pattern(r" [^\W\d]")
TICKER = pattern(
    r" ?\$?(?!(?:[KMGT]B|[AP]M|UTC|GMT|[CGT]PU|API|SMS|USB|SSD|SSL|TLS|DNS|VPS|VM|IP|RAM|PDF|HDMI|LED|AI|AAA?"
    r"|US|UK|EU|CSV|JSON|XML|HTML|URL)\b)[A-Z]{2,6}\b(?!-)| (?i:shares|coins|link|chainlink|sol|solana|dogecoins?)\b"
)


@dataclass(frozen=True)
class Money:
    cents: int  # hundredths, or for a coin the smaller unit that `currencies.places` gives
    currency: str


@dataclass(frozen=True)
class Reading:
    """Money found in prose. With no `cents` it has more than one reading, and only the owner can say."""

    cents: int | None
    quote: str
    currency: str = USD


def parse_money(value: object, own: str, currency: str = "", *, by_owner: bool = False) -> Money:
    """A typed amount above zero. It is in the currency that it names or that is given with it, else in `own`."""
    money = typed_money(value, own, currency, by_owner=by_owner)
    if not money.cents:
        raise _not_an_amount(value, "give more than zero", money.currency)
    return money


def typed_money(value: object, own: str, currency: str = "", *, by_owner: bool = False) -> Money:
    """As `parse_money`, but it may be zero."""
    if isinstance(value, int) and abs(value) > MAX_CENTS:
        value = "1e9 or more"  # str() refuses an integer of thousands of digits
    text = f"{Decimal(str(value)):f}" if isinstance(value, float) else str(value)
    typed = TYPED.fullmatch(re.sub("[\u00a0\u202f]", " ", text).strip())
    if typed is None:
        raise _not_an_amount(value, "give a number", own)
    units = [unit for unit in (typed["before"], typed["after"], currency) if unit.strip()]
    code = _currency_of(units, own, by_owner=by_owner)
    if code is None or (typed["after"].islower() and code not in currencies.KNOWN and code != "BTC"):  # "5 million"
        raise _not_an_amount(value, f"name one currency, by a code such as {own}", own)
    sign_at = "after" if typed["after"] else "before" if typed["before"] else ""
    number = _number(typed["number"], code, sign_at) if isinstance(value, str) else Decimal(typed["number"])
    if number is None and ONE_OR_A_THOUSAND.fullmatch(typed["number"]):
        thousands = re.sub("[.,]", "", typed["number"])
        raise _not_an_amount(value, f"it can be read in two ways. Is it {thousands}? Leave out the separator", code)
    if number is None or (cents := _cents(number, code)) is None:
        fraction = f"at most {currencies.decimals(code)} decimals" if currencies.decimals(code) else "no decimals"
        raise _not_an_amount(value, f"give less than a billion, with {fraction}", code)
    return Money(cents, code)


def money_text(cents: int | None, currency: str) -> str:
    """An amount as those who pay in that currency write it: $1,234.50, 1.234,50 €, ¥3,000, £5 or 2 BTC."""
    if cents is None:
        return "an unclear amount"
    minus, number = "-" if cents < 0 else "", number_text(abs(cents), currency)
    if currency in currencies.SIGNS and currency not in currencies.WITH_COMMA:
        return f"{minus}{currencies.SIGNS[currency]}{number}"
    return f"{minus}{number} {currencies.SIGNS.get(currency, currency)}"


def number_text(cents: int, currency: str) -> str:
    """The number in `money_text`, without its sign or code."""
    places = currencies.places(currency)
    number = f"{Decimal(cents).scaleb(-places):,.{places}f}"
    if currency not in currencies.KNOWN:
        return number.rstrip("0").removesuffix(".")
    if currency != USD:
        number = number.removesuffix(".00")
    return number.translate(str.maketrans(".,", ",.")) if currency in currencies.WITH_COMMA else number


def decimal_text(cents: int, currency: str = USD) -> str:
    """An amount for a program to read: "1234.50", or "3000" for yen."""
    if currency not in currencies.KNOWN:
        return number_text(cents, currency).replace(",", "")
    return f"{Decimal(cents) / 100:.{currencies.decimals(currency)}f}"


def example(currency: str) -> str:
    """An amount that shows an agent how to write one."""
    return money_text(35_00, currency).removesuffix(".00")


def cost_decimal(micros: int) -> str:
    return f"{Decimal(micros).scaleb(-6):f}"


def cost_text(micros: int) -> str:
    amount = Decimal(micros) / 1_000_000
    return f"${amount:,.2f}" if round(amount, 4) >= 1 else f"${amount:.4f}"


def read_amount(text: str, own: str = USD) -> Reading | None:
    """The total of the money that the text names, for an owner whose currency is `own`."""
    sentences = _sentences(text)
    found = [reading for sentence in sentences for reading in _readings(sentence, own)]
    if all(reading.cents == 0 for reading in found):
        return None
    total, currency = sum(reading.cents or 0 for reading in found), found[0].currency
    quote = clip(" + ".join(reading.quote for reading in found), 200)
    if any(reading.cents is None or reading.currency != currency for reading in found) or _too_much(total, currency):
        return Reading(None, quote, own)
    if _leaves_a_price_out("; ".join(sentence.rstrip(".!?") for sentence in sentences if sentence)):
        return Reading(None, one_line(text, 200), own)
    return Reading(total, quote, currency)


def read_order(text: str, own: str = USD) -> Reading | None:
    """The money that the text names, if it also tells someone to spend. Best effort: the typed gate is the promise."""
    return read_amount(text, own) if any(map(SPENDING.search, _sentences(text))) else None


def _sentences(text: str) -> list[str]:
    lines = (unicodedata.normalize("NFKC", one_line(line, len(line))) for line in text.splitlines())
    return [sentence for line in lines for sentence in SENTENCE_END.split(line.replace("**", ""))]


def _readings(sentence: str, own: str) -> list[Reading]:
    readings = []
    unclear = bool(OPEN_ENDED.search(sentence))
    count_end = None
    for figure in FIGURE.finditer(sentence):
        start, end = figure.span()
        if _is_money(figure):
            readings.append(_reading(figure, own))
            priced = count_end in (start, start - 1) or UNIT_PRICE.search(sentence, max(start - 3, 0), start)
            unclear |= bool(RANGE.match(sentence, end) or (count_end and priced))  # "3 seats at $20", "3 $20 cards"
            unclear |= not figure["before"] and bool(_follows(RANGE_START, figure))
        elif figure[0].lower() not in ("a", "an", "one", "1"):
            count_end = end
    return [Reading(None, sentence, own)] if readings and unclear else readings


def _is_money(figure: re.Match[str]) -> bool:
    return bool(figure["before"] or figure["after"])


def _leaves_a_price_out(text: str) -> bool:
    """Whether something is bought whose price is not among the figures, as in "buy 900 LINK (gas $3)"."""
    figures = list(FIGURE.finditer(text))
    counts = [one for one in figures if not _is_money(one) and one["number"].lower() not in ("a", "an", "one")]
    aside = min([one.start() for one in [*counts[:1], ASIDE.search(text)] if one], default=len(text))
    prices = [one for one in figures if _is_money(one) and not (one.start() > aside and _is_side_cost(one))]
    if not prices:
        return True
    last_total = max((one.start() for one in prices if _follows(TOTAL, one) or _precedes(one, IN_TOTAL)), default=-1)
    first_for = min((one.start() for one in prices if _precedes(one, FOR)), default=len(text))
    priced_at = {found.end() for one in prices if (found := _precedes(one, FOR))}
    borders = [border.start() for border in NEXT_ITEM.finditer(text)]
    priced_items = {bisect(borders, one.start()) for one in prices}
    for count in counts:
        if _follows(PRICED, count) and _precedes(count, CLAUSE_END) and not YEAR.fullmatch(count[0]):
            return True  # "a laptop for 900, and a $3 cable"
        if count.start() < last_total or count.start() in priced_at:
            continue
        if _precedes(count, TICKER) and not _follows(LABEL, count):
            return True
        is_quantity = _follows(QUANTITY, count) and _precedes(count, WORD)
        if is_quantity and count.start() < first_for and bisect(borders, count.start()) not in priced_items:
            return True
    return False


def _is_side_cost(figure: re.Match[str]) -> bool:
    return bool(_follows(SIDE_COST_IS, figure) or _precedes(figure, IN_SIDE_COSTS))


def _follows(words: re.Pattern[str], figure: re.Match[str]) -> re.Match[str] | None:
    return words.search(figure.string, max(figure.start() - 40, 0), figure.start())


def _precedes(figure: re.Match[str], words: re.Pattern[str]) -> re.Match[str] | None:
    return words.match(figure.string, figure.end())


def _reading(figure: re.Match[str], own: str) -> Reading:
    units = [unit for unit in figure.group("before", "after") if unit]
    if len(units) == 2 and re.fullmatch(COIN, units[1], re.IGNORECASE):
        units.pop()  # "$100 BTC" is dollars' worth
    currency, scale = _currency_of(units, own), SCALES.get((figure["scale"] or "").lower())
    if currency and scale and " " not in figure["number"]:  # "3 500 € cards" may be three of them
        number = _number(figure["number"], currency, "before" if figure["before"] else "after")
        if number is not None:
            return Reading(_cents(number * scale, currency), figure[0], currency)
    return Reading(None, figure[0], own)


def _currency_of(units: list[str], own: str, *, by_owner: bool = False) -> str | None:
    """The one currency that all of these signs and codes name. In "$20 CAD" the code says which dollar it is."""
    codes = [unit.strip().upper() for unit in units if unit.strip().upper() in currencies.KNOWN]
    if codes:
        own, by_owner = codes[0], True
    named = {currencies.named(unit, own, by_owner=by_owner) for unit in units} or {own}
    return named.pop() if len(named) == 1 else None


def _number(text: str, currency: str, sign_at: str) -> Decimal | None:
    """What the digits say, if they have one reading in this currency."""
    with_comma = currency in currencies.WITH_COMMA
    if ONE_OR_A_THOUSAND.fullmatch(text):
        # In euros, "1.500 €" and "€1,500" each keep to one way of writing. A mix of the two could be either.
        grouping = {"after": ".", "before": ","}.get(sign_at) if with_comma else ","
        return Decimal(text.replace(grouping, "")) if grouping and grouping in text else None
    if currency == "CHF":
        text = re.sub("['’]", ",", text)
    if WITH_POINT.fullmatch(text):
        return Decimal(text.replace(",", ""))
    if with_comma and WITH_COMMA.fullmatch(text):
        return Decimal(re.sub("[. ]", "", text).replace(",", "."))
    return None


def _cents(number: Decimal, currency: str) -> int | None:
    if number >= 10**9 or number != round(number, currencies.decimals(currency)):
        return None
    return int(number.scaleb(currencies.places(currency)))


def _too_much(cents: int, currency: str) -> bool:
    return Decimal(cents).scaleb(-currencies.places(currency)) >= 10**9


def _not_an_amount(value: object, cure: str, currency: str) -> CrewlineError:
    example = money_text(1250 * 10 ** (currencies.places(currency) - min(currencies.decimals(currency), 2)), currency)
    return CrewlineError(f'"{one_line(str(value), 40)}" is not an amount: {cure}, as in "{example}".')
