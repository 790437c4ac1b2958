"""Python values as JSON, and the body of a request."""

import datetime
import json
import math
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ._arrays import as_sparse_row, is_sparse
from .errors import Unsendable, not_finite

JSON = "application/json"
NDJSON = "application/x-ndjson"

Source = str | os.PathLike[str] | IO[bytes] | bytes | Mapping[str, Any]
Time = datetime.datetime | str | float


@dataclass(frozen=True)
class Body:
    content: bytes
    content_type: str = JSON
    content_encoding: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """How the server is to read a file. They go in the query."""
    as_json: "Callable[[], Body] | None" = None
    """For a table: the same rows in JSON."""


def read_source(source: Source) -> bytes:
    if isinstance(source, Mapping):
        return to_json(source).encode()
    if isinstance(source, str | os.PathLike):
        return Path(source).read_bytes()
    return source if isinstance(source, bytes) else source.read()


def json_body(**fields: Any) -> Body:
    """The fields that are not `None`, as a JSON object."""
    given = {name: value for name, value in fields.items() if value is not None}
    return Body(to_json(given).encode())


def to_json(value: Any, name: str = "") -> str:
    try:
        return _encoder.encode(value)
    except TypeError as error:
        raise Unsendable(f"cannot send {name or 'the request'}: {error}") from None
    except ValueError as error:
        if "Circular" not in str(error):
            _refuse_non_finite(value, name)
        raise Unsendable(f"cannot send {name or 'the request'}: {error}") from None


def in_utc(time: Any) -> Any:
    """A moment, or several. Python takes a naive `datetime` for local time, and pandas for UTC."""
    if isinstance(time, datetime.datetime) and not hasattr(time, "to_datetime64"):
        return time.astimezone(datetime.UTC)
    return (
        [*map(in_utc, time)] if isinstance(time, Iterable) and not isinstance(time, str) else time
    )


def simplified(value: Any) -> Any:
    """One step from a value that JSON lacks towards one that it has. Raises `TypeError`."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "as_py"):  # Arrow's scalars, which its arrays yield
        return value.as_py()
    if is_sparse(value):
        return as_sparse_row(value).as_object()
    if hasattr(value, "__array_interface__") and value.dtype.kind in "mM":
        return value.astype(f"{value.dtype.kind}8[us]").tolist()  # finer units give integers
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return listed
    if isinstance(value, datetime.datetime):
        # A feature's hour and weekday are those of the clock as written, so it is not converted.
        return (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).isoformat()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, uuid.UUID) or type(value).__name__ in ("Interval", "Period"):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    if hasattr(value, "__float__"):
        return float(value)
    raise TypeError(f"a value of type {type(value).__name__} has no form in JSON")


_encoder = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=simplified)


def _refuse_non_finite(value: Any, path: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _refuse_non_finite(item, f"{path}[{key!r}]" if path else key)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _refuse_non_finite(item, f"{path}[{index}]")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise not_finite(path, value)
    elif not isinstance(value, str | int | None):
        _refuse_non_finite(simplified(value), path)
