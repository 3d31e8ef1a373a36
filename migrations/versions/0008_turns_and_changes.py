"""turns and changes"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # Nobody knows whose words the earlier texts were, or what the earlier turns saw.
    for table in ("messages", "tasks", "schedules"):
        op.add_column(table, sa.Column("outside", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("runs", sa.Column("seen_outside", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("runs", sa.Column("speaker", sa.Text(), nullable=False, server_default=""))
    op.add_column("runs", sa.Column("rank", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("approvals", sa.Column("change", sa.Text(), nullable=True))
