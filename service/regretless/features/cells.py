"""What the text of one cell means: a number, a label, or nothing."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from math import isfinite

from regretless.learners.base import Label

BOOLEANS = {"true": True, "false": False}
# Only in a column of numbers: among categories, NA may be Namibia.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n"})

_SIGN = "[-+\u2212]?"
_EXPONENT = "(?:[eE][-+]?[0-9]++)?"
_SPACES = " '\u2019\u00a0\u202f\u2009"
_CURRENCY = "[$\u20ac\u00a3\u00a5\u20b9]"


def _number(decimal: str, group: str) -> str:
    plain = f"(?:[0-9]++(?:[{decimal}][0-9]*+)?|[{decimal}][0-9]++){_EXPONENT}"
    grouped = f"[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})++(?:[{decimal}][0-9]*+)?"
    return f"{_SIGN}(?:{plain}|{grouped})"


_NUMBER = {".": re.compile(_number(".", ",")), ",": re.compile(_number(",", "."))}
_TO_PYTHON = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}
_DIGITS = f"[0-9][0-9.,{_SPACES}]*+"
_SHAPES = {
    "whole": f"{_SIGN}(?:[0-9]++{_EXPONENT}|[1-9][0-9]{{0,2}}(?:[{_SPACES}][0-9]{{3}})++)",
    "point_or_group": f"{_SIGN}[1-9][0-9]{{0,2}}[.][0-9]{{3}}",
    "comma_or_group": f"{_SIGN}[1-9][0-9]{{0,2}},[0-9]{{3}}",
    "point": _NUMBER["."].pattern,
    "comma": _NUMBER[","].pattern,
    "boolean": "(?ai:true|false)",
    "missing": f"(?ai:{'|'.join(map(re.escape, sorted(MISSING)))})",
    # Meant as a number, but not one that can be read: $5, 5%, (5), '5, ="5", 5-, inf, wide digits.
    "dressed": f"{_SIGN}{_CURRENCY}\\s?{_SIGN}{_DIGITS}|{_SIGN}{_DIGITS}(?:%|-|{_CURRENCY})"
    f'|[(]{_CURRENCY}?{_DIGITS}[)]|\'{_SIGN}{_DIGITS}|="{_SIGN}{_DIGITS}"'
    f"|{_SIGN}(?ai:inf|infinity)|[-\uff0d]?[\uff10-\uff19][\uff10-\uff19.\uff0e]*+",
}
_SHAPE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _SHAPES.items()))
_NOT_PLAIN = {mark: re.compile(f"[^-+{mark}0-9eE]") for mark in ".,"}
_PADDED_CODE = re.compile("0[0-9]")


def shape_of(cell: str) -> str:
    """A key of `_SHAPES`, or "word". `point` and `comma` name the decimal mark that it proves."""
    match = _SHAPE.fullmatch(cell)
    return str(match.lastgroup) if match else "word"


def read_number(cell: str, decimal: str = ".") -> float | None:
    """The finite number that the cell spells, if it spells one."""
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    number = float(cell.translate(_TO_PYTHON[decimal]))
    return number if isfinite(number) else None


def read_plain_numbers(cells: Sequence[str], decimal: str = ".") -> list[float] | None:
    """A quick way through cells that are all finite numbers as a program writes them."""
    if _NOT_PLAIN[decimal].search("".join(cells)):
        return None
    if decimal == ",":
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        numbers = list(map(float, cells))
    except ValueError:
        return None
    return numbers if isfinite(sum(numbers)) else None


def read_integer(cell: str, decimal: str = ".") -> int | None:
    """The 64-bit integer that the cell spells exactly: 1, +1, 1.0 or 1e0."""
    number = read_number(cell, decimal)
    if number is None or not number.is_integer():
        return None
    if number == 0:
        return None if re.match("[^eE]*[1-9]", cell) else 0
    exact = Decimal(cell.translate(_TO_PYTHON[decimal]))
    return int(exact) if exact == int(exact) and abs(int(exact)) < 2**63 else None


def natural_label(cell: str, decimal: str = ".") -> Label:
    """The label that a cell is when nothing is declared. It depends on that cell alone."""
    integer = None if _PADDED_CODE.match(cell) else read_integer(cell, decimal)
    return BOOLEANS.get(cell.lower(), cell) if integer is None else integer


class Choices:
    """Matches cells with labels or arms by their text."""

    def __init__(self, known: Sequence[Label], is_open: bool = False, decimal: str = ".") -> None:
        self._decimal = decimal
        self._strings = {label for label in known if isinstance(label, str)}
        self._composed = {_composed(label): label for label in sorted(self._strings)}
        # A loose match in an open set would depend on which classes had arrived by then.
        self._alike: dict[tuple[type, Label], list[Label]] = {}
        for label in () if is_open else known:
            self._alike.setdefault(_loosely(label, "."), []).append(label)
        self._read: dict[str, Label] = {}

    def read(self, cell: str) -> Label:
        """The known label that the cell spells, or else its natural label."""
        label = self._read.get(cell)
        if label is None:
            label = self._match(cell)
            if len(self._read) < 2**16:
                self._read[cell] = label
        return label

    def spelled(self, text: str) -> str:
        """The known label that differs from the text only in Unicode form, or else its NFC."""
        if text in self._strings:
            return text
        text = _composed(text)
        return self._composed.get(text, text)

    def _match(self, cell: str) -> Label:
        cell = self.spelled(cell)
        if cell in self._strings:
            return cell
        alike = self._alike.get(_loosely(cell, self._decimal), [])
        return alike[0] if len(alike) == 1 else natural_label(cell, self._decimal)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _loosely(label: Label, decimal: str) -> tuple[type, Label]:
    if isinstance(label, str):
        integer = read_integer(label, decimal)
        label = (
            BOOLEANS.get(label.lower(), _composed(label).casefold()) if integer is None else integer
        )
    return type(label), label  # the type keeps true apart from 1
