"""Tables whose cells are text, so that what each column holds must be found in them."""

from abc import abstractmethod
from collections.abc import Iterator

from regretless.errors import Problem, show
from regretless.features.batch import Batch, DateOrder, Role
from regretless.features.reading import Reading
from regretless.formats.faults import at_place
from regretless.formats.options import FileOptions, advised, chosen_date_order, refuse_other_options
from regretless.formats.table.conversion import NUMBER_FIELDS, Dialect, not_a_number
from regretless.formats.table.grid import Grid
from regretless.formats.table.header import Header, find_header, in_unnamed_column
from regretless.formats.table.reader import Table
from regretless.formats.table.roles import assign_roles, declared_kind, expected_names
from regretless.formats.table.splitting import read_grids
from regretless.formats.table.survey import (
    Survey,
    chosen_decimal_mark,
    find_decimal_mark,
)
from regretless.formats.table.totals import Totals
from regretless.formats.text import Text

TABLE_OPTIONS = ("target", "ignore", "map", "categories", "numbers", "decimal", "dates")
_UNITS = {"number": "amounts", "time": "seconds"}  # what a plain number is, by its column's kind
_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")


class TextTable(Table):
    """A CSV file, a sheet or an array of records. `usual_decimal` holds unless an option says."""

    needs_survey = True
    has_lines = True  # else a row's place is its position

    def __init__(
        self, header: Header, options: FileOptions, reading: Reading, usual_decimal: str | None
    ) -> None:
        self.header = header
        self.reading = reading
        self.roles = roles = assign_roles(header, options, reading)
        self.decimal = chosen_decimal_mark(options.decimal) or usual_decimal
        self.kinds = {at: declared_kind(roles, at, reading) for at in roles.features}
        surveyed = [at for at, kind in self.kinds.items() if kind in (None, "number", "time")]
        surveyed += [at for field, at in roles.fields.items() if field not in ("id", "unit")]
        self.surveys = {at: Survey() for at in surveyed}
        self._told_order = chosen_date_order(options.dates)
        self._orders: dict[int, DateOrder | None] = {}
        self._totals = Totals()

    @abstractmethod
    def grids(self) -> Iterator[Grid]:
        """Every row below the header that is not blank."""

    def parts(self) -> Iterator[Grid]:
        return self._totals.without(self.grids())

    def notes(self) -> list[str]:
        notes = [
            f"{show(name)} is read as {unit}, but may hold dates as a spreadsheet counts them. "
            "If so, format them as dates and save the file again."
            for at, name in self.roles.features.items()
            if (unit := _UNITS.get(self.kinds[at] or ""))
            and self.surveys[at].holds_serial_dates("time" if unit == "seconds" else name)
        ]
        if self._totals.left_out is not None:
            place, title = self._totals.left_out
            where = f"Line {place}" if self.has_lines else "The last row"
            named = f"{where} ({show(title)})" if title else where
            notes.append(f"{named} holds totals, so it is left out.")
        return notes

    def survey(self, part: Grid) -> None:
        for at, survey in self.surveys.items():
            survey.add(part, at)
        if self.reject is None:
            self._check_unnamed(part)

    def batch(self, part: Grid) -> Batch:
        if self.reject is not None:  # these faults must then be found row by row
            self._check_unnamed(part)
            self._check_new_classes(part)
        return super().batch(part)

    def _check_unnamed(self, part: Grid) -> None:
        for at in self.roles.unnamed:
            if (filled := part.filled(at)).any():
                row = int(filled.argmax())
                raise part.fault(row, in_unnamed_column(part.texts(at)[row].as_py(), at))

    def settle(self) -> None:
        """Decide each column's kind, the decimal mark and the order of dates."""
        for at, kind in self.kinds.items():
            self.kinds[at] = kind = kind or self.kind_found(at)
            stray = self.surveys[at].first.get("word") if kind == "number" else None
            if stray and self.reject is None:
                cause = not_a_number(stray[1], self.header.names[at], self.roles.may_be_words)
                raise self._fault(stray[0], cause)
        if self.reject is None:
            self._check_new_classes()
        numbers = [at for at, kind in self.kinds.items() if kind == "number"]
        numbers += [at for field, at in self.roles.fields.items() if self._is_numeric(field)]
        for at in numbers:
            self._check_units(at)
        surveys = self.surveys
        self.decimal = self.decimal or find_decimal_mark(
            map(surveys.__getitem__, numbers), self.header.delimiter
        )
        times = [at for at, kind in self.kinds.items() if kind == "time"]
        times += [at for field, at in self.roles.fields.items() if field == "time"]
        order = self._settle_orders(times)
        self.dialect = Dialect(
            decimal=self.decimal or ".",
            dates=dict(self._orders),
            clocks=frozenset(at for at in times if "clock" in surveys[at].first),
            accounts=frozenset(at for at in numbers if "bracketed" in surveys[at].first),
        )
        self.declare({at: role for at in self.kinds if (role := self._role_found(at))}, order)

    def kind_found(self, at: int) -> str | None:
        survey, name = self.surveys[at], self.roles.features[at]
        if survey.mostly_dates or survey.holds_milliseconds(name):
            return "time"
        # A column that the session ignores is only logged, so no mixture in it is refused.
        is_mixed = not survey.first.keys().isdisjoint(("word", "dressed")) or len(survey.units) > 1
        if survey.mostly_words or (is_mixed and name in self.reading.ignored):
            return "category"
        if survey.holds_codes or survey.holds_marks:
            return "category"
        return "number" if survey.numbers or survey.words else None

    def _role_found(self, at: int) -> Role | None:
        """Only what a later call's value would not show by itself."""
        survey, kind = self.surveys.get(at), self.kinds[at]
        if survey is None:
            return None
        if kind == "time" and "stray" not in survey.first and not (survey.dates and survey.numbers):
            return "time"
        return "categories" if kind == "category" and survey.numbers else None

    def _settle_orders(self, times: list[int]) -> DateOrder | None:
        """Give each column of times its order of day and month, and return the file's.

        A column goes by the option or by its own dates, else by the others', else by the session's.
        """
        shown = {at: [o for o in _ORDERS if o in self.surveys[at].first] for at in times}
        anywhere = {order for orders in shown.values() for order in orders}
        usual = self._told_order or (None if anywhere else self.reading.dates)
        usual = usual or (min(anywhere) if len(anywhere) == 1 else None)
        for at in times:
            first, name = self.surveys[at].first, show(self.header.names[at])
            earliest = min(shown[at], key=first.__getitem__, default=None)
            order = self._orders.get(at) or self._told_order or earliest or usual
            for other in shown[at]:
                if other != order:
                    raise self._fault(
                        first[other][0],
                        f"{show(first[other][1])} in the column {name} is {other}, but its dates "
                        f"are read {order}. Write them all one way.",
                    )
            if order is None and "either" in first:
                raise self._fault(
                    first["either"][0],
                    f"{show(first['either'][1])} in the column {name} could have its day or its "
                    "month first. Say which with dates=day-first or dates=month-first, or use "
                    f"categories={advised(self.header.names[at])} if these are not dates.",
                )
            if shown[at] or "either" in first:
                self._orders[at] = order
        return usual

    def _check_units(self, at: int) -> None:
        """A bare number may stand among money, but beside 12% it could be a share or a per cent."""
        units = self.surveys[at].units
        if len(units.keys() - {""}) > 1 or ("%" in units and "" in units):
            differing = (seen for unit, seen in units.items() if unit or "%" in units)
            (_, earlier), (place, cell), *_ = sorted(differing)
            raise self._fault(
                place,
                f"{show(cell)} and {show(earlier)} in the column {show(self.header.names[at])} "
                "are in different units. Convert them to one.",
            )

    def _fault(self, place: int, cause: str) -> Problem:
        problem = at_place(place, cause, self.has_lines)
        problem.extra["cause"] = cause
        return problem

    def _is_numeric(self, field: str) -> bool:
        """Whether the field's cells are evidence of the decimal mark."""
        if field in ("id", "unit"):
            return False
        survey = self.surveys[self.roles.fields[field]]
        is_named = self.roles.fields[field] in self.roles.categories or survey.mostly_words
        return not is_named or field in NUMBER_FIELDS

    def _check_new_classes(self, part: Grid | None = None) -> None:
        """In a session that takes any class, a slip, in `part` or anywhere, must not become one."""
        at = self.roles.fields.get("y")
        known = self.reading.labels
        if at is None or known is None or not self.reading.open_labels:
            return
        if at in self.roles.categories:
            return
        survey, name = self.surveys[at], self.header.names[at]
        worded = survey.mostly_words or not survey.numbers
        if known:
            worded = any(isinstance(label, str) for label in known)
        if part is not None:
            survey = Survey()
            survey.add(part, at)
        for shape in ("missing",) if worded else ("missing", "gap", "word", "dressed"):
            place, cell = survey.first.get(shape, (0, ""))
            if cell and cell not in known and not (worded and cell.lower() == "none"):
                is_mark = shape in ("missing", "gap")
                what = "marks a missing label" if is_mark else "is a word among numbers"
                raise self._fault(
                    place,
                    f"{show(cell)} in the column {show(name)} {what}. "
                    f"Correct it, or use categories={advised(name)} if it is a class.",
                )


class Delimited(TextTable):
    """CSV and TSV. `delimiter` is the format's own, which the file need not keep to."""

    def __init__(self, text: Text, delimiter: str, options: FileOptions, reading: Reading) -> None:
        refuse_other_options(options, "a table", *TABLE_OPTIONS, "columns", "delimiter")
        self._text = text
        hints = expected_names(options, reading)
        header = find_header(text.start(), delimiter, options, hints, reading.limits)
        super().__init__(header, options, reading, usual_decimal=None)

    def grids(self) -> Iterator[Grid]:
        return read_grids(self._text.blocks(), self.header, self.reading.limits, self.reject)
