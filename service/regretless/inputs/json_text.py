"""Parsing JSON so that whatever is wrong with it can be named."""

import json
from codecs import BOM_UTF8
from typing import Any

import orjson

from regretless.errors import Invalid, Malformed, show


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
    try:
        _search(json.loads(text, parse_int=float), "")
    except (ValueError, RecursionError):
        return


def _search(value: Any, path: str) -> None:
    if isinstance(value, dict):
        for key, member in value.items():
            _search(key, f"a key in {path or 'the body'}")
            _search(member, f"{path}[{show(key)}]" if path else key)
    elif isinstance(value, list):
        for position, member in enumerate(value):
            _search(member, f"{path}[{position}]")
    elif isinstance(value, float) and value - value != 0:
        found = "NaN" if value != value else "infinity"
        raise Invalid(f"{path or 'The body'} is {found}; send a finite number up to 1e30.")
    elif isinstance(value, str) and value.encode(errors="ignore").decode() != value:
        raise Invalid(f"{path or 'The body'} holds a lone surrogate; send valid Unicode.")
