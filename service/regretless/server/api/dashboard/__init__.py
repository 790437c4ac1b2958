"""The dashboard at `/` and the API reference at `/docs`. Neither loads anything from elsewhere."""

from fastapi import APIRouter, FastAPI, Request

from regretless.server.api.dashboard import pages, tables
from regretless.server.api.middleware.access import READ_ONLY

# What only the pages ask. These need a key as any route does, but are no part of the API.
_router = APIRouter(prefix="/dashboard", include_in_schema=False)
_router.include_router(tables.router)


@_router.get("/access")
async def access(request: Request) -> dict[str, bool]:
    """What the caller's key allows, so that a page can say so before a form is filled in."""
    return {"read_only": READ_ONLY in request.scope}


def mount(app: FastAPI) -> None:
    app.include_router(_router)
    app.router.routes += pages.routes()
