"""Parsing JSON so that whatever is wrong with it can be named."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import Any

import orjson

from regretless.errors import Invalid, Malformed, show

# In a longer text the search would take seconds; the parser's line and column must do.
_SEARCHED_BYTES = 16 * 2**20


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
