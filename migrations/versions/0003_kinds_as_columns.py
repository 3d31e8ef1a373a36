"""kinds as columns"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

BY_AGENT = "sender NOT IN ('owner', 'member', 'crewline', 'schedule')"
IS_FIRST = "id IN (SELECT min(id) FROM messages GROUP BY project, room)"


def _starts(column: str, prefix: str) -> str:
    """Not LIKE, which ignores case on SQLite."""
    return f"substr({column}, 1, {len(prefix)}) = '{prefix}'"


def _set(table: str, change: str, *conditions: str) -> None:
    op.get_bind().exec_driver_sql(f"UPDATE {table} SET {change} WHERE {' AND '.join(conditions)}")


def upgrade() -> None:
    op.add_column("messages", sa.Column("kind", sa.Text(), nullable=False, server_default="plain"))
    op.add_column("approvals", sa.Column("by_tag", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("approvals", sa.Column("unit", sa.Text(), nullable=False, server_default="dollars"))
    # Anyone could type a tag, so the text counts only from a sender for whom the ledger wrote that kind.
    for kind, prefix, written_by_ledger in (
        ("task", "[TASK:", IS_FIRST),
        ("ack", "[ACK:", BY_AGENT),
        ("checkpoint", "[STATUS:", f"{BY_AGENT} AND recipient IS NULL"),
        ("hint", "[RETRY:", "recipient IS NOT NULL"),
        ("handoff", "[HANDOFF:", f"{BY_AGENT} AND recipient IS NOT NULL"),
        ("result", "[DONE:", BY_AGENT),
        ("yes", "APPROVED: ", "sender = 'crewline'"),
    ):
        in_history = (_starts("room", "task:"), "via IS NULL")
        _set("messages", f"kind = '{kind}'", *in_history, _starts("text", prefix), written_by_ledger)
    _set("approvals", "by_tag = true", _starts('"call"', "tag:"))
    _set("approvals", "unit = 'tokens'", "kind = 'budget'", _starts("subject", "tokens:"))
