"""A reader for NDJSON and LIBSVM, in which each line stands alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from regretless.features.batch import Batch, Declared
from regretless.features.bodies import parse_json
from regretless.features.cells import read_plain_numbers
from regretless.features.reading import Reading
from regretless.formats.libsvm import read_libsvm
from regretless.formats.ndjson import read_ndjson
from regretless.formats.options import (
    FileOptions,
    chosen_date_order,
    join_names,
    outcome_field,
    split_names,
)
from regretless.formats.reader import Reader
from regretless.formats.table import arrow
from regretless.formats.table.grid import Grid
from regretless.formats.text import Line, Text
from regretless.session.call_log import log_reading


class _Lines(Reader[Grid]):
    """A grid's one column holds the lines that match `holds_a_round`."""

    holds_a_round: str
    read: Callable[[Iterable[Line], FileOptions, Reading], Batch]

    def __init__(self, text: Text, options: FileOptions, reading: Reading) -> None:
        self._text = text
        self._options = options
        self.reading = reading
        self.declared = Declared(options.declared().roles, chosen_date_order(options.dates))

    def parts(self) -> Iterator[Grid]:
        for block in self._text.blocks():
            data = block.text.encode()
            lines = pc.split_pattern(arrow.from_text(data), "\n").flatten()
            filled = arrow.matches(pc.utf8_ltrim_whitespace(lines), self.holds_a_round)
            rows = np.flatnonzero(filled)
            table = pa.table([lines.take(arrow.from_rows(rows))], ["line"])
            yield Grid(table, block.first + rows, len(data))

    def batch(self, part: Grid) -> Batch:
        lines = zip(part.places.tolist(), part.texts(0).to_pylist(), strict=True)
        return self.read(lines, self._options, self.reading)

    def content(self, part: Grid, row: int) -> Any:
        return part.table.column(0)[row].as_py()


class Ndjson(_Lines):
    holds_a_round = "^."
    read = staticmethod(read_ndjson)
    _kept: Sequence[str] = ()

    def has_label(self, part: Grid) -> arrow.Mask:
        sound = self.sound(part)
        outcomes = self.batch(sound).cells(outcome_field(self.reading))
        lacking = sound.places[np.array([outcome is None for outcome in outcomes], bool)]
        return ~np.isin(part.places, lacking)

    def targets(self, part: Grid) -> Counter[Any]:
        labels = self.batch(self.sound(part)).cells("y")
        return Counter(y for y in labels if isinstance(y, str | int | float))

    def keep(self, names: list[str]) -> None:
        self._kept = names
        unknown = [name for name in names if name != "x" and not self.reading.kind_of(name)]
        ignored = join_names([*split_names(self._options.ignore), *unknown])
        self._options = replace(self._options, ignore=ignored)

    def kept(self, part: Grid) -> dict[str, Any]:
        """Keys of a line or of its x, as text, since each line may hold another type."""
        records = list(map(parse_json, part.texts(0).to_pylist())) if self._kept else []
        records = [r["x"] | r if isinstance(r.get("x"), dict) else r for r in records]
        values = {name: [record.get(name) for record in records] for name in self._kept}
        return {name: arrow.from_strings([*map(_text, one)]) for name, one in values.items()}


class Log(Ndjson):
    """NDJSON whose lines are calls, each with its `verb`."""

    def batch(self, part: Grid) -> Batch:
        lines = zip(part.places.tolist(), part.texts(0).to_pylist(), strict=True)
        batch = read_ndjson(lines, self._options, log_reading(self.reading))
        batch.columns.setdefault("verb", [None] * batch.count)
        return batch


class Libsvm(_Lines):
    holds_a_round = "^[^#]"
    read = staticmethod(read_libsvm)

    def has_label(self, part: Grid) -> arrow.Mask:
        return arrow.matches(part.texts(0), r"^\s*[^\s:]+(?:\s|$)")

    def targets(self, part: Grid) -> Counter[Any]:
        firsts = Counter(line.split(None, 1)[0] for line in part.texts(0).to_pylist())
        numbers: Counter[Any] = Counter()
        for text, count in firsts.items():
            for number in read_plain_numbers([text]) or ():
                numbers[number] += count
        return numbers


def _text(value: Any) -> str:
    return (
        value if isinstance(value, str) else "" if value is None else orjson.dumps(value).decode()
    )
