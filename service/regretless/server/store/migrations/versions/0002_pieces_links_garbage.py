"""Snapshots in pieces, deletion in the background, and what swaps and followers need.

No snapshot, event or receipt is rewritten, so this is quick however large they are.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name, kind in (
        ("updated_at", sa.Double()),
        ("ledger", sa.BigInteger()),
        ("swept", sa.BigInteger()),
    ):
        op.add_column("sessions", sa.Column(name, kind, nullable=False, server_default="0"))
    op.add_column("sessions", sa.Column("quality", sa.LargeBinary))
    op.execute("UPDATE sessions SET updated_at = created_at, ledger = incarnation, swept = base")
    op.add_column("snapshots", sa.Column("pieces", sa.BigInteger))
    op.create_table(
        "pieces",
        sa.Column("owner", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "links",
        sa.Column("incarnation", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("source", sa.BigInteger, nullable=False),
        sa.Column("position", sa.BigInteger),
        sa.Column("rounds", sa.BigInteger, nullable=False),
        sa.Column("state", sa.LargeBinary, nullable=False),
    )
    op.create_index("links_by_source", "links", ["source"])
    op.create_table(
        "garbage",
        sa.Column("owner", sa.BigInteger, primary_key=True),
        sa.Column("kind", sa.String(16), primary_key=True),
        sa.Column("staged_at", sa.Double, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Compressing a model's numbers takes several times longer than writing them.
        for table in ("snapshots", "pieces"):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN data SET STORAGE EXTERNAL")
