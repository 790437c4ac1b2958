"""The calls that play rounds: the four verbs, singly and in batches."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Literal

from . import replies
from ._batching import BATCH_BYTES, BATCH_ROWS, batches
from ._encoding import Body, batch_body, json_body, many_x, one_x
from ._exchange import Plan, Server, key_for, segment
from ._methods import operation
from .errors import RegretlessError
from .replies import Arm


class RoundCalls:
    """`x` is a list, a dict of named features, a numpy array or a scipy sparse row.

    Every call that writes is safe to retry, by its round's id or else by an Idempotency-Key made
    for it. Pass `idempotency_key` to keep that safety across restarts of your own program.
    """

    _server: Server
    _path: str

    @operation
    def predict(self, x: Any = None, *, id: str | None = None) -> Plan[replies.Prediction]:
        """Predicts. With `id` it also opens a round, which `update(id=id, y=...)` settles."""
        reply = yield from self._post("predict", json_body(x=one_x(x), id=id), None)
        return replies.Prediction(reply)

    @operation
    def update(
        self,
        x: Any = None,
        y: Any = None,
        *,
        id: str | None = None,
        gradient: Any = None,
        losses: Any = None,
        idempotency_key: str | None = None,
    ) -> Plan[replies.Update]:
        """Plays a whole round with `x` and `y`, or settles the open round `id` with `y`."""
        body = json_body(x=one_x(x), y=y, id=id, gradient=one_x(gradient), losses=losses)
        reply = yield from self._post("update", body, key_for(idempotency_key, id=id))
        return replies.Update(reply)

    @operation
    def pull(
        self,
        x: Any = None,
        *,
        id: str | None = None,
        arms: Iterable[Arm] | None = None,
        idempotency_key: str | None = None,
    ) -> Plan[replies.Pull]:
        """Chooses an arm, from `arms` if given, and opens a round for its reward."""
        body = json_body(x=one_x(x), id=id, arms=arms)
        return replies.Pull((yield from self._post("pull", body, key_for(idempotency_key, id=id))))

    @operation
    def reward(
        self,
        id: str | None = None,
        reward: float | None = None,
        *,
        best_reward: float | None = None,
        arm: Arm | None = None,
        x: Any = None,
        probability: float | None = None,
        time: datetime | str | None = None,
        idempotency_key: str | None = None,
    ) -> Plan[replies.Reward]:
        """Settles the pull `id`; or, with `arm`, reports a pull that was made elsewhere."""
        body = json_body(
            id=id,
            reward=reward,
            best_reward=best_reward,
            arm=arm,
            x=one_x(x),
            probability=probability,
            time=time,
        )
        reply = yield from self._post("reward", body, key_for(idempotency_key, id=id))
        return replies.Reward(reply)

    @operation
    def cancel(self, id: str) -> Plan[replies.Cancellation]:
        """Closes an open round without learning from it."""
        path = f"{self._path}/rounds/{segment(id)}"
        return replies.Cancellation((yield from self._server.call("DELETE", path, key=key_for())))

    @operation
    def predict_batch(
        self,
        x: Any = None,
        *,
        id: Sequence[str] | None = None,
        rows: bool = True,
        idempotency_key: str | None = None,
    ) -> Plan[replies.PredictionBatch]:
        """`predict` for each row of `x`, in one request."""
        key = None if id is None else key_for(idempotency_key)
        reply = yield from self._batch("predict", batch_body(x, id=id), rows, key)
        return replies.PredictionBatch(reply)

    @operation
    def update_batch(
        self,
        x: Any = None,
        y: Any = None,
        *,
        id: Sequence[str] | None = None,
        gradient: Any = None,
        losses: Any = None,
        rows: bool = True,
        idempotency_key: str | None = None,
    ) -> Plan[replies.UpdateBatch]:
        """`update` for each row, in one request that is applied whole or not at all."""
        body = batch_body(x, y, id=id, gradient=many_x(gradient), losses=losses)
        reply = yield from self._batch("update", body, rows, key_for(idempotency_key))
        return replies.UpdateBatch(reply)

    @operation
    def pull_batch(
        self,
        count: int | None = None,
        *,
        x: Any = None,
        id: Sequence[str] | None = None,
        arms: Sequence[Sequence[Arm] | None] | None = None,
        rows: bool = True,
        idempotency_key: str | None = None,
    ) -> Plan[replies.PullBatch]:
        """`count` pulls, or one for each row of `x`, `id` or `arms`, in one request."""
        body = batch_body(x, count=count, id=id, arms=arms)
        reply = yield from self._batch("pull", body, rows, key_for(idempotency_key))
        return replies.PullBatch(reply)

    @operation
    def reward_batch(
        self,
        id: Sequence[str] | None = None,
        reward: Any = None,
        *,
        best_reward: Any = None,
        arm: Any = None,
        x: Any = None,
        probability: Any = None,
        time: Sequence[datetime | str] | None = None,
        rows: bool = True,
        idempotency_key: str | None = None,
    ) -> Plan[replies.RewardBatch]:
        """`reward` for each row, in one request that is applied whole or not at all."""
        body = json_body(
            id=id,
            reward=reward,
            best_reward=best_reward,
            arm=arm,
            x=many_x(x),
            probability=probability,
            time=time,
        )
        reply = yield from self._batch("reward", body, rows, key_for(idempotency_key))
        return replies.RewardBatch(reply)

    @operation
    def send_batch(
        self,
        /,
        content: bytes | str,
        content_type: str,
        *,
        verb: Literal["predict", "update", "pull", "reward"] = "update",
        content_encoding: str | None = None,
        rows: bool = True,
        idempotency_key: str | None = None,
        **options: str | int | None,
    ) -> Plan[replies.Batch]:
        """Sends a body as it is: CSV, TSV, NDJSON, LIBSVM or npz.

        `options` go in the query: `target`, `ignore`, `columns`, `map`, `index_base`.
        """
        content = content.encode() if isinstance(content, str) else content
        body = Body(content, content_type, content_encoding)
        reply = yield from self._batch(verb, body, rows, key_for(idempotency_key), **options)
        return replies.Batch(reply)

    @operation
    def learn(
        self,
        examples: Any,
        y: Any = None,
        *,
        batch_rows: int = BATCH_ROWS,
        batch_bytes: int = BATCH_BYTES,
    ) -> Plan[replies.Batch]:
        """Learns from any iterable of `(x, y)` pairs, or from `X` and `y`, in bounded memory.

        Examples go in order, a batch at a time: binary for arrays and sparse matrices, else JSON.
        After an error the earlier batches stay learned; the error's `learned` says how many
        examples they held.
        """
        count, reply = 0, None
        try:
            for body in batches(examples, y, batch_rows, batch_bytes):
                reply = yield from self._batch("update", body, False, key_for())
                count += reply["count"]
        except RegretlessError as error:
            error.learned = count
            if count:
                error.add_note(f"The first {count} examples were learned; rows count from there.")
            raise
        reply = reply or (yield from self._server.call("GET", self._path))
        return replies.Batch({"count": count, "counter": reply["counter"]})

    def _batch(
        self, verb: str, body: Body, rows: bool, key: str | None, /, **query: Any
    ) -> Plan[dict[str, Any]]:
        query["rows"] = None if rows else False
        return self._server.call("POST", f"{self._path}/{verb}/batch", body, query=query, key=key)

    def _post(self, route: str, body: Body, key: str | None) -> Plan[dict[str, Any]]:
        return self._server.call("POST", f"{self._path}/{route}", body, key=key)
