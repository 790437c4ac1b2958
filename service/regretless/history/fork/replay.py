"""Doing again, in one session, what another's log records."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from regretless.errors import CannotReplay, Invalid
from regretless.fields import OPENING_VERBS
from regretless.history.fork.edits import Edits
from regretless.history.fork.scores import Scoreboard
from regretless.inputs.batch import Batch
from regretless.limits import Limits
from regretless.sessions.state.events import Event, learned, part, pieces
from regretless.sessions.state.session import Session
from regretless.sessions.state.terms import Terms

_ROUNDS_AT_ONCE = 1_024


@dataclass
class Replay:
    """
    diverged: the session's state is no longer its source's, so logged draws are not its own.
    board: where a challenger is scored.
    after_each: called once a piece of an event has been replayed.
    """

    session: Session
    limits: Limits
    edits: Edits
    diverged: bool
    board: Scoreboard | None = None
    after_each: Callable[[], None] = lambda: None

    def play(self, event: Event, rows: range | None = None) -> Collection[int]:
        """Take the source's next event, or these rows of it. Returns those that were dropped."""
        if self.board is not None:
            self.board.note_labels(event)
        left_out, corrected = self.edits.left_out(event), self.edits.corrected(event)
        rows = range(event.batch.count) if rows is None else rows
        self.diverged |= bool(rows) and corrected is not event
        start = rows.start
        for gap in (*sorted(filter(rows.__contains__, left_out)), rows.stop):
            if start < gap:
                for piece in pieces(part(corrected, start, gap), _ROUNDS_AT_ONCE):
                    self._redo(piece, self.board)
            self.diverged |= gap < rows.stop
            start = gap + 1
        return left_out

    def reopen(self, source: Session) -> None:
        """Open the rounds that wait in a copy of the source, each under its own terms."""
        present = source.terms

        def agree_on(terms: Terms, now: float) -> None:
            if terms != source.terms:
                source.set_terms(terms, now)
                self._redo(source.events.pop(), None)

        for opened in source.open:
            if opened.id not in self.edits.skipping:
                agree_on(opened.terms(present), opened.opened_at)
                for event in source.opening(opened):
                    self._redo(self.edits.corrected(event), None)
        agree_on(present, source.totals.learned_at)

    def _redo(self, event: Event, board: Scoreboard | None) -> None:
        session, batch = self.session, event.batch
        if event.verb in OPENING_VERBS:
            # A follower may still hold a round that its source has dropped and opened anew.
            session.drop("cancel", batch.cells("id"), event.time)
            if self.diverged and session.config.feedback_verb == "reward":
                marked = Batch(batch.count, batch.columns | {"elsewhere": [True] * batch.count})
                event = event._replace(batch=marked)
        try:
            if board is None:
                session.replay(event, self.limits)
            else:
                board.replay(session, event, self.limits)
        except Invalid as problem:
            number = event.rounds + (problem.row or 0) + 1
            place = f"round {number}" if learned(event) else f"a {event.verb} after {event.rounds}"
            raise CannotReplay(
                f"{session.config.algorithm} cannot read this history at {place}: {problem}"
            ) from None
        self.after_each()
