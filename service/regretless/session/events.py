"""What the log holds: inputs as they were given, and what came of them.

| verb    | columns                                                                        |
| ------- | ------------------------------------------------------------------------------ |
| predict | id, x?                                                                         |
| update  | id?, opened_at?, then x, y, weight?, prediction, probability?, loss?;          |
|         | or gradient or losses, and loss                                                |
| pull    | id, x?, arms?, arm, probability, chances?, elsewhere?, corrected?, importance? |
| hold    | id, then reward, best_reward; or y, weight                                     |
| reward  | id, opened_at, x, available, arm, probability, reward, best_reward, source     |
| expire  | id                                                                             |
| cancel  | id                                                                             |
| arms    | add, retire (one row, of lists)                                                |
| labels  | add (one row, of a list)                                                       |
| terms   | the fields of `Terms` (one row)                                                |
| units   | key, day (a unit came back); with id, arm, probability where it is handed over |
| declare | roles, dates (one row: what a file's reader added to `features`)               |
| windows | window, x, history (a row for each key that a fork took over from its source)  |

Only `update` and `reward` learn, one round a row. They repeat what their rounds were opened
with, so that they stand alone once the opening has been trimmed away. A classifier's
`prediction` is an index into the session's labels, or -1. A `pull` or `reward` may have a `unit`.
In a session with windows, rounds also have the columns `windows` and `joins`: see `windowing`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from regretless.features.batch import Batch

LEARNING_VERBS = ("update", "reward")
SETTING_VERBS = ("arms", "labels", "terms", "declare", "windows", "units")  # of no round


class Event(NamedTuple):
    """`rounds` is how many the session had learned from before it."""

    verb: str
    time: float
    rounds: int
    batch: Batch


def learned(event: Event) -> int:
    return event.batch.count if event.verb in LEARNING_VERBS else 0


def part(event: Event, start: int, stop: int) -> Event:
    """Some consecutive rows of an event, as an event of their own."""
    if stop - start == event.batch.count:
        return event
    rounds = event.rounds + (start if learned(event) else 0)
    return event._replace(rounds=rounds, batch=event.batch.between(start, stop))


def pieces(event: Event, most: int) -> Iterator[Event]:
    for start in range(0, event.batch.count, most):
        yield part(event, start, min(start + most, event.batch.count))
