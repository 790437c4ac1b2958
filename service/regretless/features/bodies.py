"""JSON bodies as batches.

A text is measured before it is parsed, since a few bytes can become a hundred of objects. A long
one is parsed a piece at a time, since the parser keeps the GIL. Whatever is wrong with it is named.
"""

import json
import re
import secrets
from codecs import BOM_UTF8
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any

import numba
import numpy as np
import orjson

from regretless.errors import Invalid, Malformed, show
from regretless.features.batch import Batch, Column
from regretless.features.values import describe
from regretless.limits import Limits
from regretless.numerics.kernels import Ints, kernel

Text = Annotated[bytes, numba.typeof(b"")]

# What CPython and orjson spend between them, rounded up. Small integers cost only the first.
_VALUE_BYTES, _NUMBER_BYTES, _STRING_BYTES, _LIST_BYTES, _OBJECT_BYTES = 24, 32, 80, 96, 200
_JSON = "application/json"
_ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
ADVICE = "Send smaller batches, or arrays as application/x-npz"
_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _ZERO, _NINE = b'"\\,: 09'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
PIECE_BYTES = 2**16
# In a longer text the search would take seconds; the parser's line and column must do.
_SEARCHED_BYTES = 16 * 2**20


def content_type(header: str) -> tuple[str, str | None]:
    """The media type in a Content-Type header, and its charset if it names one."""
    if header == _JSON:
        return header, None
    media_type, *parameters = (part.strip() for part in header.lower().split(";"))
    charsets = (p.removeprefix("charset=") for p in parameters if p.startswith("charset="))
    return media_type, next(charsets, "").strip('"') or None


def is_file(media_type: str, body: bytes) -> bool:
    """Whether a batch's body is for `formats` to read, as JSON is if it is an array of records."""
    return media_type != _JSON or bool(_ARRAY_START.match(body))


def parse_object(body: bytes) -> dict[str, Any]:
    """The fields of a body. An empty body has none, so that a bare `pull` works."""
    fields = parse_in_pieces(body) if body else {}
    if not isinstance(fields, dict):
        raise Invalid(f"The body must be a JSON object, not {describe(fields)}.")
    return fields


def single_round(body: bytes) -> Batch:
    return Batch(1, {field: [value] for field, value in parse_object(body).items()}, single=True)


def listed_rounds(body: bytes, limits: Limits) -> Batch:
    """A body that has each field as a list, or a `count` where rounds need no field."""
    fields = {field: value for field, value in parse_object(body).items() if value is not None}
    count = fields.pop("count", None)
    if count is not None and (type(count) is not int or count < 0):
        raise Invalid(f"count must be a whole number, not {describe(count)}.")
    source = "count"
    columns: dict[str, Column] = {}
    for field, column in fields.items():
        if not isinstance(column, list):
            raise Invalid(
                f"In a batch {field} must be a list with an entry for each round, "
                f"not {describe(column)}."
            )
        if count is None:
            count, source = len(column), field
        if len(column) != count:
            raise Invalid(
                f"{field} has length {len(column)} but {source} makes it {count} rounds; "
                "send one entry for each round."
            )
        columns[field] = column
    if count is None:
        raise Invalid("The batch has no rounds; send each field as a list, or a count of pulls.")
    limits.enforce("max_batch_rows", count, "Rounds in the batch", "Send smaller batches")
    return Batch(count, columns)


def parse_json(text: bytes | str, subject: str = "The body") -> Any:
    """The value that `text` holds. Its numbers are finite and its strings are valid Unicode."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if isinstance(text, bytes) and text.startswith(BOM_UTF8):
            return parse_json(text.removeprefix(BOM_UTF8), subject)
        _name_forbidden_value(text)
        raise Malformed(f"{subject} is not valid JSON: {error}.") from None


def _name_forbidden_value(text: bytes | str) -> None:
    """The standard parser admits NaN, infinity and lone surrogates, so it can say where one is."""
    if len(text) > _SEARCHED_BYTES:
        return
    try:
        found = _search(json.loads(text, parse_int=float))
    except (ValueError, RecursionError):
        return
    if found is not None:
        fault, *steps = found
        raise Invalid(f"{_path(reversed(steps)) or 'The body'} {fault}")


def _search(value: Any) -> list[Any] | None:
    """What is wrong, then the keys and positions that lead there, innermost first."""
    if isinstance(value, float):
        if value - value == 0:
            return None
        return [f"is {'NaN' if value != value else 'infinity'}; send a finite number up to 1e30."]
    if isinstance(value, str):
        return None if _is_unicode(value) else ["holds a lone surrogate; send valid Unicode."]
    if isinstance(value, dict) and not all(map(_is_unicode, value)):
        return ["has a key that holds a lone surrogate; send valid Unicode."]
    if isinstance(value, dict | list):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            if (found := _search(member)) is not None:
                return [*found, step]
    return None


def _is_unicode(text: str) -> bool:
    return text.isascii() or text.encode(errors="ignore").decode() == text


def _path(steps: Iterable[str | int]) -> str:
    path = ""
    for step in steps:
        is_field = not path and isinstance(step, str) and show(step) == f'"{step}"'
        path += str(step) if is_field else f"[{show(step)}]"
    return path


def parse_in_pieces(text: bytes, piece_bytes: int = PIECE_BYTES) -> Any:
    """What `parse_json` gives. Long lists that are fields of an object are cut at commas."""
    if len(text) <= piece_bytes:
        return parse_json(text)
    try:
        return _assemble(text, _cuts(text, piece_bytes).tolist())
    except ValueError:
        return parse_json(text)  # which names the fault, by its place in the whole


def _assemble(text: bytes, cuts: list[int]) -> dict[str, Any]:
    lists: dict[str, list[Any]] = {}
    rest, done = [], 0
    for start, stop in pairwise(cuts):
        if text[start] == _OPEN_LIST:
            stand_in = secrets.token_hex()
            items = lists[stand_in] = []
            rest += [text[done:start], orjson.dumps(stand_in)]
        if text[start] != _CLOSE_LIST:
            piece = orjson.loads(b"[%b]" % text[start + 1 : stop])
            if not piece:
                raise ValueError("a comma has no value beside it")
            items += piece
            done = stop + 1
    fields = orjson.loads(b"".join([*rest, text[done:]]))
    if not isinstance(fields, dict) or not fields.keys().isdisjoint(lists):
        raise ValueError("a list stood where only a field's value may")
    return {name: lists.get(v, v) if isinstance(v, str) else v for name, v in fields.items()}


@kernel
def _cuts(text: Text, piece_bytes: int) -> Ints:
    """For each long list one level down: its opening bracket, some commas, its closing bracket."""
    cuts = np.empty(3 * (len(text) // piece_bytes + 1), np.int64)
    count = complete = depth = last = 0
    in_string = escaped = in_list = False
    for at in range(len(text)):
        byte = text[at]
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            in_string = True
        elif byte == _OPEN_LIST or byte == _OPEN_OBJECT:  # noqa: SIM109 (a tuple is slower here)
            depth += 1
            if depth == 2:
                last = cuts[complete] = at
                count, in_list = complete + 1, byte == _OPEN_LIST
        elif byte == _CLOSE_LIST or byte == _CLOSE_OBJECT:  # noqa: SIM109
            depth -= 1
            if depth == 1 and byte == _CLOSE_LIST and count > complete + 1:
                cuts[count] = at
                complete = count = count + 1
        elif byte == _COMMA and depth == 2 and in_list and at - last >= piece_bytes:
            last = cuts[count] = at
            count += 1
    return cuts[:complete]


def check_nesting(text: bytes, limits: Limits, outside: int = 0) -> None:
    """Quick where there are too few brackets to matter, as in nearly every single round.

    `outside` is how many levels only wrap the rounds, and do not count.
    """
    if _openings(text) > limits.max_nesting:
        _check_depth(_measure(text)[0] - outside, limits)


def check_size(text: bytes, limits: Limits, *, nesting: bool) -> int:
    """About the memory that parsing takes, unless that or the `nesting` is over its limit."""
    depth, nbytes = _measure(text)
    if nesting:
        _check_depth(depth, limits)
    limits.enforce("max_unpacked_bytes", nbytes, "Bytes of the JSON once parsed", ADVICE)
    return nbytes + len(text)  # the characters of its strings


def _check_depth(depth: int, limits: Limits) -> None:
    limits.enforce("max_nesting", depth, "Depth of nesting in the JSON", "Flatten it")


@kernel
def _openings(text: Text) -> int:
    count = 0
    for byte in text:
        count += (byte == _OPEN_LIST) | (byte == _OPEN_OBJECT)
    return count


@kernel
def _measure(text: Text) -> tuple[int, int]:
    depth = deepest = 0
    nbytes = 0
    digits = 0  # of the literal being read; any other character in it counts as many
    in_string = escaped = False
    for byte in text:
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif _ZERO <= byte <= _NINE:
            digits += 1
        elif byte == _COMMA or byte == _COLON:  # noqa: SIM109 (a tuple is slower here)
            nbytes += _VALUE_BYTES + (_NUMBER_BYTES if digits > 2 else 0)
            digits = 0
        elif byte == _QUOTE:
            in_string = True
            nbytes += _STRING_BYTES
        elif byte == _OPEN_LIST or byte == _OPEN_OBJECT:  # noqa: SIM109
            depth += 1
            deepest = max(deepest, depth)
            nbytes += _LIST_BYTES if byte == _OPEN_LIST else _OBJECT_BYTES
        elif byte == _CLOSE_LIST or byte == _CLOSE_OBJECT:  # noqa: SIM109
            depth = max(depth - 1, 0)
        elif byte > _SPACE:
            digits += 3
    return deepest, nbytes
