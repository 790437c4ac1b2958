"""One run of `regretless stream`: read the file, check it, and only then send it."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from tqdm import tqdm

from regretless.cli import terminal
from regretless.cli.streaming.advice import Advice
from regretless.cli.streaming.checker import BatchChecker
from regretless.cli.streaming.discovery import Discovery
from regretless.cli.streaming.opening import File
from regretless.cli.streaming.source import Piece, Request, Selection, Source
from regretless.errors import InvalidConfig, InvalidFile, Problem, show_all
from regretless.inputs.batch import locate, placed
from regretless.inputs.formats import LIBSVM, Reading
from regretless.inputs.formats.context import Verb
from regretless.inputs.formats.foreign import naming_other_formats
from regretless.learners.base import Needs
from regretless.sessions.state.config import SessionSpec, check_name, resolve
from regretless.sessions.state.validation import validate
from regretless_client import APIError, Client, Conflict, NotFound, Session
from regretless_client.replies import Counter

DEFAULT_ALGORITHM = "logistic"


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

    def run(self, file: File, stack: ExitStack) -> tuple[Session, Counter]:
        check_name(self._name)
        session = self._existing()
        with naming_other_formats(file.start()):
            if session is None:
                spec, source = self._discover(file)
            else:
                spec, source = _spec_of(session, self._client), None
            config = resolve(spec, file.limits)
            verb = config.feedback_verb
            checker = stack.enter_context(closing(BatchChecker(config, verb, file.limits)))
            source = source or self._open(file, checker.reading, config.needs)
            source.reading = checker.reading
            chose_labels = checker.reading.open_labels or not (session or "labels" in self._asked)
            advice = Advice(checker.reading, config.needs.auto, chose_labels)
            total = self._check_first(source, checker, advice)
        session = session or self._create(spec)

        def pieces(source: Source[Any]) -> Iterator[Piece]:
            yield from source.first_pieces()
            for piece in source.later_pieces():
                with _located(piece):
                    checker.check(piece.batch())
                yield piece

        counter = session.info.counter
        for piece in _shown(pieces(source), "Learning", total if source.is_whole else None):
            counter = self._send(session, verb, piece, counter)
        if source.unlabelled:
            terminal.note(f"Rows skipped for want of a label: {source.unlabelled:,}.")
        return session, counter

    def _check_first(self, source: Source[Any], checker: BatchChecker, advice: Advice) -> int:
        """Check a file, or the start of a pipe, say how it is read, and count its rounds."""
        total = 0
        for piece in _shown(source.first_pieces(), "Checking"):
            with _located(piece):
                checker.check(batch := piece.batch())
            advice.add(batch)
            total += batch.count
        if source.is_whole and not total and not self._selection.skip:
            raise _no_rounds(source)
        for note in source.notes(advice.times()):
            terminal.note(note)
        for warning in (*source.warnings(), *advice.warnings()):
            terminal.note(f"Warning: {warning}")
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
        return file.source(reading, self._selection, in_order, features)

    def _discover(self, file: File) -> tuple[SessionSpec, Source[Any]]:
        spec = validate(SessionSpec, {"algorithm": DEFAULT_ALGORITHM} | self._asked)
        index_base = file.options.index_base if file.media_type == LIBSVM else 0
        discovery = Discovery(spec, index_base, file.limits)
        if discovery.reading.verb != "reward" and "arm:" in (file.options.map or ""):
            raise InvalidConfig("Logged pulls need a bandit, such as --algorithm thompson.")
        source = self._open(file, discovery.reading, discovery.needs)
        if discovery.is_needed:
            piece = None
            for piece in _shown(source.first_pieces(with_skipped=True), "Reading"):
                with _located(piece):
                    discovery.add(piece.batch())
            if piece is None:
                raise _no_rounds(source)
        return discovery.completed(source.is_whole), source

    def _create(self, spec: SessionSpec) -> Session:
        session = self._client.session(self._name, **spec.model_dump(exclude_none=True))
        info = session.info
        choices = f", labels {show_all(info.labels)}" if info.labels else ""
        choices += f", {len(info.arms):,} arms" if info.arms else ""
        terminal.note(f"Created the session {info.name}: {info.algorithm}{choices}.")
        return session

    def _send(self, session: Session, verb: Verb, piece: Piece, before: Counter) -> Counter:
        request, rounds = piece.request(), len(piece.places)
        options = {name: value for name, value in asdict(request.options).items() if value != ""}
        with _interrupt_put_off():
            self.progress.unanswered = rounds
            try:
                # The client gives the request a key of its own, so retries count once.
                reply = session.send_batch(
                    request.body, request.media_type, verb=verb, rows=False, **options
                )
            except APIError as error:
                if error.status < 500:
                    self.progress.unanswered = 0
                error.detail = _in_the_file(error, piece, request)
                raise
            # The reply to nothing but repeats is the first one again, with its old counter.
            counter = reply.counter if reply.counter.rounds >= before.rounds else before
            learned = min(counter.rounds - before.rounds, rounds)
            so_far = self.progress
            self.progress = Progress(so_far.accepted + rounds, so_far.learned + learned)
        return counter


def _spec_of(session: Session, client: Client) -> SessionSpec:
    info = session.info
    labels = info.labels
    try:
        # The labels that a session lists may have been declared, or only met so far.
        if labels and len(labels) > 1:
            client.session(info.name, labels=labels)
        else:
            labels = None
    except Conflict:
        labels = None
    fields = {key: info[key] for key in ("algorithm", "params", "features")}
    arms = [*info.arms, *(info.retired_arms or ())] if info.arms else None
    return validate(SessionSpec, fields | {"labels": labels, "arms": arms})


def _no_rounds(source: Source[Any]) -> Problem:
    return InvalidFile(f"The file holds no rounds{' with a label' * bool(source.unlabelled)}.")


@contextmanager
def _located(piece: Piece) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        locate(problem, piece.places, piece.is_text)
        raise


def _in_the_file(error: APIError, piece: Piece, request: Request) -> str:
    """The server's refusal of one piece, at its place in the whole file."""
    cause = error.problem.get("cause")
    if cause and error.row is not None:
        return placed(cause, int(piece.places[error.row]), piece.is_text)
    if cause and error.line and request.line_in_file:
        return placed(cause, request.line_in_file(error.line), is_line=True)
    return error.detail


def _shown(pieces: Iterable[Piece], stage: str, total: int | None = None) -> Iterator[Piece]:
    """With a progress bar, if standard error is a terminal."""
    with tqdm(desc=stage, total=total, unit=" rounds", disable=None, leave=False) as bar:
        for piece in pieces:
            yield piece
            bar.update(len(piece.places))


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
