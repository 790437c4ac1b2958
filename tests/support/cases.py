"""A session and a seeded stream of calls for every algorithm, for tests that cover them all."""

import random
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import pytest

from regretless.learners.registry import ALGORITHMS


class Case(NamedTuple):
    """`example(rng)` gives the fields that open one round, and those that settle it."""

    title: str
    algorithm: str
    fields: dict
    example: Callable

    @property
    def bandit(self):
        return ALGORITHMS[self.algorithm].kind == "bandit"

    @property
    def ranker(self):
        return ALGORITHMS[self.algorithm].kind == "ranker"

    @property
    def verbs(self):
        if self.ranker:
            return "rank", "reward"
        return ("pull", "reward") if self.bandit else ("predict", "update")

    def create(self, app, name, **more):
        return app.create(name, self.algorithm, **{"seed": 7, **self.fields, **more})


def _vector(rng):
    return [rng.choice([0, 1, 1, 1]) * rng.gauss(0, 1) for _ in range(4)]


def _named(rng):
    x = {f"n{rng.randrange(12)}": rng.gauss(0, 1) for _ in range(3)}
    return x | {"colour": rng.choice(["red", "green", "blue", None]), "new": rng.random() < 0.5}


def _signal(x, rng):
    values = x if isinstance(x, list) else [v for v in x.values() if isinstance(v, float)]
    return values[0] - 0.5 * values[-1] + rng.gauss(0, 0.4)


def _supervised(features, label):
    def example(rng):
        x = features(rng)
        return {"x": x}, {"y": label(_signal(x, rng))}

    return example


def _sign(signal):
    return 1 if signal > 0 else -1


def _third(signal):
    return "low" if signal < -0.5 else "high" if signal > 1.2 else "middle"


def _disjunction(rng):
    x = [int(rng.random() < 0.3) for _ in range(8)]
    return {"x": x}, {"y": 1 if x[1] or x[5] else -1}


TABLE = [[(h >> point & 1) + (h % 3 == point) for point in range(5)] for h in range(24)]


def _point(rng):
    point = rng.randrange(5)
    return {"x": point}, {"y": TABLE[13][point]}


def _votes(rng):
    truth = rng.choice(["ham", "spam"])
    other = "ham" if truth == "spam" else "spam"
    return {"x": [truth if rng.random() < p else other for p in (0.9, 0.6, 0.5)]}, {"y": truth}


def _forecasts(rng):
    truth = rng.uniform(30, 60)
    return {"x": {f"e{i}": truth + rng.gauss(0, i) for i in (1, 2, 3)}}, {"y": truth}


def _told(field):
    return lambda rng: ({}, {field: _vector(rng)})


def _plain(rng):
    return {}, {"reward": rng.choice([0, 0.25, 1])}


def _contextual(features):
    return lambda rng: ({"x": features(rng)}, {"reward": rng.choice([0, 0.25, 1])})


def _ranking(rng):
    items = rng.sample(range(9), rng.randint(3, 5))
    candidates = [
        {"id": f"item-{i}", "x": {"price": 2.0**i, "tags": ["new"][: i % 2]}} for i in items
    ]
    slots = rng.choice([1, 2, [{"id": "top", "x": {"wide": True}}, {"exclude": ["item-0"]}]])
    rewards = [rng.choice([0, 0.25, 1]) for _ in range(1 if slots == 1 else 2)]
    return {"x": _named(rng), "candidates": candidates, "slots": slots}, {"rewards": rewards}


def _descent(title, example, **params):
    return Case(title, "gradient_descent", {"params": params, **FOUR}, example)


FOUR, EIGHT = {"features": {"dimension": 4}}, {"features": {"dimension": 8}}
ARMS = {"arms": ["a", "b", 3]}
MEANS = {**ARMS, "params": {"means": [0.6, 0.4, 0.5]}}
BALL, BOX = {"type": "ball", "radius": 2}, {"type": "box", "low": -1, "high": 2}
_BINARY, _NAMED_BINARY = _supervised(_vector, _sign), _supervised(_named, _sign)
_MATRIX = [[-1, 0, 0, 0.5], [0, 0, 0, 0], [1, 0, 0, -0.5]]

CASES = [
    Case("auto-classifier", "auto_classifier", {}, _supervised(_named, _third)),
    Case("auto-regressor", "auto_regressor", {}, _supervised(_named, float)),
    Case("logistic", "logistic", {}, _supervised(_named, _third)),
    Case("logistic-forgetting", "logistic", {"params": {"half_life": 20}}, _BINARY),
    Case("perceptron", "perceptron", {"params": {"comparator": [2, 0, 0, -1]}}, _BINARY),
    Case("perceptron-named", "perceptron", {"features": {"intercept": True}}, _NAMED_BINARY),
    Case("multiclass", "multiclass_perceptron", {}, _supervised(_named, _third)),
    Case(
        "multiclass-declared",
        "multiclass_perceptron",
        {"labels": ["low", "middle", "high"], "params": {"comparator": _MATRIX}},
        _supervised(_vector, _third),
    ),
    Case("svm", "svm", {"params": {"l2": 0.1}}, _BINARY),
    Case("svm-average", "svm", {"params": {"serve": "average"}}, _NAMED_BINARY),
    Case("svm-on-violation", "svm", {"params": {"shrink": "on_violation"}}, _BINARY),
    Case("winnow", "winnow", {"params": {"k": 2}, **EIGHT}, _disjunction),
    Case("normalized-winnow", "normalized_winnow", {"params": {"k": 2}, **EIGHT}, _disjunction),
    Case("halving", "halving", {"params": {"hypotheses": TABLE}}, _point),
    Case("standard-optimal", "standard_optimal", {"params": {"hypotheses": TABLE}}, _point),
    Case("disjunctions", "disjunction_halving", {"params": {"k": 2}, **EIGHT}, _disjunction),
    _descent("descent-linear", _told("gradient"), domain={"type": "simplex"}),
    _descent("descent-fixed-rate", _told("gradient"), domain=BALL, eta=0.1),
    _descent("descent-squared", _supervised(_vector, float), domain=BOX, loss="squared"),
    _descent("descent-hinge", _BINARY, domain=BALL, loss="hinge"),
    Case("ridge", "ridge", {}, _supervised(_named, float)),
    Case("ridge-forgetting", "ridge", {"params": {"half_life": 20}}, _supervised(_vector, float)),
    Case("weighted-majority", "weighted_majority", {"labels": ["ham", "spam"]}, _votes),
    Case("hedge", "hedge", {}, _forecasts),
    Case("hedge-losses", "hedge", FOUR, _told("losses")),
    Case("epsilon-greedy", "epsilon_greedy", {**ARMS, "params": {"c": 0.1}}, _plain),
    Case("ucb1", "ucb1", MEANS, _plain),
    Case("thompson", "thompson", {**ARMS, "params": {"half_life": 50}}, _plain),
    Case("auto-bandit", "auto_bandit", ARMS, _plain),
    Case("exp3", "exp3", MEANS, _plain),
    Case("linucb", "linucb", ARMS, _contextual(_named)),
    Case("square-cb", "square_cb", ARMS, _contextual(_vector)),
    Case("auto-ranker", "auto_ranker", {}, _ranking),
]
BANDITS = [case for case in CASES if case.bandit]
SUPERVISED = [case for case in CASES if not (case.bandit or case.ranker)]


_QUICK = ("perceptron", "auto-classifier", "ridge", "descent-linear", "thompson", "auto-ranker")


def each_case(cases=CASES):
    """Of a long list, `make test` runs a few, and leaves the rest to `make test-slow`."""
    quick = cases if len(cases) <= len(_QUICK) else [c for c in cases if c.title in _QUICK]
    marked = [pytest.param(c, marks=() if c in quick else pytest.mark.slow) for c in cases]
    return pytest.mark.parametrize("case", marked, ids=lambda case: case.title)


def script(case, rounds, seed=0, *, late=True):
    """Calls as (verb, fields). With `late`, feedback comes out of order and some is still owed."""
    rng = random.Random(seed)
    opening, settling = case.verbs
    calls, owed = [], []
    delaying = False
    for number in range(rounds):
        asked, told = case.example(rng)
        identified = {"id": f"round-{seed}-{number}"}
        delaying = late and (rng.random() < (0.7 if delaying else 0.2) or number == rounds - 1)
        if delaying or case.bandit or case.ranker:
            calls.append((opening, asked | identified))
            owed.append(told | identified)
        else:
            calls.append((settling, asked | told))
        while owed and not delaying and (not late or rng.random() < 0.8):
            calls.append((settling, owed.pop(rng.randrange(len(owed)))))
    return calls


def play(handle, calls):
    return [handle.post(verb, **fields) for verb, fields in calls]


def as_batches(calls):
    """The same calls, with each run of one verb as one batch."""
    for verb, run in groupby(calls, lambda call: call[0]):
        rounds = [fields for _, fields in run]
        names = dict.fromkeys(name for fields in rounds for name in fields)
        yield f"{verb}/batch", {name: [fields.get(name) for fields in rounds] for name in names}
