"""A round's `slots`: a count, or a list that gives each slot an id, features and exclusions."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regretless.errors import Invalid, OverLimit, UnknownField, show
from regretless.features.offers import checked_id
from regretless.features.values import describe
from regretless.learners.ranking import Slots
from regretless.limits import MAX_MAGNITUDE

MOST_SLOTS = 100


class Layout(NamedTuple):
    """Checked slots. `features` has an x for each, or is empty if none has one."""

    slots: Slots
    features: list[Any]
    candidates: int

    @property
    def size(self) -> int:
        return len(self.slots.baseline)

    def baseline_weight(self, shown: list[int], probabilities: list[float]) -> float:
        """The baseline's chance of a slate, over the chance that it had."""
        is_baseline = shown == self.slots.baseline.tolist()
        return 1 / max(prod(probabilities), 1 / MAX_MAGNITUDE) if is_baseline else 0.0

    def uniform_weight(self, shown: list[int], probabilities: list[float]) -> float:
        """The same for a policy that fills each slot uniformly."""
        barred, weight = self.slots.barred, 1.0
        for slot, probability in enumerate(probabilities):
            left = self.candidates - slot
            if len(barred):
                left -= barred[slot].sum() - barred[slot, shown[:slot]].sum()
            weight /= float(max(left, 1)) * probability
        return min(weight, MAX_MAGNITUDE)


def read_layout(given: Any, ids: tuple[str, ...], row: int) -> Layout:
    count = 1 if given is None else len(given) if isinstance(given, list) else given
    if type(count) is not int or count < 1:
        raise Invalid(
            f"slots must be a count of at least 1 or a list of slots, not {describe(given)}.",
            row=row,
        )
    if count > len(ids):
        raise Invalid(
            f"slots asks for {count:,}, but there are {len(ids):,} candidates; ask for fewer.",
            row=row,
        )
    if count > MOST_SLOTS:
        raise OverLimit(
            f"slots asks for {count:,}, over the limit of {MOST_SLOTS}. Rank those that will be "
            "seen, and order the rest by the scores of predict.",
            row=row,
        )
    if not isinstance(given, list):
        return Layout(_plain(count), [], len(ids))
    for at, slot in enumerate(given):
        _check_slot(slot, f"slots[{at}]", row)
    names = [name for name in slot_names(given) if name is not None]
    if len(set(names)) < len(names):
        raise Invalid("slots holds an id twice; give each slot its own.", row=row)
    features = [slot.get("x") for slot in given]
    excluded = [set(map(str, slot.get("exclude") or ())) for slot in given]
    slots = _restricted(excluded, ids, row) if any(excluded) else _plain(count)
    return Layout(slots, features if any(features) else [], len(ids))


def slot_names(given: Any) -> list[str | None]:
    """The ids of slots that were given as a list."""
    return [slot.get("id") for slot in given] if isinstance(given, list) else []


@cache
def _plain(count: int) -> Slots:
    return Slots(np.arange(count), np.zeros((0, 0)))


def _check_slot(slot: Any, where: str, row: int) -> None:
    if not isinstance(slot, dict):
        raise Invalid(f'{where} must be {{"id", "x", "exclude"}}, not {describe(slot)}.', row=row)
    if unknown := slot.keys() - {"id", "x", "exclude"}:
        raise UnknownField(
            f"Unknown field {show(min(unknown))} in {where}; it takes id, x and exclude.", row=row
        )
    name, excluded = slot.get("id"), slot.get("exclude")
    if not isinstance(name, str | None):
        raise Invalid(f"{where}.id must be a string, not {describe(name)}.", row=row)
    if not isinstance(excluded, list | None):
        raise Invalid(f"{where}.exclude must be a list of ids, not {describe(excluded)}.", row=row)
    for at, each in enumerate(excluded or ()):
        checked_id(each, f"{where}.exclude[{at}]", row)


def _restricted(excluded: list[set[str]], ids: tuple[str, ...], row: int) -> Slots:
    """The baseline gives each slot the first candidate that it may hold and that is still free."""
    barred = np.array([[name in names for name in ids] for names in excluded], np.float64)
    baseline: list[int] = []
    for slot in range(len(excluded)):
        allowed = np.flatnonzero(barred[slot] == 0)
        first = next((int(at) for at in allowed if at not in baseline), None)
        if first is None:
            raise Invalid(
                f"slots[{slot}] excludes every candidate that the slots before it leave, when they "
                "are filled in the order sent; exclude fewer, or change the order.",
                row=row,
            )
        baseline.append(first)
    # A slot that earlier ones could leave with nothing has its baseline's candidate kept for it.
    # That narrows the earlier slots in turn, so the last goes first.
    for slot in reversed(range(len(excluded))):
        if len(ids) - barred[slot].sum() <= slot:
            barred[:slot, baseline[slot]] = 1
    return Slots(np.array(baseline), barred)
