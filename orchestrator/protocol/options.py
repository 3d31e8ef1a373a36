"""The `key=value` words that may stand before a task's text, as in `after=prices reviewer=clawdy Sum them up`."""

import re
from collections.abc import Collection

from orchestrator.protocol import times
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

OPTION = re.compile(r"""\s*+(\w++)=(?:"([^"]*+)"|“([^”]*+)”|'([^']*+)'|‘([^’]*+)’|([^\s"'“‘]\S*+))(?!\S)""")
UNQUOTED = 6  # the group


def split_options(text: str, known: Collection[str], dates: Collection[str] = ()) -> tuple[dict[str, str], str]:
    """The leading options with a known key, and the rest. Any other `a=b` is simply where the text begins.

    Those in `dates` need no quotes around a time of several words, as in `due=Friday 14:00`.
    """
    options, at = {}, 0
    while (found := OPTION.match(text, at)) and (key := found[1].lower()) in known:
        options[key], at = found[found.lastindex or 0], found.end()
        if key in dates and found.lastindex == UNQUOTED:
            begin = found.start(UNQUOTED)
            at = max(at, begin + times.length_of_time(text[begin:]))
            options[key] = text[begin:at].strip()
    return options, text[at:].strip()


def yes_or_no(name: str, value: str) -> bool:
    if (word := value.lower()) not in ("yes", "no", "true", "false"):
        raise CrewlineError(f'{name} is "{one_line(value, 20)}", but it must be no or yes.')
    return word in ("yes", "true")
