"""What outlasts a swap: how each name was created, and how many promotions a model has been in."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    promotions = sa.Column("promotions", sa.BigInteger, nullable=False, server_default="0")
    op.add_column("sessions", promotions)
    op.create_table(
        "origins",
        sa.Column("ledger", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
