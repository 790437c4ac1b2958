"""Which of its source's rounds a fork takes."""

from typing import NamedTuple

from regretless.errors import Invalid
from regretless.server.history.fork.config import Fork
from regretless.server.history.log_view import LogView
from regretless.server.store.records import Mark
from regretless.session.events import Event, learned


class Span(NamedTuple):
    """The fork is to know the rounds from `first` to `last`, and reads the log from `start`.

    open_ended: it takes what came after `last` too, less the rounds that were learned.
    """

    start: Mark
    first: int
    last: int
    open_ended: bool

    @classmethod
    def of(cls, source: LogView, request: Fork, reconfigured: bool) -> "Span":
        first = request.from_round or 1
        last = source.latest if request.at_round is None else request.at_round
        if request.from_round is not None and first != max(source.oldest, source.latest + 1):
            source.require(first, "from_round")
        if reconfigured and first < source.oldest:
            raise source.trimmed(
                "Another algorithm or params needs round 1",
                "give from_round to start untrained there",
            )
        if last != source.oldest - 1:
            source.require(last, "at_round")
        both = request.at_round is not None and request.from_round
        if last < first - 1 or (last < first and both):
            raise Invalid(
                f"at_round {last} is before from_round {first}; swap them or leave one out."
            )
        named = {"drop": request.drop, "relabel_rounds": request.relabel_rounds}
        for field, numbers in named.items():
            for number in map(int, numbers or ()):
                source.require(number, field)
                if not first <= number <= last:
                    raise Invalid(
                        f"{field} names round {number}, outside the fork's {first} to {last}."
                    )
        # The latest place that precedes all that followed the round before the first.
        start = max([source.starts[0], *(s for s in source.starts if s.rounds < first - 1)])
        return cls(start, first, last, request.live or last == source.latest)

    def rows(self, event: Event) -> range:
        """The rows of an event that are neither too early nor too late."""
        count, early = event.batch.count, self.first - 1 - event.rounds
        room = count if self.open_ended else self.last - event.rounds
        if learned(event):
            return range(min(count, max(0, early)), min(count, max(0, room)))
        if early > 0:
            return range(count, count)
        return range(count if room > 0 else 0)
