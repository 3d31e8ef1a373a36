"""currencies"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("approvals", "payments"):
        op.add_column(table, sa.Column("currency", sa.Text(), nullable=False, server_default="USD"))
