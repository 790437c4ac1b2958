"""Keys for some sessions only."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("sessions", sa.String(129), nullable=False),
        sa.Column("access", sa.String(16), nullable=False),
        sa.Column("note", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
    )
    revoked = sa.text("revoked_at IS NOT NULL")
    op.create_index(
        "revoked_api_keys",
        "api_keys",
        ["revoked_at"],
        sqlite_where=revoked,
        postgresql_where=revoked,
    )
