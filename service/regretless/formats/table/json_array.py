"""A JSON array of records, such as `[{"age": 31, "y": "spam"}]`, read as a table."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from regretless.errors import InvalidFile, Problem, show
from regretless.features.batch import Batch
from regretless.features.bodies import check_nesting
from regretless.features.reading import Reading
from regretless.formats.faults import at_line, at_place, check_unpacked
from regretless.formats.options import FileOptions, refuse_other_options
from regretless.formats.table.grid import FEWEST_ROWS, Grid
from regretless.formats.table.header import Header
from regretless.formats.table.records import MAX_COLUMNS
from regretless.formats.table.text_table import TABLE_OPTIONS, TextTable
from regretless.formats.text import Text
from regretless.limits import Limits

_NEXT = re.compile(r"\s*(\S?)\s*")
_DECODER = json.JSONDecoder()
_CELLS_AT_ONCE = 2**16
_CELL_BYTES = 24  # as text, as a number in the batch, and in the log


class JsonArray(TextTable):
    """A key is a column. Strings are read as cells are, and lists and objects stay whole."""

    has_lines = False  # the whole array may be on one

    def __init__(self, text: Text, options: FileOptions, reading: Reading) -> None:
        refuse_other_options(options, "an array of records", *TABLE_OPTIONS)
        self._text = text
        self._types: dict[str, set[type]] = {}
        self._count = 0
        for record in _records(text, reading.limits):
            self._count += 1
            for key, value in record.items():
                self._types.setdefault(key, set()).add(type(value))
            if len(self._types) > MAX_COLUMNS:
                raise InvalidFile(f"The records have over {MAX_COLUMNS:,} keys; use NDJSON.")
        if not self._types:
            raise InvalidFile("The file holds no rounds.")
        self._keys = list(self._types)
        self._nested = {key for key, types in self._types.items() if types & {list, dict}}
        if self._nested & {"x", "candidates"} and self._types.keys() <= {*reading.fields, "y"}:
            raise InvalidFile(
                "The array holds requests, not flat records. Put each on a line of NDJSON, as "
                "jq -c '.[]' does."
            )
        names = [key.encode(errors="replace").decode().strip() for key in self._keys]
        super().__init__(Header.of_names(",", names), options, reading, usual_decimal=".")
        self._has_numbers = any(types & {int, float} for types in self._types.values())
        for at in (*self.roles.fields.values(), *self.roles.features):
            if self._keys[at] in self._nested:
                self.hold_nested(at)
                self.surveys.pop(at, None)

    def whole(self) -> Batch:
        # Each record may have keys of its own, so the table can be far larger than the file.
        check_unpacked(self.reading.limits, _CELL_BYTES * self._count * len(self._keys))
        return super().whole()

    def kind_found(self, at: int) -> str | None:
        """Where a file writes its numbers as numbers, whole ones in quotes are codes."""
        kind, is_quoted = super().kind_found(at), self._types[self._keys[at]] <= {str, type(None)}
        is_code = self._has_numbers and is_quoted and self.surveys[at].only_whole_numbers
        return "category" if kind == "number" and is_code else kind

    def grids(self) -> Iterator[Grid]:
        records, width, start = _records(self._text, self.reading.limits), len(self._keys), 0
        count = max(_CELLS_AT_ONCE // width, min(FEWEST_ROWS, 16 * _CELLS_AT_ONCE // width))
        while some := list(islice(records, count)):
            try:
                rows = [[self._cell(key, one.get(key)) for key in self._keys] for one in some]
                grid = Grid.of_rows(rows, width, range(start, start + len(rows)))
            except (UnicodeEncodeError, orjson.JSONEncodeError) as error:
                raise InvalidFile(f"A record holds what JSON cannot: {show(str(error))}.") from None
            grid.is_text = False
            start += len(rows)
            yield grid

    def _cell(self, key: str, value: Any) -> str:
        if value is None or value != value:
            return ""
        if key in self._nested:
            text = orjson.dumps(value)
            check_nesting(text, self.reading.limits, outside=-2)
            return text.decode()
        if isinstance(value, str):
            return value.strip()
        return str(value).lower().replace(".", self.decimal or ".")


def _records(text: Text, limits: Limits) -> Iterator[dict[str, Any]]:
    """The array's objects, of which only a block's worth is held at a time."""
    blocks = text.blocks()
    held, at, line, count = "", 0, 1, 0

    def read_more() -> bool:
        """Doubles what is held, so that a long record is not parsed again for every block."""
        nonlocal held, at, line
        line += held.count("\n", 0, at)
        parts, size = [held[at:]], 0
        limits.enforce("max_body_bytes", len(parts[0]), "Characters in one record")
        while size <= len(parts[0]) and (block := next(blocks, None)):
            parts.append(block.text)
            size += len(block.text)
        held, at = "".join(parts), 0
        return size > 0

    def mark() -> str:
        """The next character that is not a space, which is passed; empty at the end."""
        nonlocal at
        while (found := _NEXT.match(held, at)) and not found[1] and read_more():
            pass
        at = found.end(1) if found and found[1] else len(held)
        return found[1] if found else ""

    def fault(position: int, cause: str) -> Problem:
        return at_line(line + held.count("\n", 0, position), f"it is not valid JSON: {cause}.")

    if mark() != "[":
        raise fault(at, "an array of records starts with [")
    following = mark()
    while following != "]" or count:
        if following in ("]", ""):
            raise fault(max(at - 1, 0), "a record must follow each comma, and ] the last record")
        if following != "{":
            cause = 'it is not an object, such as {"age": 31}; an array must hold only those.'
            raise at_place(count, cause, is_line=False)
        at -= 1
        while True:
            try:
                record, at = _DECODER.raw_decode(held, at)
                break
            except json.JSONDecodeError as error:
                # A block ends with a line, so a record that is only cut short fails at its end.
                cause = error.msg.removesuffix(" at")
                if error.pos < len(held):
                    raise fault(error.pos, cause) from None
                if not read_more():
                    raise fault(len(held) - 1, "it ends inside a record") from None
            except (ValueError, RecursionError):
                raise fault(at, "a number is too long, or the nesting too deep") from None
        yield record
        count += 1
        if (following := mark()) == "]":
            break
        if following != ",":
            raise fault(max(at - 1, 0), "a comma or ] must follow each record")
        following = mark()
    if mark():
        raise fault(at, "more follows the end of the array")
