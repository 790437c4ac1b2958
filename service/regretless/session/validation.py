"""Checking a request's JSON against a model, with the fault put in plain words."""

from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from regretless.errors import InvalidConfig, UnknownField, show, show_all

_FAULTS_READ = 1_000  # wording each takes a kilobyte
_Model = TypeVar("_Model", bound=BaseModel)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def validate(model: type[_Model], fields: Any, prefix: str = "") -> _Model:
    """Validate with pydantic, and word the first fault without echoing the whole input."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        if error.error_count() > _FAULTS_READ:
            raise InvalidConfig(
                f"{prefix or 'The body'} has {error.error_count():,} faults; check it against "
                "the schema at /docs or /v1/algorithms."
            ) from None
        # The deepest fault is in the member of a union that the input came closest to.
        fault = max(error.errors(include_url=False), key=lambda fault: len(fault["loc"]))
    path = _path(fields, fault["loc"], prefix, keep_last=fault["type"] == "missing")
    if fault["type"] == "extra_forbidden":
        known = _known_fields(model, fault["loc"][:-1])
        listed = f"the known ones are {show_all(known)}" if known else "remove it"
        raise UnknownField(f"Unknown field {show(path)}; {listed}.")
    if fault["type"] == "missing":
        raise InvalidConfig(f"{path} is missing; send it.")
    reason = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "greater_than_equal" and 0 < (least := fault["ctx"]["ge"]) < 1e-20:
        # That bound stands for "positive", and pydantic would write out its thirty zeros.
        wanted = "0" if fault["input"] <= 0 else f"or equal to {least:g}"
        reason = f"Input should be greater than {wanted}"
    got = "" if fault["type"] == "value_error" else f" (got {show(fault['input'])})"
    raise InvalidConfig(f"{path or 'The body'}: {reason}{got}.")


def _path(value: Any, location: tuple[int | str, ...], path: str, keep_last: bool) -> str:
    """The steps of pydantic's location that are in the input; the rest name union members."""
    for depth, step in enumerate(location, 1):
        if isinstance(value, list) and isinstance(step, int):
            value, path = value[step], f"{path}[{step}]"
        elif isinstance(value, dict) and (step in value or (keep_last and depth == len(location))):
            value, path = value.get(step), f"{path}.{step}" if path else str(step)
    return path


def _known_fields(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    if not location:
        return list(model.model_fields)
    field = model.model_fields.get(str(location[0]))
    options = get_args(field.annotation) if field else ()
    nested = [one for one in options if isinstance(one, type) and issubclass(one, BaseModel)]
    return _known_fields(nested[0], location[1:]) if len(nested) == 1 else []
