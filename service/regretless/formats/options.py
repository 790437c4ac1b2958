"""The options that say how to read a file, and how the names in them match the file's."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, get_args

from regretless.errors import Invalid, InvalidFile, UnknownField, show, show_all
from regretless.features.batch import DateOrder, Declared
from regretless.features.reading import Reading
from regretless.features.values import refuse_unknown

VECTOR_FIELDS = ("x", "gradient", "losses")
ONLY_MAPPED = ("weight", "unit")  # a column or array of this name is seldom meant as the field


@dataclass(frozen=True)
class FileOptions:
    """The batch's query string, unparsed. Each field is the query parameter of that name."""

    target: str | None = None
    ignore: str | None = None
    columns: str | None = None
    map: str | None = None
    index_base: int = 1
    categories: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    numbers: str | None = None

    @classmethod
    def of(cls, query: Mapping[str, Any], is_file: bool = True) -> "FileOptions":
        """From a batch's query. JSON that is not a file takes only `categories`."""
        known = [option.name for option in fields(cls)]
        given = {name: str(value) for name, value in query.items()}
        refuse_unknown(given, known, "the query string")
        if not is_file and (others := given.keys() - {"categories"}):
            raise UnknownField(
                f"{show(min(others))} is an option of files. JSON is read as one only if it is "
                "just an array of records, and so starts with [."
            )
        if (index_base := given.pop("index_base", "1")) not in ("0", "1"):
            raise Invalid(f"index_base must be 0 or 1, not {show(index_base)}.")
        return cls(**given, index_base=int(index_base))

    def declared(self) -> Declared:
        """What they say of a batch in JSON, whose values need no reading."""
        return Declared(dict.fromkeys(split_names(self.categories), "categories"))


def split_names(text: str | None) -> list[str]:
    """A comma-separated list, in which a name that holds a comma is quoted as in CSV."""
    try:
        rows = csv.reader(io.StringIO(text or "", newline=""), skipinitialspace=True)
        return [name.strip() for row in rows for name in row]
    except csv.Error:
        raise InvalidFile(f"{show(text)} is not a list of names.") from None


def join_names(names: Iterable[str]) -> str:
    return ",".join(map(quote, names))


def quote(cell: str) -> str:
    if "," in cell or '"' in cell or "\n" in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell


def advised(name: str) -> str:
    """A column's name as an option's value in advice, ready for a query string.

    It holds no space or punctuation, so the commands can tell its end, and quote it for a shell.
    """
    return re.sub(r"[^\w-]", lambda found: f"%{found[0].encode().hex('%').upper()}", quote(name))


def outcome_field(reading: Reading) -> str:
    """The field that `target` fills."""
    return "reward" if reading.verb in ("pull", "reward") else "y"


def mapped_fields(
    options: FileOptions, reading: Reading, also: Iterable[str] = ()
) -> dict[str, str]:
    """Field to column, from `target` and `map`.

    The outcome is allowed with any verb, so that a file to learn from can also be predicted.
    """
    outcome = outcome_field(reading)
    allowed = {*reading.fields, outcome, *also}
    mapped = {outcome: options.target.strip()} if options.target else {}
    for entry in filter(None, split_names(options.map)):
        field, _, column = (part.strip() for part in entry.partition(":"))
        if not column:
            raise InvalidFile(f"map: {show(entry)} is not of the form FIELD:COLUMN.")
        if field not in allowed:
            raise UnknownField(
                f"map: {reading.verb} has no field {show(field)} in this session. Write "
                f"FIELD:COLUMN, where FIELD is one of {show_all(sorted(reading.fields))}."
            )
        if mapped.setdefault(field, column) != column:
            raise InvalidFile(f"map: {field} is given two columns; keep one.")
    return mapped


def default_vector(reading: Reading) -> str:
    return next((field for field in VECTOR_FIELDS if field in reading.fields), "x")


def refuse_other_options(options: FileOptions, format_name: str, *used: str) -> None:
    for option in fields(options):
        if option.name not in used and getattr(options, option.name) not in (option.default, ""):
            raise InvalidFile(f"{option.name}= does not apply to {format_name}; leave it out.")


def chosen_date_order(option: str | None) -> DateOrder | None:
    orders: dict[str, DateOrder] = {order: order for order in get_args(DateOrder)}
    if option and option not in orders:
        raise InvalidFile(f"dates: {show(option)} must be day-first or month-first.")
    return orders.get(option or "")


def fold(name: str) -> str:
    """What is left of a name without its letter case and its choice of space or underscore."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def may_leave_out(name: str, reading: Reading) -> bool:
    """Whether a column in `ignore` need not be sent, as the session's windows do not read it."""
    read = Names(reading.windowed).find(name)
    if read is not None and read not in reading.ignored:
        raise InvalidFile(
            f"ignore: the session's windows read the column {show(read)}, so it cannot be left "
            "out. To keep it from the model, fork the session with it in features.ignore."
        )
    return read is None


class Names:
    """Finds a name as it is written, or else the one that differs only as `fold` allows."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._folded: dict[str, list[str]] = {}
        for name in self._exact:
            self._folded.setdefault(fold(name), []).append(name)

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        alike = self._folded.get(fold(name), [])
        if len(alike) > 1:
            raise InvalidFile(
                f"{show(name)} could mean any of {show_all(alike)}; spell it as one of them."
            )
        return alike[0] if alike else None
