"""The `ranking` and `probabilities` of a slate that another system showed."""

from typing import Any

from regretless.errors import Invalid, show
from regretless.features.offers import checked_id
from regretless.features.slots import Layout
from regretless.features.values import describe, is_number
from regretless.limits import MAX_MAGNITUDE


def ranked_ids(ranking: Any, row: int) -> list[Any]:
    """The id in each slot. `ranking` is a list of ids, of what `rank` replies with, or one id."""
    if ranking is None or ranking == []:
        raise Invalid("ranking is missing; send the ids that were shown, in order.", row=row)
    ids = [one.get("id") if isinstance(one, dict) else one for one in _by_slot(ranking)]
    for slot, given in enumerate(ids):
        checked_id(given, f"ranking[{slot}]", row)
    return ids


def positions(ids: list[Any], candidates: list[Any], layout: Layout, row: int) -> list[int]:
    """Where each slot's id stands among the checked candidates."""
    if len(ids) != layout.size:
        raise Invalid(f"ranking has {len(ids):,} ids for {layout.size} slots.", row=row)
    free = {str(candidate["id"]): at for at, candidate in enumerate(candidates)}
    for given in ids:
        if str(given) not in free:
            raise Invalid(f"ranking holds {show(given)}, which is not in candidates.", row=row)
    if len(set(map(str, ids))) < len(ids):
        raise Invalid("ranking holds an id twice; a candidate fills one slot.", row=row)
    return [free[str(given)] for given in ids]


def stated_probabilities(probabilities: Any, ranking: Any, row: int) -> list[float] | None:
    """Each slot's, from the field or else from the entries of a checked `ranking`."""
    slots = _by_slot(ranking)
    if probabilities is None:
        probabilities = [one.get("probability") if isinstance(one, dict) else None for one in slots]
        if probabilities.count(None) == len(slots):
            return None
    stated = _by_slot(probabilities)
    if len(stated) != len(slots):
        raise Invalid(
            f"probabilities must be a list of {len(slots)}, one for each slot, not "
            f"{describe(probabilities)}.",
            row=row,
        )
    for slot, chance in enumerate(stated):
        if not (is_number(chance) and 1 / MAX_MAGNITUDE <= chance <= 1):
            raise Invalid(
                f"probabilities[{slot}] is {describe(chance)}; send the chance, above 0 and at "
                "most 1, that the candidate had, given the slots before it.",
                row=row,
            )
    return list(map(float, stated))


def _by_slot(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]
