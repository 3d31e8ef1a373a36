"""indexes for pages"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

PARTIAL = [
    ("closed_tasks", "tasks", ["project", "closed_at", "id"], "closed_at IS NOT NULL"),
    ("closed_tasks_by_agent", "tasks", ["project", "assignee", "closed_at", "id"], "closed_at IS NOT NULL"),
    ("payments_to_pay", "payments", ["project", "state"], "state = 'to_pay'"),
    ("outbox_by_task", "outbox", ["task_id"], "task_id IS NOT NULL"),
]


def upgrade() -> None:
    for name, table, columns, where in PARTIAL:
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
    op.create_index("firings_by_miss", "firings", ["schedule_id", "missed"])
