"""Cards as Telegram messages. Formatting travels as entities, so no text can cause a parse error."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from telegram import InlineKeyboardButton, InlineKeyboardMarkup, MessageEntity
from telegramify_markdown import MessageEntity as Span
from telegramify_markdown import convert, utf16_len
from telegramify_markdown.config import RenderConfig

from orchestrator.chat.card import Card

MAX_UNITS = 4096  # UTF-16 units, as are all offsets in a Span
MAX_ENTITIES = 100

# What Markdown would swallow, though a model mostly means it literally.
LITERAL = r"""
      [<$&] | \\[*_|]? | \|{2,}                                  # HTML, maths, escapes, spoilers
    | >{2,} | >(?=\S) | (?<!\S)\+(?=\s) | (?<=\S)!(?=\[)         # >>> prompts, >= 5, diffs
    | _{2,} | (?<=[/.])_ | _(?=/|\.\w)                           # __init__.py, docs/_build_/
    | (?<=[A-Za-z0-9)\]]) \*+ (?=[A-Za-z0-9(\[])                 # 2*3*4
    | (?<=[^\w\s*]) \* (?=[^\w\s*]) | \*(?:[ ]\*){3,}            # COUNT(*), cron
    | (?<=/)\*+ | \*+(?=/\*) | (?<!\S)\*(?=[./])                 # globs
    | \](?=:) | \](?=\((?!(?i:https?://|mailto:)))               # links to anywhere else
"""
# The second try spells out every link, for targets that Telegram would refuse or that a table would drop.
TRIES = re.compile(LITERAL, re.VERBOSE), re.compile(LITERAL + r"| \](?=\()", re.VERBOSE)
# During conversion, noncharacters stand in for those marks. Unlike backslashes, they also work inside code.
MARKS = "<$&\\*_|>+!] "
STAND_INS = "".join(chr(0xFDD0 + index) for index in range(len(MARKS)))
HIDE, REVEAL = str.maketrans(MARKS, STAND_INS), str.maketrans(STAND_INS, MARKS)

# Markdown ends no emphasis between punctuation and a letter, as in Chinese, which puts no space after a colon.
# A further noncharacter, which counts as a letter, goes inside the marks for as long as conversion takes.
EMPHASIS = re.compile(r"(?<![*~])(\*{1,3}|~~)(?![\s*~])([^\n]{1,500}?)(?<![\s*~])\1(?![*~])")
PAD = "\ufdef"

MARKUP = re.compile(r"(?<=[-*.)] )\[[xX]\]|[\s*_~`#>=|:!()\[\]-]")  # all that conversion may drop
LINK = re.compile(r"https?://(?:[\w-]+\.)+[\w-]+(?::\d{1,4}|:[1-5]\d{4})?(?:[/?#]\S{0,2000})?|mailto:\S+@\S+", re.I)
LANGUAGE = re.compile(r"[\w+#.-]{1,30}")
VISIBLE = re.compile(r"[^\s\x00-\x1f\u200b-\u200f\u202a-\u202e\u2060\u2800\u3164\ufeff]")
FLAG_HALVES = "".join(map(chr, range(0x1F1E6, 0x1F200)))
ATTACHED = re.compile("[\u200d\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")  # joiner, skin tones, flag tags

STYLE = RenderConfig.isolated()
STYLE.markdown_symbol.unordered_list_item = "•"
for level in range(1, 5):
    setattr(STYLE.markdown_symbol, f"heading_level_{level}", "")


@dataclass(frozen=True)
class Part:
    """What fits in one message."""

    text: str
    entities: tuple[MessageEntity, ...] = ()


def render(card: Card) -> list[Part]:
    """The card's text as one message or more. A blank card gets an ellipsis, since buttons need a message."""
    title = _sendable(card.title)
    text = "\n".join(filter(None, [title, _sendable(card.text)]))
    spans = [Span("bold", 0, utf16_len(title))]
    end = len(title)
    for part in map(_sendable, card.copyable):
        # A value ends its line or stands in quotation marks, which tells it from the same word in a label.
        if part and (found := re.compile(f"{re.escape(part)}(?![\\w:])").search(text, end)):
            spans.append(Span("code", utf16_len(text[: found.start()]), utf16_len(part)))
            end = found.end()
    if card.prose.strip():
        prose, formatting = _from_markdown(_sendable(card.prose))
        text += "\n\n" if text else ""
        shift = utf16_len(text)
        spans += [span.copy_with(offset=span.offset + shift) for span in formatting]
        text += prose
    return list(_split(text, spans)) or [Part("…")]


def keyboard(card: Card) -> InlineKeyboardMarkup | None:
    rows = [
        [InlineKeyboardButton(_sendable(button.label), callback_data=button.data, style=button.style) for button in row]
        for row in card.buttons
        if row
    ]
    return InlineKeyboardMarkup(rows) if rows else None


def _sendable(text: str) -> str:
    """Replace NULs and lone surrogates, on which a send would fail for ever."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").replace("\0", "\ufffd")


def _from_markdown(source: str) -> tuple[str, list[Span]]:
    """The formatted text, or the source itself where formatting would lose some of it."""
    if set(STAND_INS + PAD).isdisjoint(source):
        for literal in TRIES:
            hidden = literal.sub(lambda match: match[0].translate(HIDE), source)
            text, spans = _convert(hidden)
            if _keeps_everything(hidden, text, spans):
                for span in spans:
                    span.url = span.url and span.url.translate(REVEAL)
                    span.language = span.language and span.language.translate(REVEAL)
                if all(span.type != "text_link" or LINK.fullmatch(span.url or "") for span in spans):
                    return text.translate(REVEAL), spans
    return source, []


def _convert(source: str) -> tuple[str, list[Span]]:
    # Until it has seen a paragraph, the converter glues a list item to the code block under it.
    text, spans = convert(".\n\n" + EMPHASIS.sub(_padded, source), latex_escape=False, config=STYLE)
    if PAD in text:
        text, spans = _without_pads(text, spans)
    lead = len(text) - len(text[1:].lstrip("\n"))
    return text[lead:], [span.copy_with(offset=span.offset - lead) for span in spans]


def _padded(found: re.Match[str]) -> str:
    marks, inner = found.groups()
    before, after = found.string[found.start() - 1 : found.start()], found.string[found.end() : found.end() + 1]
    left = PAD if before.isalnum() and not inner[0].isalnum() else ""
    right = PAD if after.isalnum() and not inner[-1].isalnum() else ""
    return f"{marks}{left}{inner}{right}{marks}"


def _without_pads(text: str, spans: list[Span]) -> tuple[str, list[Span]]:
    pads = [offset for offset, character in zip(_offsets(text), text, strict=False) if character == PAD]
    for span in spans:
        before, up_to_end = bisect_left(pads, span.offset), bisect_left(pads, span.offset + span.length)
        span.offset, span.length = span.offset - before, span.length - (up_to_end - before)
        span.url = span.url and span.url.replace(PAD, "")
    return text.replace(PAD, ""), spans


def _keeps_everything(source: str, text: str, spans: list[Span]) -> bool:
    """Whether all of the source but its markup is found, in order, in the text, link targets and code languages."""
    pieces = [*zip(_offsets(text)[1:], text, strict=True)]
    pieces += [(span.offset + span.length, span.url) for span in spans if span.url]
    pieces += [(span.offset, span.language) for span in spans if span.language and LANGUAGE.fullmatch(span.language)]
    shown = iter("".join(piece for _, piece in sorted(pieces, key=lambda piece: piece[0])))
    return bool(text.strip()) and all(character in shown for character in MARKUP.sub("", source))


def _offsets(text: str) -> list[int]:
    """The UTF-16 offset of every character, and of the end."""
    return [0, *accumulate(2 if character > "\uffff" else 1 for character in text)]


def _split(text: str, spans: list[Span]) -> Iterator[Part]:
    offsets, start = _offsets(text), 0
    spans = sorted(spans, key=lambda span: (span.offset, -span.length))
    while start < len(text):
        first = offsets[start]
        spans = [span for span in spans if span.offset + span.length > first]
        end = bisect_right(offsets, first + MAX_UNITS) - 1
        if len(spans) > MAX_ENTITIES and spans[MAX_ENTITIES].offset > first:
            end = min(end, bisect_left(offsets, spans[MAX_ENTITIES].offset))
        if end < len(text):
            end = _border(text, start, end)
        piece = text[start:end].lstrip("\n")
        if VISIBLE.search(piece):
            first, piece = offsets[end - len(piece)], piece.rstrip()
            yield Part(piece, tuple(_clip(spans[:MAX_ENTITIES], first, first + utf16_len(piece))))
        start = end


def _border(text: str, start: int, end: int) -> int:
    """Where to cut: after a paragraph, a line or a word if that keeps the part half full, else between characters."""
    middle = (start + end) // 2
    for separator in "\n\n", "\n", " ":
        if (found := text.rfind(separator, middle, end)) >= 0:
            return found + len(separator)
    return next((cut for cut in range(end, middle, -1) if not _joined(text[start:cut], text[cut])), end)


def _joined(before: str, character: str) -> bool:
    """Whether a reader sees the character as one with what comes before: an accent, or part of an emoji or flag."""
    if character in FLAG_HALVES and (len(before) - len(before.rstrip(FLAG_HALVES))) % 2:
        return True
    return before.endswith("\u200d") or unicodedata.category(character)[0] == "M" or bool(ATTACHED.match(character))


def _clip(spans: list[Span], first: int, last: int) -> Iterator[MessageEntity]:
    for span in spans:
        start, end = max(span.offset, first), min(span.offset + span.length, last)
        if start < end:
            yield MessageEntity(span.type, start - first, end - start, url=span.url, language=span.language)
