"""The currencies that Crewline knows, and how people write each."""

import re
import unicodedata

USD = "USD"
_POINT = "USD GBP CHF CAD AUD NZD HKD SGD TWD MXN CNY INR ILS AED SAR THB PHP MYR NGN KES ZAR EGP PKR JPY KRW"
_COMMA = "EUR SEK NOK DKK ISK PLN CZK HUF RON BGN RSD UAH RUB TRY BRL ARS CLP COP IDR VND"
WITH_COMMA = frozenset(_COMMA.split())  # written 1.234,50, with the sign or code after the number
KNOWN = frozenset(_POINT.split()) | WITH_COMMA
WITHOUT_CENTS = frozenset({"JPY", "KRW", "ISK", "CLP", "VND"})
SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "KRW": "₩"}  # any other is shown by its code

# What a sign or a word can mean. The owner's own currency wins. Failing that the first does, or none if it is None.
DOLLARS = ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN", "ARS", "CLP", "COP")
MEANINGS: dict[str, tuple[str | None, ...]] = {
    r"\$|dollars?|bucks?": DOLLARS,
    r"us ?\$|us dollars?": ("USD",),
    r"€|euros?": ("EUR",),
    r"£|pounds?|quid": ("GBP",),
    r"¥": ("JPY", "CNY"),
    r"円|yen|jp¥": ("JPY",),
    r"元|yuan|rmb": ("CNY",),
    r"₹": ("INR",),
    r"rupees?": (None, "INR", "PKR"),
    r"₩": ("KRW",),
    r"₪": ("ILS",),
    r"₺": ("TRY",),
    r"₴": ("UAH",),
    r"₽|ro?ubles?": ("RUB",),
    r"₫": ("VND",),
    r"₦": ("NGN",),
    r"฿": ("THB",),
    r"zł": ("PLN",),
    r"kč": ("CZK",),
    r"kr\.?|kron[aeo]r?": (None, "SEK", "NOK", "DKK", "ISK"),
    r"francs?": (None, "CHF"),
    r"pesos?": (None, "MXN", "ARS", "CLP", "COP", "PHP"),
    r"ca?\$|canadian dollars?": ("CAD",),
    r"au?\$|australian dollars?": ("AUD",),
    r"nz\$|new zealand dollars?": ("NZD",),
    r"hk\$|hong kong dollars?": ("HKD",),
    r"sg?\$|singapore dollars?": ("SGD",),
    r"r\$": ("BRL",),
    r"₿|xbt|bitcoins?": ("BTC",),
    r"ether|ethereum": ("ETH",),
    r"cents?|grand|satoshis?|sats": (None,),
}


def named(unit: str, own: str, *, by_owner: bool = False) -> str | None:
    """The code of the currency that a sign, word or code stands for, or None if that is in doubt.

    A Canadian owner's "$" is their own dollar, but an agent's may be a price that it read on an American page.
    """
    unit = unicodedata.normalize("NFKC", unit).strip()
    if (code := unit.upper().removesuffix("$").strip()) in DOLLARS:  # "CAD $"
        return code
    for pattern, codes in MEANINGS.items():
        if re.fullmatch(pattern, unit, re.IGNORECASE):
            if own not in codes:
                return codes[0]
            return own if by_owner or own == USD or codes is not DOLLARS else None
    return unit.upper() if re.fullmatch(r"[A-Za-z]{2,10}", unit) else None


def places(currency: str) -> int:
    """The decimals with which an amount is stored. Yen are stored in hundredths too, and coins need more."""
    return 2 if currency in KNOWN else 8


def decimals(currency: str) -> int:
    """The decimals that an amount may have."""
    return 0 if currency in WITHOUT_CENTS else places(currency)
