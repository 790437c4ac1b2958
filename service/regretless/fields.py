"""Every verb with the fields that it takes and gives.

The API's schemas, what a session accepts, the file readers and the checks of an import all follow
from this table.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from typing_extensions import TypedDict

from regretless.learners.base import Kind, Label, Needs, Number

Verb = Literal["predict", "update", "pull", "reward"]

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


class Explanation(TypedDict):
    base: float
    contributions: list[Contribution]
    approximate: bool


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


def _labelled(kind: Kind, _: Needs) -> bool:
    return kind in ("classifier", "regressor")


def _told(name: str) -> Callable[[Kind, Needs], bool]:
    return lambda _, needs: needs.vector_field == name


_PREDICTION = Label | float | Point | None

VERBS: dict[Verb, Signature] = {
    "predict": Signature(
        "Predict. Without an id nothing changes; with one, a round opens and waits for its label.",
        kinds=("classifier", "regressor", "optimiser"),
        opens=True,
        example={"x": [1, 2]},
        takes={
            "x": Field(X, taken=_labelled, holds="vector"),
            "id": Field(Id, "opens a round that an update settles later"),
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
        },
    ),
    "pull": Signature(
        "Draw an arm, and open a round for its reward.",
        kinds=("bandit",),
        opens=True,
        example={"id": "visit-1"},
        takes={
            "id": Field(Id, "generated if absent"),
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
    "reward": Signature(
        "Reward a pull by its id, or report the arm and reward of a pull made elsewhere.",
        kinds=("bandit",),
        opens=False,
        example={"id": "visit-1", "reward": 1},
        takes={
            "reward": Field(Number, holds="number"),
            "id": Field(Id),
            "best_reward": Field(Number, "what the best arm would have paid", holds="number"),
            "arm": Field(Arm, "for a pull made elsewhere", restated=True),
            "x": Field(X, holds="vector", restated=True),
            "probability": Field(
                Annotated[float, pydantic.Field(gt=0, le=1)], holds="number", restated=True
            ),
            "time": Field(Time | float, restated=True),
        },
        reply="Rewarded",
        gives={
            "id": Field(Id | None, always=True),
            "arm": Field(Arm, always=True),
            "status": Field(Literal["learned", "held"], always=True),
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
