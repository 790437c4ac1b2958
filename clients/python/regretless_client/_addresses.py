"""Where requests go: the server's URL, and a session's path on it."""

import ipaddress
from urllib.parse import quote

import httpx

from . import errors

DEFAULT_URL = "http://127.0.0.1:8000"


def checked_url(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.query or parsed.fragment:
        raise ValueError(f"{url!r} is not a server's address: write it like {DEFAULT_URL}")
    return url.rstrip("/")


def is_loopback(url: str) -> bool:
    """Whether the URL leads to this machine, as 0.0.0.0 does too."""
    host = httpx.URL(url).host.rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def session_path(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise errors.Unsendable(f"a name must be a string that is not empty, not {name!r}")
    # Servers and proxies undo any escaping of these, so the request would reach another route.
    if "/" in name or name in (".", ".."):
        detail = f"There is no session {name!r}: a name cannot contain a slash or be only dots."
        raise errors.NotFound(404, {"code": "unknown_session", "detail": detail})
    return f"/v1/sessions/{quote(name, safe='')}"


def checked_id(id: str | int) -> str | int:
    if not isinstance(id, str | int) or id == "":
        raise errors.Unsendable(f"an id must be an integer or a string that is not empty: {id!r}")
    return id
