"""The routes, one file for each part of the API. Here is what they all use."""

from typing import Annotated, cast

from fastapi import Depends, Path, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from regretless.server.api.incoming import JSON
from regretless.server.runtime.service import Service


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # an id may hold slashes and line breaks


register_url_convertor("any_text", _AnyText())


async def _service(request: Request) -> Service:
    return cast(Service, request.app.state.service)


Running = Annotated[Service, Depends(_service)]
Name = Annotated[str, Path(description="the session's name")]


def json_reply(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type=JSON)
