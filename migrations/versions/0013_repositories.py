"""repositories"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    for table, name in (("tasks", "repo"), ("tasks", "branch"), ("schedules", "repo")):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=True))
    has_one = sa.text("branch IS NOT NULL")
    op.create_index("tasks_by_branch", "tasks", ["branch"], sqlite_where=has_one, postgresql_where=has_one)
    texts = ("project", "repo", "name", "state", "machine", "target", "base", "commit", "summary", "note", "pushed")
    op.create_table(
        "branches",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("task_id", sa.BigInteger(), nullable=False),
        sa.Column("diff_id", sa.BigInteger(), nullable=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        *(sa.Column(name, sa.Text(), nullable=True) for name in ("parents", "conflicts", "wanted")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("by_url", "has_remote", "tidy")),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], name=op.f("fk_branches_project")),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_branches_task_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_branches")),
        sa.UniqueConstraint("name", name=op.f("uq_branches_name")),
        sqlite_autoincrement=True,
    )
