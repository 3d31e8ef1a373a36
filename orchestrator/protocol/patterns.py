"""Regular expressions that are compiled when first used. `crewline chat` imports many long ones, and needs few.

In any pattern, write a possessive group as `(?>…)*+`. Before Python 3.11.5, `(?:…)*+` keeps a round that has failed.
"""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(self._source, self._flags), name))
        return found


def pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """A stand-in for `re.compile`. Use only its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _Lazy(source, flags))
