"""The schema. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    LargeBinary,
    MetaData,
    String,
    Table,
    text,
)

metadata = MetaData()

# Compared byte by byte, so that both databases list sessions in the same order.
_NAME = String(128).with_variant(String(128, collation="C"), "postgresql")

# Rewritten by every commit, so it is kept small. An incarnation is one life of a name.
sessions = Table(
    "sessions",
    metadata,
    Column("incarnation", BigInteger, primary_key=True, autoincrement=False),
    Column("name", _NAME, nullable=False, unique=True),
    Column("algorithm", String(64), nullable=False),
    Column("kind", String(16), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("head", BigInteger, nullable=False),  # the last append: the fence
    Column("base", BigInteger, nullable=False),  # where history begins; 0 is the untrained state
    Column("calls", BigInteger, nullable=False),
    Column("counter", LargeBinary, nullable=False),
    Column("next_deadline", Double),
    Index(
        "sessions_by_deadline",
        "next_deadline",
        sqlite_where=text("next_deadline IS NOT NULL"),
        postgresql_where=text("next_deadline IS NOT NULL"),
    ),
)

configs = Table(
    "configs",
    metadata,
    Column("incarnation", BigInteger, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

# `rounds`, and a snapshot's `log_bytes`, are running totals once the append is applied.
log = Table(
    "log",
    metadata,
    Column("incarnation", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("rounds", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("incarnation", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("rounds", BigInteger, nullable=False),
    Column("log_bytes", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# First replies, by round id or idempotency key. Incarnation 0 holds those that outlive a session.
receipts = Table(
    "receipts",
    metadata,
    Column("incarnation", BigInteger, primary_key=True),
    Column("key", LargeBinary, primary_key=True),
    Column("time", Double, nullable=False),
    Column("call", BigInteger, nullable=False),
    Column("opened", LargeBinary),
    Column("closed", LargeBinary),
    Index("receipts_by_time", "incarnation", "time"),
)
