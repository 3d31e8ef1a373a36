"""The `key=value` words that may stand before a task's text, as in `after=prices reviewer=clawdy Sum them up`."""

import re
from collections.abc import Collection

OPTION = re.compile(r"""\s*+(\w++)=(?:"([^"]*+)"|“([^”]*+)”|'([^']*+)'|‘([^’]*+)’|([^\s"'“‘]\S*+))(?!\S)""")


def split_options(text: str, known: Collection[str]) -> tuple[dict[str, str], str]:
    """The leading options with a known key, and the rest. Any other `a=b` is simply where the text begins."""
    options, at = {}, 0
    while (found := OPTION.match(text, at)) and found[1].lower() in known:
        options[found[1].lower()], at = found[found.lastindex or 0], found.end()
    return options, text[at:].strip()
