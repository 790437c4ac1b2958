"""What a call can raise. Catch a class for the kind of fault; read `code` for the exact one."""

from collections.abc import Mapping
from typing import Any


class RegretlessError(Exception):
    """The base of every error of this package."""

    idempotency_key: str | None = None
    """The key that the call carried. Pass it again to repeat the call without counting twice."""

    learned: int | None = None
    """From `learn`: how many examples the server had acknowledged before this error."""


class Unsendable(RegretlessError, ValueError):
    """A value that cannot be sent, such as NaN. The request was not made."""


class ConnectionFailed(RegretlessError, ConnectionError):
    """No reply came, even after retrying. The message says if the call may have been applied."""


class UnexpectedReply(RegretlessError):
    """Something answered, but not as Regretless does."""


class APIError(RegretlessError):
    """The server refused the call. With a 4xx `status`, nothing was changed."""

    def __init__(self, status: int, problem: Mapping[str, Any]) -> None:
        super().__init__(status, problem)
        self.status = status
        self.problem = problem
        self.code: str | None = problem.get("code")
        self.detail: str = problem.get("detail", "")
        self.row: int | None = problem.get("row")
        self.line: int | None = problem.get("line")
        self.cause: str | None = problem.get("cause")
        self.limit: Any = problem.get("limit")

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})" if self.code else self.detail


class InvalidInput(APIError):
    """400 or 422: a field, value or file that the session cannot take."""


class Unauthorized(APIError):
    """401: no key, or an unknown one."""


class Forbidden(APIError):
    """403: the key may not do this."""


class NotFound(APIError):
    """404: no such session or round."""


class Conflict(APIError):
    """409: the name, id or key was already used for something else."""


class Gone(APIError):
    """410: the round expired or was cancelled."""


class PreconditionFailed(APIError):
    """412: the model was replaced, promoted or erased after the `if_match` tag was read."""


class OverLimit(APIError):
    """413: over one of the server's limits."""


class UnsupportedMediaType(APIError):
    """415: a content type that the route does not read."""


class TooManyRequests(APIError):
    """429: too many rounds are open."""


class Unavailable(APIError):
    """502, 503 or 504, even after retrying. The call may have been applied."""


BY_STATUS: Mapping[int, type[APIError]] = {
    400: InvalidInput,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    412: PreconditionFailed,
    413: OverLimit,
    415: UnsupportedMediaType,
    422: InvalidInput,
    429: TooManyRequests,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}


def not_finite(path: str, value: float) -> Unsendable:
    return Unsendable(
        f"{path} is {value}, and only finite numbers can be sent. "
        "For a named feature that is missing, use None or leave it out."
    )
