"""file changes"""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "file_changes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("project", "path", "old_digest", "new_digest")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("task_id", "old_mode", "new_mode")),
        sa.Column("sure_of", sa.BigInteger(), nullable=True),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], name=op.f("fk_file_changes_project")),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_file_changes_task_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_file_changes")),
        sqlite_autoincrement=True,
    )
    op.create_index("file_changes_by_task", "file_changes", ["task_id"])
    op.create_index("file_changes_by_path", "file_changes", ["path", "id"])
    op.create_table(
        "undos",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("task_id", "place_id")),
        sa.Column("asker", sa.Text(), nullable=False),
        sa.Column("done", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_undos_task_id")),
        sa.ForeignKeyConstraint(["place_id"], ["places.id"], name=op.f("fk_undos_place_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_undos")),
        sqlite_autoincrement=True,
    )
    waits = sa.text("NOT done")
    op.create_index("one_undo_at_a_time", "undos", ["task_id"], unique=True, sqlite_where=waits, postgresql_where=waits)
