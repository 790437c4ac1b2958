"""What the text of one cell means: a number, a label, or nothing."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, partial
from math import isfinite
from typing import NamedTuple

from regretless.learners.base import Label

BOOLEANS = {"true": True, "false": False}
# Only in a column of numbers: among categories, NA may be Namibia.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n"})
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "#wert!", "n.a."}
# These mark a missing number too, but may be classes: "+" and "-", or one to five stars.
_GAP = "[-\u2013\u2014]{1,3}|[*]+|[.]{1,3}|\u2026"

_SIGN = "[-+\u2212]?"
_EXPONENT = "(?:[eE][-+]?[0-9]++)?"
_SPACES = " '\u2019\u00a0\u202f\u2009"
_DASHES = ("-", "\u2013", "\u2014")
_CURRENCY = (
    "[A-Z]{0,3}[$]|[\u00a2-\u00a5\u0e3f\u20a0-\u20c0\uffe5]|(?<![0-9])"
    "(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|Fr[.]|kr[.]?"
    "|z\u0142|K\u010d)(?![0-9])"
)


def _number(decimal: str, group: str) -> str:
    plain = f"(?:[0-9]++(?:[{decimal}][0-9]*+)?|[{decimal}][0-9]++){_EXPONENT}"
    grouped = f"[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})++(?:[{decimal}][0-9]*+)?"
    lakhs = f"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}(?:[{decimal}][0-9]*+)?"
    return f"{_SIGN}(?:{plain}|{grouped}{f'|{lakhs}' if decimal == '.' else ''})"


_NUMBER = {".": re.compile(_number(".", ",")), ",": re.compile(_number(",", "."))}
_LOCALES = {".": "en", ",": "de"}  # in which each is the decimal mark, and the other groups
_WITHOUT_SPACES = str.maketrans("\u2212", "-", _SPACES)
_DIGITS = f"[0-9][0-9.,{_SPACES}]*+"
_SHAPES = {
    "whole": f"{_SIGN}(?:[0-9]++{_EXPONENT}|[1-9][0-9]{{0,2}}(?:[{_SPACES}][0-9]{{3}})++)",
    "point_or_group": f"{_SIGN}[1-9][0-9]{{0,2}}[.][0-9]{{3}}",
    "comma_or_group": f"{_SIGN}[1-9][0-9]{{0,2}},[0-9]{{3}}",
    "point": _NUMBER["."].pattern,
    "comma": _NUMBER[","].pattern,
    "boolean": "(?ai:true|false)",
    "missing": f"(?ai:{'|'.join(map(re.escape, sorted(MISSING)))})",
    "gap": _GAP,
    # Meant as a number, but not one that can be read: '5, ="5", inf, wide digits.
    "dressed": f'\'{_SIGN}{_DIGITS}|="{_SIGN}{_DIGITS}"'
    f"|{_SIGN}(?ai:inf|infinity)|[-\uff0d]?[\uff10-\uff19][\uff10-\uff19.\uff0e]*+",
}
_SHAPE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _SHAPES.items()))
_NOT_PLAIN = {mark: re.compile(f"[^-+{mark}0-9eE]") for mark in ".,"}
_PADDED_CODE = re.compile("0[0-9]")
_AMOUNT = re.compile(
    rf"(?P<outer>[-+\u2212(]?)\s*+(?P<before>{_CURRENCY}|%)?\s*+(?P<inner>[-\u2212(]?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,]|[{_SPACES}](?=[0-9]))*+{_EXPONENT}|[-\u2013\u2014])"
    rf"(?P<closed>[-)]?)\s*+(?P<after>{_CURRENCY}|%)?(?P<last>[-)]?)"
)


class Amount(NamedTuple):
    """A number as a spreadsheet formats it: $1,200.50, 12 %, (7.25), 7.25- or a dash for nothing.

    digits: the number without all that, with its sign. unit: its currency, "%", or empty.
    """

    digits: str
    unit: str
    is_bracketed: bool


def amount_of(cell: str) -> Amount | None:
    match = _AMOUNT.fullmatch(cell)
    if match is None or (match["before"] and match["after"]):
        return None
    unit, digits = match["before"] or match["after"] or "", match["digits"]
    sign = "".join(match.group("outer", "inner", "closed", "last")).replace("\u2212", "-")
    if digits in _DASHES:
        return Amount("0", unit, False) if unit and not sign else None
    if sign not in ("", "+", "-", "()"):
        return None
    return Amount(f"-{digits}" if sign in ("-", "()") else digits, unit, sign == "()")


def shape_of(cell: str) -> str:
    """A key of `_SHAPES`, or "word". `point` and `comma` name the decimal mark that it proves.

    An `Amount` has the shape of its digits.
    """
    match = _SHAPE.fullmatch(cell)
    if match is None and (amount := amount_of(cell)):
        match = _SHAPE.fullmatch(amount.digits)
    return str(match.lastgroup) if match else "word"


def is_gap(cell: str) -> bool:
    """Whether the cell marks a missing number or time."""
    return cell.lower() in MISSING or bool(re.fullmatch(_GAP, cell))


def read_amount(cell: str, decimal: str = ".", dash_is_zero: bool = False) -> float | None:
    """The finite number that the cell spells, plainly or as an `Amount`. 12% is 0.12."""
    amount = amount_of(cell)
    if amount is None:
        return 0.0 if dash_is_zero and cell in _DASHES else None
    exact = _exact(amount.digits, decimal)
    return None if exact is None else float(exact.scaleb(-2) if amount.unit == "%" else exact) + 0.0


def read_number(cell: str, decimal: str = ".") -> float | None:
    """The finite number that the cell spells, if it spells one."""
    exact = _exact(cell, decimal)
    return None if exact is None else float(exact)


def _exact(cell: str, decimal: str) -> Decimal | None:
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    try:
        exact = _parser(decimal)(cell.translate(_WITHOUT_SPACES))
    except ValueError:  # an exponent of many digits
        return None
    return exact if isfinite(float(exact)) else None


@cache
def _parser(decimal: str) -> Callable[[str], Decimal]:
    from babel import Locale, numbers  # slow to import, and needed only for tables

    return partial(numbers.parse_decimal, locale=Locale(_LOCALES[decimal]))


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
    exact = _exact(cell, decimal)
    if exact is None or exact != exact.to_integral_value() or abs(int(exact)) >= 2**63:
        return None
    return int(exact)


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
