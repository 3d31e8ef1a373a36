"""Whether two requests may be for the same payee or, since one in words names none, for the same thing."""

import re
import unicodedata
from itertools import accumulate

from orchestrator.protocol.amounts import read_amount
from orchestrator.protocol.patterns import pattern
from orchestrator.protocol.text import fold

SHORTEST_STEM = 3
# Words that any request to spend may hold.
COMMON = pattern(
    r"an?|the|of|to|for|and|or|but|in|on|at|by|with|from|as|is|are|be|it|its|this|that|these|those|me|my|our|us|we|i|you"
    r"|your|they|their|please|can|could|will|would|should|must|needs?|needed|wants?|now|today|again|more|some|any|all|new"
    r"|one|then|so|if|not|no|just|only|about|up|out|into|per|via|worth|total|cost|costs|price|amount|money|task|job|tool"
    r"|call|get|make|send|use|using|(?:buy|pay|spend|order|transfer|book|renew)(?:s|ing|ment|al)?|purchas\w+|propose"
    r"|usd|dollars?|bucks?|eur|euros?|gbp|pounds?|jpy|yen|cents?|[\d_]+k?|s|t"
)
# Words that one writer puts in a payee's name and another leaves out.
TRIMMINGS = pattern(
    r"the|and|inc|incorporated|corp|corporation|co|company|ltd|limited|llc|llp|plc|gmbh|ag|kg|ug|sa|sas|sarl|srl|bv|nv"
    r"|ab|oy|pty|kk|https?|www|com|org|net|io|de|uk|fr|eu|jp"
)


def may_be_one_payee(one: str, other: str) -> bool:
    """Whether one name is the other or the start of it, as "hetzner.com" is of "Hetzner Online GmbH"."""
    if fold(one) == fold(other):
        return True
    short, long = sorted((_name(one), _name(other)), key=lambda words: len("".join(words)))
    return "".join(short) in accumulate(long)


def of(text: str) -> set[str]:
    """The telling words of a text. Of a long one, only those of the sentences that name money."""
    sentences = re.split(r"\n|(?<=[.!?]) ", unicodedata.normalize("NFKC", text))
    return _words(" ".join(filter(read_amount, sentences))) or _words(" ".join(sentences))


def overlap(ours: set[str], theirs: set[str]) -> bool:
    """Whether two sets share a word, or the start of one, as "SOL" and "Solana" do."""
    return any(_is_stem(one, other) or _is_stem(other, one) for one in ours for other in theirs)


def _name(payee: str) -> list[str]:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", payee).casefold())
    return [word for word in words if not TRIMMINGS.fullmatch(word)]


def _words(text: str) -> set[str]:
    return {word for word in re.findall(r"\w+", text.casefold()) if not COMMON.fullmatch(word)}


def _is_stem(stem: str, word: str) -> bool:
    return stem == word or (len(stem) >= SHORTEST_STEM and word.startswith(stem))
