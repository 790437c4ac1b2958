"""Making a correction in a session's challengers too, so that promoting one cannot undo it.

Each challenger replays its own log, which may begin at another round than its source's and lack
some, so the corrected rounds are found in it by what they hold. Its comparison is scored again as
the two logs are replayed.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from regretless.errors import CannotReplay, Replaced, Unavailable, UnknownSession, show
from regretless.server.history.fork.config import Fork
from regretless.server.history.fork.draft import Draft
from regretless.server.history.fork.edits import feedback_field
from regretless.server.history.fork.scores import REWARD, Scoreboard, Scores
from regretless.server.history.live import following
from regretless.server.history.live.following import Following
from regretless.server.history.live.swapping import Paused
from regretless.server.history.log_view import LogView
from regretless.server.runtime.recovery import Recovered
from regretless.server.store.records import SessionRow
from regretless.session.base import Session
from regretless.session.call import fingerprint
from regretless.session.events import Event, learned

_CONTENTS = ("x", "y", "gradient", "losses", "arm", "reward")
_KEEP, _DROP = object(), object()


class _Edit(NamedTuple):
    """What became of the source's round `number`: `_KEEP`, `_DROP`, or its right feedback."""

    number: int
    outcome: Any


class _Rescoring:
    """Scores each round once both a challenger and its source have replayed it."""

    def __init__(self, scores: Scores) -> None:
        self.board = Scoreboard(Scores(scores.measures, [], scores.since))
        # The losses that wait for the other side's, by round: the challenger's, and the source's.
        self._unpaired: tuple[dict[int, list[float]], ...] = ({}, {})

    def observe(self, session: Session, event: Event, *, is_source: bool) -> None:
        board = self.board
        if not learned(event) or board.scores.measure in (None, REWARD):
            return
        keys, losses = _round_keys(event), board.losses(event.batch, session.choices)
        own, other = self._unpaired[is_source], self._unpaired[not is_source]
        for row in board.scored_rows(event):
            if (waiting := other.get(keys[row])) is None:
                own.setdefault(keys[row], []).append(losses[row])
                continue
            pair = losses[row], waiting.pop(0)
            board.add(ours=pair[is_source], theirs=pair[not is_source])
            if not waiting:
                del other[keys[row]]


@dataclass
class _Challenger:
    """A challenger's part in a correction: its `draft`, or else why it has `stopped`."""

    rescoring: _Rescoring
    draft: Draft | None = None
    stopped: str | None = None


class Correction:
    """The draft that is to replace a session, with those that are to replace its challengers."""

    def __init__(self, draft: Draft, request: Fork) -> None:
        self._draft, self._request, self._service = draft, request, draft.source.service
        self._challengers: dict[int, _Challenger] = {}
        self._edits: dict[int, list[_Edit]] = {}  # by round key, from the first that was edited
        self._times: set[float] = set()  # at which those rounds were learned
        named = request.drop, request.drop_ids, request.relabel, request.relabel_rounds
        rewinds = draft.span.last < draft.source.latest
        self._corrects = bool(any(named) or request.drop_between or rewinds)

    @property
    def drafts(self) -> list[Draft]:
        return [self._draft, *filter(None, (one.draft for one in self._challengers.values()))]

    async def build(self, stack: AsyncExitStack) -> None:
        """The challengers' drafts last as long as `stack`."""
        draft, rows = self._draft, []
        if self._corrects:
            incarnation = draft.source.incarnation
            rows = await self._service.store.read(lambda reader: reader.followers(incarnation))
        if not rows:
            await draft.build()
            return
        rescorings = [_Rescoring(Following.of(row.link).scores) for row in rows]
        session = draft.unsaved.session

        def observe(event: Event) -> None:
            for rescoring in rescorings:
                rescoring.observe(session, event, is_source=True)

        draft.replay.observe = observe
        await draft.build(self._watch)
        for row, rescoring in zip(rows, rescorings, strict=True):
            challenger = _Challenger(rescoring)
            with suppress(UnknownSession):
                try:
                    challenger.draft = await self._corrected(row, rescoring, stack)
                except CannotReplay as problem:
                    challenger.stopped = f"A correction of its source could not reach it. {problem}"
                self._challengers[row.identity.incarnation] = challenger

    def hand_over(self, paused: Paused, new: Recovered) -> list[str]:
        """Have the challengers follow the new model. Gives the names of those that do."""
        identity, session, journal = new
        replay, labels, names = self._draft.replay, session.outline().labels.values, []
        for row in paused.followers:
            state, draft = Following.of(row.link), None
            if self._corrects:
                challenger = self._challengers.get(row.identity.incarnation)
                if challenger is None or not (challenger.draft or challenger.stopped):
                    raise Replaced(f"The followers of {show(identity.name)} have changed; retry.")
                draft, state.stopped = challenger.draft, challenger.stopped
                if draft is not None and self._edits:
                    state.scores = challenger.rescoring.board.scores
            if replay.foreign or self._request.from_round is not None:  # it faces another model
                measures = state.scores.measures[0], session.measure
                state.scores = Scores(measures, labels, self._service.clock())
            state.rounds, state.scores.labels = session.totals.rounds, labels
            state.diverged |= replay.diverged
            state.forget(dropped=replay.edits.dropped_ids, relabelled=replay.edits.relabel)
            link = state.at(identity.incarnation, None if state.stopped else journal.head.seq)
            if draft is None:
                paused.move(row, link)
            else:
                paused.delete(row)
                paused.succeed(row, draft, link)
            if not state.stopped:
                names.append(row.identity.name)
        return names

    def _watch(self, event: Event, _: range, left_out: Collection[int]) -> None:
        """Note what the correction does to each round of the source's log."""
        if not learned(event):
            return
        outcomes = self._draft.replay.edits.corrections(event) | dict.fromkeys(left_out, _DROP)
        if outcomes:
            self._times.add(event.time)
        if event.time in self._times:
            for row, key in enumerate(_round_keys(event)):
                if row in outcomes or key in self._edits:
                    edit = _Edit(event.rounds + row + 1, outcomes.get(row, _KEEP))
                    self._edits.setdefault(key, []).append(edit)

    async def _corrected(
        self, row: SessionRow, rescoring: _Rescoring, stack: AsyncExitStack
    ) -> Draft | None:
        """None if it follows no more."""
        service, source, name = self._service, self._draft.source, row.identity.name
        await following.catch_up(service, name, service.limits.max_history_seconds)
        view = await LogView.open(service, name)
        link = view.row.link
        if link is None or link.position is None or link.source != source.incarnation:
            return None
        if link.position < source.row.head:
            raise Unavailable(f"{show(name)} lags too far to be corrected; delete it, or retry.")
        request = await self._request_for(view, source_rounds=link.rounds)
        draft = await stack.enter_async_context(Draft.of(view, request))
        session = draft.unsaved.session
        if rescoring.board.scores.measure == REWARD:
            draft.replay.board = rescoring.board  # its own log has the draws and their rewards
        draft.replay.observe = lambda event: rescoring.observe(session, event, is_source=False)
        await draft.build()
        return draft

    async def _request_for(self, view: LogView, source_rounds: int) -> Fork:
        """The correction, by a challenger's own round numbers and the ids that it has."""
        drop_ids, relabel = set(map(str, self._request.drop_ids or ())), self._request.relabel or {}
        numbers: dict[int, list[int]] = defaultdict(list)
        seen = await self._service.view(view.name, lambda s: set(filter(s.open.get, drop_ids)))
        labelled: set[str] = set()

        def visit(event: Event) -> None:
            ids = event.batch.cells("id")
            seen.update(drop_ids.intersection(ids))
            if feedback_field(event):
                labelled.update(filter(relabel.__contains__, ids))
            if learned(event) and event.time in self._times:
                for number, key in enumerate(_round_keys(event), event.rounds + 1):
                    if key in self._edits:
                        numbers[key].append(number)

        await view.scan(view.starts[0].seq, visit)
        outcomes: dict[int, Any] = {}
        for key, edits in self._edits.items():
            # Rounds that are alike are paired from the last, as a log may begin among them.
            found = numbers.get(key, [])
            for number, outcome in reversed(edits):
                trimmed = view.oldest > 1 and source_rounds - number > view.latest - view.oldest
                if found:
                    outcomes[found.pop()] = outcome
                elif trimmed and outcome is not _KEEP:
                    raise CannotReplay(f"Its history no longer holds the source's round {number}.")
        return Fork.model_construct(
            replace=True,
            drop=[number for number, outcome in outcomes.items() if outcome is _DROP],
            drop_ids=list(seen),
            relabel={round_id: relabel[round_id] for round_id in labelled},
            relabel_rounds={str(n): y for n, y in outcomes.items() if y not in (_KEEP, _DROP)},
        )


def _round_keys(event: Event) -> list[int]:
    """For each round of a learning event, a hash that is the same in every log that holds it."""
    batch, ids = event.batch, event.batch.cells("id")
    contents = {name: batch.cells(name) for name in _CONTENTS} if None in ids else {}
    return [
        hash((event.time, round_id or fingerprint({k: v[row] for k, v in contents.items()})))
        for row, round_id in enumerate(ids)
    ]
