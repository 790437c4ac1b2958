"""A session in this process, with no server and no database."""

import gzip
import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from time import time
from typing import Any, Unpack, overload

import orjson

from regretless.errors import Invalid, Problem
from regretless.features import bodies
from regretless.features.batch import Batch
from regretless.features.values import iso_time
from regretless.fields import VERBS, Verb
from regretless.limits import UNLIMITED, Limits
from regretless.numerics import compiling
from regretless.reports.base import DEFAULT_WINDOW, MAX_WINDOW
from regretless.session import export, remembered, snapshot
from regretless.session.arms import ArmsPatch
from regretless.session.base import Session
from regretless.session.call_log import CallLog, reading_for, skips
from regretless.session.checkpoint import Checkpoint
from regretless.session.config import SessionSpec, check_name, resolve
from regretless.session.deduplication import keys_to_check
from regretless.session.kinds import kernels_of, new_session
from regretless.session.receipts import HAS_VEILED, Key, Receipts, id_key, veiled
from regretless.session.responder import Responder, checked_call
from regretless.session.terms import SessionPatch
from regretless.session.validation import validate
from regretless_client import SessionFields
from regretless_client._encoding import Body, Source, json_body, read_source
from regretless_client._exchange import MadeKey
from regretless_client._flows import Flow, Sync
from regretless_client._history import Destination, whole_or_nothing
from regretless_client._session import ModelCalls
from regretless_client.errors import BY_STATUS, APIError
from regretless_client.replies import SessionInfo

KEPT_RECEIPTS = 10_000
_DEADLINES_AT_ONCE = 256


class Model(ModelCalls, Sync["Model"]):
    """A learner with the methods, replies and errors of the Python client's `Session`.

    It takes the fields of a new session. It keeps no log, so it has no forks or erasure, and it
    remembers only its latest 10,000 ids. It may be copied, pickled and shared between threads.

    >>> model = Model(algorithm="perceptron")
    >>> model.update([1, 2], 1).counter.mistakes
    1
    >>> model.predict([2, 1]).prediction
    1
    """

    def __init__(self, name: str = "model", **fields: Unpack[SessionFields]) -> None:
        try:
            limits = _limits()
            spec = validate(SessionSpec, bodies.parse_object(json_body(**fields).content))
            session = new_session(resolve(spec, limits), limits)
            self._attach(_Local(check_name(name), session, {}, 0))
        except Problem as problem:
            raise _as_client_error(problem) from None

    def __repr__(self) -> str:
        return f"<Model {self.name!r}: {self.info.algorithm}>"

    def __getstate__(self) -> tuple[str, bytes, Receipts, int]:
        return self._local.saved()

    def __setstate__(self, state: tuple[str, bytes, Receipts, int]) -> None:
        name, data, receipts, calls = state
        self._attach(_Local(name, snapshot.load(data, UNLIMITED), dict(receipts), calls))

    @overload
    def export(self) -> dict[str, Any]: ...
    @overload
    def export(self, to: Destination) -> None: ...
    def export(self, to: Destination | None = None) -> dict[str, Any] | None:
        """The model as `load` and a server's import take it: returned, or written `to` a file."""
        pieces = export.in_pieces(*self._local.packed())
        if to is None:
            document: dict[str, Any] = orjson.loads(b"".join(pieces))
            return document
        with whole_or_nothing(to) as file:
            file.writelines(pieces)
        return None

    def _attach(self, local: "_Local") -> None:
        self._local = self._endpoint = local
        self._run, self._path = _finish, ""
        self.name, self.info = local.name, SessionInfo(local.describe())


def load(source: Source | Mapping[str, Any]) -> Model:
    """The `Model` of an export: a path, a binary file, its bytes or its parsed JSON."""
    try:
        limits = _limits()
        document, text = export.read(read_source(source), limits)
        imported = export.unpack(document, text, limits)
    except Problem as problem:
        raise _as_client_error(problem) from None
    model = Model.__new__(Model)
    model._attach(_Local(document.name, *imported))
    return model


def for_scoring(source: Source | Mapping[str, Any]) -> Model:
    """An export's model, in whose windows each row that it predicts sees the rows before it."""
    model = load(source)
    if (session := model._local._session).config.features.clock is not None:
        session.windows.scored = 0
    return model


class _Local:
    """Answers the client's calls from a session, as a server's routes would."""

    def __init__(self, name: str, session: Session, receipts: Receipts, calls: int) -> None:
        _compile(session.config.algorithm)
        self.name = name
        self._session, self._limits = session, _limits()
        self._created_at = time()
        self._responder = Responder(session, receipts, calls)
        self._checkpoint: Checkpoint | None = None
        self._lock = threading.Lock()

    def call(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        key: str | None = None,
        job: bool = False,
        missing_ok: bool = False,
    ) -> Flow[dict[str, Any]]:
        yield from ()  # a flow with nothing to wait for
        options = {name: value for name, value in (query or {}).items() if value is not None}
        with self._lock:
            try:
                now = time()
                while self._responder.pass_deadlines(now, _DEADLINES_AT_ONCE):
                    self._forget()
                if method == "GET":
                    reply = orjson.dumps(self._read(path, options))
                else:
                    reply = self._write(path, body or Body(b""), options, key, now)
            except Problem as problem:
                raise _as_client_error(problem) from None
            finally:
                self._forget()
        document: dict[str, Any] = orjson.loads(reply)
        return document

    def describe(self) -> dict[str, Any]:
        session = self._session
        named = {"name": self.name, "kind": session.kind, "created_at": iso_time(self._created_at)}
        return named | {"following": None, "lag": None} | session.describe()

    def saved(self) -> tuple[str, bytes, Receipts, int]:
        with self._lock:
            data = bytes(snapshot.dump(self._session))
            return self.name, data, dict(self._responder.known), self._responder.calls

    def packed(self) -> tuple[bytes, memoryview]:
        with self._lock:
            lines = remembered.to_lines(self._responder.known.items())
            return export.pack(self.name, self._session, lines, self._responder.calls)

    def _read(self, path: str, options: dict[str, Any]) -> dict[str, Any]:
        session = self._session
        if path == "/report":
            window, threshold = options.get("window", DEFAULT_WINDOW), options.get("threshold")
            if not 1 <= window <= MAX_WINDOW or not 0 <= (threshold or 0) <= 1:
                raise Invalid(
                    f"window must be from 1 to {MAX_WINDOW:,}, and threshold from 0 to 1."
                )
            return session.report(int(window), threshold, self._limits)
        readers = {
            "": self.describe,
            "/model": session.model,
            "/columns": session.columns,
            "/curve": session.learning_curve,
        }
        return readers[path]()

    def _write(
        self, path: str, body: Body, options: dict[str, Any], text: str | None, now: float
    ) -> bytes:
        responder, route = self._responder, path.split("/")[1:]
        key = None
        # Nothing is retried here, so only the caller's own keys are worth remembering.
        if text is not None and not isinstance(text, MadeKey):
            key = Key.of(text, path.encode(), repr(options).encode(), body.content)
            self._unveil([key.stored])
        if (first := responder.first_reply(key)) is not None:
            return first
        if route == ["rounds"]:
            self._unveil([id_key(str(options["id"]))])
            return responder.cancel(str(options["id"]), now, key)
        verb = next((verb for verb in VERBS if route[:1] == [verb]), None)
        if verb is None and route != ["events"]:
            return responder.change(lambda: self._amend(path, body, now), now, key)
        rows, skip = options.pop("rows", True), skips(options.pop("on_error", "stop"))
        batch = self._batch(verb, body, options, single=len(route) == 1, skip=skip)
        if verb is None or skip:
            log = CallLog(self._session, verb, batch, now, self._limits, skip=skip, rows=rows)
            return self._play(log, key, may_fail_midway=not skip and batch.count > 1)
        call = checked_call(self._session, verb, batch, now, self._limits, rows=rows)
        if call.ids and HAS_VEILED in responder.known:
            self._unveil(keys_to_check(self._session, verb, call.ids))
        return responder.serve(verb, call, key)

    def _play(self, log: CallLog, key: Key | None, *, may_fail_midway: bool) -> bytes:
        self._forget()  # so that the session's events are this log's alone
        self._unveil(log.receipt_keys())
        if may_fail_midway and log.writes and self._checkpoint is None:
            self._checkpoint = Checkpoint(self._session)
        try:
            return self._responder.serve_log(log, key)
        except Problem:
            if self._session.events and self._checkpoint is not None:
                self._session = self._responder.session = self._checkpoint.restored()
            raise

    def _amend(self, path: str, body: Body, now: float) -> dict[str, Any]:
        fields = bodies.parse_object(body.content)
        if path == "/arms":
            arms = validate(ArmsPatch, fields)
            self._session.change_arms(arms.add or [], arms.retire or [], now, self._limits)
        else:
            self._session.patch(validate(SessionPatch, fields), now, self._limits)
        return self.describe()

    def _batch(
        self, verb: Verb | None, body: Body, options: dict[str, Any], *, single: bool, skip: bool
    ) -> Batch:
        if verb is not None:
            self._session.fields(verb)  # a wrong verb is told before a wrong body
        content = gzip.decompress(body.content) if body.content_encoding else body.content
        media_type, charset = bodies.content_type(body.content_type)
        is_file = bodies.is_file(media_type, content)
        if not is_file:
            bodies.check_nesting(content, self._limits)
            if single:
                return bodies.single_round(content)
            batch = bodies.listed_rounds(content, self._limits)
            if not options:
                return batch
        from regretless import formats  # it loads Arrow, which plain calls do without

        file_options = formats.FileOptions.of(options, is_file)
        if not is_file:
            return replace(batch, declared=file_options.declared())
        return formats.read_batch(
            content,
            media_type=media_type,
            charset=charset,
            options=file_options,
            reading=reading_for(self._session, verb, self._limits),
            skip=skip,
        )

    def _unveil(self, keys: list[bytes]) -> None:
        """An export keeps the ids and keys that held an erased value under their digests."""
        known = self._responder.known
        for key in keys if HAS_VEILED in known else ():
            if key not in known and veiled(key) in known:
                known[key] = known[veiled(key)]

    def _forget(self) -> None:
        """Drop the log and the oldest receipts, so that memory stays flat."""
        if self._checkpoint is not None and not self._checkpoint.follow(self._session.events):
            self._checkpoint = None
        self._session.events.clear()
        self._responder.made.clear()
        known = self._responder.known
        if len(known) > KEPT_RECEIPTS * 5 // 4:  # in runs, as a dict is slow to lose its first key
            self._responder.known = dict(islice(known.items(), len(known) - KEPT_RECEIPTS, None))


def _finish(flow: Flow[Any]) -> Any:
    try:
        flow.send(None)
    except StopIteration as finished:
        return finished.value
    raise AssertionError("a call in process has nothing to wait for")


def _as_client_error(problem: Problem) -> APIError:
    document = problem.document()
    return BY_STATUS.get(document["status"], APIError)(document["status"], document)


def _limits() -> Limits:
    """Those of a server in the same environment, as errors advise raising them there."""
    given = {name: os.environ.get(f"REGRETLESS_{name.upper()}") for name in Limits.model_fields}
    return Limits.model_validate({name: value for name, value in given.items() if value})


@cache
def _compile(algorithm: str) -> None:
    compiling.load(kernels_of(algorithm))
