"""NDJSON: one request a line, or with `target` or `map`, one flat record a line."""

from collections.abc import Iterable
from typing import Any

from regretless.errors import Problem, UnknownField, show, show_all
from regretless.features.batch import Batch, Column, Declared
from regretless.features.bodies import check_nesting, parse_json
from regretless.features.cells import Choices
from regretless.features.reading import Reading
from regretless.formats.faults import at_line, check_size
from regretless.formats.options import (
    VECTOR_FIELDS,
    FileOptions,
    Names,
    chosen_date_order,
    default_vector,
    mapped_fields,
    may_leave_out,
    refuse_other_options,
    split_names,
)
from regretless.formats.text import Line
from regretless.limits import Limits


def read_ndjson(lines: Iterable[Line], options: FileOptions, reading: Reading) -> Batch:
    if is_log := "verb" in reading.fields:
        refuse_other_options(options, "a log of calls", "ignore", "dates", "categories")
    else:
        refuse_other_options(options, "NDJSON", "target", "map", "ignore", "dates")
    mapped = mapped_fields(options, reading)
    ignored = [k for k in split_names(options.ignore) if not mapped or may_leave_out(k, reading)]
    columns: dict[str, list[Any]] = {}
    numbers: list[int] = []
    values = 0
    for number, text in lines:
        if not text.strip():
            continue
        request = _parse(number, text, reading.limits)
        for key in ignored:
            request.pop(key, None)
        if mapped:
            request = _as_request(request, mapped, reading)
        for field in request:
            if field not in columns:
                _check_field(number, field, reading)
                columns[field] = [None] * len(numbers)
        for field, column in columns.items():
            column.append(request.get(field))
        numbers.append(number)
        values += sum(_size(request.get(field)) for field in VECTOR_FIELDS)
        check_size(reading.limits, len(numbers), values)
    if "y" in columns and reading.labels is not None and not is_log:
        spelled = Choices(reading.labels).spelled
        columns["y"] = [spelled(y) if isinstance(y, str) else y for y in columns["y"]]
    declared = Declared(options.declared().roles, chosen_date_order(options.dates))
    return Batch(len(numbers), dict[str, Column](columns), lines=numbers, declared=declared)


def _parse(number: int, text: str, limits: Limits) -> dict[str, Any]:
    if text.strip() in ("[", "{", "[{"):
        cause = "JSON spread over lines is not NDJSON; put one object on each line, or send"
        raise at_line(number, f"{cause} just an array of records as application/json.")
    try:
        if text.count("[") + text.count("{") > limits.max_nesting:
            check_nesting(text.encode(errors="replace"), limits)
        request = parse_json(text, "it")
    except Problem as problem:
        # The parser saw this line alone, so its own line number would mislead.
        raise at_line(number, problem.detail.replace("line 1 col", "col"), type(problem)) from None
    if not isinstance(request, dict):
        raise at_line(number, f"{show(request)} is not a JSON object; put one on each line.")
    return request


def _as_request(record: dict[str, Any], mapped: dict[str, str], reading: Reading) -> dict[str, Any]:
    request = {
        field: record.pop(key if key in record else Names(record).find(key) or key, None)
        for field, key in mapped.items()
    }
    vector = default_vector(reading)
    if isinstance(record.get(vector), dict | list) or any(map(mapped.get, VECTOR_FIELDS)):
        request = record | request
    elif record:
        request[vector] = record
    return {
        field: value
        for field, value in request.items()
        if field in reading.fields or field not in mapped
    }


def _check_field(number: int, field: str, reading: Reading) -> None:
    if field not in reading.fields and "verb" in reading.fields:
        cause = (
            f"no call has a field {show(field)}; features go in x, and ignore=KEY leaves a key out."
        )
        raise at_line(number, cause, UnknownField)
    if field not in reading.fields:
        raise at_line(
            number,
            f"{reading.verb} has no field {show(field)} in this session; it takes "
            f"{show_all(sorted(reading.fields))}. Leave a key out with ignore=KEY, or read each "
            "line as a flat record of features by naming its outcome with target=KEY.",
            UnknownField,
        )


def _size(vector: Any) -> int:
    if isinstance(vector, list):
        return len(vector) - vector.count(0)
    return len(vector) if isinstance(vector, dict) else 0
