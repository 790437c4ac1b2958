"""Errors as RFC 9457 problem documents."""

import asyncio
import gc
from http import HTTPStatus
from typing import NamedTuple

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from regretless import errors
from regretless.errors import Problem, show

MEDIA_TYPE = "application/problem+json"
_UNWINDING_SECONDS = 0.25  # well before the retry that the reply asks for


class Rendered(NamedTuple):
    status: int
    body: bytes
    headers: dict[str, str]


def without_frames(problem: Problem) -> Problem:
    """Its frames hold the request's body in a cycle, which would last until the next collection."""
    problem.__traceback__ = problem.__context__ = problem.__cause__ = None
    return problem


def render(problem: Problem) -> Rendered:
    without_frames(problem)
    document = problem.document()
    status = document["status"]
    headers = {"content-type": MEDIA_TYPE}
    if status in (429, 503):
        headers["retry-after"] = "1"
    elif status == 401:
        headers["www-authenticate"] = "Bearer"
    return Rendered(status, orjson.dumps(document), headers)


def respond(problem: Problem) -> Response:
    status, body, headers = render(problem)
    return Response(body, status, headers)


def internal(error: Exception) -> Problem:
    if isinstance(error, MemoryError):
        # Once the call has unwound, its frames hold what it took in cycles, which a server that is
        # refusing its work would never collect by itself.
        asyncio.get_running_loop().call_later(_UNWINDING_SECONDS, gc.collect)
        return errors.Overloaded(
            "The server is out of memory. Retry shortly with the same id or Idempotency-Key, or "
            "lower REGRETLESS_MEMORY_BYTES to suit its machine."
        )
    return errors.Internal(
        "The service failed in a way that it did not foresee; its log has the cause. "
        "Retrying with the same id or Idempotency-Key is safe."
    )


def install(app: FastAPI) -> None:
    @app.exception_handler(Problem)
    async def refused(_: Request, problem: Problem) -> Response:
        return respond(problem)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        place, name = fault["loc"][0], fault["loc"][-1]
        return respond(errors.Invalid(f"The {place} parameter {name}: {fault['msg']}."))

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        path = show(request.scope["path"])
        if error.status_code != HTTPStatus.METHOD_NOT_ALLOWED:
            return respond(errors.NotFound(f"There is no route {path}; /docs lists them."))
        allowed = ", ".join(_allowed_methods(request))
        response = respond(errors.MethodNotAllowed(f"{path} takes {allowed}."))
        response.headers["allow"] = allowed
        return response

    @app.exception_handler(Exception)
    async def unforeseen(_: Request, error: Exception) -> Response:
        return respond(internal(error))


def _allowed_methods(request: Request) -> list[str]:
    """Starlette names only those of the first route that has this path."""
    return [
        method
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        if any(
            route.matches({**request.scope, "method": method})[0] is Match.FULL
            for route in request.app.router.routes
        )
    ]
