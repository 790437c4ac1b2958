"""Arrow's many types, reduced to those that JSON has."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from regretless.errors import InvalidFile, show
from regretless.inputs.formats.table import arrow

_STRINGS = (types.is_string, types.is_large_string, types.is_string_view)
_BYTES = (types.is_binary, types.is_large_binary, types.is_binary_view)
_LISTS = (types.is_list, types.is_large_list, types.is_fixed_size_list)
_CODED = pa.dictionary(pa.int32(), pa.string())


def plain_type(field: Any) -> Any:
    """What a column is read as: a number, a boolean, a string, or lists and structs of these."""
    kind = field.type
    if types.is_dictionary(kind):
        plain = plain_type(field.with_type(kind.value_type))
        return _CODED if _is_text(kind.value_type) else plain
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
        return kind
    if types.is_floating(kind) or types.is_decimal(kind):
        return pa.float64()
    if _is_text(kind) or types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return pa.string()
    if any(test(kind) for test in _LISTS):
        return pa.list_(plain_type(field.with_type(kind.value_type)))
    if types.is_struct(kind):
        return pa.struct([(part.name, plain_type(field.with_type(part.type))) for part in kind])
    raise InvalidFile(
        f"The column {show(field.name)} holds {show(str(kind))}, which is not read. "
        "Convert it to numbers or strings, or leave it out with ignore=COLUMN."
    )


def plain_column(column: Any) -> Any:
    """The column in its `plain_type`, with null for NaN. Times become ISO 8601, in UTC."""
    kind = column.type
    plain = plain_type(pa.field("", kind))
    if types.is_dictionary(kind) and plain != _CODED:
        return plain_column(column.dictionary_decode())
    if types.is_timestamp(kind):
        in_utc = column.cast(pa.timestamp(kind.unit))
        text = pc.replace_substring_regex(in_utc.cast(pa.string()), r" (.{8})(?:\.0*$)?", r"T\1")
        return pc.replace_substring_regex(text, r"(.)$", r"\1Z") if kind.tz else text
    if types.is_decimal(kind):
        column = column.cast(pa.string())  # the direct cast may miss the nearest float
    column = column.cast(plain)
    if types.is_floating(plain) and pc.any(pc.is_nan(column)).as_py():
        return pc.if_else(pc.is_nan(column), pa.nulls(len(column), plain), column)
    return column


def expanded_bytes(column: Any, is_inside: bool = False) -> int:
    """A column's size once read. Inside a list or a struct, each repeat of a string is a copy."""
    kind = column.type
    if types.is_struct(kind):
        return sum(expanded_bytes(part, True) for part in column.flatten())
    if any(test(kind) for test in _LISTS):
        return 8 * len(column) + expanded_bytes(column.flatten(), True)
    if is_inside and types.is_dictionary(kind) and _is_text(kind.value_type):
        lengths = pc.binary_length(column.dictionary).cast(pa.int64()).take(column.indices)
        return int(column.nbytes + arrow.to_numpy(lengths, np.int64).sum())
    return int(column.nbytes)


def _is_text(kind: Any) -> bool:
    return any(test(kind) for test in (*_STRINGS, *_BYTES))
