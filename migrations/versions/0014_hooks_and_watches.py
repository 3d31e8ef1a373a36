"""hooks and watches"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for table, name in (("tasks", "hook"), ("tasks", "watch"), ("schedules", "watch")):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=False, server_default=""))
    for table, name in (("tasks", "may_spend"), ("schedules", "spend")):
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("schedules", sa.Column("look_at", sa.DateTime(), nullable=True))
    op.add_column("schedules", sa.Column("look_failures", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_table(
        "pages",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("schedule_id", sa.BigInteger(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pages")),
        sa.ForeignKeyConstraint(["schedule_id"], ["schedules.id"], name=op.f("fk_pages_schedule_id")),
        sa.UniqueConstraint("schedule_id", name=op.f("uq_pages_schedule_id")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("hook", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("may_spend", sa.Boolean(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.Column("approval_id", sa.BigInteger(), nullable=True),
        sa.Column("deadline", sa.DateTime(), nullable=True),
        sa.Column("task_id", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], name=op.f("fk_deliveries_project")),
        sa.ForeignKeyConstraint(["approval_id"], ["approvals.id"], name=op.f("fk_deliveries_approval_id")),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_deliveries_task_id")),
        sqlite_autoincrement=True,
    )
    op.create_index("deliveries_by_key", "deliveries", ["hook", "key"])
    op.create_index("deliveries_by_time", "deliveries", ["hook", "created_at"])
    for name, column in (("deliveries_by_card", "approval_id"), ("deliveries_by_deadline", "deadline")):
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(name, "deliveries", [column], sqlite_where=is_set, postgresql_where=is_set)
