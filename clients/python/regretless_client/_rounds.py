"""The calls that play one round."""

from collections.abc import Iterable
from typing import Any

from . import replies
from ._addresses import checked_id
from ._encoding import Time, in_utc, json_body
from ._exchange import new_key
from ._features import Candidates, as_candidates, one_x
from ._flows import Flow, operation
from ._resource import SessionResource
from .replies import Arm, Id


class RoundCalls(SessionResource):
    """`x` is a list, a dict of named features, a numpy array, a scipy sparse row or a pandas row.

    Every call that writes is safe to retry, by its round's id or else by an Idempotency-Key made
    for it. Pass `idempotency_key` to keep that safety across restarts of your own program.
    """

    _reward_was_held = False

    @operation
    def predict(
        self,
        x: Any = None,
        *,
        id: Id | None = None,
        explain: bool = False,
        candidates: Candidates = None,
    ) -> Flow[replies.Prediction]:
        """Predicts. With `id` it also opens a round, which `update(id=id, y=...)` settles.

        A ranker takes `candidates`, and replies with their `scores`.
        """
        body = json_body(
            x=(yield from self._one(x)),
            id=id,
            explain=explain or None,
            candidates=as_candidates(candidates),
        )
        return replies.Prediction((yield from self._post("/predict", body, None)))

    @operation
    def update(
        self,
        x: Any = None,
        y: Any = None,
        *,
        id: Id | None = None,
        weight: float | None = None,
        gradient: Any = None,
        losses: Any = None,
        idempotency_key: str | None = None,
    ) -> Flow[replies.Update]:
        """Plays a whole round with `x` and `y`, or settles the open round `id` with `y`."""
        body = json_body(
            x=(yield from self._one(x)),
            y=y,
            id=id,
            weight=weight,
            gradient=(yield from self._one(gradient)),
            losses=(yield from self._one(losses)),
        )
        return replies.Update((yield from self._post("/update", body, _key(idempotency_key, id))))

    @operation
    def pull(
        self,
        x: Any = None,
        *,
        id: Id | None = None,
        unit: Id | None = None,
        arms: Iterable[Arm] | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[replies.Pull]:
        """Chooses an arm, from `arms` if given, and opens a round for its reward.

        A `unit`, such as a visitor, that has pulled before gets that reply again, and opens none.
        """
        body = json_body(x=(yield from self._one(x)), id=id, unit=unit, arms=arms)
        key = _key(idempotency_key, unit if id is None else id)
        return replies.Pull((yield from self._post("/pull", body, key)))

    @operation
    def rank(
        self,
        candidates: Candidates,
        x: Any = None,
        *,
        slots: int | None = None,
        id: Id | None = None,
        defer: bool = False,
        idempotency_key: str | None = None,
    ) -> Flow[replies.Ranking]:
        """Fills `slots` from the candidates in the context `x`, and opens a round for the rewards.

        Candidates are `{"id": ..., "x": {...}}`, or the rows of a DataFrame with a column `id`.
        With `defer`, the round teaches nothing unless `activate` is called.
        """
        body = json_body(
            candidates=as_candidates(candidates),
            x=one_x(x),
            slots=slots,
            id=id,
            defer=defer or None,
        )
        return replies.Ranking((yield from self._post("/rank", body, _key(idempotency_key, id))))

    @operation
    def activate(self, id: Id, *, idempotency_key: str | None = None) -> Flow[replies.Activation]:
        """Says that a deferred ranking was shown."""
        key = idempotency_key or new_key()
        return replies.Activation((yield from self._post("/activate", json_body(id=id), key)))

    @operation
    def reward(
        self,
        id: Id | None = None,
        reward: float | None = None,
        *,
        unit: Id | None = None,
        slot: int | None = None,
        rewards: Iterable[float | None] | None = None,
        best_reward: float | None = None,
        arm: Arm | None = None,
        x: Any = None,
        probability: float | None = None,
        candidates: Candidates | None = None,
        slots: Any = None,
        ranking: Iterable[Any] | None = None,
        probabilities: Iterable[float] | None = None,
        time: Time | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[replies.Reward]:
        """Rewards the round `id`, or a `unit`'s; or, with `arm`, reports a pull made elsewhere.

        A ranking takes `reward` for one `slot`, by default the first, or `rewards` for them all.
        One that was shown elsewhere comes with its `x`, `candidates` and `ranking`.
        """
        body = json_body(
            id=id,
            reward=reward,
            unit=unit,
            slot=slot,
            rewards=rewards,
            best_reward=best_reward,
            arm=arm,
            x=(yield from self._one(x)),
            probability=probability,
            candidates=as_candidates(candidates),
            slots=slots,
            ranking=ranking,
            probabilities=probabilities,
            time=in_utc(time),
        )
        key = _key(idempotency_key, None if self._may_reward_twice() else id)
        reply = replies.Reward((yield from self._post("/reward", body, key)))
        self._reward_was_held |= reply.status == "held"
        return reply

    @operation
    def cancel(self, id: Id, *, idempotency_key: str | None = None) -> Flow[replies.Cancellation]:
        """Closes an open round without learning from it."""
        query, key = {"id": checked_id(id)}, idempotency_key or new_key()
        reply = yield from self._endpoint.call(
            "DELETE", f"{self._path}/rounds", query=query, key=key
        )
        return replies.Cancellation(reply)

    def _one(self, x: Any) -> Flow[Any]:
        return None if x is None else one_x(x, (yield from self._takes_positions(x)))

    def _may_reward_twice(self) -> bool:
        """Whether an id alone cannot mark a retry: a round has slots, or rewards may add up.

        Only held rewards add up. One that was held shows that `info` is out of date.
        """
        holds = (self.info.feedback or {}).get("default_reward") is not None
        return holds or self._reward_was_held or self.info.kind == "ranker"


def _key(given: str | None, id: Id | None) -> str | None:
    """A round's id or unit makes the call safe to retry, and spares the server a stored key."""
    return given or (new_key() if id is None else None)
