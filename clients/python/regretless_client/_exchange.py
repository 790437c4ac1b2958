"""One exchange with the server: the request, its retries, and the reply or the error."""

import math
import os
import random
import time
import uuid
from collections.abc import Mapping
from typing import IO, Any

import httpx

from . import errors
from ._addresses import DEFAULT_URL, checked_url
from ._encoding import JSON, Body
from ._flows import Flow, Send, Sleep

RETRY_SECONDS = 30.0
FIRST_CONTACT_SECONDS = 3.0
JOB_SECONDS = 3600.0
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_CONNECT_SECONDS = 5.0

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TRANSIENT = (
    httpx.NetworkError,
    httpx.TimeoutException,
    httpx.RemoteProtocolError,
    httpx.ProxyError,
)

# Not the module's generator: retries must neither follow nor disturb the caller's `random.seed`.
_jitter = random.SystemRandom()


class MadeKey(str):
    """A key that the caller did not choose, and so will not send again."""


def new_key() -> str:
    """An Idempotency-Key, which makes a call that writes safe to retry."""
    return MadeKey(uuid.uuid4().hex)


class Endpoint:
    """Where the server is, how to be let in, and how long to keep trying."""

    def __init__(
        self,
        url: str | None,
        api_key: str | None,
        timeout: float | None,
        job_timeout: float | None,
        retry_for: float | None,
    ) -> None:
        self.url = checked_url(url or os.environ.get("REGRETLESS_URL") or DEFAULT_URL)
        self._headers = {"Accept-Encoding": "gzip", "User-Agent": "regretless-client"}
        if api_key := (api_key or os.environ.get("REGRETLESS_API_KEY", "")).strip():
            if not (api_key.isascii() and api_key.isprintable()):
                raise ValueError("the API key must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {api_key}"
        if job_timeout is None:
            job_timeout = max(timeout or math.inf, JOB_SECONDS)
        self._timeouts, self._job_timeouts = _timeouts(timeout), _timeouts(job_timeout)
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
        job: bool = False,
        missing_ok: bool = False,
        if_match: str | None = None,
    ) -> Flow[dict[str, Any]]:
        """A JSON reply.

        job: the call reads a whole history. It gets longer, and is not sent again if it times out,
            since the server is probably still working on it.
        missing_ok: a 404 after a lost reply counts as success.
        """
        request = self._request(method, path, body, query, key, JSON, job)
        if if_match is not None:
            request.headers["If-Match"] = _header("if_match", if_match)
        try:
            response = yield from self._exchange(Send(request), job, missing_ok)
            return self._document(response)
        except errors.RegretlessError as error:
            error.idempotency_key = key
            raise

    def etag(self, path: str) -> Flow[str]:
        request = self._request("GET", path, None, None, None, JSON, job=False)
        response = yield from self._exchange(Send(request), job=False, missing_ok=False)
        if "ETag" not in response.headers:
            raise self._unexpected(response)
        return response.headers["ETag"]

    def download(self, path: str, accept: str, sink: IO[bytes]) -> Flow[None]:
        request = self._request("GET", path, None, None, None, accept, job=False)
        response = yield from self._exchange(Send(request, sink), job=False, missing_ok=False)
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
        job: bool,
    ) -> httpx.Request:
        headers = {**self._headers, "Accept": accept}
        if key is not None:
            headers["Idempotency-Key"] = _header("idempotency_key", key)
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
            extensions={"timeout": self._job_timeouts if job else self._timeouts},
        )

    def _exchange(self, send: Send, job: bool, missing_ok: bool) -> Flow[httpx.Response]:
        failing_since: float | None = None
        maybe_applied = False
        pause = _FIRST_PAUSE
        failure: errors.RegretlessError
        while True:
            outcome: httpx.Response | httpx.RequestError = yield send
            if isinstance(outcome, httpx.RequestError):
                maybe_applied |= not isinstance(outcome, _NEVER_SENT)
                failure = self._no_reply(outcome, maybe_applied)
                is_transient, asked_wait = isinstance(outcome, _TRANSIENT), 0.0
                timed_out = isinstance(outcome, httpx.ReadTimeout)
            else:
                self._has_answered = True
                missing = missing_ok and maybe_applied and outcome.status_code == 404
                if outcome.is_success or missing:
                    return outcome
                failure = self._refusal(outcome)
                maybe_applied |= isinstance(failure, errors.Unavailable)
                is_transient, asked_wait = _is_transient(failure), _retry_after(outcome)
                timed_out = outcome.status_code == 504
            if job and timed_out:
                failure.add_note("The job may still finish, so it was not started again.")
                raise failure

            now = time.monotonic()
            failing_since = now if failing_since is None else failing_since
            left = self._retry_budget(maybe_applied) - (now - failing_since)
            if not is_transient or left <= asked_wait:
                raise failure
            yield Sleep(min(left, asked_wait + _jitter.uniform(pause / 2, pause)))
            pause = min(2 * pause, _LONGEST_PAUSE)
            if send.sink is not None:
                send.sink.seek(0)
                send.sink.truncate()

    def _retry_budget(self, connected: bool) -> float:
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


def _header(argument: str, text: str) -> str:
    if not (text.isascii() and text.isprintable() and text == text.strip()):
        raise errors.Unsendable(f"{argument} must be printable ASCII, not {text!r}")
    return text


def _timeouts(seconds: float | None) -> dict[str, float | None]:
    """As httpx takes them. `None`, 0 and infinity all mean no limit."""
    limit = None if seconds in (0, math.inf) else seconds
    return httpx.Timeout(limit, connect=min(limit or math.inf, _CONNECT_SECONDS)).as_dict()


def _is_transient(failure: errors.RegretlessError) -> bool:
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
