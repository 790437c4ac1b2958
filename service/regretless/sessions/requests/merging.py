"""Single calls of one verb that arrive together, served as one batch.

A batch leaves the state that its rounds leave one by one, so no caller can tell, and the rounds
share the work of being read into arrays and logged.
"""

from collections.abc import Sequence

from regretless.errors import Problem
from regretless.inputs.batch import Batch, Column
from regretless.sessions.requests.idempotency import Served, serve_once
from regretless.sessions.runtime.loaded import Receipts
from regretless.sessions.state.call import Call
from regretless.sessions.state.counter import Counter
from regretless.sessions.state.session import Session

MERGED_VERBS = ("update", "pull", "reward")


def serve_merged(
    session: Session, verb: str, calls: Sequence[Call], known: Receipts, number: int
) -> list[Served] | None:
    """What each call would have got alone; None, with nothing changed, if any is refused.

    They must have the same fields, and none may be a repeat.
    """
    first = calls[0]
    columns: dict[str, Column] = {
        field: [call.batch.cells(field)[0] for call in calls] for field in first.batch.columns
    }
    ids = [call.ids[0] if call.ids else None for call in calls]
    counters: list[Counter] = []
    batch = Batch(len(calls), columns)
    merged = Call(batch, ids if any(ids) else None, first.now, first.limits, True, counters)
    try:
        answers, _, receipts = serve_once(session, verb, merged, known, number)
    except Problem:
        return None
    served = [
        Served({field: [values[row]] for field, values in answers.items()}, counter, {})
        for row, counter in enumerate(counters)
    ]
    served[-1].receipts.update(receipts)
    return served
