"""Changes to files as a unified diff."""

from collections.abc import Callable, Iterable, Iterator
from difflib import unified_diff

from orchestrator.protocol.text import decode_exactly, one_line, readable
from orchestrator.store.history.index import Difference, Index, Version

MAX_FILE_BYTES = 500_000  # comparing lines can take a time that grows with the square of their number
MAX_CHARACTERS = 5_000_000


def patch(index: Index, changes: Iterable[tuple[Difference, str]], redact: Callable[[str], str]) -> str:
    """One diff of all the changes. Each comes with a remark for its heading."""
    parts, size = [], 0
    for change, remark in changes:
        if size > MAX_CHARACTERS:
            parts.append(f"The rest is left out, since a diff has at most {MAX_CHARACTERS:,} characters.\n")
            break
        parts.append(part := "".join(_lines(index, change, remark, redact)))
        size += len(part)
    return "".join(parts)


def _lines(index: Index, change: Difference, remark: str, redact: Callable[[str], str]) -> Iterator[str]:
    path = one_line(change.path, len(change.path))
    old_name = f"a/{path}" if change.old.digest else "/dev/null"
    new_name = f"b/{path}" if change.new.digest else "/dev/null"
    old, new = _text(index, change.old, redact), _text(index, change.new, redact)
    yield f"diff a/{path} b/{path}{remark}\n"
    if change.old.digest and change.new.digest and change.old.mode != change.new.mode:
        yield f"old mode {change.old.mode:o}\nnew mode {change.new.mode:o}\n"
    if change.old.digest == change.new.digest:
        return
    if old is None or new is None:
        yield f"Files {old_name} and {new_name} differ. One is no text, is too large to compare, or was not kept.\n"
        return
    for line in unified_diff(old, new, old_name, new_name):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _text(index: Index, version: Version, redact: Callable[[str], str]) -> list[str] | None:
    """A version's lines, redacted first, since the marks of a diff would break up a secret of several lines."""
    content = index.content(version) if version.digest else b""
    if content is None or len(content) > MAX_FILE_BYTES or (found := decode_exactly(content)) is None:
        return None
    *lines, last = redact(readable(found.exact)).split("\n")
    return [f"{line}\n" for line in lines] + ([last] if last else [])
