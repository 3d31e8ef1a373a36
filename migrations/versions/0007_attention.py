"""attention"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("cause", sa.Text(), nullable=False, server_default=""))
    op.add_column("tasks", sa.Column("stuck_card", sa.Text(), nullable=False, server_default=""))
    op.add_column("tasks", sa.Column("stuck_event", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("idle_since", sa.DateTime(), nullable=True))
    op.add_column("outbox", sa.Column("silent", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("updates", sa.Column("read_only", sa.Text(), nullable=True))
    op.add_column("updates", sa.Column("moot", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.get_bind().exec_driver_sql(
        "UPDATE tasks SET stuck_card = 'stuck:' || CAST(id AS TEXT) || ':' || CAST(attempt AS TEXT) "
        "WHERE waiting_on = 'owner'"
    )
