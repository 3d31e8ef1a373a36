"""Importing an old chat.log, or a bridge's inbox.jsonl and outbox.jsonl. It becomes history, and none of it runs."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.gateways import dropped_files
from orchestrator.gateways.pair import chatlog, logview
from orchestrator.gateways.pair.bridge import AN_ID_FROM
from orchestrator.gateways.pair.log_format import Entry, split
from orchestrator.ledger.journal import receipts
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode, unicode_of
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

MAX_BYTES = 200_000_000
YEARS = range(1971, 9999)


def read(path: Path) -> Iterator[tuple[str, Entry] | str]:
    """Each entry with a key of its own, or the reason why a part cannot be read."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CrewlineError(f"{path} cannot be read ({error.strerror}).") from None
    if len(data) > MAX_BYTES:
        raise CrewlineError(f"{path} has more than {MAX_BYTES:,} bytes. Split it, and import the parts.")
    start = data[:100].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    if path.suffix.lower() in (".jsonl", ".json") or start.startswith(b"{"):
        receiver = "a" if "outbox" in path.name.lower() else "b"
        yield from _records(decode(data) or data.decode(errors="replace"), receiver)
        return
    seen: dict[str, int] = {}
    for _, entry in split(data, unicode_of(data[:2])):
        if entry.at and entry.at.year in YEARS:
            key = chatlog.key_of(entry)
            seen[key] = seen.get(key, 0) + 1
            yield dropped_files.digest(key, seen[key]), entry
        elif entry.text:
            yield f'text with no time before it, starting "{entry.text[:40]}"'


def _records(text: str, receiver: str) -> Iterator[tuple[str, Entry] | str]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                record = json.loads(line, strict=False)
                stamp, said = float(record.get("ts") or record["id"]), record.get("text", record.get("message"))
                at = datetime.fromtimestamp(stamp / 1000 if stamp >= AN_ID_FROM else stamp, UTC)
                if not isinstance(said, str) or at.year not in YEARS:
                    raise ValueError
                entry = Entry(logview.local(at), str(record.get("from") or "unknown"), receiver, said)
                yield dropped_files.digest(stamp, record.get("id"), entry.sender, said), entry
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, OSError, RecursionError):
            yield f"line {number}, which is not a record with a ts and a text"


def add(tx: Tx, project: str, entries: list[tuple[str, Entry]]) -> int:
    """Keep the entries as history, and return how many were new."""
    new = [entry for key, entry in entries if receipts.is_new(tx, f"import:{project}", key)]
    for entry in new:
        assert entry.at is not None
        chatlog.keep(replace(tx, now=entry.at.astimezone(UTC)), project, entry, Via.IMPORT)
    return len(new)
