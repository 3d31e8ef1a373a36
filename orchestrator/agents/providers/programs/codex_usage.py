"""What Codex used, from its session files. Its events leave out subagents, and every call of a turn that fails."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from orchestrator.agents.host.process_stream import LONGEST_LINE
from orchestrator.agents.providers.raw import Json, count

COUNTS = ("input", "output", "cached_input", "cache_write_input")  # in the order of Usage
RECORD = b'"token_usage_record"'
COARSE_SECONDS = 2  # a file's time can lag the clock by this much


def counts(holder: Json) -> list[int]:
    return [count(holder, "usage", f"{kind}_tokens") for kind in COUNTS]


def recorded(codex_home: Path, session: str, since: datetime) -> list[int]:
    """The sums of the calls that a session and its subagents have made, or nothing if none is on record."""
    calls: list[list[int]] = []
    for file in codex_home.glob("sessions/*/*/*/rollout-*.jsonl"):
        with suppress(OSError):
            if file.is_file() and file.stat().st_mtime >= since.timestamp() - COARSE_SECONDS:
                calls += _calls(file, session, since)
    return [sum(column) for column in zip(*calls, strict=True)]


def _calls(file: Path, session: str, since: datetime) -> Iterator[list[int]]:
    with file.open("rb") as lines:
        while line := lines.readline(LONGEST_LINE):
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                if RECORD in line and (entry := json.loads(line))["type"] == "token_usage_record":
                    call = entry["payload"]
                    is_own = file.stem.endswith(call["thread_id"])  # a subagent starts with a copy of the history
                    if is_own and call["session_id"] == session and datetime.fromisoformat(entry["timestamp"]) >= since:
                        yield counts(call)
