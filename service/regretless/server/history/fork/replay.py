"""Doing again, in one session, what another's log records."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from regretless.errors import CannotReplay, Invalid
from regretless.features.batch import Batch
from regretless.fields import OPENING_VERBS
from regretless.limits import UNLIMITED, Limits
from regretless.server.history.fork.edits import Edits
from regretless.server.history.fork.scores import Scoreboard
from regretless.session import snapshot
from regretless.session.bandit import BanditSession
from regretless.session.base import Session
from regretless.session.events import Event, learned, part, pieces
from regretless.session.terms import Terms
from regretless.session.units import handed_over_by

_ROUNDS_AT_ONCE = 1_024


@dataclass
class Replay:
    """A session that is fed another's events, with edits.

    diverged: its state is no longer its source's, so it would have drawn with other probabilities.
    board: where a challenger is scored.
    after_each: called once a piece of an event has been replayed.
    foreign: it is another policy than the one that drew, and not the same one corrected.
    declared: fields that the source had declared by the time of a fork with another config,
        which says itself how to read them.
    observe: shown each event that the session logs in its turn.
    erases: the units of the rounds that it drops lose their arms, which they otherwise keep.
    """

    session: Session
    limits: Limits
    edits: Edits
    diverged: bool
    board: Scoreboard | None = None
    after_each: Callable[[], None] = lambda: None
    foreign: bool = False
    observe: Callable[[Event], None] | None = None
    declared: Collection[str] = ()
    erases: bool = False
    _unedited: Session | None = None

    def play(self, event: Event, rows: range | None = None) -> Collection[int]:
        """Take the source's next event, or these rows of it. Returns those that were dropped."""
        if self.board is not None:
            self.board.note_labels(event)
        left_out, corrected = self.edits.left_out(event), self.edits.corrected(event)
        rows = range(event.batch.count) if rows is None else rows
        edited = corrected is not event
        if rows and (edited or left_out) and not self.diverged:
            self._keep_unedited()
        self.diverged |= bool(rows) and edited
        corrected = self._with_chances(event, corrected)
        if left_out and not self.erases and "unit" in event.batch.columns:
            dropped = event._replace(batch=event.batch.select(sorted(left_out)))
            self._redo(dropped._replace(verb="units", batch=handed_over_by(dropped)), None)
        start = rows.start
        for gap in (*sorted(filter(rows.__contains__, left_out)), rows.stop):
            if start < gap:
                for piece in pieces(part(corrected, start, gap), _ROUNDS_AT_ONCE):
                    self._redo(piece, self.board)
            self.diverged |= gap < rows.stop
            start = gap + 1
        return left_out

    def take_windows(self, source: Session) -> None:
        """Begin with what a copy of the source has in the windows that both have."""
        for batch in source.windows.handed_over():
            self._redo(Event("windows", source.totals.learned_at, 0, batch), None)

    def reopen(self, source: Session) -> None:
        """Open the rounds that wait in a copy of the source, each under its own terms, and take
        its units."""
        present = source.terms

        def agree_on(terms: Terms, now: float) -> None:
            if terms != source.terms:
                source.set_terms(terms, now)
                self._redo(source.events.pop(), None)

        for opened in source.open:
            if opened.id not in self.edits.skipping:
                agree_on(opened.terms(present), opened.opened_at)
                for event in source.opening(opened):
                    # Those still open are a biased sample of their time, so they are no evidence.
                    self._redo(_marked(self.edits.corrected(event), "elsewhere"), None)
        agree_on(present, source.totals.learned_at)
        if isinstance(source, BanditSession):
            for batch in source.units.handed_over(source.arms.values):
                self._redo(Event("units", source.totals.learned_at, 0, batch), None)

    def _keep_unedited(self) -> None:
        """Copy a bandit before its first edit, in case the later pulls have no `chances`."""
        session = self.session
        if isinstance(session, BanditSession) and session.reporter.needs_distribution:
            self._unedited = snapshot.load(snapshot.dump(session), UNLIMITED)

    def _with_chances(self, event: Event, corrected: Event) -> Event:
        """Formats 1 and 2 logged no `chances`, which only the unedited learner can state again."""
        if self._unedited is None or "chances" in event.batch.columns:
            self._unedited = None
            return corrected
        self._unedited.replay(event)
        logged, self._unedited.events = self._unedited.events, []
        return logged[-1] if event.verb == "pull" else corrected

    def _redo(self, event: Event, board: Scoreboard | None) -> None:
        session, batch = self.session, event.batch
        if event.verb == "declare" and any(
            name in self.declared for name in batch.cells("roles")[0]
        ):
            return
        if event.verb in OPENING_VERBS:
            # A follower may still hold a round that its source has dropped and opened anew.
            session.drop("cancel", batch.cells("id"), event.time)
            if self.diverged:
                event = _marked(event, "elsewhere" if self.foreign else "corrected")
        logged = len(session.events)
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
        if self.observe is not None:
            for own in session.events[logged:]:
                self.observe(own)
        self.after_each()


def _marked(event: Event, column: str) -> Event:
    if event.verb not in ("pull", "rank"):
        return event
    count, columns = event.batch.count, event.batch.columns
    return event._replace(batch=Batch(count, columns | {column: [True] * count}))
