"""outside agents and projects"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    op.create_table(
        "receipts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("deadline", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_receipts")),
        sa.UniqueConstraint("source", "key", name=op.f("uq_receipts_source_key")),
        sqlite_autoincrement=True,
    )
    _index("receipts_by_deadline", "receipts", ["deadline"], "deadline IS NOT NULL")
    op.create_table(
        "files",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("executable", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], name=op.f("fk_files_project")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_files")),
        sa.UniqueConstraint("project", "path", name=op.f("uq_files_project_path")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "members",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("room", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("cursor", sa.BigInteger(), nullable=False),
        sa.Column("taken", sa.Text(), nullable=True),
        sa.Column("last_seen", sa.DateTime(), nullable=False),
        sa.Column("present", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.name"], name=op.f("fk_members_project")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_members")),
        sa.UniqueConstraint("project", "room", "name", name=op.f("uq_members_project_room_name")),
        sqlite_autoincrement=True,
    )
    op.add_column("agents", sa.Column("configured", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("agents", sa.Column("via", sa.Text(), nullable=True))
    op.add_column("agents", sa.Column("address", sa.Text(), nullable=False, server_default=""))
    op.add_column("agents", sa.Column("timeout_seconds", sa.BigInteger(), nullable=True))
    op.add_column("agents", sa.Column("presence", sa.Text(), nullable=False, server_default="online"))
    op.add_column("agents", sa.Column("reason", sa.Text(), nullable=False, server_default=""))
    op.add_column("agents", sa.Column("held_offline", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("agents", sa.Column("last_seen", sa.DateTime(), nullable=True))
    op.add_column("agents", sa.Column("deadline", sa.DateTime(), nullable=True))
    op.add_column("messages", sa.Column("type", sa.Text(), nullable=False, server_default=""))
    op.add_column("messages", sa.Column("reply_to", sa.BigInteger(), nullable=True))
    op.add_column("messages", sa.Column("task_id", sa.BigInteger(), nullable=True))
    op.add_column("messages", sa.Column("via", sa.Text(), nullable=True))
    op.add_column("messages", sa.Column("label", sa.Text(), nullable=False, server_default=""))
    op.add_column("messages", sa.Column("private", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("messages", sa.Column("internal", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("messages", sa.Column("stamp", sa.BigInteger(), nullable=True))
    _index("messages_by_recipient", "messages", ["recipient", "id"], "recipient IS NOT NULL")
    _index("messages_by_stamp", "messages", ["stamp"], "stamp IS NOT NULL")
    op.add_column("runs", sa.Column("offered", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("runs", sa.Column("message_id", sa.BigInteger(), nullable=True))
    op.add_column("runs", sa.Column("worker", sa.Text(), nullable=False, server_default=""))
    op.add_column("runs", sa.Column("deadline", sa.DateTime(), nullable=True))
    _index("runs_by_deadline", "runs", ["deadline"], "deadline IS NOT NULL")
    op.drop_index("tasks_by_name")
    op.create_index("tasks_by_name", "tasks", ["name", "project"])
    _index("open_tasks", "tasks", ["project", "id"], "closed_at IS NULL")
    _index("outbox_by_retry", "outbox", ["not_before"], "not_before IS NOT NULL")
    op.add_column("tokens", sa.Column("project", sa.Text(), nullable=True))
    # What was said to an outside agent before it could listen may hold an order that the gate never let through.
    op.execute(
        "UPDATE messages SET internal = true WHERE recipient IN (SELECT name FROM agents WHERE kind = 'external')"
    )
