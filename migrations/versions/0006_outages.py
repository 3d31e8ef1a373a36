"""outages"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "outages",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("failed_at", sa.DateTime(), nullable=False),
        sa.Column("not_before", sa.DateTime(), nullable=False),
        sa.Column("probes", sa.BigInteger(), nullable=False),
        sa.Column("probe_run", sa.BigInteger(), nullable=True),
        sa.Column("probe_fence", sa.BigInteger(), nullable=False),
        sa.Column("told", sa.Boolean(), nullable=False),
        sa.Column("deadline", sa.DateTime(), nullable=True),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outages")),
        sqlite_autoincrement=True,
    )
    is_open = sa.text("ended_at IS NULL")
    columns = ["address", "key", "model", "cause"]
    op.create_index("one_open_outage", "outages", columns, unique=True, sqlite_where=is_open, postgresql_where=is_open)
    op.add_column("runs", sa.Column("outages", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("failures", sa.BigInteger(), nullable=False, server_default="0"))
