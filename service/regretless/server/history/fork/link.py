"""What a follower stores beside its place in its source's log."""

from collections.abc import Collection, Set
from dataclasses import dataclass, field
from typing import Any

import orjson

from regretless.server.history.fork.replay import Replay
from regretless.server.history.fork.scores import Scores, Sums
from regretless.server.store.records import Link


@dataclass
class Following:
    """It is stored as a JSON object of its fields, so one that is added later needs a default.

    rounds: how many the source had learned from at that place.
    diverged, skipping, relabel: as in `Replay` and `Edits`.
    stopped: why it follows no more.
    """

    rounds: int
    scores: Scores
    diverged: bool
    skipping: list[str] = field(default_factory=list)
    relabel: dict[str, Any] = field(default_factory=dict)
    stopped: str | None = None

    @classmethod
    def of(cls, link: Link | None) -> "Following":
        assert link is not None
        state = orjson.loads(link.state)
        sums = {side: Sums(**state["scores"][side]) for side in ("own", "source")}
        return cls(**state | {"scores": Scores(**state["scores"] | sums)})

    @classmethod
    def after(cls, replay: Replay, rounds: int) -> "Following":
        """Where a replay has come to. Only a round that is still open can still be corrected."""
        assert replay.board is not None
        edits, waiting = replay.edits, replay.session.open
        relabel = {key: value for key, value in edits.relabel.items() if waiting.get(key)}
        return cls(rounds, replay.board.scores, replay.diverged, sorted(edits.skipping), relabel)

    def forget(self, dropped: Set[str], relabelled: Collection[str] = ()) -> None:
        """Give up its own edits of the open rounds that its source has now edited."""
        self.skipping = sorted(set(self.skipping) - dropped)
        superseded = {*dropped, *relabelled}
        self.relabel = {key: y for key, y in self.relabel.items() if key not in superseded}

    def at(self, source: int, position: int | None) -> Link:
        return Link(source, position, self.rounds, orjson.dumps(self))
