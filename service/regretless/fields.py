"""Every verb with the fields that it takes and gives.

The API's schemas, what a session accepts, the file readers and the checks of an import all follow
from this table.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import pydantic
from typing_extensions import TypedDict

from regretless.learners.base import Kind, Label, Needs, Number

Verb = Literal["predict", "update", "pull", "reward", "rank", "activate"]

Id = Annotated[str, pydantic.Field(min_length=1)] | int
Arm = int | str
Time = Annotated[str, pydantic.Field(json_schema_extra={"format": "date-time"})]
Vector = list[Number] | dict[str, Number]
Point = list[float] | dict[str, float]
X = Annotated[
    list[Number | Label] | dict[str, Any] | int,
    pydantic.Field(
        description="a list of numbers or its sparse form, named features, experts' votes, "
        "or a point's index"
    ),
]


class Contribution(TypedDict):
    feature: str
    value: float
    absent: NotRequired[bool]  # a word or a category that counts by not being there


class Explanation(TypedDict):
    base: float
    contributions: list[Contribution]
    approximate: bool


class Candidate(TypedDict):
    id: Id
    x: NotRequired[X | None]


class Slot(TypedDict, total=False):
    id: str | None
    x: X | None
    exclude: list[Id] | None


class Placed(TypedDict):
    id: Id
    probability: float
    score: float


class Shown(TypedDict):
    id: Id
    probability: NotRequired[float | None]


class Field(NamedTuple):
    """One field of a request or a reply.

    taken: whether a session of this kind, whose learner has these needs, accepts it.
    holds: how a file's column is read for it.
    restated: it repeats what the round was opened with, so a retry may give it or not.
    always: every reply has it.
    """

    type: Any
    description: str | None = None
    taken: Callable[[Kind, Needs], bool] = lambda kind, needs: True
    holds: Literal["vector", "number", "other"] = "other"
    restated: bool = False
    always: bool = False


class Signature(NamedTuple):
    """A verb. It either `opens` rounds or gives feedback; `reply` names its reply's schema."""

    summary: str
    kinds: tuple[Kind, ...]
    opens: bool
    example: dict[str, Any]
    takes: dict[str, Field]
    reply: str
    gives: dict[str, Field]


def _only(*kinds: Kind) -> Callable[[Kind, Needs], bool]:
    return lambda kind, _: kind in kinds


def _told(name: str) -> Callable[[Kind, Needs], bool]:
    return lambda _, needs: needs.vector_field == name


_labelled, _bandit, _ranker = _only("classifier", "regressor"), _only("bandit"), _only("ranker")
_Chance = Annotated[float, pydantic.Field(gt=0, le=1)]
_PREDICTION = Label | float | Point | None
_CANDIDATES = [{"id": "story-1", "x": {"topic": "sport"}}, {"id": "story-2", "x": {"topic": "art"}}]

VERBS: dict[Verb, Signature] = {
    "predict": Signature(
        "Predict. Without an id nothing changes; with one, a round opens and waits for its label.",
        kinds=("classifier", "regressor", "optimiser", "ranker"),
        opens=True,
        example={"x": [1, 2]},
        takes={
            "x": Field(X, taken=_only("classifier", "regressor", "ranker"), holds="vector"),
            "id": Field(
                Id,
                "opens a round that an update settles later",
                _only("classifier", "regressor", "optimiser"),
            ),
            "candidates": Field(list[Candidate], "for a ranker to score", _ranker),
            "explain": Field(bool, "add each feature's part in the score", _labelled),
        },
        reply="Predicted",
        gives={
            "prediction": Field(_PREDICTION, always=True),
            "id": Field(Id | None, always=True),
            "score": Field(float),
            "scores": Field(list[float]),
            "probabilities": Field(list[float]),
            "interval": Field(list[float | None], "low and high; an end is null if unbounded"),
            "explanation": Field(Explanation | None),
        },
    ),
    "update": Signature(
        "Settle an open round by its id, or play a whole round: predict, then learn.",
        kinds=("classifier", "regressor", "optimiser"),
        opens=False,
        example={"x": [1, 2], "y": 1},
        takes={
            "x": Field(X, "may be left out when settling a round", _labelled, "vector", True),
            "y": Field(Label | Number, taken=_labelled),
            "id": Field(Id),
            "weight": Field(
                Annotated[Number, pydantic.Field(gt=0)],
                "how many rounds this one counts as",
                lambda _, needs: needs.weights,
                "number",
            ),
            "gradient": Field(
                Vector, "gradient_descent with linear loss", _told("gradient"), "vector"
            ),
            "losses": Field(Vector, "hedge: each expert's loss", _told("losses"), "vector"),
        },
        reply="Updated",
        gives={
            "prediction": Field(_PREDICTION, "as served, before learning", always=True),
            "id": Field(Id | None, always=True),
            "mistake": Field(bool),
            "loss": Field(float),
            "status": Field(Literal["learned", "held"], "given where a default label holds one"),
            "learn_at": Field(Time | None, "when a held label will be learned"),
        },
    ),
    "pull": Signature(
        "Draw an arm, and open a round for its reward.",
        kinds=("bandit",),
        opens=True,
        example={"id": "visit-1"},
        takes={
            "id": Field(Id, "generated if absent"),
            "unit": Field(Id, "a visitor or account: its later pulls repeat its first one's reply"),
            "arms": Field(list[Arm], "those allowed now"),
            "x": Field(X, holds="vector"),
        },
        reply="Pulled",
        gives={
            "id": Field(Id, always=True),
            "arm": Field(Arm, always=True),
            "probability": Field(float, always=True),
        },
    ),
    "rank": Signature(
        "Fill slots with candidates, and open a round for their rewards.",
        kinds=("ranker",),
        opens=True,
        example={"id": "visit-1", "x": {"device": "phone"}, "candidates": _CANDIDATES},
        takes={
            "id": Field(Id, "generated if absent"),
            "x": Field(X, "the context", holds="vector"),
            "candidates": Field(list[Candidate], "in the order that you would otherwise show"),
            "slots": Field(
                Annotated[int, pydantic.Field(ge=1)] | list[Slot], "how many, or each; 1 if absent"
            ),
            "defer": Field(bool, "learn nothing unless activate says that it was shown"),
        },
        reply="Ranked",
        gives={
            "id": Field(Id, always=True),
            "ranking": Field(
                list[Placed], "for each slot; a probability is given those before", always=True
            ),
        },
    ),
    "activate": Signature(
        "Say that a deferred ranking was shown.",
        kinds=("ranker",),
        opens=False,
        example={"id": "visit-1"},
        takes={"id": Field(Id)},
        reply="Activated",
        gives={
            "id": Field(Id, always=True),
            "status": Field(Literal["open", "held", "learned"], always=True),
            "learn_at": Field(Time | None, always=True),
        },
    ),
    "reward": Signature(
        "Reward a pull or a ranking by its id, or report one that was made elsewhere.",
        kinds=("bandit", "ranker"),
        opens=False,
        example={"id": "visit-1", "reward": 1},
        takes={
            "reward": Field(Number, holds="number"),
            "id": Field(Id),
            "unit": Field(Id, "in place of id: the round of this unit", _bandit),
            "best_reward": Field(Number, "what the best arm would have paid", _bandit, "number"),
            "arm": Field(Arm, "for a pull made elsewhere", _bandit, restated=True),
            "x": Field(X, holds="vector", restated=True),
            "probability": Field(_Chance, None, _bandit, "number", True),
            "time": Field(Time | float, restated=True),
            "candidates": Field(list[Candidate], "of a ranking shown elsewhere", _ranker),
            "slots": Field(Annotated[int, pydantic.Field(ge=1)] | list[Slot], None, _ranker),
            "ranking": Field(list[Id | Shown] | Id, "the ids that it showed, in order", _ranker),
            "probabilities": Field(
                list[_Chance] | _Chance, "of each, given the slots before it", _ranker, "number"
            ),
            "rewards": Field(list[Number | None], "a ranking's, one for each slot", _ranker),
            "slot": Field(
                Annotated[int, pydantic.Field(ge=0)] | str,
                "the position, from 0, or the id of the slot that earned reward",
                _ranker,
            ),
        },
        reply="Rewarded",
        gives={
            "id": Field(Id | None, always=True),
            "arm": Field(Arm, "a bandit's"),
            "status": Field(
                Literal["learned", "held", "ignored"],
                "ignored where a unit's wait is over",
                always=True,
            ),
            "learn_at": Field(Time | None, always=True),
        },
    ),
}

OPENING_VERBS = frozenset(verb for verb, signature in VERBS.items() if signature.opens)


def verbs_of(kind: Kind) -> list[Verb]:
    return [verb for verb, signature in VERBS.items() if kind in signature.kinds]


def fields_of(verb: Verb, kind: Kind, needs: Needs) -> frozenset[str]:
    """The fields that a verb takes in one sort of session."""
    return frozenset(name for name, field in VERBS[verb].takes.items() if field.taken(kind, needs))


def fields_where(wanted: Callable[[Field], bool]) -> tuple[str, ...]:
    """The names of all verbs' request fields that pass a test."""
    fields = (item for signature in VERBS.values() for item in signature.takes.items())
    return tuple(dict.fromkeys(name for name, field in fields if wanted(field)))
