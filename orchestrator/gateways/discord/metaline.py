"""Messages between sites on Discord: mentions, words, and a last line such as `#meta task_id=t1 type=TASK`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.protocol.text import utf16_length

LIMIT = 2000
MAX_PARTS = 60
MENTION = re.compile(r"<@!?([0-9]{1,20})>")
LEADING = re.compile(r"(?><@!?[0-9]{1,20}> ?)*+")
META = re.compile(r"[ \t`]*+#meta[ \t]", re.IGNORECASE)
FIELD = re.compile(r"(?<!\S)(\w{1,20}+)=([^\s`]{1,100}+)")


@dataclass(frozen=True)
class Said:
    mentions: frozenset[str]
    text: str
    meta: Mapping[str, str]

    @property
    def part(self) -> tuple[int, int]:
        """Which part this is, and of how many."""
        found = re.fullmatch(r"([0-9]{1,2})/([0-9]{1,2})", self.meta.get("part", ""))
        return (int(found[1]), int(found[2])) if found and "ref" in self.meta else (1, 1)


def read(content: str) -> Said:
    """Split a message into mentions, words and #meta. Only the last line counts as that, so no quoted one does."""
    text, _, last = content.rstrip().removesuffix("```").rstrip().rpartition("\n")
    meta = {key.lower(): value for key, value in FIELD.findall(last)} if META.match(last) else {}
    text = text if meta else content
    leading = LEADING.match(text)
    return Said(frozenset(MENTION.findall(content)), text[leading.end() if leading else 0 :], meta)


def written(user: str, text: str, meta: Mapping[str, str], ref: str) -> list[str]:
    """The messages that carry a text. A long one is cut into parts, each with the mention and the #meta line."""
    line = "#meta " + " ".join(f"{key}={value}" for key, value in meta.items() if value)
    if utf16_length(whole := f"<@{user}> {text}\n{line}") <= LIMIT:
        return [whole]
    pieces = cut(text, LIMIT - utf16_length(f"<@{user}> \n{line} ref={ref} part=99/99"))
    if len(pieces) > MAX_PARTS:
        pieces = [*pieces[: MAX_PARTS - 1], "\n(The rest is too long for Discord.)"]
    return [f"<@{user}> {piece}\n{line} ref={ref} part={at}/{len(pieces)}" for at, piece in enumerate(pieces, 1)]


def cut(text: str, size: int) -> list[str]:
    """Pieces of at most so many UTF-16 units, that add up to the text."""
    pieces, start = [], 0
    while start < len(text):
        piece = text[start : start + size]
        while (excess := utf16_length(piece) - size) > 0:
            piece = piece[: -((excess + 1) // 2)]
        pieces.append(piece)
        start += len(piece)
    return pieces
