"""One run of `regretless stream`: read the file, check it, and only then send it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from regretless.cli import terminal
from regretless.cli.streaming.advice import SAMPLE_ROWS, ColumnSample, LabelWatch
from regretless.cli.streaming.checker import BatchChecker
from regretless.cli.streaming.discovery import Discovery, algorithm_by_fields, algorithm_by_target
from regretless.cli.streaming.origin import File
from regretless.cli.streaming.source import Piece, Selection, Source, located, read_ahead, shown
from regretless.errors import InvalidConfig, InvalidFile, Problem, show, show_all
from regretless.fields import Verb
from regretless.formats import LIBSVM, PACKED, TABLE_TYPES, Reading
from regretless.formats.faults import naming_other_formats
from regretless.formats.options import advised
from regretless.formats.packed import pack
from regretless.formats.reader import Reader
from regretless.formats.table.reader import Table
from regretless.learners.base import Needs
from regretless.session.config import SessionSpec, check_name
from regretless.session.validation import validate
from regretless_client import APIError, Client, NotFound, Session
from regretless_client.replies import Counter


@dataclass
class Progress:
    """Rounds that the server accepted, those of them that it learned from, as it does not from a
    repeated id, and those in a request that has no answer yet."""

    accepted: int = 0
    learned: int = 0
    unanswered: int = 0


class Job:
    """`asked` holds the fields of the session that the user gave."""

    def __init__(
        self, client: Client, name: str, asked: dict[str, Any], selection: Selection
    ) -> None:
        self.progress = Progress()
        self._client = client
        self._name = name
        self._asked = asked
        self._selection = selection
        self._choices: list[str] = []  # sentences on what was chosen for the user

    def run(self, file: File, stack: ExitStack) -> tuple[Session, Counter]:
        check_name(self._name)
        session = self._existing()
        with naming_other_formats(file.start()):
            if session is None:
                spec, source = self._discover(file)
                checker = BatchChecker.of_new(spec, file.limits)
            else:
                source, checker = None, BatchChecker.of_existing(session, file.limits)
            stack.enter_context(closing(checker))
            reading, needs = checker.reading, checker.config.needs
            if source is None:
                source = self._open(file, reading, needs)
                source.survey()
            source.reader.reading = reading
            sample = ColumnSample(source.sample(SAMPLE_ROWS), reading)
            if needs.transforms and needs.dimension == "optional" and reading.dimension is None:
                self._declare(source.reader, sample)
            chose_labels = reading.open_labels or not (session or "labels" in self._asked)
            total = self._check_first(source, checker, labels := LabelWatch(reading, chose_labels))
        warnings = (*labels.warnings(), *sample.warnings(source.reader.declared))
        notes = (*source.reader.kinds_told(), *source.reader.notes(), *self._choices)
        for note in (*notes, *(f"Warning: {warning}" for warning in warnings)):
            terminal.note(terminal.as_options(note))
        session = session or self._create(spec)
        counter = session.info.counter
        pieces = stack.enter_context(closing(read_ahead(_checked(source, checker))))
        for piece in shown(pieces, "Learning", total if source.is_whole else None):
            counter = self._send(session, reading.verb, piece, counter)
        if source.unlabelled:
            terminal.note(f"Rows skipped for want of a label: {source.unlabelled:,}.")
        return session, counter

    def _declare(self, reader: Reader[Any], sample: ColumnSample) -> None:
        """Have the session keep what the first rounds show of the columns that are new to it."""
        before, amounts = reader.declared, []
        if isinstance(reader, Table):
            told = reader.roles.numbers | reader.roles.categories
            amounts = [name for at, name in reader.roles.features.items() if at in told]
        reader.declared = sample.declared(before, amounts)
        for name, role in reader.declared.roles.items():
            if role == "ignore" and before.roles.get(name) != role:
                how = f" To learn from it, use numbers={advised(name)} and a new session."
                self._choices.append(
                    f"{show(name)} only names the rows, so it is not learned from."
                    + (how if isinstance(reader, Table) and name.lower() != "id" else "")
                )

    def _check_first(self, source: Source[Any], checker: BatchChecker, labels: LabelWatch) -> int:
        """Check a file, or the start of a pipe, and count its rounds."""
        total = 0
        for piece in shown(source.first_pieces(), "Checking"):
            with located(piece.rows):
                checker.check(piece.batch)
            labels.add(piece.batch)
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

    def _open(self, file: File, reading: Reading, needs: Needs) -> Source[Any]:
        features = self._asked.get("features", {})
        in_order = needs.dimension != "optional" or "dimension" in features
        reader = file.reader(reading, in_order)
        if isinstance(reader, Table):
            for key in ("text", "time"):
                _require_columns(reader, f"--{key}", features.get(key, ()))
        return Source(file, reader, self._selection)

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

    def _send(self, session: Session, verb: Verb, piece: Piece, before: Counter) -> Counter:
        body, rounds = pack(piece.batch), piece.batch.count
        with _interrupt_put_off(), located(piece.rows):
            self.progress.unanswered = rounds
            try:
                # The client gives the request a key of its own, so retries count once.
                reply = session.send_batch(body, PACKED, verb=verb, rows=False)
            except APIError as error:
                if error.status < 500:
                    self.progress.unanswered = 0
                raise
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
    return replace(reading, fields=reading.fields - {"id"}, ignored=frozenset({"id", "Id", "ID"}))


def _checked(source: Source[Any], checker: BatchChecker) -> Iterator[Piece]:
    """Every piece. Those that come later in a pipe have yet to be checked."""
    yield from source.first_pieces()
    for piece in source.later_pieces():
        with located(piece.rows):
            checker.check(piece.batch)
        yield piece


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
