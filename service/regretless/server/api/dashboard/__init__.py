"""The dashboard at `/` and the API reference at `/docs`. Neither loads anything from elsewhere."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from regretless.server.api.dashboard import tables
from regretless.server.api.routes import Granted

# What only the pages ask. These need a key as any route does, but are no part of the API.
_router = APIRouter(prefix="/dashboard", include_in_schema=False)
_STATIC = Path(__file__).parent / "static"
# A wheel has the JavaScript client among the static files; a checkout keeps it in its package.
_CHECKED_OUT_CLIENT = Path(__file__).parents[5] / "clients" / "javascript"
_CHART_JS, _SWAGGER_UI = ("chartkick", "django/static/chartkick"), ("fastapi_offline", "static")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Revalidating costs a 304, and an upgrade can then never mix old scripts with new.
    "Cache-Control": "no-cache",
}


_router.include_router(tables.router)


@_router.get("/access")
async def access(grant: Granted) -> dict[str, str]:
    """What the caller's key allows, so that a page can say so before a form is filled in."""
    return {"sessions": grant.sessions, "access": grant.access}


def mount(app: FastAPI) -> None:
    app.include_router(_router)
    app.router.routes += _pages()


def _pages() -> list[Route]:
    """The pages and their files. They hold no data, so they need no key."""
    # Windows's registry may call scripts plain text, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    files = StaticFiles(directory=_STATIC, packages=[_CHART_JS, _SWAGGER_UI])
    client = files
    if not (_STATIC / "regretless.js").exists():
        client = StaticFiles(directory=_CHECKED_OUT_CLIENT, check_dir=False)
    return [
        _route("/", files, "index.html"),
        _route("/docs", files, "docs.html"),
        _route("/static/regretless.js", client, "regretless.js"),
        _route("/static/{name:path}", files),
    ]


def _route(path: str, files: StaticFiles, name: str | None = None) -> Route:
    async def serve(request: Request) -> Response:
        response = await files.get_response(name or request.path_params["name"], request.scope)
        response.headers.update(_HEADERS)
        return response

    compressed = Middleware(GZipMiddleware, compresslevel=3)
    return Route(path, serve, include_in_schema=False, middleware=[compressed])
