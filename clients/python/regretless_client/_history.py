"""The calls that read a session's past rounds, or replay them into another model."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

from . import replies
from ._addresses import checked_id
from ._encoding import JSON, Body, Time, in_utc, json_body
from ._exchange import Endpoint, new_key
from ._flows import Flow, Paginator, operation, paginated, returns_session
from ._resource import SessionResource
from .replies import Id, Label, Round, SessionInfo

Destination = str | os.PathLike[str] | IO[bytes]

_ROUND_FORMATS = {"csv": "text/csv", "ndjson": "application/x-ndjson"}


class HistoryCalls(SessionResource):
    _endpoint: Endpoint

    @paginated
    def rounds(self, *, after: int | None = None, page_size: int = 1000) -> Paginator[Round]:
        """The kept history in learning order, after round `after`, fetched a page at a time."""
        return Paginator(lambda cursor: self._rounds(limit=page_size, after=cursor), after)

    @paginated
    def open_rounds(self, *, page_size: int = 1000) -> Paginator[Round]:
        """The rounds that wait for feedback, oldest first, fetched a page at a time."""
        return Paginator(lambda cursor: self._rounds(status="open", limit=page_size, after=cursor))

    @paginated
    def search_rounds(
        self,
        search: str | None = None,
        *,
        since: Time | None = None,
        until: Time | None = None,
        status: Literal["learned", "open"] = "learned",
        page_size: int = 1000,
    ) -> Paginator[Round]:
        """The rounds whose id holds `search`, from between two times, the newest first."""
        ends = {"since": in_utc(since), "until": in_utc(until)}
        query = {name: str(time) for name, time in ends.items() if time is not None}
        query |= {"search": search or "", "status": status, "order": "newest"}
        return Paginator(lambda cursor: self._rounds(**query, limit=page_size, after=cursor))

    @operation
    def find_round(self, id: Id) -> Flow[Round | None]:
        """The latest round with this id, open or ended; `None` if none is kept."""
        found, _ = yield from self._rounds(id=checked_id(id))
        return found[-1] if found else None

    @operation
    def save_rounds(self, to: Destination, format: Literal["csv", "ndjson"] = "csv") -> Flow[None]:
        """Streams the kept history to a path or a binary file."""
        if format not in _ROUND_FORMATS:
            raise ValueError(f"format must be 'csv' or 'ndjson', not {format!r}")
        return self._download("/rounds", _ROUND_FORMATS[format], to)

    @operation
    def export(self, to: Destination) -> Flow[None]:
        """Streams the session, as `import_session` takes it, to a path or a binary file."""
        return self._download("/export", JSON, to)

    @operation
    def audit(self) -> Flow[replies.Audit]:
        """The best comparator in hindsight on the kept history, and the regret against it."""
        return replies.Audit((yield from self._post("/audit", json_body(), None, job=True)))

    @operation
    def evaluate(
        self,
        policy: Mapping[str, Any],
        *,
        from_round: int | None = None,
        to_round: int | None = None,
    ) -> Flow[replies.Evaluation]:
        """What another policy, such as `{"type": "uniform"}`, would have earned on this log."""
        body = json_body(policy=policy, from_round=from_round, to_round=to_round)
        return replies.Evaluation((yield from self._post("/evaluate", body, None, job=True)))

    @operation
    def etag(self) -> Flow[str]:
        """Fetches the tag of the present model, for `if_match` in `fork`, `promote` and `erase`.

        Take it before reading the rounds to edit. If the model has been replaced, promoted or
        erased by the time of the edit, that raises `PreconditionFailed` and changes nothing.
        """
        return self._endpoint.etag(self._path)

    @returns_session
    def fork(
        self,
        name: str | None = None,
        *,
        from_round: int | None = None,
        at_round: int | None = None,
        drop: Iterable[int] | None = None,
        drop_ids: Iterable[Id] | None = None,
        drop_between: tuple[Time, Time] | None = None,
        relabel: Mapping[Any, Any] | None = None,
        relabel_rounds: Mapping[int, Any] | None = None,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        labels: Iterable[Label] | None = None,
        features: Mapping[str, Any] | None = None,
        replace: bool = False,
        keep_as: str | None = None,
        follow: bool = False,
        if_match: str | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[SessionInfo]:
        """A session that replays this one: to a round, with corrections, or as another learner.

        With `replace` it takes this session's name; the old one is deleted, or renamed `keep_as`.
        With `follow` it is a challenger, which goes on to receive this session's rounds.
        """
        body = json_body(
            name=name,
            from_round=from_round,
            at_round=at_round,
            drop=drop,
            drop_ids=drop_ids,
            drop_between=in_utc(drop_between),
            relabel=_by_text(relabel),
            relabel_rounds=_by_text(relabel_rounds),
            algorithm=algorithm,
            params=params,
            labels=labels,
            features=features,
            replace=replace or None,
            keep_as=keep_as,
            follow=follow or None,
        )
        info = SessionInfo((yield from self._edit("/fork", body, idempotency_key, if_match)))
        if replace:
            self.info = info
        return info

    @operation
    def compare(self, other: SessionResource | str) -> Flow[replies.Comparison]:
        """Tests this session against its challenger or its source, on the rounds both have seen."""
        return replies.Comparison((yield from self._get("/compare", **{"with": _name_of(other)})))

    @operation
    def promote(
        self,
        challenger: SessionResource | str,
        *,
        if_match: str | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[SessionInfo]:
        """Swaps models with a challenger. This name goes on serving; the old model follows it."""
        body = json_body(session=_name_of(challenger))
        reply = yield from self._edit("/promote", body, idempotency_key, if_match)
        self.info = SessionInfo(reply)
        return self.info

    @operation
    def erase(
        self,
        where: Mapping[str, Any],
        *,
        if_match: str | None = None,
        idempotency_key: str | None = None,
    ) -> Flow[replies.Erasure]:
        """Removes the rounds whose `x` holds these values, and what was learned from them."""
        body = json_body(where=where)
        return replies.Erasure((yield from self._edit("/erase", body, idempotency_key, if_match)))

    def _edit(
        self, route: str, body: Body, key: str | None, if_match: str | None
    ) -> Flow[dict[str, Any]]:
        path, key = self._path + route, key or new_key()
        return self._endpoint.call("POST", path, body, key=key, job=True, if_match=if_match)

    def _rounds(self, **query: Any) -> Flow[tuple[list[Round], Any]]:
        page = yield from self._get("/rounds", **query)
        return [*map(Round, page["rounds"])], page.get("next")

    def _download(self, route: str, accept: str, to: Destination) -> Flow[None]:
        with whole_or_nothing(to) as file:
            yield from self._endpoint.download(self._path + route, accept, file)


@contextmanager
def whole_or_nothing(to: Destination) -> Iterator[IO[bytes]]:
    """A file to write, and rewrite, whose content reaches the destination only if all goes well."""
    if isinstance(to, str | os.PathLike):
        partial = Path(f"{os.fspath(to)}.{uuid.uuid4().hex[:8]}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(to)
        finally:
            partial.unlink(missing_ok=True)
    else:
        with tempfile.TemporaryFile() as spool:
            yield spool
            spool.seek(0)
            shutil.copyfileobj(spool, to)


def _name_of(session: SessionResource | str) -> str:
    return session if isinstance(session, str) else session.name


def _by_text(corrections: Mapping[Any, Any] | None) -> dict[str, Any] | None:
    """JSON's encoder refuses numpy's integers as keys, and takes a Series for a list."""
    return None if corrections is None else {str(key): y for key, y in corrections.items()}
