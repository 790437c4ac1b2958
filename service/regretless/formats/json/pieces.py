"""Parsing a large JSON object a piece at a time, as the parser keeps the GIL for a whole text."""

import secrets
from itertools import pairwise
from typing import Any

import numpy as np
import orjson

from regretless.formats.json.parsing import parse_json
from regretless.formats.json.size import Text
from regretless.numerics.kernels import Ints, kernel

PIECE_BYTES = 2**16
_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'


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
