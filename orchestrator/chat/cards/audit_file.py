"""The audit trail as CSV, for the chat and the command line."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import fields
from datetime import date, datetime

from orchestrator.chat.card import Card, File
from orchestrator.ledger.money.reports import AuditEntry
from orchestrator.protocol.text import visible

MAX_ENTRIES = 5000  # which keeps the file within what a chat takes


def card(entries: Sequence[AuditEntry], today: date) -> Card:
    text = f"Requests: {len(entries):,}, oldest first."
    if len(entries) > MAX_ENTRIES:
        text = f"The newest {MAX_ENTRIES:,} of {len(entries):,} requests. `crewline audit --format csv` has them all."
    content = as_csv(entries[-MAX_ENTRIES:]).encode(errors="replace")
    return Card("Audit trail", text, files=(File(f"crewline-audit-{today}.csv", content),))


def as_csv(entries: Sequence[AuditEntry]) -> str:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(field.name for field in fields(AuditEntry))
    writer.writerows(map(_cell, vars(entry).values()) for entry in entries)
    return text.getvalue()


def _cell(value: object) -> str:
    """A value as text. A spreadsheet runs a cell that starts like a formula, also where it splits at semicolons."""
    text = "" if value is None else value.isoformat() if isinstance(value, datetime) else visible(str(value))
    return re.sub(r"(^|[;\n])(?=[\s\"]*[-=+@＝＋－＠])", r"\1'", text)
