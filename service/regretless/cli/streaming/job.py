"""One run of `regretless stream`: read the file, check it, and only then send it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from regretless.cli import terminal
from regretless.cli.streaming.advice import SAMPLE_ROWS, ColumnSample, LabelWatch, OrderWatch
from regretless.cli.streaming.backtest import FileBacktest, Times
from regretless.cli.streaming.checker import BatchChecker
from regretless.cli.streaming.discovery import Discovery, algorithm_by_fields, algorithm_by_target
from regretless.cli.streaming.origin import File, PipedText
from regretless.cli.streaming.rejects import Rejects
from regretless.cli.streaming.source import Piece, Selection, Source, located, read_ahead, shown
from regretless.errors import InvalidConfig, InvalidFile, Problem, show, show_all
from regretless.features.config import Features
from regretless.fields import Verb
from regretless.formats import JSON_ARRAY, LIBSVM, NPZ, PACKED, PARQUET, TABLE_TYPES, Reading
from regretless.formats.faults import naming_other_formats
from regretless.formats.options import advised
from regretless.formats.packed import pack
from regretless.formats.reader import Reader
from regretless.formats.table.reader import Table
from regretless.learners.base import Needs
from regretless.session.config import SessionSpec, check_name
from regretless.session.terms import LONGEST_WAIT, FeedbackSpec
from regretless.session.validation import validate
from regretless_client import APIError, Client, NotFound, Session
from regretless_client._backtest import check_clock, check_session
from regretless_client.replies import Counter


@dataclass
class Progress:
    """Rounds that the server accepted, those of them that it learned from, as it does not from a
    repeated id, and those in a request that has no answer yet. Skipped bad ones count as
    accepted, and in a log `accepted` and `unanswered` count calls."""

    accepted: int = 0
    learned: int = 0
    unanswered: int = 0


class Job:
    """`asked` holds the fields of the session that the user gave. `times` makes it a backtest."""

    def __init__(
        self,
        client: Client,
        name: str,
        asked: dict[str, Any],
        selection: Selection,
        times: Times | None = None,
        rejects: Rejects | None = None,
    ) -> None:
        self.progress = Progress()
        self.sends_calls = times is not None  # as a log does, where rows would be rounds
        self._times = times
        self._rejects = rejects
        self._client = client
        self._name = name
        self._asked = asked
        self._selection = selection
        self._choices: list[str] = []  # sentences on what was chosen for the user

    def run(self, file: File, stack: ExitStack) -> tuple[Session, Counter]:
        check_name(self._name)
        self._prepare(file)
        session = self._existing()
        if session is not None and not isinstance(file.content, PipedText):
            check_clock(session.info)
        with naming_other_formats(file.start()):
            if session is None:
                spec, source = self._discover(file)
                checker = BatchChecker.of_new(spec, file.limits)
            else:
                source, checker = None, BatchChecker.of_existing(session, file.limits)
            stack.enter_context(closing(checker))
            reading, needs = checker.reading, checker.config.needs
            if source is None:
                source = self._open(file, reading, needs, is_prompt=bool(file.verbs))
                source.survey()
            source.reader.reading = reading
            # A log leaves what its calls would, so nothing is chosen for its columns.
            sample = ColumnSample(source.sample(0 if file.verbs else SAMPLE_ROWS), reading)
            if needs.transforms and needs.dimension == "optional" and reading.dimension is None:
                self._declare(source.reader, sample)
            chose_labels = reading.open_labels or not (session or "labels" in self._asked)
            labels, times, backtest = LabelWatch(reading, chose_labels), self._times, None
            # A log or an endless pipe is played as it comes, and event times sort a backtest.
            may_be_unsorted = source.is_whole and not (file.verbs or (times and times.event))
            order = OrderWatch(checker.config.features if may_be_unsorted else Features())
            if times is None:
                total = self._check_first(source, checker, labels, order)
            else:
                backtest = self._backtest(times, source, checker, session, order, stack)
                total = 2 * backtest.log.rows
                if session is None:
                    backtest.log.lengthen_wait(LONGEST_WAIT)
                    feedback = FeedbackSpec(wait_seconds=backtest.log.wait_seconds)
                    spec = spec.model_copy(update={"feedback": feedback})
            order.refuse_if_unsorted()
        warnings = (*labels.warnings(), *sample.warnings(source.reader.declared))
        notes = (*source.reader.kinds_told(), *source.reader.notes(), *self._choices)
        for note in (*notes, *(f"Warning: {warning}" for warning in warnings)):
            terminal.note(terminal.as_options(note))
        session = session or self._create(spec)
        counter = session.info.counter
        made = backtest.pieces(self._selection.rows) if backtest else self._checked(source, checker)
        pieces = stack.enter_context(closing(read_ahead(made)))
        for piece in shown(pieces, "Learning", total if source.is_whole or backtest else None):
            verb = None if self.sends_calls else reading.verb
            counter = self._send(session, verb, piece, counter, None if backtest else source.reader)
        for warning in backtest.log.warnings() if backtest else ():
            terminal.note(f"Warning: {warning}")
        if source.unlabelled:
            terminal.note(f"Rows skipped for want of a label: {source.unlabelled:,}.")
        return session, counter

    def _prepare(self, file: File) -> None:
        if self._rejects is not None:
            self._rejects.is_text = file.media_type not in (NPZ, PARQUET, JSON_ARRAY)
        if self._times is not None:
            file.options = self._times.unignored(file.options)
        if file.verbs:
            self.sends_calls, selection = True, self._selection
            if self._times or selection.skip_unlabelled or selection.shuffle is not None:
                raise InvalidConfig(
                    "The file is a log of calls, which is played as it stands; leave out "
                    "--shuffle, --skip-unlabelled and the options of a backtest."
                )

    def _backtest(
        self,
        times: Times,
        source: Source[Any],
        checker: BatchChecker,
        session: Session | None,
        order: OrderWatch,
        stack: ExitStack,
    ) -> FileBacktest:
        """Check and put aside every row, even of a pipe, since the last may be the earliest."""
        check_session(info := checker.describe() if session is None else session.info)
        backtest = FileBacktest(times, source.reader, checker, info["feedback"])
        stack.enter_context(closing(backtest))
        for piece in shown(chain(source.first_pieces(), source.later_pieces()), "Checking"):
            if piece.batch.count:
                backtest.add(piece)
                order.add(piece.batch)
        if not backtest.log.rows:
            raise _no_rounds(source)
        return backtest

    def _checked(self, source: Source[Any], checker: BatchChecker) -> Iterator[Piece]:
        """Every piece. Those that come later in a pipe have yet to be checked."""
        yield from source.first_pieces()
        for piece in source.later_pieces():
            self._check(piece, checker)
            yield piece

    def _check(self, piece: Piece, checker: BatchChecker) -> None:
        if self._rejects is None:  # or the server says which rows are bad
            with located(piece.rows):
                checker.check(piece.batch)

    def _declare(self, reader: Reader[Any], sample: ColumnSample) -> None:
        """Have the session keep what the first rounds show of the columns that are new to it."""
        before, amounts = reader.declared, []
        if isinstance(reader, Table):
            told = reader.roles.numbers | reader.roles.categories
            amounts = [name for at, name in reader.roles.features.items() if at in told]
        reader.declared = sample.declared(before, amounts)
        if isinstance(reader, Table):
            reader.read_ignored_as_text()
        for name, role in reader.declared.roles.items():
            if role == "ignore" and before.roles.get(name) != role:
                how = f" To learn from it, use numbers={advised(name)} and a new session."
                self._choices.append(
                    f"{show(name)} only names the rows, so it is not learned from."
                    + (how if isinstance(reader, Table) and name.lower() != "id" else "")
                )

    def _check_first(
        self, source: Source[Any], checker: BatchChecker, labels: LabelWatch, order: OrderWatch
    ) -> int:
        """Check a file, or the start of a pipe, and count its rounds."""
        total = 0
        for piece in shown(source.first_pieces(), "Checking"):
            self._check(piece, checker)
            labels.add(piece.batch)
            order.add(piece.batch)
            total += piece.batch.count
        if source.is_whole and not total and not self._selection.skip:
            raise _no_rounds(source)
        return total

    def _existing(self) -> Session | None:
        try:
            session = self._client.session(self._name)
        except NotFound:
            return None
        return self._client.session(self._name, **self._asked) if self._asked else session

    def _open(
        self, file: File, reading: Reading, needs: Needs, is_prompt: bool = False
    ) -> Source[Any]:
        features = self._asked.get("features", {})
        in_order = needs.dimension != "optional" or "dimension" in features
        reader = file.reader(reading, in_order)
        if isinstance(reader, Table):
            for key in ("text", "time"):
                _require_columns(reader, f"--{key}", features.get(key, ()))
            if "windows" in features:  # a dotted name may lead into a nested column
                flat = sorted(name for name in reading.windowed if "." not in name)
                _require_columns(reader, "--window", flat)
        return Source(file, reader, self._selection, is_prompt)

    def _discover(self, file: File) -> tuple[SessionSpec, Source[Any]]:
        index_base = file.options.index_base if file.media_type == LIBSVM else 0

        def discover(algorithm: str) -> Discovery:
            spec = validate(SessionSpec, self._asked | {"algorithm": algorithm})
            return Discovery(spec, index_base, file.limits)

        algorithm = self._asked.get("algorithm") or algorithm_by_fields(file, self._asked)
        if "params" in self._asked and "algorithm" not in self._asked:
            raise InvalidConfig("--params needs --algorithm, such as --algorithm logistic.")
        # The two defaults for a target give a file's columns the same roles.
        discovery = discover(algorithm or "auto_classifier")
        if discovery.reading.verb != "reward" and "arm:" in (file.options.map or ""):
            raise InvalidConfig("Logged pulls need a bandit, such as --algorithm auto_bandit.")
        source = self._open(file, _with_id_as_a_column(file, discovery), discovery.needs)
        if algorithm is None:
            algorithm, reason = algorithm_by_target(file, source)
            self._choices.append(reason)
            discovery = discover(algorithm)
            source.reader.reading = _with_id_as_a_column(file, discovery)
        source.survey()
        if discovery.is_needed:
            piece = None
            for piece in shown(source.first_pieces(with_skipped=True), "Reading"):
                discovery.add(piece.batch)
            if piece is None:
                raise _no_rounds(source)
        return discovery.completed(source.is_whole), source

    def _create(self, spec: SessionSpec) -> Session:
        session = self._client.session(self._name, **spec.model_dump(exclude_none=True))
        info = session.info
        choices = f", labels {show_all(info.labels)}" if info.labels else ""
        choices += " (the second is positive)" if len(info.labels or ()) == 2 else ""
        choices += f", {len(info.arms):,} arms" if info.arms else ""
        terminal.note(f"Created the session {info.name}: {info.algorithm}{choices}.")
        return session

    def _send(
        self,
        session: Session,
        verb: Verb | None,
        piece: Piece,
        before: Counter,
        reader: Reader[Any] | None,
    ) -> Counter:
        """`reader` has the content of the piece's rows, unless they are a backtest's calls."""
        body, rounds = pack(piece.batch), piece.batch.count + piece.rejected
        if not piece.batch.count:
            self.progress.accepted += rounds
            return before
        with _interrupt_put_off(), located(piece.rows):
            self.progress.unanswered = rounds
            try:
                # The client gives the request a key of its own, so retries count once.
                on_error: Any = "stop" if self._rejects is None else "skip"
                reply = session.send_batch(body, PACKED, verb=verb, rows=False, on_error=on_error)
            except APIError as error:
                if error.status < 500:
                    self.progress.unanswered = 0
                raise
            for bad in reply.get("errors", ()):
                content = reader and reader.content(piece.rows, bad["row"])
                if self._rejects is not None:
                    place = int(piece.rows.places[bad["row"]])
                    self._rejects.add(place, bad["code"], bad["detail"], content)
            # The reply to nothing but repeats is the first one again, with its old counter.
            counter = reply.counter if reply.counter.rounds >= before.rounds else before
            learned = min(counter.rounds - before.rounds, rounds)
            so_far = self.progress
            self.progress = Progress(so_far.accepted + rounds, so_far.learned + learned)
        return counter


def _with_id_as_a_column(file: File, discovery: Discovery) -> Reading:
    """A new session has no open rounds, so a table's column named id is a key, to be ignored."""
    reading, needs = discovery.reading, discovery.needs
    is_named = needs.transforms and needs.dimension == "optional" and reading.dimension is None
    if file.media_type not in TABLE_TYPES or "id:" in (file.options.map or "") or not is_named:
        return reading
    return replace(
        reading, fields=reading.fields - {"id"}, ignored=reading.ignored | {"id", "Id", "ID"}
    )


def _require_columns(table: Table, option: str, names: list[str]) -> None:
    features = table.roles.features.values()
    for name in names:
        if name not in features:
            raise InvalidConfig(
                f"{option}: there is no feature column {show(name)}; they are {show_all(features)}."
            )


def _no_rounds(source: Source[Any]) -> Problem:
    return InvalidFile(f"The file holds no rounds{' with a label' * bool(source.unlabelled)}.")


@contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """Let a request end before Ctrl-C takes effect, so that the count of rounds is exact."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    # The first Ctrl-C only restores the usual handler, so a second one is not put off.
    signal.signal(
        signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler)
    )
    try:
        yield
    finally:
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    if handler is signal.default_int_handler:
        raise KeyboardInterrupt
