"""Reaching into a database of either kind, behind the service's back."""

from sqlalchemy import text

from regretless.server.store.database import address, engine_for


def sql(database, statement, **values):
    engine = engine_for(address(str(database)))
    try:
        with engine.begin() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else []
    finally:
        engine.dispose()
