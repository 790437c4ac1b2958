"""Giving a session a history."""


def checkpoint(session):
    """Take a snapshot now, so that even a tiny history has places at which to be trimmed."""
    app = session.app
    app.portal.call(app.service.run, session.name, lambda live: live.take_snapshot())


def fed(app, name, algorithm, x, y, size=1000, **fields):
    """A new session that has learned from the arrays `x` and `y`, in batches of `size`."""
    session = app.create(name, algorithm, seed=1, **fields)
    for first in range(0, len(y), size):
        some = slice(first, first + size)
        session.post("update/batch", x=x[some].tolist(), y=y[some].tolist())
        if "history" in fields:
            checkpoint(session)
    return session
