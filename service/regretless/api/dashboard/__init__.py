"""The dashboard at `/` and the API reference at `/docs`. Neither loads anything from elsewhere."""

from fastapi import FastAPI, Request, Response

from regretless.api.dashboard.assets import Asset, find_asset
from regretless.errors import NotFound, show

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Revalidating costs a 304, and an upgrade can then never mix old scripts with new.
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}


def mount(app: FastAPI) -> None:
    """Serve `/`, `/docs` and `/static/`. They hold no data, so they need no key."""
    # Plain functions run in a thread, where an asset's first use may read and compress it.
    app.add_route("/", lambda request: _serve(request, "index.html"), include_in_schema=False)
    app.add_route("/docs", lambda request: _serve(request, "docs.html"), include_in_schema=False)
    app.add_route("/static/{name}", _serve_static, include_in_schema=False)


def _serve_static(request: Request) -> Response:
    return _serve(request, request.path_params["name"])


def _serve(request: Request, name: str) -> Response:
    asset = find_asset(name)
    if asset is None:
        raise NotFound(f"There is no static file {show(name)}.")
    return _respond(request, asset)


def _respond(request: Request, asset: Asset) -> Response:
    headers = _HEADERS | {"ETag": asset.etag}
    if asset.etag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        headers["Content-Encoding"] = "gzip"
        return Response(asset.gzipped, headers=headers, media_type=asset.media_type)
    return Response(asset.content, headers=headers, media_type=asset.media_type)
