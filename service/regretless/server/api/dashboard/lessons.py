"""A table as a new session's settings and the log of calls that teaches it, checked whole."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import orjson

from regretless.errors import Invalid, InvalidFile, Problem, show
from regretless.features.batch import Batch, cell, locate
from regretless.features.config import Features
from regretless.features.dates import iso_text
from regretless.features.vocabulary import likeness
from regretless.formats.guesses import Task, in_order
from regretless.formats.table.grid import Grid
from regretless.formats.table.reader import Table
from regretless.limits import Limits
from regretless.session.call import Call, among
from regretless.session.config import SessionSpec, resolve
from regretless.session.kinds import new_session
from regretless.session.terms import LONGEST_WAIT
from regretless.session.validation import validate

_SETTINGS = ("text", "categories", "time", "ignore", "dates")
_MOST_BYTES = 200 * 10**6  # of the calls, which the browser holds as one string


class Choices(NamedTuple):
    """What the page's form says, besides how to read the file.

    positive: the one of two classes that is to be caught.
    hidden: columns that are read for a backtest's times, and not learned from.
    """

    task: Task
    target: str
    positive: str | None = None
    skips_unlabelled: bool = False
    shuffles: bool = False
    event_time: str | None = None
    label_time: str | None = None
    label_delay: str | None = None
    hidden: tuple[str, ...] = ()

    @property
    def is_backtest(self) -> bool:
        return bool(self.event_time or self.label_time or self.label_delay)


class Lessons(NamedTuple):
    settings: dict[str, Any]
    calls: list[bytes]
    rows: int
    notes: list[str]

    def heading(self) -> dict[str, Any]:
        """The digest tells the page whether a file that is chosen again gives the same calls."""
        digest = blake2b(digest_size=8)
        for call in self.calls:
            digest.update(call)
        return self._asdict() | {"calls": len(self.calls), "digest": digest.hexdigest()}


def lessons_of(table: Table, grid: Grid, choices: Choices, limits: Limits) -> Lessons:
    """Raises a `Problem` that names the line of the first row that a session would refuse."""
    try:
        grid, notes = _labelled(table, grid, choices)
        table.survey(grid)
        table.settle()
        batch = table.batch(grid)
        settings = _settings(table, batch, choices)
        wait_seconds = _check(batch, settings, limits)
        lessons = Lessons(settings, [], batch.count, [*table.notes(), *notes])
        if choices.is_backtest:
            return _backtest(lessons, table, batch, choices, wait_seconds)
        calls = (
            orjson.dumps({"verb": "update", "x": _learned(x, choices), "y": y})
            for _, x, y in _rows(batch, choices)
        )
        return lessons._replace(calls=_gathered(calls))
    except Problem as problem:
        locate(problem, grid.places, grid.is_text)
        raise


def _rows(batch: Batch, choices: Choices) -> Iterator[tuple[int, dict[str, Any], Any]]:
    """Each row's position, x and y, one at a time, as objects take far more room than columns.

    A shuffle is always the same, so that an unfinished file can be taken up again.
    """
    xs, ys, count = batch.columns["x"], batch.cells("y"), batch.count
    order = np.random.default_rng(0).permutation(count) if choices.shuffles else np.arange(count)
    return ((row, cell(xs, row), ys[row]) for row in order.tolist())


def _learned(x: dict[str, Any], choices: Choices) -> dict[str, Any]:
    return {name: value for name, value in x.items() if name not in choices.hidden}


def _gathered(calls: Iterable[bytes]) -> list[bytes]:
    gathered, nbytes = [], 0
    for call in calls:
        if (nbytes := nbytes + len(call)) > _MOST_BYTES:
            raise InvalidFile(
                f"As JSON its rows are over {_MOST_BYTES // 10**6} MB, which is more than this "
                'page sends. "regretless stream" takes any size.'
            )
        gathered.append(bytes(memoryview(call)))  # orjson's has kilobytes of spare room
    return gathered


def _labelled(table: Table, grid: Grid, choices: Choices) -> tuple[Grid, list[str]]:
    """The rows to play, and a note of those left out. A backtest lets a row go unanswered."""
    has_label, target = table.has_label(grid), show(choices.target)
    if not (missing := len(grid) - int(has_label.sum())):
        return grid, []
    if missing == len(grid):
        raise InvalidFile(f"No row has a value for {target}. Choose another column to predict.")
    if choices.skips_unlabelled:
        return grid.take(np.flatnonzero(has_label)), [
            f"Rows with no {target} left out: {missing:,}."
        ]
    if choices.is_backtest:
        return table.without_gaps(grid), [f"Rows with no {target}, only predicted: {missing:,}."]
    others = f" here, or in {missing - 1:,} later rows" if missing > 1 else ""
    raise InvalidFile(
        f'{target} has no value{others}. Fill it in, or under "Rows with no answer" choose '
        '"Leave them out".',
        row=int(has_label.argmin()),
    )


def _settings(table: Table, batch: Batch, choices: Choices) -> dict[str, Any]:
    reading, declared = table.reading, table.declared
    declared = declared._replace(
        roles={**declared.roles, **dict.fromkeys(choices.hidden, "ignore")}
    )
    text, time = (tuple(sorted(n - set(choices.hidden))) for n in (reading.text, reading.times))
    features = Features(text=text, time=time).adding(declared)
    counted = Counter((type(y), y) for y in batch.cells("y") if y is not None)
    labels = None
    if choices.task.classifies and len(counted) == 2:
        labels = in_order([(y, count) for (_, y), count in counted.items()])
        if choices.positive is not None:
            wanted = choices.positive
            labels.sort(key=lambda y: (likeness(y) == likeness(wanted), str(y) == wanted))
    chosen = orjson.loads(orjson.dumps({key: getattr(features, key) for key in _SETTINGS}))
    return {"algorithm": choices.task.algorithm, "features": chosen, "labels": labels}


def _check(rounds: Batch, settings: dict[str, Any], limits: Limits) -> float:
    """Put the rounds to a session that learns nothing. Returns how long it waits for a label."""
    session = new_session(resolve(validate(SessionSpec, settings), limits), limits)
    ys = rounds.cells("y")
    for verb, fields in (("update", "xy"), ("predict", "x")):
        if rows := [row for row, y in enumerate(ys) if (y is None) == (verb == "predict")]:
            some = replace(rounds, columns={f: rounds.columns[f] for f in fields}).select(rows)
            with among(rows):
                session.check(verb, Call(some, None, 0.0, limits, rows=False))
    return session.terms.wait_seconds


def _backtest(
    lessons: Lessons, table: Table, batch: Batch, choices: Choices, wait_seconds: float
) -> Lessons:
    # Here, as the client brings an HTTP library that a server has no other use for.
    from regretless_client import Unsendable
    from regretless_client._backtest import Backtest, Timing

    def time_in(x: dict[str, Any], column: str | None) -> Any:
        time = None if column is None else x.get(column)
        return (iso_text(time, table.declared.dates) or time) if isinstance(time, str) else time

    for column in filter(None, (choices.event_time, choices.label_time)):
        if column not in table.roles.features.values():
            raise InvalidFile(f"{show(column)} is not a column of times. Choose another.")
    try:
        timing = Timing.of(bool(choices.event_time), bool(choices.label_time), choices.label_delay)
    except Unsendable as error:
        raise Invalid(f"For a backtest, {error}.") from None
    with closing(Backtest(timing, {"wait_seconds": wait_seconds})) as log:
        for row, x, y in _rows(batch, choices):
            happened, known = time_in(x, choices.event_time), time_in(x, choices.label_time)
            try:
                log.add(row, _learned(x, choices), y, event_time=happened, label_time=known)
            except Unsendable as error:
                raise InvalidFile(f"{error}.", row=row) from None
        log.lengthen_wait(LONGEST_WAIT)
        calls = _gathered(line.text.encode() for line in log.lines())
        settings = lessons.settings | {"feedback": {"wait_seconds": log.wait_seconds}}
        return Lessons(settings, calls, lessons.rows, [*lessons.notes, *log.warnings()])
