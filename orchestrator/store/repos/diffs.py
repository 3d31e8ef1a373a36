"""What a branch changes, as the owner and a reviewer see it."""

from dataclasses import dataclass

from orchestrator.protocol.text import one_line
from orchestrator.store.repos.copies import Copy

MAX_DIFF = 10_000_000  # bytes
LISTED = 12  # files in a summary
PLAIN = ("-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Diff:
    summary: str = ""  # empty if nothing differs
    patch: bytes = b""


def between(copy: Copy, base: str, tip: str) -> Diff:
    """Compare two commits. With no working tree, no attribute that an agent has written can hide a file's lines."""
    rows = [line.split("\t", 2) for line in copy.git(*PLAIN, "--numstat", base, tip).split("\n") if line]
    if not rows:
        return Diff()
    added, removed = (sum(int(row[at]) for row in rows if row[at] != "-") for at in (0, 1))
    lines = [f"{len(rows):,} {'file' if len(rows) == 1 else 'files'} changed, +{added:,} −{removed:,}"]
    for more, fewer, path in rows[:LISTED]:
        size = "(binary, so not in the diff)" if more == "-" else f"+{more} −{fewer}"
        lines.append(f"{one_line(path, 100)} {size}")
    if len(rows) > LISTED:
        lines.append(f"and {len(rows) - LISTED:,} more")
    patch = copy.git.run(*PLAIN, base, tip).stdout
    if len(patch) > MAX_DIFF:
        patch = patch[: patch.rfind(b"\n", 0, MAX_DIFF) + 1]
        lines.append(f"⚠️ The diff is cut at {MAX_DIFF // 10**6} MB, so it does not show all of the change.")
    redact = copy.git.settings.redact
    hidden = redact(patch.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if hidden != patch:
        lines.append("⚠️ These files hold one of your secrets. The diff hides it, but the commit does not.")
    return Diff(redact("\n".join(lines)), hidden)


def with_markers(copy: Copy, base: str, tip: str) -> list[str]:
    """The files that have gained a conflict's markers."""
    added = copy.git(*PLAIN, "--name-only", "--diff-filter=d", "-G^(<{7}|>{7}) [0-9a-f]{40}", base, tip)
    return [one_line(path, 100) for path in added.split("\n") if path]
