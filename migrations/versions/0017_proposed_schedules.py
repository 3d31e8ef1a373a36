"""proposed schedules"""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("schedules", sa.Column("proposed_in", sa.BigInteger()))
