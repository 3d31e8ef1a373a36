"""Lists of hosts, such as `example.com`, `*.example.com` and `example.com:8443`, and what they let through."""

import re
from collections.abc import Iterable
from ipaddress import ip_address

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

EVERY = "*"
ENTRY = re.compile(r"(?:https?://)?(?P<any>\*\.)?(?P<host>\[[^\]]+\]|[^\s:/\[\]]+)(?::(?P<port>[0-9]{1,5}))?/?", re.I)
NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]+(\.[a-z0-9_-]+)*")
FORM = 'write just the host, such as "example.com", "*.example.com" or "example.com:8443"'


def name(text: str) -> str:
    """A host's name or address in the one spelling that is compared. Raises ValueError."""
    if ":" in text and "%" not in text:
        return str(ip_address(text.removeprefix("[").removesuffix("]")))
    if not NAME.fullmatch(host := text.removesuffix(".").encode("idna").decode().lower()):
        raise ValueError(FORM)
    return host


def joined(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def entry(text: str) -> str:
    """One entry of a list, in the one spelling that is compared. Raises ValueError."""
    if text.strip() == EVERY:
        return EVERY
    found = ENTRY.fullmatch(text.strip())
    if found is None or not 0 < int(found["port"] or 1) < 2**16:
        raise ValueError(FORM)
    return (found["any"] or "") + joined(name(found["host"]), int(found["port"] or 0))


def read(words: Iterable[str]) -> list[str]:
    """The entries that someone has typed, with commas or spaces between them."""
    entries = []
    for word in re.findall(r"[^\s,;]+", " ".join(words)):
        try:
            entries.append(entry(word))
        except ValueError:
            raise CrewlineError(f'"{one_line(word, 80)}" is no host: {FORM}.') from None
    return list(dict.fromkeys(entries))


def allows(entries: Iterable[str], host: str, port: int) -> bool:
    """An entry with no port holds for every port. `*.example.com` does not hold for example.com itself."""
    spellings = (joined(host, None), joined(host, port))
    return any(
        one == EVERY or spelt == one or (one.startswith("*.") and spelt.endswith(one[1:]))
        for one in entries
        for spelt in spellings
    )
