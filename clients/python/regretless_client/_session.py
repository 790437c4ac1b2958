"""The calls that read, change and replay one session."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, Literal

from . import replies
from ._encoding import JSON, Body, json_body
from ._exchange import Plan, Server, key_for, segment
from ._methods import opening, operation
from ._rounds import RoundCalls
from .replies import Arm, SessionInfo

Destination = str | os.PathLike[str] | IO[bytes]

_ROUND_FORMATS = {"csv": "text/csv", "ndjson": "application/x-ndjson"}


class SessionCalls(RoundCalls):
    name: str
    info: SessionInfo
    """The session as it was when it was opened, or at the latest `refresh` or change."""

    def __init__(self, server: Server, info: SessionInfo) -> None:
        self._server = server
        self._path = f"/v1/sessions/{segment(info.name)}"
        self.name = info.name
        self.info = info

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {self.info.algorithm} at {self._server}>"

    @operation
    def refresh(self) -> Plan[SessionInfo]:
        """The session now, with its counter and guarantee."""
        self.info = SessionInfo((yield from self._server.call("GET", self._path)))
        return self.info

    @operation
    def configure(
        self, *, feedback: Mapping[str, Any] | None = None, history: Mapping[str, Any] | None = None
    ) -> Plan[SessionInfo]:
        """Changes how long rounds wait, or how much history is kept."""
        return self._change(self._path, json_body(feedback=feedback, history=history))

    @operation
    def change_arms(
        self, *, add: list[Arm] | None = None, retire: list[Arm] | None = None
    ) -> Plan[SessionInfo]:
        """Adds or revives arms, and retires others."""
        return self._change(f"{self._path}/arms", json_body(add=add, retire=retire))

    @operation
    def delete(self) -> Plan[None]:
        """Deletes the session, with its model and history."""
        yield from self._server.call("DELETE", self._path, key=key_for(), gone_is_done=True)

    @operation
    def model(self) -> Plan[replies.Model]:
        """What the session has learned: weights, or arms with their pulls and means."""
        return replies.Model((yield from self._server.call("GET", f"{self._path}/model")))

    @operation
    def curve(self) -> Plan[replies.Curve]:
        """The counter at up to 1,000 rounds spread over the session's life."""
        return replies.Curve((yield from self._server.call("GET", f"{self._path}/curve")))

    @operation
    def report(
        self, *, window: int | None = None, threshold: float | None = None
    ) -> Plan[replies.Report]:
        """Metrics beside a baseline, drift alarms, warnings and a bandit's winner.

        `recent` covers the last `window` rounds, as if served at `threshold` where that is given.
        """
        query = {"window": window, "threshold": threshold}
        reply = yield from self._server.call("GET", f"{self._path}/report", query=query)
        return replies.Report(reply)

    @operation
    def export(self, to: Destination) -> Plan[None]:
        """Streams the session, as `import_session` takes it, to a path or a binary file."""
        return self._download("export", JSON, to)

    @operation
    def save_rounds(self, to: Destination, format: Literal["csv", "ndjson"] = "csv") -> Plan[None]:
        """Streams the kept history to a path or a binary file."""
        if format not in _ROUND_FORMATS:
            raise ValueError(f"format must be 'csv' or 'ndjson', not {format!r}")
        return self._download("rounds", _ROUND_FORMATS[format], to)

    @opening
    def fork(
        self,
        name: str,
        *,
        from_round: int | None = None,
        at_round: int | None = None,
        drop: Iterable[int] | None = None,
        drop_ids: Iterable[str] | None = None,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Plan[SessionInfo]:
        """A new session that replays this one: to a round, without some, or as another learner."""
        body = json_body(
            name=name,
            from_round=from_round,
            at_round=at_round,
            drop=drop,
            drop_ids=drop_ids,
            algorithm=algorithm,
            params=params,
        )
        return SessionInfo((yield from self._post("fork", body, key_for())))

    @operation
    def audit(self) -> Plan[replies.Audit]:
        """The best comparator in hindsight on the kept history, and the regret against it."""
        return replies.Audit((yield from self._post("audit", json_body(), None)))

    @operation
    def evaluate(
        self,
        policy: Mapping[str, Any],
        *,
        from_round: int | None = None,
        to_round: int | None = None,
    ) -> Plan[replies.Evaluation]:
        """What another policy, such as `{"type": "uniform"}`, would have earned on this log."""
        body = json_body(policy=policy, from_round=from_round, to_round=to_round)
        return replies.Evaluation((yield from self._post("evaluate", body, None)))

    def _rounds_page(self, limit: int | None, after: Any) -> Plan[tuple[list[replies.Round], Any]]:
        query = {"limit": limit, "after": after}
        page = yield from self._server.call("GET", f"{self._path}/rounds", query=query)
        return [replies.Round(round) for round in page["rounds"]], page.get("next")

    def _change(self, path: str, body: Body) -> Plan[SessionInfo]:
        self.info = SessionInfo((yield from self._server.call("PATCH", path, body, key=key_for())))
        return self.info

    def _download(self, route: str, accept: str, to: Destination) -> Plan[None]:
        """The destination gets the whole reply or nothing, however many attempts that takes."""
        path = f"{self._path}/{route}"
        if isinstance(to, str | os.PathLike):
            partial = Path(f"{os.fspath(to)}.{uuid.uuid4().hex[:8]}.partial")
            try:
                with partial.open("xb") as file:
                    yield from self._server.download(path, accept, file)
                partial.replace(to)
            finally:
                partial.unlink(missing_ok=True)
        else:
            with tempfile.TemporaryFile() as spool:
                yield from self._server.download(path, accept, spool)
                spool.seek(0)
                shutil.copyfileobj(spool, to)
