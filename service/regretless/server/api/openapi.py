"""The OpenAPI file. Bodies are read by `incoming`, so routes declare them through `takes`."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from regretless.server.api import problems, schemas
from regretless.server.api.access import OPEN_PATHS
from regretless.server.api.incoming import JSON

_REFERENCE = "#/components/schemas/{model}"
_BODIES: dict[str, type[BaseModel]] = {"Problem": schemas.Problem}
_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "if the service has keys: one from its settings, or from /v1/keys",
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "a repeat with the same key gets the first reply and counts once",
    "schema": {"type": "string", "minLength": 1},
}
IF_MATCH = {
    "name": "If-Match",
    "in": "header",
    "description": "an ETag of the session; if its model has been swapped since, the reply is 412",
    "schema": {"type": "string"},
}
_ETAG = {
    "description": "changes when the session's model is replaced, promoted or erased",
    "schema": {"type": "string"},
}


def takes(
    model: type[BaseModel] | None = None,
    *,
    files: Iterable[str] = (),
    parameters: Iterable[dict[str, Any]] = (),
    writes: bool = True,
) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    extra: dict[str, Any] = {"parameters": [*parameters, _KEY] if writes else [*parameters]}
    if model is not None:
        _BODIES[model.__name__] = model
        content = {JSON: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}
        content |= {kind: {"schema": {"type": "string", "format": "binary"}} for kind in files}
        extra["requestBody"] = {"required": True, "content": content}
    return extra


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    bodies = [(model, "validation") for model in _BODIES.values()]
    _, definitions = models_json_schema(bodies, ref_template=_REFERENCE)  # type: ignore[arg-type]
    components = spec["components"]["schemas"] | definitions["$defs"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components.pop(unused, None)
    spec["components"]["schemas"] = dict(sorted(components.items()))
    problem = {
        "description": "A problem; `code` names it and `detail` says what to do",
        "content": {problems.MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}},
    }
    spec["components"]["securitySchemes"] = {"key": _BEARER}
    spec["components"]["headers"] = {"ETag": _ETAG}
    spec["security"] = [{"key": []}, {}]
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            if path in OPEN_PATHS:
                operation["security"] = []
            operation["responses"].pop("422", None)
            if path.startswith("/v1/sessions") and operation["operationId"] != "list_sessions":
                for response in operation["responses"].values():
                    response["headers"] = {"ETag": {"$ref": "#/components/headers/ETag"}}
            operation["responses"] |= {"4XX": problem, "503": problem}
    return spec
