"""Every call on a session. Those here read or change the session as a whole."""

from collections.abc import Mapping
from types import EllipsisType
from typing import Any

from . import replies
from ._batches import BatchCalls
from ._encoding import Body, to_json
from ._exchange import new_key
from ._flows import Flow, operation
from ._history import HistoryCalls
from ._rounds import RoundCalls
from .replies import Arm, Label, SessionInfo


class ModelCalls(RoundCalls, BatchCalls):
    """The calls that need no log, which `regretless.Model` has too."""

    @operation
    def refresh(self) -> Flow[SessionInfo]:
        """The session now, with its counter and guarantee."""
        return self._refresh()

    @operation
    def configure(
        self,
        *,
        feedback: Mapping[str, Any] | None = None,
        history: Mapping[str, Any] | None = None,
        threshold: float | EllipsisType | None = ...,
        labels: list[Label] | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[SessionInfo]:
        """Changes how rounds wait, the history kept or the threshold, which `None` removes.
        `labels` are added to those that the session has."""
        changes = _given(feedback=feedback, history=history, labels=labels)
        if threshold is not ...:
            changes["threshold"] = threshold
        return self._patch("", changes, idempotency_key)

    @operation
    def change_arms(
        self,
        *,
        add: list[Arm] | None = None,
        retire: list[Arm] | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[SessionInfo]:
        """Adds or revives arms, and retires others."""
        return self._patch("/arms", _given(add=add, retire=retire), idempotency_key)

    @operation
    def model(self) -> Flow[replies.Model]:
        """What the session has learned: weights, members, or arms with their pulls and means."""
        return replies.Model((yield from self._get("/model")))

    @operation
    def columns(self) -> Flow[replies.Columns]:
        """Whether each top-level field of `x` has held numbers, categories or times."""
        return replies.Columns((yield from self._get("/columns")))

    @operation
    def curve(self) -> Flow[replies.Curve]:
        """The counter at up to 1,000 rounds spread over the session's life."""
        return replies.Curve((yield from self._get("/curve")))

    @operation
    def report(
        self, *, window: int | None = None, threshold: float | None = None
    ) -> Flow[replies.Report]:
        """Metrics beside a baseline, drift alarms, warnings and a bandit's winner.

        `recent` covers the last `window` rounds, as if served at `threshold` where that is given.
        """
        return replies.Report((yield from self._get("/report", window=window, threshold=threshold)))

    def _patch(self, route: str, changes: dict[str, Any], key: str | None) -> Flow[SessionInfo]:
        path, body = self._path + route, Body(to_json(changes).encode())
        reply = yield from self._endpoint.call("PATCH", path, body, key=key or new_key())
        self.info = SessionInfo(reply)
        return self.info


class BaseSession(ModelCalls, HistoryCalls):
    """What `Session` and `AsyncSession` share."""

    @operation
    def delete(self, *, idempotency_key: str | None = None) -> Flow[None]:
        """Deletes the session, with its model and history."""
        key = idempotency_key or new_key()
        yield from self._endpoint.call("DELETE", self._path, key=key, missing_ok=True)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
