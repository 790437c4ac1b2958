"""Every way in which the service refuses a call, named for the condition.

The families (`Malformed`, `Invalid`, ...) decide the HTTP status.
"""

import reprlib
from collections.abc import Iterable
from http import HTTPStatus
from itertools import islice
from typing import Any, ClassVar

import orjson

_SHOWN_CHARACTERS = 60
_SHOWN_ITEMS = 12


def show(value: object) -> str:
    """A user's value as they wrote it, short and safe to put in a message."""
    if isinstance(value, float):
        return repr(float(value))
    try:
        text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    except TypeError:
        text = reprlib.repr(value).encode("ascii", "backslashreplace").decode()
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


def show_all(values: Iterable[object]) -> str:
    first = list(islice(values, _SHOWN_ITEMS + 1))
    more = " and others" if len(first) > _SHOWN_ITEMS else ""
    return ", ".join(map(show, first[:_SHOWN_ITEMS])) + more


class Problem(Exception):
    """A refusal. Unless it is an `Unavailable`, nothing was changed.

    `detail` names the field and says what to do. `row` is the position in the batch at fault,
    which `Batch.locate` turns into words. `extra` becomes further members of the reply.
    """

    code: ClassVar[str]

    def __init__(self, detail: str, *, row: int | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.row = row
        self.extra = extra

    def __str__(self) -> str:
        return self.detail

    def document(self) -> dict[str, Any]:
        """As RFC 9457 has it."""
        status = next(STATUSES[family] for family in type(self).__mro__ if family in STATUSES)
        document: dict[str, Any] = {
            "type": "about:blank",
            "title": HTTPStatus(status).phrase,
            "status": status,
            "code": self.code,
            "detail": self.detail.encode(errors="backslashreplace").decode(),
            **self.extra,
        }
        if self.row is not None:
            document["row"] = int(self.row)
        return document


class Malformed(Problem):
    code = "malformed_body"


class Invalid(Problem):
    code = "invalid_input"


class InvalidConfig(Invalid):
    code = "invalid_config"


class InvalidFile(Invalid):
    code = "invalid_file"


class InvalidImport(Invalid):
    code = "invalid_import"


class UnknownField(Invalid):
    code = "unknown_field"


class UnknownLabel(Invalid):
    code = "unknown_label"


class UnknownArm(Invalid):
    code = "unknown_arm"


class WrongVerb(Invalid):
    code = "wrong_verb"


class ClassTooLarge(Invalid):
    code = "class_too_large"


class Unauthorized(Problem):
    code = "unauthorized"


class Forbidden(Problem):
    code = "forbidden"


class ForeignOrigin(Forbidden):
    code = "foreign_origin"


class CannotReplay(Invalid):
    code = "cannot_replay"


class CannotAudit(Invalid):
    code = "cannot_audit"


class CannotEvaluate(Invalid):
    code = "cannot_evaluate"


class CannotCompare(Invalid):
    code = "cannot_compare"


class NotFound(Problem):
    code = "not_found"


class UnknownSession(NotFound):
    code = "unknown_session"


class UnknownKey(NotFound):
    code = "unknown_key"


class UnknownRound(NotFound):
    code = "unknown_round"


class MethodNotAllowed(Problem):
    code = "method_not_allowed"


class Conflict(Problem):
    code = "conflict"


class SessionExists(Conflict):
    code = "session_exists"


class IdReused(Conflict):
    code = "id_reused"


class KeyReused(Conflict):
    code = "key_reused"


class Following(Conflict):
    code = "session_follows"


class NotFollowing(Conflict):
    code = "not_following"


class PreconditionFailed(Problem):
    code = "session_changed"


class Gone(Problem):
    code = "round_expired"


class RoundCancelled(Gone):
    code = "round_cancelled"


class HistoryTrimmed(Gone):
    code = "history_trimmed"


class OverLimit(Problem):
    code = "over_limit"


class UnsupportedMediaType(Problem):
    code = "unsupported_media_type"


class TooManyOpenRounds(Problem):
    code = "too_many_open_rounds"


class Internal(Problem):
    code = "internal_error"


class Unimplemented(Problem):
    code = "not_implemented"


class Unavailable(Problem):
    """The call may or may not have committed: retry with the same id or key."""

    code = "storage_unavailable"


class Overloaded(Unavailable):
    code = "overloaded"


class Replaced(Unavailable):
    """Another call swapped the session's model or challengers first. Nothing was changed."""


class Damaged(Unavailable):
    code = "session_damaged"


class NoEmbeddingModel(Unavailable):
    """Nothing was changed, and a retry cannot help until the operator acts."""

    code = "no_embedding_model"


STATUSES: dict[type[Problem], int] = {
    Malformed: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    MethodNotAllowed: 405,
    Conflict: 409,
    Gone: 410,
    PreconditionFailed: 412,
    OverLimit: 413,
    UnsupportedMediaType: 415,
    Invalid: 422,
    TooManyOpenRounds: 429,
    Internal: 500,
    Unimplemented: 501,
    NoEmbeddingModel: 501,
    Unavailable: 503,
}
