"""Who may call: by key, or where there are no keys, by the Host and Origin of the request."""

import re
import secrets
from hashlib import blake2s
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from regretless.errors import ForeignOrigin, Problem, Unauthorized, UnknownSession, show
from regretless.server.api import problems
from regretless.server.api.grants import GRANT, KEYLESS, OPERATOR, READER, Grant
from regretless.server.api.personalizer import messages as personalizer
from regretless.server.settings import Settings
from regretless.server.store.keys import Keys

OPEN_PATHS = ("/healthz", "/readyz", "/", "/docs")
_STATIC = "/static/"
_NAME_WITH_SLASH = re.compile(rb"/v1/sessions/[^/]*%2[Ff]")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::[0-9]*)?")
_HOSTS_REMEMBERED = 64
_STORED_KEY = re.compile(b"rl_[0-9a-f]{64}")
_PERSONALIZER_KEY = b"ocp-apim-subscription-key"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def new_secret() -> str:
    """A key to store. Its fixed start lets a scanner find one that has leaked."""
    return f"rl_{secrets.token_hex(32)}"


def digest_of(key: bytes) -> bytes:
    """A stored key has 256 random bits, so a quick hash with no salt is as safe as a slow one.

    Keys are looked up by their hashes, so the time that it takes tells nothing of them either.
    """
    return blake2s(key).digest()


class AccessControl:
    """Refuses a request, or passes it on with its `Grant`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._origins = _Origins(settings)
        self._configured = {
            digest_of(key.encode()): OPERATOR if may_write else READER
            for key, may_write in settings.keys.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            path = scope["path"]
            try:
                if not self._configured:
                    self._origins.check(scope)
                    scope[GRANT] = KEYLESS
                elif path not in OPEN_PATHS and not path.startswith(_STATIC):
                    grant = scope[GRANT] = await self._grant(scope)
                    grant.check_route(scope["method"], path)
                if b"%" in (raw_path := scope.get("raw_path") or b""):
                    _check_session_name(raw_path)
            except Problem as problem:
                respond = (
                    personalizer.refusal if personalizer.PATH.match(path) else problems.respond
                )
                app = respond(problem)
        await app(scope, receive, send)

    async def _grant(self, scope: Scope) -> Grant:
        key = _key_sent(scope)
        if grant := self._configured.get(digest := digest_of(key)):
            return grant
        stored: Keys = scope["app"].state.service.store.keys
        found = stored.recall(digest)
        if found is None and _STORED_KEY.fullmatch(key):
            found = await stored.find(digest)
        if found is None:
            raise Unauthorized(
                "The key is not known, or has been revoked; send one of REGRETLESS_API_KEYS or "
                "REGRETLESS_READ_KEYS, or one from POST /v1/keys."
            )
        return Grant(found.sessions, found.access, found.id)


def _key_sent(scope: Scope) -> bytes:
    headers: dict[bytes, bytes] = dict(scope["headers"])
    if _PERSONALIZER_KEY in headers and personalizer.PATH.match(scope["path"]):
        return headers[_PERSONALIZER_KEY].strip()
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise Unauthorized("This service needs a key; send Authorization: Bearer KEY.")
    return key.strip()


def _check_session_name(raw_path: bytes) -> None:
    """Routes are matched after decoding, when the name `a%2Fexport` would be a route of `a`."""
    if _NAME_WITH_SLASH.match(raw_path):
        raise UnknownSession("No session's name holds a slash; GET /v1/sessions lists them.")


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
