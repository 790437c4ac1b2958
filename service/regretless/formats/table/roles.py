"""Which of a table's columns fill a field, which are features, and which are left out."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from regretless.errors import InvalidFile, Problem, show, show_all
from regretless.features.reading import Reading
from regretless.formats.faults import at_line
from regretless.formats.options import (
    ONLY_MAPPED,
    VECTOR_FIELDS,
    FileOptions,
    Names,
    default_vector,
    fold,
    mapped_fields,
    may_leave_out,
    outcome_field,
    split_names,
)
from regretless.formats.table.header import ALIGNED, NO_HEADER, Header

REMAINING = "*"
LIST_FIELDS = ("candidates", "slots", "ranking", "probabilities", "rewards")  # of a ranking
_OPTIONAL_FIELDS = ("probability", "best_reward", "time")


@dataclass(frozen=True)
class Roles:
    """Columns are given by position.

    features: each remaining column, under the name that the session has for it.
    vector: the field that they fill, as a list if `in_order`.
    may_be_words: whether a feature may be a category or text.
    unnamed: columns that must be empty.
    ignored: those that an option leaves out.
    """

    fields: dict[str, int]
    features: dict[int, str]
    vector: str
    in_order: bool
    may_be_words: bool
    categories: set[int]
    numbers: set[int]
    unnamed: list[int]
    ignored: list[int]


def expected_names(options: FileOptions, reading: Reading) -> set[str]:
    """Folded names by which a header can be told from a title or from data."""
    names = [*mapped_fields(options, reading).values(), *split_names(options.ignore)]
    if not names:
        names = [*reading.fields.difference(VECTOR_FIELDS, ONLY_MAPPED), *reading.text]
        names += list(reading.names)
    return {fold(name) for name in names} - {""}


def assign_roles(
    header: Header, options: FileOptions, reading: Reading, index: Collection[str] = ()
) -> Roles:
    """`index` names columns that are features only if an option or the session says so."""
    columns = Columns(header)
    mapped = mapped_fields(options, reading)
    vectors = [field for field in VECTOR_FIELDS if mapped.get(field) == REMAINING]
    vector = vectors[0] if vectors else default_vector(reading)
    fields: dict[str, int] = {}
    for field, name in mapped.items():
        if field in (*VECTOR_FIELDS, "arms") and vectors != [field]:
            raise InvalidFile(
                f"map: one column cannot fill {field}. The remaining columns fill {vector}; "
                "leave some out with ignore=COLUMN."
            )
        if field != vector:
            fields[field] = columns.require(name)
    columns.refuse_repeats()
    categories = set(columns.require_all(options.categories))
    numbers = set(columns.require_all(options.numbers))
    if both := categories & numbers:
        raise InvalidFile(f"{show(header.names[min(both)])} is given as categories and as numbers.")
    ignored = columns.require_all(options.ignore)
    ignored = [at for at in ignored if may_leave_out(header.names[at], reading)]
    taken = {*fields.values(), *ignored}
    left = {at: name for at, name in enumerate(header.names) if name and at not in taken}
    left = _as_the_session_spells(left, reading)

    outcome = outcome_field(reading)
    needed = [outcome] if vector == "x" and reading.fields else []
    choice = "ranking" if "ranking" in reading.fields else "arm"
    needed += [choice] if choice in reading.fields and "id" not in fields else []
    optional = [] if mapped else [field for field in _OPTIONAL_FIELDS if field in reading.fields]
    optional += LIST_FIELDS if "ranking" in reading.fields else ()
    optional += ["id"] if "id" in reading.fields else []
    for field in (*needed, *optional):
        at = None if field in fields else columns.find(field)
        if at is None or at not in left:
            continue
        is_late_label = field == "id" and _settles_by_id(fields, left, reading)
        is_feature = reading.kind_of(left[at]) or left[at] in reading.windowed
        if is_feature and not (is_late_label and left[at] in reading.ignored):
            continue
        if field == "id" and (at in categories | numbers or left[at] in (*reading.text, *index)):
            continue
        if field == "id" and not is_late_label:
            raise columns.fault(
                f"the column {show(left[at])} could be each round's id or a feature. Say which: "
                f"map=id:{left[at]}, categories={left[at]}, or ignore={left[at]} for neither."
            )
        fields[field] = at
        del left[at]
    wanted = _declared_names(reading)
    for at, name in list(left.items()):
        if name in index and not (
            at in categories | numbers or name in wanted or reading.kind_of(name)
        ):
            del left[at]

    if outcome not in reading.fields or reading.verb in ("predict", "pull"):
        fields.pop(outcome, None)
    elif fields.keys().isdisjoint((outcome, "rewards")) and vector == "x":
        raise columns.unfilled(outcome, "target=COLUMN")
    if reading.verb == "reward" and not {choice, "id", "unit"} & set(fields):
        raise columns.unfilled(choice, f"map={choice}:COLUMN, or the round's id with map=id:COLUMN")
    if (
        reading.verb in ("predict", "update")
        and "x" in reading.fields
        and not left
        and "id" not in fields
    ):
        raise columns.fault("x is missing, as no column is left to be a feature.")
    if reading.reads == "point" and len(left) > 1:
        raise columns.fault(
            f"x is one point's index, but {show_all(left.values())} all remain. "
            "Leave all but one out with ignore=COLUMN."
        )
    reading.limits.enforce("max_features", len(left), "Columns of features")
    positional = reading.dimension is not None
    in_order = vectors in (["x"], ["gradient"]) or (positional and vector != "x")
    if positional and not in_order and not all(map(str.isdecimal, left.values())):
        raise columns.fault(
            "columns are named features, but this session's are positional. "
            f"To take the remaining columns in their order, add map=x:{REMAINING}."
        )
    # A first column with no name is the row index that pandas and R write.
    unnamed = [at for at, name in enumerate(header.names) if at and not name]
    may_be_words = vector == "x" and not in_order and reading.reads != "forecasts"
    return Roles(
        fields, left, vector, in_order, may_be_words, categories, numbers, unnamed, ignored
    )


def declared_kind(roles: Roles, at: int, reading: Reading) -> str | None:
    """How the options or the session want a feature read, or None if its cells are to decide."""
    name = roles.features[at]
    if reading.reads in ("votes", "point"):
        return reading.reads
    if not roles.may_be_words or at in roles.numbers:
        return "number"
    if name in reading.text:
        return "text"
    if at in roles.categories or name in reading.categories:
        return "category"
    if name in reading.times:
        return "time"
    return reading.kind_of(name)


def _settles_by_id(fields: dict[str, int], left: dict[int, str], reading: Reading) -> bool:
    """Whether the rows would mean nothing unless their id is that of an open round."""
    if reading.verb == "reward":
        return fields.keys().isdisjoint(("arm", "ranking"))
    return reading.verb != "predict" and len(left) == 1


def _declared_names(reading: Reading) -> frozenset[str]:
    return reading.text | reading.times | reading.categories | reading.windowed


def _as_the_session_spells(columns: dict[int, str], reading: Reading) -> dict[int, str]:
    declared = _declared_names(reading)
    known = {name for name in columns.values() if name in declared or reading.kind_of(name)}
    if len(known) == len(columns):
        return columns
    in_file = set(columns.values())
    others = Names(name for name in (*declared, *list(reading.names)) if name not in in_file)
    spelled = {
        at: name if name in known else others.find(name) or name for at, name in columns.items()
    }
    name, uses = Counter(spelled.values()).most_common(1)[0]
    if uses > 1:
        raise InvalidFile(f"{uses} columns could be the feature {show(name)}; rename one.")
    return spelled


class Columns:
    """Finds a table's columns by the names that users give."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._positions = {name: at for at, name in enumerate(header.names) if name}
        self._names = Names(self._positions)

    def find(self, name: str) -> int | None:
        found = self._names.find(name)
        return None if found is None else self._positions[found]

    def require(self, name: str) -> int:
        at = self.find(name)
        if at is None:
            raise self.fault(f"there is no column {show(name)}. {self._listing()}")
        return at

    def require_all(self, option: str | None) -> list[int]:
        whole = self.find(option) if option else None  # one name, with a comma in it
        if whole is not None:
            return [whole]
        return [self.require(name) for name in split_names(option) if name]

    def refuse_repeats(self) -> None:
        for at, name in enumerate(self._header.names):
            if name and self._positions[name] != at:
                raise self.fault(f"two columns are named {show(name)}; rename one. {NO_HEADER}")

    def unfilled(self, field: str, how: str) -> Problem:
        return self.fault(
            f"no column is known to hold {field}; name it with {how}. {self._listing()}"
        )

    def fault(self, cause: str) -> Problem:
        if self._header.line:
            return at_line(self._header.line, cause)
        return InvalidFile(cause[0].upper() + cause[1:])

    def _listing(self) -> str:
        listing = f"The columns are {show_all(self._positions)}."
        names = self._header.names
        if len(names) == 1 and " " in names[0]:
            listing += f" {ALIGNED}"
        return f"{listing} {NO_HEADER}" if self._header.line else listing
