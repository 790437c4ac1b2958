"""One call to the server, retries included, as a plan that does no I/O itself.

A plan is a generator. It yields the steps that it needs done; a shell does them, blocking or
awaiting, and sends back the response or throws in the transport's error.
"""

import os
import random
import time
import uuid
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import IO, Any, TypeVar
from urllib.parse import quote

import httpx

from . import errors
from ._encoding import Body

DEFAULT_URL = "http://127.0.0.1:8000"
RETRY_SECONDS = 30.0
FIRST_CONTACT_SECONDS = 3.0
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_CONNECT_SECONDS = 5.0

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PASSING = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError, httpx.ProxyError)

# Not the module's generator: retries must neither follow nor disturb the caller's `random.seed`.
_jitter = random.SystemRandom()


@dataclass(frozen=True)
class Send:
    request: httpx.Request
    sink: IO[bytes] | None = None
    """Where a successful reply's body is streamed, in place of being held in memory."""


@dataclass(frozen=True)
class Pause:
    seconds: float


T = TypeVar("T")
Plan = Generator[Send | Pause, Any, T]


def segment(text: str) -> str:
    """A name or id as one segment of a path. Dots are escaped so that `..` is not resolved."""
    if not isinstance(text, str) or not text:
        raise errors.Unsendable(f"a name or id must be a string that is not empty, not {text!r}")
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)


def key_for(given: str | None = None, *, id: str | None = None) -> str | None:
    """The Idempotency-Key of a call that writes. A round's id already makes it safe to repeat."""
    return given or (uuid.uuid4().hex if id is None else None)


class Server:
    """Where the server is, how to be let in, and how long to keep trying."""

    def __init__(
        self, url: str | None, api_key: str | None, timeout: float | None, retry_for: float | None
    ) -> None:
        self.url = _checked_url(url or os.environ.get("REGRETLESS_URL") or DEFAULT_URL)
        self._headers = {"Accept-Encoding": "gzip", "User-Agent": "regretless-client"}
        if api_key := (api_key or os.environ.get("REGRETLESS_API_KEY", "")).strip():
            if not (api_key.isascii() and api_key.isprintable()):
                raise ValueError("the API key must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {api_key}"
        connect = min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)
        self._timeout = httpx.Timeout(timeout, connect=connect).as_dict()
        self._retry_for = retry_for
        self._has_answered = False

    def __str__(self) -> str:
        return str(httpx.URL(self.url).copy_with(userinfo=b""))

    def call(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        key: str | None = None,
        gone_is_done: bool = False,
    ) -> Plan[dict[str, Any]]:
        """A JSON reply. With `gone_is_done`, a 404 after a lost reply counts as success."""
        request = self._request(method, path, body, query, key, "application/json")
        try:
            response = yield from self._exchange(Send(request), gone_is_done)
            return self._document(response)
        except errors.RegretlessError as error:
            error.idempotency_key = key
            raise

    def download(self, path: str, accept: str, sink: IO[bytes]) -> Plan[None]:
        request = self._request("GET", path, None, None, None, accept)
        response = yield from self._exchange(Send(request, sink), gone_is_done=False)
        if not response.headers.get("Content-Type", "").startswith(accept):
            raise self._unexpected(response)

    def _request(
        self,
        method: str,
        path: str,
        body: Body | None,
        query: Mapping[str, Any] | None,
        key: str | None,
        accept: str,
    ) -> httpx.Request:
        headers = {**self._headers, "Accept": accept}
        if key is not None:
            headers["Idempotency-Key"] = key
        if body is not None:
            headers["Content-Type"] = body.content_type
            if body.content_encoding:
                headers["Content-Encoding"] = body.content_encoding
        params = {name: value for name, value in (query or {}).items() if value is not None}
        return httpx.Request(
            method,
            self.url + path,
            params=params or None,
            headers=headers,
            content=body.content if body else None,
            extensions={"timeout": self._timeout},
        )

    def _exchange(self, send: Send, gone_is_done: bool) -> Plan[httpx.Response]:
        failing_since: float | None = None
        maybe_applied = False
        pause = _FIRST_PAUSE
        failure: errors.RegretlessError
        while True:
            asked_wait = 0.0
            try:
                response: httpx.Response = yield send
            except httpx.RequestError as error:
                maybe_applied |= not isinstance(error, _NEVER_SENT)
                failure = self._no_reply(error, maybe_applied)
                if not isinstance(error, _PASSING):
                    raise failure from error
            else:
                self._has_answered = True
                gone = gone_is_done and maybe_applied and response.status_code == 404
                if response.is_success or gone:
                    return response
                failure = self._refusal(response)
                if not _may_pass(failure):
                    raise failure
                maybe_applied |= isinstance(failure, errors.Unavailable)
                asked_wait = _retry_after(response)

            now = time.monotonic()
            failing_since = now if failing_since is None else failing_since
            left = self._patience(maybe_applied) - (now - failing_since)
            if left <= asked_wait:
                raise failure
            yield Pause(min(left, asked_wait + _jitter.uniform(pause / 2, pause)))
            pause = min(2 * pause, _LONGEST_PAUSE)
            if send.sink is not None:
                send.sink.seek(0)
                send.sink.truncate()

    def _patience(self, connected: bool) -> float:
        """A server that was once there is probably restarting; one that never was, mistyped."""
        if self._retry_for is not None:
            return self._retry_for
        return RETRY_SECONDS if self._has_answered or connected else FIRST_CONTACT_SECONDS

    def _no_reply(self, cause: Exception, maybe_applied: bool) -> errors.ConnectionFailed:
        advice = (
            "The call may have been applied"
            if maybe_applied
            else "Nothing was sent: check the URL, and that `regretless serve` is running there"
        )
        reason = str(cause).rstrip(".") or type(cause).__name__
        failure = errors.ConnectionFailed(f"no reply from {self}: {reason}. {advice}.")
        failure.__cause__ = cause
        return failure

    def _refusal(self, response: httpx.Response) -> errors.RegretlessError:
        status = response.status_code
        problem = _json_object(response)
        if problem is None or "code" not in problem:
            if status in (400, 404, 405) or response.is_redirect:
                return self._unexpected(response)
            problem = {"detail": f"{self} answered {status} {response.reason_phrase}"}
        return errors.BY_STATUS.get(status, errors.APIError)(status, problem)

    def _document(self, response: httpx.Response) -> dict[str, Any]:
        document = _json_object(response)
        if document is None:
            raise self._unexpected(response)
        return document

    def _unexpected(self, response: httpx.Response) -> errors.UnexpectedReply:
        what = response.headers.get("Location") or response.headers.get("Content-Type", "no body")
        return errors.UnexpectedReply(
            f"{self} answered {response.status_code} {response.reason_phrase} ({what}), which is "
            "not a reply of Regretless: check the URL."
        )


def _checked_url(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.query or parsed.fragment:
        raise ValueError(f"{url!r} is not a server's address: write it like {DEFAULT_URL}")
    return url.rstrip("/")


def _may_pass(failure: errors.RegretlessError) -> bool:
    busy = (errors.TooManyRequests, errors.Unavailable)
    return isinstance(failure, busy) and failure.code != "session_damaged"


def _retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0.0


def _json_object(response: httpx.Response) -> dict[str, Any] | None:
    try:
        document = response.json()
    except ValueError:
        return None
    return document if isinstance(document, dict) else None
