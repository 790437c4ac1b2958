"""The calls that play many rounds. Each request is applied in order, whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any, Literal

from . import replies
from ._backtest import Backtest, Delay, Line, Timing, check_clock, check_session, in_requests
from ._batching import (
    BATCH_BYTES,
    BATCH_ROWS,
    Batcher,
    Times,
    add_examples,
    check_length,
    is_two_dimensional,
)
from ._encoding import NDJSON, Body, Time, in_utc, json_body, read_source, to_json
from ._exchange import new_key
from ._features import (
    Candidates,
    as_call,
    as_candidates,
    batch_body,
    from_frame,
    kinds_of,
    many_x,
    one_column,
)
from ._flows import Flow, operation
from ._frames import Table, is_frame, is_series, rows_of
from ._resource import SessionResource
from .errors import APIError, InvalidInput, RegretlessError, UnsupportedMediaType
from .replies import Arm, Id

OnError = Literal["stop", "skip"]


class BatchCalls(SessionResource):
    """Each field has an item for each round. `x` may be a matrix or a DataFrame.

    With `rows=False` the reply has only `count`, `counter` and `warnings`. With `on_error="skip"`
    the good rows are applied, and `errors` lists the others.
    """

    @operation
    def predict_batch(
        self,
        x: Any = None,
        *,
        id: Sequence[Id] | None = None,
        explain: bool = False,
        candidates: Iterable[Candidates] | None = None,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
    ) -> Flow[replies.PredictionBatch]:
        """`predict` for each row of `x`, or for each list of `candidates`."""
        x = yield from self._many(x)
        if explain:
            x = many_x(x)
        body = batch_body(
            x,
            id=id,
            explain=[True] * len(x or ()) if explain else None,
            candidates=None if candidates is None else [*map(as_candidates, candidates)],
        )
        key = None if id is None else idempotency_key or new_key()
        return replies.PredictionBatch(
            (yield from self._batch("predict", body, rows, key, on_error))
        )

    @operation
    def update_batch(
        self,
        x: Any = None,
        y: Any = None,
        *,
        id: Sequence[Id] | None = None,
        weight: Any = None,
        gradient: Any = None,
        losses: Any = None,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
    ) -> Flow[replies.UpdateBatch]:
        """`update` for each row."""
        body = batch_body(
            (yield from self._many(x)),
            _listed(one_column(y)),
            _listed(weight),
            id=id,
            gradient=many_x((yield from self._many(gradient))),
            losses=many_x((yield from self._many(losses))),
        )
        key = idempotency_key or new_key()
        return replies.UpdateBatch((yield from self._batch("update", body, rows, key, on_error)))

    @operation
    def pull_batch(
        self,
        count: int | None = None,
        *,
        x: Any = None,
        id: Sequence[Id] | None = None,
        unit: Sequence[Id | None] | None = None,
        arms: Sequence[Sequence[Arm] | None] | None = None,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
    ) -> Flow[replies.PullBatch]:
        """`count` pulls, or one for each row of `x`, `id`, `unit` or `arms`."""
        x = yield from self._many(x)
        x = x if is_two_dimensional(x) else many_x(x)
        body = batch_body(x, count=count, id=id, unit=unit, arms=arms)
        key = idempotency_key or new_key()
        return replies.PullBatch((yield from self._batch("pull", body, rows, key, on_error)))

    @operation
    def rank_batch(
        self,
        candidates: Iterable[Candidates],
        x: Any = None,
        *,
        slots: int | Sequence[int | None] | None = None,
        id: Sequence[Id] | None = None,
        defer: bool | Sequence[bool] = False,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
    ) -> Flow[replies.RankingBatch]:
        """`rank` for each list of candidates. One `slots` or `defer` may serve for all."""
        lists = [*map(as_candidates, candidates)]
        body = json_body(
            candidates=lists,
            x=many_x(x),
            slots=_for_each(slots, len(lists)),
            id=id,
            defer=None if defer is False else _for_each(defer, len(lists)),
        )
        key = idempotency_key or new_key()
        return replies.RankingBatch((yield from self._batch("rank", body, rows, key, on_error)))

    @operation
    def activate_batch(
        self,
        id: Sequence[Id],
        *,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
    ) -> Flow[replies.ActivationBatch]:
        """`activate` for each id."""
        body, key = json_body(id=id), idempotency_key or new_key()
        return replies.ActivationBatch(
            (yield from self._batch("activate", body, rows, key, on_error))
        )

    @operation
    def reward_batch(
        self,
        id: Sequence[Id] | None = None,
        reward: Any = None,
        *,
        unit: Sequence[Id | None] | None = None,
        slot: Any = None,
        rewards: Any = None,
        best_reward: Any = None,
        arm: Any = None,
        x: Any = None,
        probability: Any = None,
        candidates: Iterable[Candidates] | None = None,
        slots: Any = None,
        ranking: Any = None,
        probabilities: Any = None,
        time: Iterable[Time] | None = None,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
    ) -> Flow[replies.RewardBatch]:
        """`reward` for each row."""
        body = json_body(
            id=id,
            reward=reward,
            unit=unit,
            slot=slot,
            rewards=rewards,
            best_reward=best_reward,
            arm=arm,
            x=many_x((yield from self._many(x))),
            probability=probability,
            candidates=None if candidates is None else [*map(as_candidates, candidates)],
            slots=slots,
            ranking=ranking,
            probabilities=probabilities,
            time=in_utc(time),
        )
        key = idempotency_key or new_key()
        return replies.RewardBatch((yield from self._batch("reward", body, rows, key, on_error)))

    @operation
    def send_batch(
        self,
        /,
        content: bytes | str | os.PathLike[str] | IO[bytes],
        content_type: str,
        *,
        verb: Literal["predict", "update", "pull", "rank", "activate", "reward"] | None = "update",
        content_encoding: str | None = None,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
        **options: str | int | None,
    ) -> Flow[replies.Batch]:
        """Sends a file as it is: CSV, TSV, NDJSON, Parquet, LIBSVM or npz.

        `content` is its text, its bytes, a `Path` or a binary file. `options` say how to read it,
        as `target`, `ignore` and `map` do. With `verb=None` it is a log, as for `events`.
        """
        if isinstance(content, str):
            content = content.encode()
        elif isinstance(content, os.PathLike) or hasattr(content, "read"):
            content = read_source(content)
        body = Body(content, content_type, content_encoding, options)
        key = idempotency_key or new_key()
        return replies.Batch((yield from self._batch(verb, body, rows, key, on_error)))

    @operation
    def events(
        self,
        calls: Iterable[Mapping[str, Any]] | bytes | str | os.PathLike[str] | IO[bytes],
        *,
        rows: bool = True,
        on_error: OnError = "stop",
        idempotency_key: str | None = None,
    ) -> Flow[replies.Events]:
        """Plays a log of calls in one request, such as `{"verb": "update", "id": "a", "y": 1}`.

        `calls` may also be NDJSON: its text, its bytes, a `Path` or a binary file.
        """
        content: Any = calls
        if not isinstance(content, str | bytes | os.PathLike) and not hasattr(content, "read"):
            lines = (to_json(as_call(call), f"calls[{row}]") for row, call in enumerate(content))
            content = "\n".join(lines)
        body = Body(content.encode() if isinstance(content, str) else read_source(content), NDJSON)
        key = idempotency_key or new_key()
        return replies.Events((yield from self._batch(None, body, rows, key, on_error)))

    @operation
    def learn(
        self,
        examples: Any,
        y: Any = None,
        *,
        weight: Iterable[float] | None = None,
        event_time: Times = None,
        label_time: Times = None,
        label_delay: Delay | None = None,
        batch_rows: int = BATCH_ROWS,
        batch_bytes: int = BATCH_BYTES,
    ) -> Flow[replies.Batch]:
        """Learns from any iterable of `(x, y)` pairs, or from `X` and `y`, in bounded memory.

        Examples go in order, a batch at a time: binary for matrices and DataFrames, else JSON.
        After an error the earlier batches stay learned; the error's `learned` says how many
        examples they held.

        Any of these makes it a backtest, which predicts each example from the labels known by then:

        event_time: the field of `x` that says when it happened, or a time for each example.
        label_time: likewise, when its label became known. Such a field is not learned from.
        label_delay: in place of that, a time such as `"7d"`, or a number of rows.
        """
        if not (event_time is label_time is label_delay is None):
            timing = Timing.of(event_time is not None, label_time is not None, label_delay)
            check_session(info := (yield from self._refresh()))
            first, examples = _peek(examples)
            positional = yield from self._takes_positions(first)
            with closing(Backtest(timing, info["feedback"], secrets.token_bytes(16))) as backtest:
                add_examples(backtest, examples, y, weight, event_time, label_time, positional)
                kinds = kinds_of(Table.of(rows_of(examples, 0, 1))) if is_frame(examples) else {}
                requests = in_requests(backtest.lines(), batch_rows, batch_bytes)
                return (yield from self._play(backtest, requests, kinds))
        check_clock(self.info)
        count, reply = 0, None
        warnings: dict[str, None] = {}
        try:
            check_length(examples, weight, "weights")
            first, examples = _peek(examples)
            if y is None and isinstance(first, tuple | list) and first:
                first = first[0]
            positional = yield from self._takes_positions(first)
            weights = None if weight is None else iter(one_column(weight))
            batcher = Batcher(batch_rows, batch_bytes, positional, weights)
            for body in batcher.bodies(examples, one_column(y)):
                reply = yield from self._batch("update", body, False, new_key())
                count += reply["count"]
                warnings |= dict.fromkeys(reply.get("warnings") or ())
        except RegretlessError as error:
            error.learned = count
            if count:
                error.add_note(f"The first {count} examples were learned; rows count from there.")
            raise
        reply = reply or (yield from self._get(""))
        said = {"warnings": list(warnings)} if warnings else {}
        return replies.Batch({"count": count, **said, "counter": reply["counter"]})

    def _play(
        self, backtest: Backtest, requests: Iterable[list[Line]], options: dict[str, str]
    ) -> Flow[replies.Batch]:
        counter = before = self.info["counter"]
        warnings: dict[str, None] = {}
        for lines in requests:
            body = Body("\n".join(line.text for line in lines).encode(), NDJSON, options=options)
            try:
                reply = yield from self._batch(None, body, False, new_key())
            except RegretlessError as error:
                error.learned = counter["rounds"] - before["rounds"]
                if isinstance(error, APIError) and error.line and error.cause:
                    error.row, error.line = lines[error.line - 1].place, None
                    error.detail = f"Row {error.row} (counting from 0): {error.cause}"
                error.add_note(
                    f"The backtest had learned {error.learned} examples, and {counter['pending']} "
                    "rounds stay open. Start again with a new session."
                )
                raise
            counter = reply["counter"]
            warnings |= dict.fromkeys(reply.get("warnings") or ())
        said = [*backtest.warnings(), *warnings]
        reply = {"count": backtest.rows, **({"warnings": said} if said else {})}
        return replies.Batch(reply | {"counter": counter})

    def _many(self, x: Any) -> Flow[Any]:
        """The rows of `x`, with any frame or Series in the form that this session takes."""
        first, x = _peek(x)
        positional = yield from self._takes_positions(first)
        return many_x(x, positional) if is_series(first) else from_frame(x, positional)

    def _batch(
        self, verb: str | None, body: Body, rows: bool, key: str | None, on_error: OnError = "stop"
    ) -> Flow[dict[str, Any]]:
        """Without a `verb`, the body is a log of calls."""
        path = f"{self._path}/{verb}/batch" if verb else f"{self._path}/events"
        query = {**body.options, "rows": None if rows else False}
        query["on_error"] = None if on_error == "stop" else on_error
        try:
            return (yield from self._endpoint.call("POST", path, body, query=query, key=key))
        except (InvalidInput, UnsupportedMediaType):
            if body.as_json is None:
                raise
        # A file is held to stricter rules than JSON, and its refusal speaks of a file's options.
        return (yield from self._batch(verb, body.as_json(), rows, key, on_error))


def _peek(rows: Any) -> tuple[Any, Any]:
    """The first row, or a DataFrame itself, and rows that still include it."""
    if is_frame(rows):
        return rows, rows
    if is_two_dimensional(rows) or not isinstance(rows, Iterable):
        return None, rows
    if isinstance(rows, Sized) and not isinstance(rows, Iterator):
        return next(iter(rows), None), rows
    rest = iter(rows)
    head = list(islice(rest, 1))
    return next(iter(head), None), chain(head, rest)


def _listed(values: Any) -> Any:
    """Values that can be read more than once."""
    return list(values) if isinstance(values, Iterator) else values


def _for_each(value: Any, count: int) -> Any:
    return value if value is None or isinstance(value, Iterable) else [value] * count
