"""Replaces text in a file's bytes, and leaves every other byte as it is."""

import re
from os.path import commonprefix

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import Decoded, decode_exactly, readable
from orchestrator.store.workspace import MAX_FILE_BYTES

LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"


def replaced(data: bytes, found: Decoded, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
    """The new bytes, and the number of places. `old` is as `read_file` shows it, whatever the file's line ends."""
    text = readable(found.exact)
    pattern, middle = _difference(old, new)
    if not (count := sum(1 for _ in pattern.finditer(text)) if old else 0):
        raise CrewlineError("`old` is not in the file. Read it, and copy the text exactly.")
    if count > 1 and not everywhere:
        raise CrewlineError(f"`old` occurs {count:,} times. Add the text around it, or set `everywhere`.")
    if len(text) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise CrewlineError(f"The file would grow past {MAX_FILE_BYTES:,} bytes.")
    ends, usual = re.compile(LINE_END), (re.findall(LINE_END, text[:100_000]) or ["\n"])[-1]
    edited, wanted, done, at = bytearray(), [], 0, 0
    try:
        for match in pattern.finditer(text):
            start, end = match.span(1)
            near = ends.search(text, match.start(), match.end() + 1000)
            put = middle if "\r" in old else re.sub(r"\r?\n", near[0] if near else usual, middle)
            kept = found.size(done, start)
            edited += data[at : at + kept] + put.encode(found.encoding)
            wanted += [found.exact[done:start], put]
            done, at = end, at + kept + found.size(start, end)
    except UnicodeError:
        raise CrewlineError(f"The file is {found.encoding}, which cannot hold `new`. Write it afresh.") from None
    result = bytes(edited + data[at:])
    # In a few encodings the bytes of a character depend on what comes before it.
    if (after := decode_exactly(result, found.encoding)) is None or after.exact != "".join(wanted) + found.exact[done:]:
        raise CrewlineError(f"This {found.encoding} file cannot be edited there and stay sound. Write it afresh.")
    return result, count


def _difference(old: str, new: str) -> tuple[re.Pattern[str], str]:
    """A pattern for `old`, whose one group is the part that differs from `new`, and what takes that part's place."""
    if "\r" not in old:
        new = new.replace("\r\n", "\n")
    head = len(commonprefix([old, new]))  # noqa: RUF071
    tail = len(commonprefix([old[head:][::-1], new[head:][::-1]]))  # noqa: RUF071
    parts = old[:head], old[head : len(old) - tail], old[len(old) - tail :]
    before, differing, after = (LINE_END.join(map(re.escape, part.split("\n"))) for part in parts)
    if "\r" in old:
        before, differing, after = map(re.escape, parts)
    return re.compile(f"{before}({differing}){after}"), new[head : len(new) - tail]
