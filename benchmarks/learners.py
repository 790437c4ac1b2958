"""Single calls come from 32 connections; a bandit's round is two calls. Inputs have 20 features,
bits or experts, `multiclass_perceptron` has five classes, and bandits have 10 arms. The finite
classes are the 65 thresholds on 64 points, and the disjunctions of up to 3 bits; they, and the
Winnows, get labels without noise. Batches go through the Python client. `rank_reward` measures the
ranker.
"""

from functools import partial

import numpy as np

from benchmarks.harness.bench import Failure, seconds_taken
from benchmarks.harness.sessions import Session, batch_rate, call_rate
from benchmarks.harness.tables import Figure, Table, number
from benchmarks.harness.workloads import Examples, dense
from regretless.learners.registry import ALGORITHMS

TITLE = "Every learner"
_PULLS_IN_A_BATCH = 2000


def supervised_works(rows):
    """Each algorithm's examples, and the fields of its session."""
    real = dense(20, rows)
    bits = (real.x > 0.8).astype(np.uint8)
    disjunction = Examples(bits, np.where(bits[:, :3].any(axis=1), 1, -1))
    points = np.random.default_rng(3).integers(64, size=rows)
    threshold = Examples(points, np.where(points >= 40, 1, -1))
    thresholds = [[1 if point >= start else -1 for point in range(64)] for start in range(65)]
    sized = {"features": {"dimension": 20}}
    descent = {"domain": {"type": "ball", "radius": 1}, "loss": "hinge"}
    return {
        **dict.fromkeys(("perceptron", "svm", "logistic", "ridge", "hedge"), (real, {})),
        **dict.fromkeys(("auto_classifier", "auto_regressor"), (real, {})),
        "multiclass_perceptron": (dense(20, rows, classes=5), {}),
        "gradient_descent": (real, {"params": descent, **sized}),
        "weighted_majority": (Examples(np.where(real.x > 0, 1, -1), real.y), {}),
        **dict.fromkeys(
            ("winnow", "normalized_winnow", "disjunction_halving"),
            (disjunction, {"params": {"k": 3}, **sized}),
        ),
        **dict.fromkeys(
            ("halving", "standard_optimal"), (threshold, {"params": {"hypotheses": thresholds}})
        ),
    }


def bandit_works(rows):
    """Each algorithm's contexts, if it takes any."""
    return {
        **dict.fromkeys(("epsilon_greedy", "ucb1", "thompson", "exp3", "auto_bandit")),
        **dict.fromkeys(("linucb", "square_cb"), dense(20, rows)),
    }


def run(bench):
    supervised, bandits = supervised_works(bench.size(20_000)), bandit_works(_PULLS_IN_A_BATCH)
    if left_out := ALGORITHMS.keys() - supervised.keys() - bandits.keys() - {"auto_ranker"}:
        raise Failure(f"No work is defined for {', '.join(sorted(left_out))}.")
    singles, batches = {}, {}
    with bench.server() as server:
        calls = partial(call_rate, server, seconds=bench.seconds / 3)
        for name, (examples, fields) in supervised.items():
            singles[name] = partial(calls, "update", examples.calls(), algorithm=name, **fields)
            batches[name] = partial(batch_rate, server, examples, algorithm=name, **fields)
        for name, contexts in bandits.items():
            bodies = [b"{}"] if contexts is None else contexts.calls(fields=["x"])
            singles[name] = partial(calls, "pull", bodies, algorithm=name, arms=10)
            batches[name] = partial(bandit_batch_rate, server, name, contexts)
        call_rates, round_rates = bench.interleave(singles), bench.interleave(batches)
    table = Table("Algorithm", "Single calls", "Against `perceptron`", "Batches")
    perceptron = Figure(call_rates["perceptron"], "calls/s")
    for name, samples in call_rates.items():
        single = Figure(samples, "calls/s")
        ratio = f"{number(single.value / perceptron.value)}x"
        table.add(f"`{name}`", single, ratio, Figure(round_rates[name], "rounds/s"))
    return table


def bandit_batch_rate(server, algorithm, contexts):
    asked = {"count": _PULLS_IN_A_BATCH} if contexts is None else {"x": contexts.x}
    rewards = np.random.default_rng(4).integers(2, size=_PULLS_IN_A_BATCH)
    with (
        Session(server, algorithm=algorithm, arms=10) as session,
        session.client(_PULLS_IN_A_BATCH) as bandit,
    ):

        def play():
            bandit.reward_batch(bandit.pull_batch(**asked).id, rewards, rows=False)

        return _PULLS_IN_A_BATCH / seconds_taken(play)
