"""`compare`: which of a challenger and its source has been better, by a test valid at any time."""

from typing import Any, NamedTuple

import orjson

from regretless.errors import CannotCompare, show
from regretless.numerics import anytime
from regretless.server.history.fork.scores import MISTAKES, REWARD, Scores, Sums
from regretless.server.history.live import following
from regretless.server.history.live.following import Following
from regretless.server.runtime import etags, workers
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import find
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import Link, SessionRow
from regretless.session.base import Outline

_CATCHING_UP_SECONDS = 2.0
_SECONDS_PER_OPEN_ROUND = 1e-6
_LEAST_MEAN_WEIGHT, _WEIGHED_ROUNDS = 0.8, 100


class _Seen(NamedTuple):
    """What is needed of a session, taken under its lock."""

    link: Link | None
    open: list[Any]
    outline: Outline

    @classmethod
    async def of(cls, loaded: LoadedSession) -> "_Seen":
        return cls(loaded.journal.link, list(loaded.session.open), loaded.session.outline())

    def served(self) -> dict[str, Any]:
        """The class that each open round was given, with its type, since True equals 1."""
        labels = [(type(label), label) for label in (*self.outline.labels.values, None)]
        return {one.id: labels[one.served] for one in self.open}


async def compare(service: Service, name: str, other: str) -> bytes:
    def read(reader: Reader) -> list[SessionRow]:
        return [find(reader, name), find(reader, other)]

    while True:
        challenger, source = (r.identity.name for r in _by_role(await service.store.read(read)))
        await following.catch_up(service, challenger, _CATCHING_UP_SECONDS)
        seen = await service.run(challenger, _Seen.of)
        state = seen.link and Following.of(seen.link)
        labelled = state and seen.open and state.scores.measure == MISTAKES
        rival = await service.run(source, _Seen.of) if labelled else None
        rows = await service.store.read(read)
        follower, champion = _by_role(rows)
        if state and seen.link and seen.link.source == champion.identity.incarnation:
            break  # or a swap came between
    etags.note_subject(rows[0].identity)
    scores = state.scores
    if scores.measure is None:
        raise CannotCompare(
            f"{show(name)} and {show(other)} have no loss in common: one is a "
            f"{rows[0].identity.kind} and the other a {rows[1].identity.kind}."
        )
    seconds = len(seen.open) * _SECONDS_PER_OPEN_ROUND
    unsettled = await workers.run(seconds, _unsettled, scores, seen, rival)
    sides = {follower.identity.name: scores.own, champion.identity.name: scores.source}
    reply = verdict(scores, {name: sides[name], other: sides[other]}, unsettled)
    reply["lag"] = max(0, champion.rounds - state.rounds)
    reply["warnings"] = _warnings(state, challenger, unsettled, reply["better"])
    return orjson.dumps(reply | {"counter": orjson.Fragment(rows[0].counter)})


def verdict(scores: Scores, sides: dict[str, Sums], unsettled: int = 0) -> dict[str, Any]:
    """The reply's figures. `difference` is the first side's loss less the second's."""
    bound, rounds, unit = scores.bound, scores.rounds, scores.unit

    def least_lead(side: Sums) -> float:
        total, squares = side.lead - bound * unsettled, side.squares + bound**2 * unsettled
        least = anytime.lower_bound(total, squares, bound, anytime.RISK / 2)
        return unit * max(-bound, least / max(rounds + unsettled, 1))

    leads = {name: least_lead(side) for name, side in sides.items()}
    loss = {name: side.loss / side.weight if side.weight else None for name, side in sides.items()}
    (this, that), (this_lead, that_lead) = loss.values(), leads.values()
    value = 0.0 if this is None or that is None else this - that
    if scores.relative and rounds:
        value = [*sides.values()][1].lead / rounds
    ahead = [name for name, lead in leads.items() if lead > 0]
    return {
        "rounds": rounds,
        "measure": "loss" if scores.told else scores.measure,
        "loss": loss,
        "difference": {
            "value": value,
            "interval": [min(that_lead, value), max(-this_lead, value)],
            "relative": scores.relative,
        },
        "better": ahead[0] if len(ahead) == 1 else None,
    }


def _by_role(rows: list[SessionRow]) -> tuple[SessionRow, SessionRow]:
    """The challenger and its source."""
    first, second = rows
    for follower, source in ((first, second), (second, first)):
        if follower.link is not None and follower.link.source == source.identity.incarnation:
            return follower, source
    raise CannotCompare(
        f"Neither of {show(first.identity.name)} and {show(second.identity.name)} follows the "
        "other. Make a challenger by fork with follow, which is scored on the kept history too."
    )


def _unsettled(scores: Scores, seen: _Seen, rival: _Seen | None) -> int:
    """The rounds that were opened among those scored, still wait, and could go either way.

    How long feedback takes may depend on what it is, so the test takes rounds in the order of
    their opening, and counts these at their worst.
    """
    waiting = [one.id for one in seen.open if scores.since <= one.opened_at <= scores.latest]
    if rival is None:
        return len(waiting)
    ours, theirs = seen.served(), rival.served()
    return sum(ours[round_id] != theirs.get(round_id) for round_id in waiting)


def _warnings(state: Following, challenger: str, unsettled: int, better: str | None) -> list[str]:
    scores, warnings = state.scores, []
    if state.stopped is not None:
        warnings.append(f"{show(challenger)} has stopped following. {state.stopped}")
    if better is None and unsettled * 100 > scores.rounds:
        warnings.append(
            f"{unsettled:,} rounds still wait for feedback and count at their worst, which widens "
            "the interval. A shorter feedback.wait_seconds ends them sooner."
        )
    weighed = scores.measure == REWARD and scores.rounds >= _WEIGHED_ROUNDS
    if weighed and (mean := scores.own.weight / scores.rounds) < _LEAST_MEAN_WEIGHT:
        warnings.append(
            f"The importance weights average {mean:.2f}, not 1: {show(challenger)} would often "
            "choose what its source seldom or never draws, so its loss covers only part of its "
            "choices. The interval and `better` allow for that."
        )
    return warnings
