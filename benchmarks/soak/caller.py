"""A careful client: one key for each call, which it repeats until it is answered."""

import time
import uuid
from itertools import cycle

import httpx

from benchmarks.harness.bench import Failure

_PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 0.05


class Caller:
    """It goes round the servers. Only a broken connection or a 503 is a reason to repeat a call."""

    def __init__(self, *servers):
        self.answered = self.repeated = 0
        self._failure = None
        self._urls = cycle([server.url for server in servers])
        self._http = httpx.Client(timeout=_PATIENCE_SECONDS, trust_env=False, verify=False)

    def __call__(self, method, route, fields=None, key=None):
        key, give_up = key or uuid.uuid4().hex, time.monotonic() + _PATIENCE_SECONDS
        reply = self.once(method, route, fields, key)
        self.repeated += reply is None
        while reply is None:
            expect(time.monotonic() < give_up, f"{method} {route} still gives {self._failure}")
            time.sleep(_PAUSE_SECONDS)
            reply = self.once(method, route, fields, key)
        self.answered += 1
        return reply

    def once(self, method, route, fields, key):
        """The reply, or None if it is not known whether the call was made."""
        url = f"{next(self._urls)}/v1/sessions/{route}".rstrip("/")
        try:
            reply = self._http.request(method, url, json=fields, headers={"Idempotency-Key": key})
        except httpx.TransportError as error:
            self._failure = repr(error)
            return None
        if reply.status_code == 503 and reply.json()["code"] != "session_damaged":
            self._failure = reply.text
            return None
        expect(reply.is_success, f"{method} {route} {fields} gave {reply.text}")
        return reply.json()


def expect(holds, otherwise):
    if not holds:
        raise Failure(otherwise)
