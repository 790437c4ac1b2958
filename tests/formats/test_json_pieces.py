"""Parsing in pieces gives what parsing whole gives, for valid and for broken texts."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from regretless.errors import Problem
from regretless.features.bodies import _cuts, parse_in_pieces, parse_json

TEXTS = st.text('a,[]{}"\\', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers(0, 99) | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=12,
)
BODIES = st.dictionaries(TEXTS, st.lists(VALUES, max_size=8) | VALUES, max_size=4).map(json.dumps)


def outcome(parse, *arguments):
    try:
        return parse(*arguments)
    except Problem as problem:
        return problem.detail


def test_only_long_lists_are_cut():
    text = b'{"a":[10,20,[3,4],50],"b":[1],"c":{"d":1,"e":2}}'
    assert [text[at : at + 3] for at in _cuts(text, 5)] == [b"[10", b",[3", b",50", b'],"']


@settings(max_examples=300)
@given(BODIES, st.integers(1, 12), st.integers(0, 200), st.sampled_from([None, "", *',[]{}"']))
@example('{"a":[1,,2]}', 1, 0, None)
@example('{"a":[1,2,]}', 1, 0, None)
@example('{"a":[1,2},"b":[3,4]}', 1, 0, None)
@example("{[1,2]:3}", 1, 0, None)
@example("[[1,2],[3,4]]", 1, 0, None)
@pytest.mark.slow
def test_any_text(body, piece_bytes, at, damage):
    if damage is not None:
        at %= len(body)
        body = body[:at] + damage + body[at + 1 :]
    text = body.encode()
    assert outcome(parse_in_pieces, text, piece_bytes) == outcome(parse_json, text)
