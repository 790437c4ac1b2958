"""What a file tells of a new session: its algorithm, labels, arms and dimension."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from regretless.cli.streaming.origin import File
from regretless.cli.streaming.source import Source, located
from regretless.errors import InvalidConfig, show, show_all
from regretless.features.batch import Batch, Column, NamedRows, SparseRows
from regretless.features.config import Features, FeaturesSpec, Window
from regretless.fields import Verb, fields_of, verbs_of
from regretless.formats import LIBSVM, NPZ, Reading
from regretless.formats.guesses import Task, in_order, task_of
from regretless.formats.options import VECTOR_FIELDS, fold, split_names
from regretless.learners.base import Label
from regretless.learners.kinds import Bandit, Classifier
from regretless.learners.registry import ALGORITHMS
from regretless.limits import Limits
from regretless.session.config import SessionSpec
from regretless.session.validation import validate

_USUAL_PAIRS: tuple[list[Label], ...] = ([-1, 1], [0, 1], [False, True])
_ENOUGH_VALUES, _ENOUGH_BYTES = 5000, 64 * 2**20  # to tell what a target holds
_FOR_A_NUMBER = "To predict a number, use --algorithm auto_regressor"


def algorithm_by_fields(file: File, asked: dict[str, Any]) -> str | None:
    """The default for a new session, where the options or the file's fields say what it does."""
    options = file.options
    mapped = {entry.partition(":")[0].strip() for entry in split_names(options.map)}
    if "labels" in asked:
        return "auto_classifier"
    calls = file.verbs  # by their numbers, as a few may be bad lines that are to be skipped
    ranks, labelled = calls["rank"] + calls["activate"], calls["update"]
    is_rewarded = ranks + calls["pull"] + calls["reward"] > labelled
    if "ranking" in mapped or (is_rewarded and ranks > calls["pull"]):
        return "auto_ranker"
    if "arms" in asked or "arm" in mapped or is_rewarded:
        return "auto_bandit"
    if fold(options.target or "reward") != "reward" or "y" in mapped:
        return None
    fields = mapped | set(map(fold, file.names()))
    if ("candidates" in fields or {"ranking", "rewards"} <= fields) and "y" not in fields:
        return "auto_ranker"
    return "auto_bandit" if {"arm", "reward"} <= fields and "y" not in fields else None


def algorithm_by_target(file: File, source: Source[Any]) -> tuple[str, str]:
    """The default for the target's values, and a sentence that says why."""
    targets: Counter[Any] = Counter()
    nbytes = 0
    for part in source.unselected():
        with located(part):
            targets += source.reader.targets(part) if len(part) else Counter()
        nbytes += part.nbytes
        if len(targets) > _ENOUGH_VALUES or (nbytes > _ENOUGH_BYTES and len(targets) > 1):
            break
    if file.verbs and not targets:
        raise InvalidConfig(
            "No label has come yet, to tell what a new session should predict. Create it first, "
            "or add --algorithm auto_classifier or --algorithm auto_regressor."
        )
    # Whole numbers in LIBSVM or npz are nearly always classes.
    name = "label" if file.media_type in (LIBSVM, NPZ) else file.options.target or ""
    task = task_of(targets, name)
    held = "classes" if task.classifies else "amounts"
    if not task.in_doubt:
        return task.algorithm, f"The target holds {held}, so the algorithm is {task.algorithm}."
    other = "a number" if task.classifies else "classes"
    return task.algorithm, (
        f"The target has {len(targets)} whole numbers, which are taken for {held}. To predict "
        f"{other}, use --algorithm {Task(not task.classifies).algorithm} and a new session."
    )


class Discovery:
    """`reading` is how to read the file while its session is still unknown."""

    def __init__(self, spec: SessionSpec, index_base: int, limits: Limits) -> None:
        algorithm = ALGORITHMS.get(spec.algorithm or "")
        if algorithm is None:
            raise InvalidConfig(
                f"--algorithm {show(spec.algorithm)} is unknown; "
                f"choose one of {', '.join(ALGORITHMS)}."
            )
        params = validate(algorithm.params_model, spec.params or {}, "params")
        self._spec = spec
        self._index_base = index_base
        self.needs = needs = algorithm.needs(params)
        learner = algorithm.variant(params)
        is_bandit = issubclass(learner, Bandit)
        classifies = issubclass(learner, Classifier)
        dimension = spec.features.dimension if spec.features else None
        labels = spec.labels or needs.default_labels
        self._field = None
        if (is_bandit and spec.arms is None) or (classifies and labels is None):
            self._field = "arm" if is_bandit else "y"
        self._seeks_dimension = needs.dimension != "optional" and not (dimension or needs.width)
        self._dimension = 0
        self._found: Counter[tuple[str, Label]] = Counter()  # with its type, as True == 1
        verb: Verb = "reward" if "reward" in verbs_of(learner.kind) else "update"
        asked = spec.features or FeaturesSpec()
        named = Features(
            text=tuple(asked.text or ()),
            time=tuple(asked.time or ()),
            windows=tuple(Window(w.by, w.over, tuple(w.of or ())) for w in asked.windows or ()),
            clock=asked.clock,
        )
        self.reading = Reading(
            verb=verb,
            fields=fields_of(verb, learner.kind, needs),
            reads=needs.reads,
            labels=(labels or ()) if classifies else None,
            open_labels=self._field == "y",
            dimension=dimension or needs.width,
            text=frozenset(named.text),
            categories=frozenset(named.having("categories")),
            times=frozenset(named.having("time")),
            ignored=frozenset(asked.ignore or ()),
            windowed=named.windowed,
            limits=limits,
        )

    @property
    def is_needed(self) -> bool:
        return self._field is not None or self._seeks_dimension

    def add(self, batch: Batch) -> None:
        if self._field is not None:
            column = batch.columns.get(self._field)
            counted: Iterable[tuple[Any, int]] = ((one, 1) for one in batch.cells(self._field))
            if isinstance(column, np.ndarray):
                values, counts = np.unique(column, return_counts=True)
                counted = zip(values.tolist(), counts.tolist(), strict=True)
            for value, count in counted:
                if isinstance(value, float) and value.is_integer():
                    value = int(value)
                if isinstance(value, bool | int | str):
                    self._found[type(value).__name__, value] += count
            enforce, found = self.reading.limits.enforce, len(self._found)
            if self._field == "arm":
                enforce("max_arms", found, "Arms in the file")
            else:
                enforce("max_classes", found, "Classes in the file", _FOR_A_NUMBER)
        if self._seeks_dimension:
            vectors = (batch.columns[field] for field in VECTOR_FIELDS if field in batch.columns)
            self._dimension = max([self._dimension, *map(self._width, vectors)])

    def completed(self, is_whole: bool) -> SessionSpec:
        """The spec with what was found. Unless the file was seen whole, more may follow."""
        fields: dict[str, Any] = self._spec.model_dump(exclude_none=True)
        if self._field == "arm":
            if not self._found:
                raise InvalidConfig(
                    "The file names no arm. List them with --arms, or say where they are with "
                    "map=arm:COLUMN."
                )
            fields["arms"] = [arm for _, arm in sorted(self._found)]
        elif self._field == "y":
            found = in_order([(label, count) for (_, label), count in self._found.items()])
            fields["labels"] = self._labels(found, is_whole)
        if self._dimension:
            fields.setdefault("features", {})["dimension"] = self._dimension
        return validate(SessionSpec, fields)

    def _labels(self, found: list[Label], is_whole: bool) -> list[Label] | None:
        if self.needs.labels == "open":
            return found if is_whole and len(found) > 1 else None
        if len(found) > 2 and self.needs.labels == "binary":
            raise InvalidConfig(
                f"{self._spec.algorithm} tells two classes apart, but the file has {len(found)}: "
                f"{show_all(found)}. Use auto_classifier, logistic or multiclass_perceptron."
            )
        if len(found) > 1:
            return found
        for pair in _USUAL_PAIRS:
            if all(repr(label) in map(repr, pair) for label in found):
                return pair
        raise InvalidConfig(
            f"The only label found is {show_all(found)}; name them all with --labels A,B."
        )

    def _width(self, column: Column) -> int:
        if isinstance(column, SparseRows):
            return column.width or int(column.indices.max(initial=0)) + 1
        if isinstance(column, np.ndarray):
            return int(column.shape[-1])
        if isinstance(column, NamedRows):
            column = [dict.fromkeys(column.names)]
        first = column[0]
        if isinstance(first, list):
            return self._dimension or len(first)
        keys: Iterable[str] = (key for x in column if isinstance(x, dict) for key in x)
        positions = (int(key) for key in keys if key.isdecimal() and len(key) < 19)
        return max(positions, default=-1) + 1 - self._index_base
