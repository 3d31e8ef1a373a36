"""order and dates"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("priority", sa.Text(), nullable=False, server_default="normal"))
    op.add_column("tasks", sa.Column("held_by", sa.BigInteger(), nullable=True))
    for name in ("start", "due", "warn_at"):
        op.add_column("tasks", sa.Column(name, sa.DateTime(), nullable=True))
    op.add_column("runs", sa.Column("lane", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("overtaken", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("firings", sa.Column("snoozed_until", sa.DateTime(), nullable=True))
    flags = [("dependencies", "asked"), ("dependencies", "waived"), ("schedules", "reminder"), ("firings", "done")]
    for table, name in flags:
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    warns = sa.text("warn_at IS NOT NULL")
    op.create_index("tasks_by_warning", "tasks", ["warn_at"], sqlite_where=warns, postgresql_where=warns)
    op.create_index("runs_by_lane", "runs", ["state", "agent", "lane", "id"])
    # A task that has gone ahead without a cancelled one is not stopped now.
    op.get_bind().exec_driver_sql(
        "UPDATE dependencies SET waived = TRUE WHERE needs_id IN (SELECT id FROM tasks WHERE state = 'CANCELLED') "
        "AND task_id IN (SELECT task_id FROM runs)"
    )
