"""Giving each key of a batch its column: a known one, a new one or a hashed one."""

from regretless.errors import show
from regretless.features import keys, prose
from regretless.features.dictionary import VALUE_MARKS, Dictionary, note_prose, null_key_awaiting
from regretless.features.keys import Entry, Field, Key
from regretless.features.packing import UNKNOWN
from regretless.learners.texts import Text
from regretless.limits import Limits

WAY_OUT = "Fork the session with features.hash_after, or with features.ignore for a field of ids"
FEW_VALUES = 100  # a field with fewer may draw on the reserve
_MOST_WARNED_ROWS = 256
_MOST_WARNINGS_A_ROW = 8


def hashed_columns(hash_after: int) -> int:
    """How many columns are shared. As many again are reserved for fields with few values, so
    that a flood of ids does not push a new country or a new measurement in among them."""
    return max(1, hash_after // 4)


class Assignment:
    """The columns of one batch, as if each row were stored before the next was read.

    The dictionary is left as it is. Without `extend`, a key that would be added is `UNKNOWN`.

    new_keys: what the dictionary must be extended by.
    widths: the width from each row on that adds a key.
    warnings: by row, what is probably a slip.
    """

    def __init__(
        self,
        dictionary: Dictionary,
        hash_after: int | None,
        retired: keys.RetiredHashes,
        limits: Limits,
        *,
        extend: bool,
    ) -> None:
        self.width = len(dictionary.keys)
        self.hashed = dictionary.hashed
        self.widths: dict[int, int] = {}
        self.warnings: dict[int, list[str]] = {}
        self.row = 0
        self._dictionary = dictionary
        self._hash_after = hash_after
        self._retired = retired
        self._limits = limits
        self._extend = extend
        self._added: dict[Key, int] = {}
        self._added_values: dict[Field, int] = {}
        self._added_prose: dict[Field, float] = {}

    @property
    def new_keys(self) -> list[Key]:
        return list(self._added)

    def place(self, entries: list[Entry], columns: list[int], values: list[float]) -> None:
        """Append the column and the value of each of `row`'s entries."""
        known = self._dictionary.columns
        for key, value in entries:
            if value != value:
                column = self._column_of_null(key)
            elif (found := known.get(key)) is not None:
                column = found
            else:
                column = self._column_of_stranger(key)
            columns.append(column)
            values.append(value)

    def holds_numbers(self, field: Field) -> bool:
        return field in self._dictionary.columns or field in self._added

    def holds_numbers_warning(self, field: Field) -> bool:
        """`holds_numbers`, for a session in which a string in such a field deserves a warning."""
        if holds := field in self._dictionary.columns or field in self._added:
            self._warn_of_string(field)
        return holds

    def is_prose(self, category: Key) -> bool:
        """Whether a string is read as words, and not as this category. One that has a column keeps
        it, so a string that has been stored is always read the same."""
        if category in self._dictionary.columns or category in self._added:
            return False
        field = keys.field_of(category)
        so_far = self._dictionary.prose.get(field, 0.0) + self._added_prose.get(field, 0.0)
        return prose.reads_as_words(category[-1], so_far)

    def is_familiar(self, entries: list[Entry], text: Text | None) -> bool:
        """Whether the session knew any of these before the batch. A new value of a known field
        is ordinary where it is about to be learned, is hashed, or is also read as `text`."""
        dictionary = self._dictionary
        for key, _ in entries:
            if key in dictionary.columns:
                return True
            if (self._extend or self.hashed or text) and dictionary.knows(keys.field_of(key)):
                return True
        return False

    def warn_unfamiliar(self, field: str, example: Key) -> None:
        self._warn(
            f"The model knows no feature of {field}, such as {show(keys.title(example))}, so its "
            "answer does not depend on them. Check names and spellings against GET /model."
        )

    def _find(self, key: Key) -> int | None:
        column = self._dictionary.columns.get(key)
        return self._added.get(key) if column is None else column

    def _count_values(self, field: Field) -> int:
        return self._dictionary.values.get(field, 0) + self._added_values.get(field, 0)

    def _column_of_null(self, field: Field) -> int:
        """A null goes where the field's numbers or trend go, or will go once it has any."""
        waiting = keys.under(field, keys.NULL, "")
        for key in (field, keys.under(field, keys.TIME, keys.TREND), waiting):
            if (column := self._find(key)) is not None:
                return column
        if self._extend and not self._count_values(field) and self._has_room(field):
            return self._add(waiting, self.width)
        return UNKNOWN

    def _column_of_stranger(self, key: Key) -> int:
        if (column := self._added.get(key)) is not None:
            return column
        field = keys.field_of(key)
        self._check_type(key, field)
        if (column := self._column_awaiting(key, field)) is not None:
            return self._add(key, column) if self._extend else UNKNOWN
        if self._has_room(field):
            return self._add(key, self.width) if self._extend else UNKNOWN
        if not self.hashed:
            if not self._extend:
                return UNKNOWN
            self._add_hashed_columns()
        return self.hashed[self._retired.current(keys.stable_hash(key)) % len(self.hashed)]

    def _column_awaiting(self, key: Key, field: Field) -> int | None:
        """Of a field's number and its trend, the first to come takes over its nulls' column."""
        waiting = null_key_awaiting(key)
        column = None if waiting is None else self._find(waiting)
        heirs = (field, keys.under(field, keys.TIME, keys.TREND))
        return None if column is None or column in map(self._find, heirs) else column

    def _has_room(self, field: Field) -> bool:
        own = self.width - len(self.hashed)
        if self._hash_after is None or own < self._hash_after:
            return True
        reserve = hashed_columns(self._hash_after)
        has_few = self._count_values(field) < min(FEW_VALUES, reserve)
        return has_few and own < self._hash_after + reserve

    def _add(self, key: Key, column: int) -> int:
        if column == self.width:
            self.width += 1
            self._limits.enforce("max_features", self.width, "Features", WAY_OUT)
        self._added[key] = column
        self.widths[self.row] = self.width
        if keys.mark_of(key) in VALUE_MARKS:
            field = keys.field_of(key)
            self._added_values[field] = self._added_values.get(field, 0) + 1
            note_prose(self._added_prose, key)
        return column

    def _add_hashed_columns(self) -> None:
        start = self.width
        for number in range(hashed_columns(self._hash_after or 0)):
            self._add(("", keys.HASHED, str(number)), self.width)
        self.hashed = range(start, self.width)

    def _check_type(self, key: Key, field: Field) -> None:
        if keys.is_number(key):
            if self._count_values(field):
                self._warn(
                    f"The field {show(keys.title(field))} has held strings and now holds a "
                    "number, which is another feature. Send one type, or list the field in "
                    "features.categories."
                )
        elif self.holds_numbers(field):
            self._warn_of_string(field)

    def _warn_of_string(self, field: Field) -> None:
        self._warn(
            f"The field {show(keys.title(field))} has held numbers and now holds a string. Send "
            "a number, or null if it is unknown; if these are codes, list the field in "
            "features.categories."
        )

    def _warn(self, sentence: str) -> None:
        if self.row in self.warnings or len(self.warnings) < _MOST_WARNED_ROWS:
            said = self.warnings.setdefault(self.row, [])
            if sentence not in said and len(said) < _MOST_WARNINGS_A_ROW:
                said.append(sentence)
