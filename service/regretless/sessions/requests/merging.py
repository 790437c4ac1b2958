"""Single calls of one verb that arrive together, as one batch and back.

A batch leaves the state that its rounds leave one by one, so no caller can tell, and the rounds
share the work of being read into arrays and logged.
"""

from collections.abc import Sequence

from regretless.inputs.batch import Batch, Column
from regretless.sessions.requests.deduplication import Served
from regretless.sessions.state.call import Call

MERGED_VERBS = ("update", "pull", "rank", "reward")


def merge(calls: Sequence[Call]) -> Call:
    """The calls must have the same fields. Serving the result fills in its `counters`."""
    first = calls[0]
    columns: dict[str, Column] = {
        field: [call.batch.cells(field)[0] for call in calls] for field in first.batch.columns
    }
    ids = [call.ids[0] if call.ids else None for call in calls]
    batch = Batch(len(calls), columns)
    return Call(batch, ids if any(ids) else None, first.now, first.limits, True, [])


def split(merged: Call, served: Served) -> list[Served]:
    """What each call would have got alone."""
    each = [
        Served({field: [values[row]] for field, values in served.answers.items()}, counter, {})
        for row, counter in enumerate(merged.counters or ())
    ]
    each[-1].receipts.update(served.receipts)
    return each
