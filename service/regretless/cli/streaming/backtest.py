"""A file's rows as a backtest: its columns of times, and its log in pieces to send."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from regretless.cli.streaming.checker import BatchChecker
from regretless.cli.streaming.source import PIECE_BYTES, Piece, located
from regretless.errors import InvalidConfig, InvalidFile, Problem, show, show_all
from regretless.features.batch import Batch, Column, Declared
from regretless.features.dates import iso_text
from regretless.formats import FileOptions
from regretless.formats.options import Names, fold, join_names, split_names
from regretless.formats.reader import Reader
from regretless.formats.table.reader import Table
from regretless.session.call import among
from regretless_client import Unsendable
from regretless_client._backtest import Backtest, Timing, in_requests


class Times(NamedTuple):
    """The options of a backtest. `ignores_event` says that `--ignore` named its event time."""

    timing: Timing
    event: str | None
    label: str | None
    ignores_event: bool

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Times | None":
        event, label, delay = given["event_time"], given["label_time"], given["label_delay"]
        if event is label is delay is None:
            return None
        ignored = map(fold, split_names(",".join(given["ignore"])))
        timing = Timing.of(event is not None, label is not None, delay)
        return cls(timing, event, label, event is not None and fold(event) in ignored)

    def unignored(self, options: FileOptions) -> FileOptions:
        """The times must be read, even those that are not learned from."""
        needed = {fold(name) for name in (self.event, self.label) if name}
        others = [name for name in split_names(options.ignore) if fold(name) not in needed]
        return replace(options, ignore=join_names(others) or None)


@dataclass
class _Places:
    places: NDArray[np.int64]
    is_text: bool


class FileBacktest:
    """`add` each of a file's pieces, and then send the `pieces` of its log."""

    def __init__(
        self, times: Times, reader: Reader[Any], checker: BatchChecker, feedback: dict[str, Any]
    ) -> None:
        self._reader, self._checker = reader, checker
        self._event = _column(reader, "--event-time", times.event)
        self._label = _column(reader, "--label-time", times.label)
        hidden = self._label, self._event if times.ignores_event else None
        windowed = reader.reading.windowed
        if self._label in windowed:
            raise InvalidConfig(
                f"--label-time: the windows read {show(self._label)}, which is not known until "
                "the label is. Give them the event's own time as their clock."
            )
        # The session itself keeps from the model a column that only its windows are to read.
        self._hidden = [name for name in hidden if name and name not in windowed]
        declared = reader.declared
        roles = {**declared.roles, **dict.fromkeys(self._hidden, "ignore")}
        reader.declared = Declared(roles, declared.dates)  # type: ignore[arg-type]
        self.log = Backtest(times.timing, feedback)
        self._is_text = True

    def close(self) -> None:
        self.log.close()

    def add(self, piece: Piece) -> None:
        batch, self._is_text = piece.batch, piece.rows.is_text
        xs = batch.cells("x")
        happened, known = (self._times(xs, name) for name in (self._event, self._label))
        columns = batch.columns
        if self._hidden:
            xs = [self._without_hidden(x) for x in xs]
            columns = columns | {"x": xs}
        ys, weights, ids = map(batch.cells, ("y", "weight", "id"))
        for row in self._checked(piece, replace(batch, columns=columns), range(batch.count)):
            try:
                self.log.add(
                    int(piece.rows.places[row]),
                    xs[row],
                    ys[row],
                    event_time=happened[row],
                    label_time=known[row],
                    weight=weights[row],
                    id=ids[row],
                )
            except Unsendable as error:
                self._refuse(piece, InvalidFile(f"{error}."), row)

    def pieces(self, most_lines: int) -> Iterator[Piece]:
        for lines in in_requests(self.log.lines(), most_lines, PIECE_BYTES):
            calls = [orjson.loads(line.text) for line in lines]
            fields = dict.fromkeys(field for call in calls for field in call)
            columns: dict[str, Column] = {f: [call.get(f) for call in calls] for f in fields}
            rows: Any = _Places(np.array([line.place for line in lines]), self._is_text)
            yield Piece(Batch(len(calls), columns, declared=self._reader.declared), rows)

    def _checked(self, piece: Piece, batch: Batch, rows: range) -> list[int]:
        """Those of these rows that the session will take, found by halving."""
        labels = batch.cells("y")
        labelled = [row for row in rows if labels[row] is not None]
        unlabelled = [row for row in rows if labels[row] is None]
        try:
            if labelled:
                with among(labelled):
                    self._checker.check(batch.select(labelled))
            if unlabelled:
                self._checker.check_opening("predict", batch.select(unlabelled))
        except Problem as problem:
            if len(rows) == 1:
                self._refuse(piece, problem, rows[0])
                return []
        else:
            return list(rows)
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return [row for half in halves for row in self._checked(piece, batch, half)]

    def _refuse(self, piece: Piece, problem: Problem, row: int) -> None:
        reader, problem.row = self._reader, row
        if reader.reject is None:
            with located(piece.rows):
                raise problem from None
        reader.reject(int(piece.rows.places[row]), problem, reader.content(piece.rows, row))

    def _times(self, xs: list[Any], name: str | None) -> list[Any]:
        order = self._reader.declared.dates or self._reader.reading.dates
        cells = (x.get(name) if name and isinstance(x, dict) else None for x in xs)
        return [(iso_text(c, order) or c) if isinstance(c, str) else c for c in cells]

    def _without_hidden(self, x: Any) -> Any:
        if not isinstance(x, dict):
            return x
        return {name: value for name, value in x.items() if name not in self._hidden}


def _column(reader: Reader[Any], option: str, name: str | None) -> str | None:
    """A column's name as the rounds spell it."""
    if name is None or not isinstance(reader, Table):
        return name
    if reader.roles.in_order:
        raise InvalidConfig(
            f"{option} needs named features, and this session's are positional. Sort the file, "
            "and give --label-delay as a number of rows."
        )
    features = reader.roles.features.values()
    if (found := Names(features).find(name)) is None:
        raise InvalidConfig(
            f"{option}: there is no such column as {show(name)} among {show_all(features)}."
        )
    return found
