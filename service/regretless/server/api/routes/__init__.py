"""The routes, one file for each part of the API. Here is what they all use."""

from typing import Annotated, cast

from fastapi import Depends, Path, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from regretless.server.api.grants import GRANT, Grant
from regretless.server.api.incoming import JSON
from regretless.server.runtime.lifecycle import new_name
from regretless.server.runtime.service import Service
from regretless.session.receipts import Key


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # an id may hold slashes and line breaks


register_url_convertor("any_text", _AnyText())


async def _service(request: Request) -> Service:
    return cast(Service, request.app.state.service)


async def _grant(request: Request) -> Grant:
    return cast(Grant, request.scope[GRANT])


Granted = Annotated[Grant, Depends(_grant)]
Running = Annotated[Service, Depends(_service)]
Name = Annotated[str, Path(description="the session's name")]


def json_reply(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type=JSON)


def name_for(grant: Grant, asked: str | None, key: Key | None) -> str:
    """The name of a new session: the one asked for, or a generated one among the key's own."""
    grant.check(asked)
    return grant.prefix() + new_name(key) if asked is None else asked
