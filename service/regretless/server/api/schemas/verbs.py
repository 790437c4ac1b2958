"""The shapes of the verbs' requests and replies, made from the table of fields."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from regretless import fields
from regretless.fields import VERBS, Verb
from regretless.learners.base import Label
from regretless.server.api.schemas.shapes import Counted
from regretless.session.validation import Strict

_COUNT = Annotated[int, Field(ge=0)] | None, Field(None, description="if no field is given")
_WARNINGS = list[str] | None, Field(None, description="accepted, but probably a slip")


def request_of(verb: Verb, *, batch: bool = False) -> type[BaseModel]:
    takes, example = VERBS[verb].takes, VERBS[verb].example
    shapes = {name: _shape(field, batch) for name, field in takes.items()}
    if batch:
        shapes["count"] = _COUNT
        example = {name: [value, value] for name, value in example.items()}
        if "id" in example:  # or it would be taken for a retry of the single call's example
            example["id"] = ["visit-2", "visit-3"]
    config = Strict.model_config | ConfigDict(json_schema_extra={"examples": [example]})
    return create_model(verb.title() + "Batch" * batch, __config__=config, **shapes)


def reply_of(verb: Verb, *, batch: bool = False) -> type[BaseModel]:
    shapes = {name: _shape(field, batch) for name, field in VERBS[verb].gives.items()}
    shapes["warnings"] = _WARNINGS
    if verb == "predict":
        shapes["labels"] = list[Label] | None, None
    if batch:
        shapes["count"] = int, ...
    return create_model(VERBS[verb].reply + "Batch" * batch, __base__=Counted, **shapes)


def _shape(field: fields.Field, batch: bool) -> Any:
    if field.always and not batch:
        return field.type, Field(description=field.description)
    each: Any = field.type if field.always else field.type | None
    return (list[each] | None if batch else each), Field(None, description=field.description)
