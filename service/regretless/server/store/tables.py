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
    Text,
    text,
)

metadata = MetaData()

# Compared byte by byte, so that both databases list sessions in the same order.
_NAME = String(128).with_variant(String(128, collation="C"), "postgresql")

# Rewritten by every commit, so it is kept small. An incarnation is one model with its history.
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
    Column("updated_at", Double, nullable=False, server_default="0"),
    Column("quality", LargeBinary),  # a summary of the report, for listings
    Column("ledger", BigInteger, nullable=False, server_default="0"),  # whose receipts are its own
    Column("swept", BigInteger, nullable=False, server_default="0"),  # log rows before it are gone
    Column("promotions", BigInteger, nullable=False, server_default="0"),  # part of its ETag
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

# The config that a name was created with, copied here when its model is first swapped.
origins = Table(
    "origins",
    metadata,
    Column("ledger", BigInteger, primary_key=True, autoincrement=False),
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
    Column("pieces", BigInteger),  # the owner of its pieces, if it is too large for `data`
)

pieces = Table(
    "pieces",
    metadata,
    Column("owner", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# First replies, by round id or idempotency key. `incarnation` is a session's `ledger`, which stays
# with its name when the model is swapped. Ledger 0 holds those that outlive a session.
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

# A follower's tie to its source. `position` is the last append it has replayed, until it stops.
links = Table(
    "links",
    metadata,
    Column("incarnation", BigInteger, primary_key=True, autoincrement=False),
    Column("source", BigInteger, nullable=False),
    Column("position", BigInteger),
    Column("rounds", BigInteger, nullable=False),
    Column("state", LargeBinary, nullable=False),
    Index("links_by_source", "source"),
)

# Owners whose rows in the table named by `kind` belong to no session. `staged_at` is 0 where they
# are to be deleted, and otherwise says when a write that may yet claim them began.
garbage = Table(
    "garbage",
    metadata,
    Column("owner", BigInteger, primary_key=True),
    Column("kind", String(16), primary_key=True),
    Column("staged_at", Double, nullable=False),
)

# Keys for some sessions. `sessions` is a name, or a prefix and `*`. A revoked key keeps its row.
api_keys = Table(
    "api_keys",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("sessions", String(129), nullable=False),
    Column("access", String(16), nullable=False),
    Column("note", Text),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
    Index(
        "revoked_api_keys",
        "revoked_at",
        sqlite_where=text("revoked_at IS NOT NULL"),
        postgresql_where=text("revoked_at IS NOT NULL"),
    ),
)
