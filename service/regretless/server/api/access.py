"""Who may call: by key, or where there are no keys, by the Host and Origin of the request."""

import re
from collections.abc import Awaitable
from hashlib import blake2s
from hmac import compare_digest
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from regretless.errors import Forbidden, ForeignOrigin, Problem, Unauthorized, UnknownSession, show
from regretless.server.api import problems
from regretless.server.api.personalizer import messages as personalizer
from regretless.server.settings import Settings

READ_ONLY = "regretless.read_only"  # set in the scope of a request that came with a read key
OPEN_PATHS = ("/healthz", "/readyz", "/", "/docs")
_STATIC = "/static/"
# These change nothing, except a predict with an id, which `VerbRequest` refuses.
_READING_POST = re.compile(r"/v1/sessions/[^/]+/(predict|predict/batch|audit|evaluate)")
_NAME_WITH_SLASH = re.compile(rb"/v1/sessions/[^/]*%2[Ff]")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::[0-9]*)?")
_HOSTS_REMEMBERED = 64
_PERSONALIZER_KEY = b"ocp-apim-subscription-key"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class AccessControl:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        keys = settings.keys
        self._check = _Keys(keys).check if keys else _Origins(settings).check

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http":
            try:
                self._check(scope)
                if b"%" in (path := scope.get("raw_path") or b""):
                    _check_session_name(path)
            except Problem as problem:
                adapted = personalizer.PATH.match(scope["path"])
                respond = personalizer.refusal if adapted else problems.respond
                return respond(problem)(scope, receive, send)
        return self._app(scope, receive, send)


def _check_session_name(raw_path: bytes) -> None:
    """Routes are matched after decoding, when the name `a%2Fexport` would be a route of `a`."""
    if _NAME_WITH_SLASH.match(raw_path):
        raise UnknownSession("No session's name holds a slash; GET /v1/sessions lists them.")


class _Keys:
    def __init__(self, keys: dict[str, bool]) -> None:
        # Digests are of one length, so comparing them does not reveal even a key's length.
        self._keys = [(blake2s(key.encode()).digest(), full) for key, full in keys.items()]

    def check(self, scope: Scope) -> None:
        path = scope["path"]
        if path in OPEN_PATHS or path.startswith(_STATIC):
            return
        headers = dict(scope["headers"])
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if _PERSONALIZER_KEY in headers and personalizer.PATH.match(path):
            key = headers[_PERSONALIZER_KEY]
        elif scheme.lower() != b"bearer":
            raise Unauthorized("This service needs a key; send Authorization: Bearer KEY.")
        given, may_write = blake2s(key.strip()).digest(), None
        for digest, full in self._keys:
            if compare_digest(given, digest):
                may_write = full
        if may_write is None:
            raise Unauthorized(
                "The key is not known; send one of REGRETLESS_API_KEYS or REGRETLESS_READ_KEYS."
            )
        if not may_write:
            scope[READ_ONLY] = True
            method = scope["method"]
            if method not in ("GET", "HEAD") and not (
                method == "POST" and _READING_POST.fullmatch(path)
            ):
                raise Forbidden(
                    f"This key may only read, and {method} {show(path)} writes; "
                    "send one of REGRETLESS_API_KEYS."
                )


class _Origins:
    """A web page can aim a browser at loopback, outright or by pointing its own name there."""

    def __init__(self, settings: Settings) -> None:
        self._allowed = settings.hosts
        self._any_host = settings.no_auth and not self._allowed
        self._accepted: set[bytes] = set()

    def check(self, scope: Scope) -> None:
        host, origin = b"", None
        for name, value in scope["headers"]:
            if name == b"host":
                host = value
            elif name == b"origin":
                origin = value
        if host not in self._accepted and not self._any_host:
            self._check_host(host)
        if origin is not None and origin.lower().partition(b"://")[2] != (host.lower() or None):
            raise ForeignOrigin(
                f"Pages from the Origin {show(origin.decode('latin-1'))} may not call a service "
                "that has no keys. Call it from your server, or set REGRETLESS_API_KEYS."
            )

    def _check_host(self, host: bytes) -> None:
        text = host.decode("latin-1").lower()
        name = (parts[1] or parts[2]) if (parts := _HOST.fullmatch(text)) else text
        # A browser always sends a Host; some health checkers send none.
        if host and not is_loopback(name) and name not in self._allowed:
            raise ForeignOrigin(
                f"The Host {show(text)} is not one that this service answers to without keys. "
                "Use localhost, add the name to REGRETLESS_ALLOWED_HOSTS, or set "
                "REGRETLESS_API_KEYS."
            )
        if len(self._accepted) < _HOSTS_REMEMBERED:
            self._accepted.add(host)
