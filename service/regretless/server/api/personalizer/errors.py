"""Refusals in the shape that Personalizer's SDKs read."""

import re

import orjson
from fastapi import Response

from regretless.errors import Problem
from regretless.server.api import problems

PATH = re.compile(r"/v1/sessions/[^/]+/personalizer/")
_CODES = {
    401: "InvalidApiAccess",
    403: "OperationNotAllowed",
    404: "ResourceNotFound",
    413: "PayloadSizeExceeded",
    501: "OperationNotAllowed",
}
_BAD_REQUESTS = (400, 409, 415, 422)  # Personalizer answers all of these with 400


def respond(problem: Problem, invalid: str = "BadRequest") -> Response:
    """`invalid` is the code for a request that is wrong in itself. Ours is the inner one."""
    status, _, headers = problems.render(problem)
    if status in _BAD_REQUESTS:
        status, code = 400, invalid
    else:
        code = _CODES.get(status, "InternalServerError")
    message = problem.detail.encode(errors="backslashreplace").decode()
    error = {"code": code, "message": message, "innerError": {"code": problem.code}}
    headers |= {"content-type": "application/json", "x-ms-error-code": code}
    return Response(orjson.dumps({"error": error}), status, headers)
