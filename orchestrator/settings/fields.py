"""The kinds of value that crewline.toml holds, and the table that holds them."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from orchestrator.protocol import currencies
from orchestrator.protocol.amounts import MAX_CENTS, money_text, typed_money
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import listed, place_name
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import parse_duration

T = TypeVar("T")

_CURRENCY = ContextVar("currency", default=currencies.USD)  # of the file that is being read

# A validator's ValueError continues a sentence that starts with the setting's name. A leading ".key" extends the name.


def wrong(value: object, reason: str) -> ValueError:
    return ValueError(f'is "{one_line(str(value), 70)}", but {reason}')


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Blame this key of the table for any ValueError in the block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f".{key} {error}") from None


def by_name(written: Mapping[str, T], name_of: Callable[[str], str]) -> dict[str, T]:
    """Tables such as [agents.NAME], each under its checked name in lower case."""
    tables: dict[str, T] = {}
    for key, table in written.items():
        with at_key(key):
            if (name := name_of(key)) in tables:
                raise ValueError("is there twice, as case does not count: rename one")
        tables[name] = table
    return tables


def closest(word: str, known: Iterable[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    return next((spellings[name] for name in get_close_matches(word.lower(), spellings, n=1)), None)


def _delay(value: object) -> timedelta:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    try:
        return parse_duration(f"{seconds:f}s" if type(seconds) in (int, float) else str(seconds))
    except CrewlineError:
        raise wrong(value, 'it must be a duration of up to ten years, such as "30s", "10m" or "1h30m"') from None


def _duration(value: object) -> timedelta:
    if duration := _delay(value):
        return duration
    raise wrong(value, "it must be longer than zero")


def _currency(name: str) -> str:
    if (code := currencies.named(name, currencies.USD)) in currencies.KNOWN:
        return code
    guess = closest(name, currencies.KNOWN) or "EUR"
    raise wrong(name, f'it must be the code of a currency that Crewline knows, such as "{guess}"')


@contextmanager
def amounts_in(currency: object) -> Iterator[None]:
    """Read every `Cents` in this currency, in whichever section it stands."""
    try:
        token = _CURRENCY.set(currencies.USD if currency is None else _currency(str(currency)))
    except ValueError as error:  # said first, or an amount that is right would get the blame
        raise CrewlineError(f"money.currency {error}.") from None
    try:
        yield
    finally:
        _CURRENCY.reset(token)


def _cents(value: object) -> int:
    own = _CURRENCY.get()
    try:
        money = typed_money(value, own, by_owner=True)
    except CrewlineError:
        unit = "dollars" if own == currencies.USD else own
        fraction = "at most 2 decimals" if currencies.decimals(own) else "no decimals"
        such_as = f'1500 or "{money_text(1500_00 + 25 * currencies.decimals(own), own)}"'
        raise wrong(
            value, f"it must be {unit}, zero or more, with {fraction} and one reading, such as {such_as}"
        ) from None
    if money.currency != own:
        raise wrong(value, f"money.currency is {own}, and nothing is converted: change one of the two")
    return money.cents


def _micros(value: object) -> int:
    with suppress(CrewlineError, ArithmeticError):
        if isinstance(value, str):  # in quotes, "1.000" may be a thousand
            if (money := typed_money(value, currencies.USD)).currency == currencies.USD:
                return money.cents * 10**4
        elif 0 <= (amount := Decimal(str(value))) * 100 <= MAX_CENTS and amount == round(amount, 6):
            return int(amount.scaleb(6))
    raise wrong(value, "it must be dollars, zero or more, with at most 6 decimals, such as 19.99")


def _words(value: object) -> object:
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('has an unclosed quote: write it as a list, such as ["claude", "-p"]') from None
    if isinstance(words, list | tuple) and not (words and words[0]):
        raise ValueError('names no program: write it as a list, such as ["claude", "-p"]')
    return words


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):  # not shown, as it may be the secret itself
        raise ValueError("must be a variable's name, such as MY_API_KEY: its value belongs in .env")
    return name


def http_url(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.split() == [url]:
            return url
    raise ValueError("must be an http:// or https:// address, such as http://localhost:8080")


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Delay = Annotated[timedelta, BeforeValidator(_delay)]
# Money is read in whole units, and so dumped in them: a dump that is validated again must not multiply the limits.
Cents = Annotated[int, BeforeValidator(_cents), PlainSerializer(lambda count: count / 10**2)]
Micros = Annotated[int, BeforeValidator(_micros), PlainSerializer(lambda count: count / 10**6)]
Currency = Annotated[str, AfterValidator(_currency)]
Command = Annotated[tuple[str, ...], BeforeValidator(_words)]
Variable = Annotated[str, AfterValidator(_variable)]
Url = Annotated[str, AfterValidator(http_url)]
PlaceName = Annotated[str, AfterValidator(place_name)]
Count = Annotated[int, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                guess = closest(key, cls.model_fields)
                cure = f"did you mean {guess}?" if guess else f"the settings here are {listed(cls.model_fields)}"
                raise ValueError(f".{key} is not a setting: {cure}")
        return table
