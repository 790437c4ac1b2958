"""Checks of an x that holds a forecast or a vote from every expert."""

from collections.abc import KeysView
from typing import Any

from regretless.errors import Invalid, show, show_all
from regretless.features.values import describe
from regretless.features.vocabulary import Vocabulary


def check_experts(xs: list[Any], field: str, experts: KeysView[Any] | None) -> None:
    """Regret against the best expert means nothing unless all of them play every round."""
    for row, x in enumerate(xs):
        if not isinstance(x, dict):
            return
        if not x:
            raise Invalid(f"{field} is empty; send an entry for each expert.", row=row)
        experts = experts or x.keys()
        if x.keys() != experts:
            odd = sorted(x.keys() ^ experts, key=str)[0]
            raise Invalid(
                f"{field} {'has the unknown' if odd in x else 'lacks the'} expert {show(odd)}; "
                f"every round needs exactly {show_all(experts)}.",
                row=row,
            )


def signed_votes(x: Any, labels: Vocabulary, experts: int | None, row: int) -> Any:
    """x with -1 for each vote for the first label, and 1 for the second."""

    def sign(key: Any, vote: Any) -> int:
        return 2 * labels.label(vote, f"x[{show(key)}]", row) - 1

    if isinstance(x, list):
        return [sign(position, vote) for position, vote in enumerate(x)]
    if not isinstance(x, dict):
        raise Invalid(f"x must hold every expert's vote, not {describe(x)}.", row=row)
    if experts not in (None, len(x)):
        raise Invalid(f"x holds {len(x)} votes, but there are {experts} experts.", row=row)
    return {expert: sign(expert, vote) for expert, vote in x.items()}
