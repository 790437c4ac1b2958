"""Checks of a round's plain fields: numbers, ids and times."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import partial
from math import inf
from typing import Any

import numpy as np
import orjson

from regretless.errors import Invalid, UnknownField, show, show_all
from regretless.features.batch import Batch, Column
from regretless.limits import MAX_MAGNITUDE, Limits
from regretless.numerics.kernels import Floats

# Exact types, because to isinstance a boolean is an integer.
NUMBER_TYPES = frozenset({int, float})
_LISTED_PRECISION = 0.001
_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def not_a_number(field: str, value: Any, row: int | None) -> Invalid:
    if value is None:
        return Invalid(f"{field} is missing; send a number.", row=row)
    if type(value) in NUMBER_TYPES:
        shown = "NaN" if value != value else show(value).replace("inf", "infinity")
        return Invalid(
            f"{field} is {shown}; send a finite number of magnitude up to 1e30.", row=row
        )
    return Invalid(f"{field} must be a number, not {describe(value)}.", row=row)


def describe(value: Any) -> str:
    kinds = {bool: "the boolean", str: "the string", list: "the list", dict: "the object"}
    return "null" if value is None else f"{kinds.get(type(value), 'the number')} {show(value)}"


def is_number(value: Any) -> bool:
    return type(value) in NUMBER_TYPES and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE


def refuse_unknown(given: Collection[str], known: Collection[str], verb: str) -> None:
    for field in given:
        if field not in known:
            raise UnknownField(
                f"Unknown field {show(field)}; here {verb} takes {show_all(sorted(known))}."
            )


def required(batch: Batch, field: str) -> Column:
    column = batch.columns.get(field)
    if column is None:
        raise Invalid(f"{field} is missing; this call needs it.")
    return column


def numbers(batch: Batch, field: str) -> Floats:
    """A field that holds a number in every row."""
    column = required(batch, field)
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "iuf":
        values = column.astype(np.float64)
        if (np.abs(values) <= MAX_MAGNITUDE).all():
            return values
    cells = batch.cells(field)
    for row, value in enumerate(cells):
        if not is_number(value):
            raise not_a_number(field, value, row)
    return np.array(cells, np.float64)


def numbers_within(batch: Batch, field: str, low: float, high: float, why: str) -> list[Any]:
    """A field that holds a number in [low, high], or None."""
    cells = batch.cells(field)
    for row, value in enumerate(cells):
        if value is not None and not is_number(value):
            raise not_a_number(field, value, row)
        if value is not None and not low <= value <= high:
            raise Invalid(f"{field} is {show(value)}, outside [{low:g}, {high:g}]; {why}.", row=row)
    return [None if value is None else float(value) for value in cells]


def weights(batch: Batch) -> Floats | None:
    """The field `weight`, with 1 where a row leaves it out; None where all do."""
    column = batch.columns.get("weight")
    if isinstance(column, list):
        if all(value is None for value in column):
            return None
        column = [1 if value is None else value for value in column]
    if column is None:
        return None
    values = numbers(Batch(batch.count, {"weight": column}), "weight")
    if (values <= 0).any():
        row = int(np.argmax(values <= 0))
        raise Invalid(f"weight is {values[row]:g}; send a number above 0.", row=row)
    return values


def flags(batch: Batch, field: str) -> list[bool]:
    """A field of booleans, false where a row leaves it out; empty where none is true."""
    if field not in batch.columns:
        return []
    cells = batch.cells(field)
    for row, value in enumerate(cells):
        if value is not None and type(value) is not bool:
            raise Invalid(f"{field} must be true or false, not {describe(value)}.", row=row)
    return list(map(bool, cells)) if any(cells) else []


def round_ids(batch: Batch, limits: Limits, field: str = "id") -> list[str | None]:
    """Each row's id, or unit. An integer is the same as its digits, as it would be in a path."""
    ids: list[str | None] = []
    subject = "Characters in an id" if field == "id" else f"Characters in a {field}"
    for row, value in enumerate(batch.cells(field)):
        if value is not None:
            if type(value) not in (str, int) or value == "":
                detail = f"{field} must be a non-empty string or an integer, not {describe(value)}."
                raise Invalid(detail, row=row)
            value = str(value)
            limits.enforce("max_id_length", len(value), subject)
        ids.append(value)
    return ids


def times(batch: Batch) -> list[float | None]:
    """The field `time`, in seconds since 1970. A time without a zone is UTC."""
    return [None if v is None else _seconds(v, row) for row, v in enumerate(batch.cells("time"))]


def period(first: Any, last: Any, subject: str) -> tuple[float, float]:
    """From one time to just past another, so that a listed time can be either end. None is open."""
    try:
        start, stop = times(Batch(2, {"time": [first, last]}))
    except Invalid as problem:
        raise Invalid(f"{subject}: each {problem}") from None
    start, stop = -inf if start is None else start, inf if stop is None else stop
    if stop < start:
        raise Invalid(f"{subject}: the period ends before it begins; give the earlier time first.")
    return start, stop + _LISTED_PRECISION


def _seconds(value: Any, row: int) -> float:
    seconds = value
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    if not (is_number(seconds) and 0 <= seconds < _LAST_TIME):
        raise Invalid(
            f"time must be ISO 8601 or seconds since 1970, not {describe(value)}.", row=row
        )
    return float(seconds)


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


to_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)  # answers may hold arrays


def compact_json(value: Any) -> bytes:
    """JSON to keep in memory, copied out of orjson's oversized buffer."""
    return bytes(memoryview(to_json(value)))
