"""Measuring JSON before it is parsed: a few bytes of text can become a hundred of objects."""

from typing import Annotated

import numba

from regretless.limits import Limits
from regretless.numerics.kernels import kernel

Text = Annotated[bytes, numba.typeof(b"")]

# What CPython and orjson spend between them, rounded up. Small integers cost only the first.
_VALUE_BYTES, _NUMBER_BYTES, _STRING_BYTES, _LIST_BYTES, _OBJECT_BYTES = 24, 32, 80, 96, 200
ADVICE = "Send smaller batches, or arrays as application/x-npz"
_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _ZERO, _NINE = b'"\\,: 09'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"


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
