"""For every algorithm, a few rounds worked out on paper."""

from math import exp, log, sqrt

import pytest
from pytest import approx

from regretless.learners.registry import ALGORITHMS

BY_HAND = {}


def worked(check):
    BY_HAND[check.__name__] = check
    return check


def weights(session):
    return session.get("model")["weights"]


@worked
def auto_classifier(create):
    # Untrained, all six members give each of three classes 1/3, so none of them leads.
    session = create(labels=["a", "b", "c"])
    assert session.post("predict", x=[3.0])["probabilities"] == approx([1 / 3] * 3)
    counter = session.post("update", x=[3.0], y="b")["counter"]
    assert (counter["loss"], counter["bound"]) == approx((log(3), log(2 * 6)))
    assert counter["regret"] == approx(0, abs=1e-9)
    assert session.post("predict", x=[3.0])["prediction"] == "b"


@worked
def auto_regressor(create):
    # Untrained, it says 0 and promises nothing. After one target, no member may leave it.
    session = create()
    assert session.post("predict", x=[3.0])["interval"] == [None, None]
    counter = session.post("update", x=[3.0], y=7)["counter"]
    assert (counter["loss"], counter["regret"]) == (49, 0)
    assert session.post("predict", x=[5.0])["prediction"] == 7


@worked
def logistic(create):
    # Untrained, each of three classes has 1/3, so the first round loses ln 3.
    session = create(labels=["a", "b", "c"])
    assert session.post("predict", x=[3.0])["probabilities"] == approx([1 / 3] * 3)
    assert session.post("update", x=[3.0], y="b")["loss"] == approx(log(3))
    a, b, c = session.post("predict", x=[3.0])["probabilities"]
    assert b > 1 / 3
    assert (a, c) == approx([(1 - b) / 2] * 2)


@worked
def perceptron(create):
    session = create()
    session.post("update", x=[1, 2], y=-1)  # served rightly, but a score of 0 still teaches
    counter = session.post("update", x=[3, 0], y=1)["counter"]  # the score is -3
    assert weights(session) == [2, -2]
    assert (counter["mistakes"], counter["model_errors"]) == (1, 2)


@worked
def multiclass_perceptron(create):
    session = create(labels=["a", "b", "c"])
    assert session.post("update", x=[1, 2], y="c")["prediction"] == "a"
    assert weights(session) == [[-1, -2], [0, 0], [1, 2]]


@worked
def svm(create):
    # x = (0.6, 0.8) and the step is 1 / 0.25, so w = 4 x, projected to the radius 2.
    session = create(params={"l2": 0.25})
    counter = session.post("update", x=[3, 4], y=1)["counter"]
    assert weights(session) == approx([1.2, 1.6])
    assert counter["bound"] == approx(1 / (2 * 0.25))


@worked
def winnow(create):
    session = create(features={"dimension": 4})  # theta is 2
    session.post("update", x=[1, 1, 0, 0], y=1)  # 2 is not above 2: promote
    session.post("update", x=[0, 1, 1, 0], y=-1)  # 3 is: zero them
    assert weights(session) == [2, 0, 0, 1]


@worked
def normalized_winnow(create):
    params = {"norm": 1, "margin": 0.5, "max_abs": 1, "eta": log(2)}
    session = create(params=params, features={"dimension": 2})
    session.post("update", x=[1, -1], y=1)  # 2 and 1/2, over their sum
    assert weights(session) == approx([0.8, 0.2])


@worked
def halving(create):
    session = create(params={"hypotheses": [[0, 0], [0, 1], [1, 1]]})
    reply = session.post("update", x=0, y=1)
    assert (reply["prediction"], reply["counter"]["bound"]) == (0, 1)
    assert session.get("model")["alive"] == 1


@worked
def standard_optimal(create):
    # Five hypotheses of dimension 1 say 0 at the first point; four of dimension 2 say 1.
    rows = "00000 01000 00100 00010 00001 10000 11000 10100 11100"
    session = create(params={"hypotheses": [list(map(int, row)) for row in rows.split()]})
    reply = session.post("update", x=0, y=0)
    assert (reply["prediction"], reply["counter"]["bound"]) == (1, 2)
    assert session.get("model")["alive"] == 5


@worked
def disjunction_halving(create):
    # Of the 1 + 3 + 3 disjunctions, three use the first bit.
    session = create(params={"k": 2}, features={"dimension": 3})
    reply = session.post("update", x=[1, 0, 0], y=1)
    assert (reply["prediction"], reply["counter"]["bound"]) == (-1, 2)
    assert session.get("model")["alive"] == 3


@worked
def gradient_descent(create):
    # D = 4 and |g| = 5, so the step is -0.8 g, projected to the radius 2.
    session = create(params={"domain": {"type": "ball", "radius": 2}})
    counter = session.post("update", gradient=[3, 4])["counter"]
    assert session.post("predict")["prediction"] == approx([-1.2, -1.6])
    assert (counter["regret"], counter["bound"]) == approx((2 * 5, 1.5 * 4 * 5))


@worked
def ridge(create):
    # w = 4 * 25 / (9 + 16). The best fit costs 9 * 16 + 81 = 225, against 625 served.
    session = create(params={"l2": 9}, features={"intercept": False})
    assert session.post("update", x=[4], y=25)["counter"]["regret"] == approx(400)
    assert weights(session) == approx([4])


@worked
def weighted_majority(create):
    session = create(params={"beta": 0.25})
    assert session.post("update", x=[1, 1, -1], y=-1)["prediction"] == 1
    assert session.post("predict", x=[1, 1, -1])["prediction"] == -1  # 1/4 + 1/4 against 1
    assert session.counter["bound"] == approx(log(3) / log(2 / 1.25))


@worked
def hedge(create):
    # The first gap is 1/2, so eta = 2 ln 2 and the loser keeps a quarter of its weight.
    session = create()
    counter = session.post("update", losses=[0, 1])["counter"]
    assert (counter["regret"], counter["bound"]) == approx((0.5, 1))
    assert session.post("predict", x=[10, 20])["prediction"] == approx(12)


def chance_of(session, wanted, **fields):
    pull = session.post("pull", **fields)
    return pull["probability"] if pull["arm"] == wanted else 1 - pull["probability"]


@worked
def epsilon_greedy(create):
    session = create(arms=2, params={"c": 0.1, "min_gap": 0.5})
    session.post("reward", id=session.post("pull", arms=[0])["id"], reward=0)
    session.post("reward", id=session.post("pull", arms=[1])["id"], reward=1)
    epsilon = 0.1 * 2 / (0.5**2 * 3)
    assert chance_of(session, 0) == approx(epsilon / 2)


@worked
def ucb1(create):
    # Arm 0 pays 1 and arm 1 pays 0: sqrt(2 ln n) first passes 1 + sqrt(2 ln n / (n - 1)) at n = 6.
    session, arms = create(arms=2), []
    for _ in range(7):
        pull = session.post("pull")
        session.post("reward", id=pull["id"], reward=1 - pull["arm"])
        arms.append(pull["arm"])
    assert arms == [0, 1, 0, 0, 0, 0, 1]


@worked
def thompson(create):
    # A Beta(2, 1) draw beats a uniform one with the chance of its mean.
    session = create(arms=2)
    session.post("reward", arm=0, reward=1)
    assert chance_of(session, 0) == approx(2 / 3, abs=1e-4)


@worked
def auto_bandit(create):
    # Scaled by the rewards seen, these are one click and one miss, and the shared prior is
    # Beta(1, 1). A Beta(2, 1) draw beats a Beta(1, 2) one 5 times in 6, but a rival that is
    # not ruled out gets 22%. Then 5% of pulls are uniform.
    session = create(arms=2)
    session.post("reward/batch", arm=[0, 1], reward=[250, -30])
    assert chance_of(session, 0) == approx(0.95 * 0.78 + 0.05 / 2, abs=1e-4)


@worked
def exp3(create):
    session = create(arms=2)
    first = session.post("pull")
    session.post("reward", id=first["id"], reward=0)  # an estimated loss of 1 / (1/2)
    weight = exp(-2 * sqrt(log(2) / (2 * 2)))
    assert chance_of(session, first["arm"]) == approx(weight / (1 + weight))


@worked
def linucb(create):
    # The widths are equal, and w is 0 for arm 0 and 0.75 / (1 + 2) for arm 1.
    session = create(arms=2, features={"intercept": False})
    session.post("reward/batch", arm=[0, 0, 1, 1], reward=[0, 0, 0.5, 0.25], x=[[1]] * 4)
    assert session.counter["regret"] == 4 - 0.75
    assert session.post("pull", x=[1])["arm"] == 1
    assert session.post("pull", x=[-1])["arm"] == 0
    assert session.counter["regret"] == 6 - 0.75  # a pull that still waits may have lost all


@worked
def square_cb(create):
    # Arm 0 stays at 1/2. Arm 1's one step is AdaGrad's g / sqrt(0.003 + g^2), with g = 1/2.
    session = create(arms=2, params={"gamma": 10}, features={"intercept": False})
    session.post("reward/batch", arm=[0, 0, 1, 1], reward=[0.5, 0.5, 0.5, 1], x=[[1]] * 4)
    gap = 1 / (1 + exp(-0.5 / sqrt(0.003 + 0.25))) - 0.5
    assert chance_of(session, 0, x=[1]) == approx(1 / (2 + 10 * sqrt(2 * 4) * gap))


@worked
def auto_ranker(create):
    # Untrained, it has no favourite, but keeps 5% of rounds for the order sent.
    session, offered = create(seed=1), [{"id": "a"}, {"id": "b"}]
    assert session.post("predict", candidates=offered)["probabilities"] == approx([0.525, 0.475])
    ranked = session.post("rank/batch", candidates=[offered] * 10)
    baseline = [slate[0]["id"] == "a" for slate in ranked["ranking"]]
    session.post("reward/batch", id=ranked["id"], reward=[3 if a else 1 for a in baseline])
    assert session.counter["regret"] == approx((3 - 1) * baseline.count(False))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_update_worked_by_hand(app, algorithm):
    BY_HAND[algorithm](lambda **fields: app.create("worked", algorithm, **fields))
