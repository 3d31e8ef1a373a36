"""Reading other people's text, and making it safe to show, compare and log."""

import codecs
import io
import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote, quote_plus

MAX_ACTION = 2500  # characters; a card shows an action whole, because nobody can approve what they cannot see
UNSEEN = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})  # control, format, surrogate, line and paragraph separator
BLANKS = frozenset("\u115f\u1160\u2800\u3164\uffa0")  # letters and symbols to Unicode, but drawn as nothing
HALF_WIDTH_MARKS = "\uff9e\uff9f"  # letters until normalised, which is slow on a long run of marks
MAX_MARKS = 4  # enough for any script; a taller stack draws over the line above
MIN_SECRET = 6  # shorter values turn up in ordinary text
OWN_TOKEN = re.compile(r"crew_[A-Za-z0-9_-]{43}")  # only its hash is stored, so it is known by its shape
BOM = "\ufeff"
WESTERN = "cp1252"
SAMPLE_LINES = 2000
NOT_IN_TEXT = re.compile(r"[\x00-\x06\x0e-\x19]")
STRAY = re.compile("[\udc80-\udcff]")  # stands for a byte that is not valid in its encoding


@dataclass(frozen=True)
class Decoded:
    """Bytes as text."""

    exact: str  # with its BOM, its line ends and its stray bytes
    encoding: str
    guessed: bool = False

    @property
    def text(self) -> str:
        return plain(readable(self.exact))

    def size(self, start: int, end: int) -> int:
        """How many bytes a part of the exact text came from."""
        return len(self.exact[start:end].encode(self.encoding, "surrogateescape"))


def decode_exactly(data: bytes, encoding: str = "", *, otherwise: str = "") -> Decoded | None:
    """Turn bytes into text; None if they are binary. All reading of files and pages comes through here.

    Without an `encoding`, sound Unicode is taken as such. The rest is read as `otherwise`, or else as chardet guesses.
    """
    if encoding:
        return _as(data, encoding)
    with suppress(UnicodeError):
        data.decode(unicode := unicode_of(data))
        return _if_text(_as(data, unicode))
    otherwise = otherwise or _guess(data)
    return _if_text(_as(data, otherwise, guessed=True)) if otherwise else None


def unicode_of(start: bytes) -> str:
    """Which kind of Unicode a file that starts so would be in."""
    return _spelt(json.detect_encoding(start), start)


def _guess(data: bytes) -> str:
    import chardet  # it takes 26 MB, which an idle service cannot spare for its own settings

    # Plain lines tell nothing, and among many of them the few others would not be noticed.
    telling = (line for line in io.BytesIO(data) if not line.isascii() or b"charset" in line)
    sample = b"".join(islice(telling, SAMPLE_LINES))
    era = chardet.EncodingEra.MODERN_WEB
    return chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)["encoding"] or ""


def _spelt(encoding: str, start: bytes) -> str:
    """An encoding's name, such that it neither drops nor adds a BOM. LookupError if there is none of that name."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        name += "-be" if start.startswith(BOM.encode(f"{name}-be")) else "-le"
    return name


def _as(data: bytes, encoding: str, *, guessed: bool = False) -> Decoded | None:
    name = _spelt(encoding, data)
    with suppress(UnicodeError):
        is_wide = name.startswith(("utf-16", "utf-32"))
        return Decoded(data.decode(name, "replace" if is_wide else "surrogateescape"), name, guessed)
    return None


def _if_text(found: Decoded | None) -> Decoded | None:
    is_binary = found and ("\0" in found.exact if found.encoding == "utf-8" else NOT_IN_TEXT.search(found.exact))
    return None if is_binary else found


def decode(data: bytes) -> str | None:
    """Settings or a message, in Unicode or Windows-1252, with plain line ends. None if it is no such text."""
    found = decode_exactly(data, otherwise=WESTERN)
    return plain(found.exact.lstrip(BOM)) if found and not STRAY.search(found.exact) else None


def readable(exact: str) -> str:
    """Text with a replacement character for each stray byte."""
    return STRAY.sub("\ufffd", exact)


def plain(text: str) -> str:
    """Text without its BOM, and with plain line ends."""
    return re.sub(r"\r\n?", "\n", text.removeprefix(BOM))


def utf16_length(text: str) -> int:
    """A length as Telegram and Discord count it."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, the last being "…" if any were cut."""
    if len(text) <= limit:
        return text
    return text[: limit - 1].rstrip() + "…" if limit > 0 else ""


def one_line(text: str, limit: int = 200) -> str:
    """Text that cannot break out of its line, reorder its neighbours or hide anything."""
    kept = []
    marks = 0
    for char in text:
        category = unicodedata.category(char)
        if char.isspace() or char in BLANKS:
            kept.append(" ")
        elif category not in UNSEEN:
            marks = marks + 1 if category.startswith("M") or char in HALF_WIDTH_MARKS else 0
            if marks <= MAX_MARKS:
                kept.append(char)
    return clip(" ".join("".join(kept).split()), limit)


def visible(text: str) -> str:
    """All of the text, with whatever cannot be seen, other than a newline, spelt as an escape."""
    return "".join(map(_shown, text))


def _shown(char: str) -> str:
    if char == "\n" or (unicodedata.category(char) not in UNSEEN and char not in BLANKS):
        return char
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def as_name(word: str) -> str:
    """A name as it was meant, without the capitals, quotes and long dashes that a phone's keyboard adds."""
    return re.sub("[‐‑–—−]", "-", word.strip("\"'“”„‘’«»")).lower()


def fold(text: str) -> str:
    """A payee's identity: "ACME, Inc." and "acme inc" are the same."""
    normal = unicodedata.normalize("NFKC", one_line(text, len(text))).casefold()
    return "".join(filter(str.isalnum, normal)) or text.strip()


class Redactor:
    """Replaces each secret, as given or as quoted in a URL, by "[secret]"."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms: list[str] = []
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        forms = set(self._forms)
        for secret in secrets:
            if len(secret) >= MIN_SECRET:
                raw = secret.encode(errors="replace")
                forms |= {secret, quote(raw), quote(raw, safe=""), quote_plus(raw)}
        # Longest first, or a secret that starts with another would keep its tail.
        self._forms = sorted(forms, key=len, reverse=True)

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [found.span() for form in self._forms if form in text for found in re.finditer(re.escape(form), text)]

    def __call__(self, text: str) -> str:
        found = [re.escape(form) for form in self._forms if form in text]
        return OWN_TOKEN.sub("[secret]", re.sub("|".join(found), "[secret]", text) if found else text)


def quoted(text: str, limit: int = 3000) -> str:
    """Text as a quotation, in which no tag acts."""
    return "\n".join(f"> {line}" for line in clip(text, limit).splitlines())
