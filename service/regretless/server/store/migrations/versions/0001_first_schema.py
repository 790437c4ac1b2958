"""Sessions, their logs, snapshots and receipts."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    name = sa.String(128).with_variant(sa.String(128, collation="C"), "postgresql")
    op.create_table(
        "sessions",
        sa.Column("incarnation", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("name", name, nullable=False, unique=True),
        sa.Column("algorithm", sa.String(64), nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("head", sa.BigInteger, nullable=False),
        sa.Column("base", sa.BigInteger, nullable=False),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("counter", sa.LargeBinary, nullable=False),
        sa.Column("next_deadline", sa.Double),
    )
    waiting = sa.text("next_deadline IS NOT NULL")
    op.create_index(
        "sessions_by_deadline",
        "sessions",
        ["next_deadline"],
        sqlite_where=waiting,
        postgresql_where=waiting,
    )
    op.create_table(
        "configs",
        sa.Column("incarnation", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "log",
        sa.Column("incarnation", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("rounds", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "snapshots",
        sa.Column("incarnation", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("rounds", sa.BigInteger, nullable=False),
        sa.Column("log_bytes", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "receipts",
        sa.Column("incarnation", sa.BigInteger, primary_key=True),
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("call", sa.BigInteger, nullable=False),
        sa.Column("opened", sa.LargeBinary),
        sa.Column("closed", sa.LargeBinary),
    )
    op.create_index("receipts_by_time", "receipts", ["incarnation", "time"])
