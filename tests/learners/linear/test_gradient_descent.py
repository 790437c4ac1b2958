import numpy as np
import pytest
from pydantic import ValidationError

from regretless.learners.kinds import Lesson
from regretless.learners.linear.gradient_descent import GradientDescent
from tests.support.teaching import assert_sound, bits, build, reloaded, rows, weights, wild

LOW, HIGH = np.array([-1, 0.1, 2]), np.array([1, 0.7, 2.5])
DOMAINS = {
    "ball": {"type": "ball", "radius": 1.5},
    "box": {"type": "box", "low": LOW.tolist(), "high": HIGH.tolist()},
    "simplex": {"type": "simplex"},
}
LOSSES = {  # the value and the slope, at a score
    "linear": lambda s, y: (s, 1),
    "squared": lambda s, y: ((s - y) ** 2, 2 * (s - y)),
    "absolute": lambda s, y: (abs(s - y), np.sign(s - y)),
    "hinge": lambda s, y: (max(0, 1 - y * s), -y * (y * s < 1)),
    "logistic": lambda s, y: (np.log1p(np.exp(-y * s)), -y / (1 + np.exp(y * s))),
}
every_domain = pytest.mark.parametrize("domain", DOMAINS)
every_loss = pytest.mark.parametrize("loss", LOSSES)


def onto_simplex(w):
    descending = np.sort(w)[::-1]
    return np.maximum(0, w - ((descending.cumsum() - 1) / np.arange(1, len(w) + 1)).max())


PLAIN = {  # the centre, the diameter, the projection and the least value of g.u
    "ball": (
        np.zeros(3),
        3,
        lambda w: w / max(1, np.linalg.norm(w) / 1.5),
        lambda g: -1.5 * np.linalg.norm(g),
    ),
    "box": (
        (LOW + HIGH) / 2,
        np.linalg.norm(HIGH - LOW),
        lambda w: w.clip(LOW, HIGH),
        lambda g: np.minimum(LOW * g, HIGH * g).sum(),
    ),
    "simplex": (np.full(3, 1 / 3), 2**0.5, onto_simplex, np.min),
}


def serve(learner, x):
    return learner.point() if learner.kind == "optimiser" else learner.predict(rows(x)).tickets[0]


def settle(learner, x, y, ticket=None):
    """Returns the served losses."""
    if learner.kind == "optimiser":
        return [learner.step(np.array(row, float), ticket) for row in np.atleast_2d(x)]
    y = np.atleast_1d(y).astype(float)
    y = (y > 0).astype(np.int64) if learner.kind == "classifier" else y
    return learner.learn(Lesson(rows(x), y, 2, ticket)).loss.tolist()


@every_domain
@every_loss
@pytest.mark.parametrize(("eta", "delay"), [(None, 0), (0.3, 0), (None, 7)])
def test_agrees_with_a_plain_implementation(domain, loss, eta, delay):
    random = np.random.default_rng(0)
    x = random.normal(size=(80, 3)) * (random.random((80, 3)) < 0.7)
    y = random.choice([-1, 1], 80)
    learner = build(GradientDescent, 3, domain=DOMAINS[domain], loss=loss, eta=eta)
    w, diameter, project, least = PLAIN[domain]
    waiting, gradient_sum, played, squares, drift = [], np.zeros(3), 0, 0, 0
    for t in range(80):
        waiting.append((t, serve(learner, x[t]) if delay else None, w))
        if len(waiting) > delay:
            i, ticket, served = waiting.pop(random.integers(len(waiting)))
            value, slope = LOSSES[loss](served @ x[i], y[i])
            assert settle(learner, x[i], y[i], ticket) == [pytest.approx(value)]
            g = slope * x[i]
            gradient_sum, squares = gradient_sum + g, squares + g @ g
            played, drift = played + g @ served, drift + g @ (served - w)
            w = project(w - (eta or diameter / squares**0.5) * g) if squares else w
            assert_sound(learner)
    bound = diameter**2 / 2 / eta + eta * squares / 2 if eta else 1.5 * diameter * squares**0.5
    tally = learner.tally()
    assert weights(learner) == pytest.approx(w, abs=1e-9)
    assert tally.regret == pytest.approx(played - least(gradient_sum))
    assert (tally.bound, tally.delay_penalty) == pytest.approx((bound + drift, drift))
    assert tally.regret_kind == ("exact" if loss == "linear" else "upper_bound")


def test_a_zero_first_gradient_and_then_a_step_by_hand():
    learner = build(GradientDescent, 2)
    settle(learner, [0, 0], 0)
    assert (learner.point().tolist(), learner.tally().regret, learner.tally().bound) == (
        [0, 0],
        0,
        0,
    )
    settle(learner, [3, 4], 0)
    assert learner.point() == pytest.approx([-0.6, -0.8])
    assert (learner.tally().regret, learner.tally().bound) == (5, 15)


def test_the_bound_needs_the_diameter_where_the_radius_fails():
    gradients = np.array([[-0.01], [1], [0.5]])
    learner = build(GradientDescent, 1, domain={"type": "box", "low": -1, "high": 1})
    settle(learner, gradients, 0)
    root = np.linalg.norm(gradients)
    assert learner.tally().regret == pytest.approx(1.99, abs=0.005)
    assert learner.tally().bound == pytest.approx(1.5 * 2 * root)


def test_a_planned_rate_is_not_bounded_by_the_rounds_so_far():
    learner = build(GradientDescent, 1, max_gradient=1, horizon=10_000)
    settle(learner, np.ones((25, 1)), 0)
    assert learner.tally().regret == pytest.approx(19)  # over D G sqrt(25) = 10
    assert learner.tally().bound == pytest.approx(100.25)


@every_domain
@pytest.mark.parametrize("rate", [{}, {"max_gradient": 1, "horizon": 300}])
def test_bound_holds_against_an_adversary_who_prices_the_point_played(domain, rate):
    learner = build(GradientDescent, 3, domain=DOMAINS[domain], **rate)
    for _ in range(300):
        away = learner.point() - PLAIN[domain][0] + [1e-9, 0, 0]
        settle(learner, away / np.linalg.norm(away), 0)
        assert_sound(learner)
    assert learner.tally().regret > learner.tally().bound / 5


@every_domain
@pytest.mark.parametrize("size", [1e-200, 1e29])
def test_the_adaptive_rate_ignores_the_scale_of_the_gradients(domain, size):
    gradients = np.random.default_rng(1).normal(size=(50, 3))
    plain, scaled = (build(GradientDescent, 3, domain=DOMAINS[domain]) for _ in range(2))
    settle(plain, gradients, 0)
    settle(scaled, gradients * size, 0)
    assert scaled.point() == pytest.approx(plain.point())
    assert scaled.tally().regret / size == pytest.approx(plain.tally().regret)


@every_loss
@pytest.mark.parametrize("rate", [{}, {"eta": 1e-30}, {"max_gradient": 1e-30, "horizon": 1}])
@pytest.mark.parametrize(
    "domain",
    [
        {"type": "ball", "radius": 1e30},
        {"type": "ball", "radius": 1e-30},
        {"type": "box", "low": -1e30, "high": 1e30},
        {"type": "box", "low": 1e15, "high": 1e15 + 1},
        {"type": "simplex"},
    ],
)
def test_wild_inputs_give_the_same_bits_in_a_batch_and_across_reloads(loss, rate, domain):
    random = np.random.default_rng(2)
    x, y = wild(random, 30, 3), wild(random, 30)
    x[:8] = x[:8].clip(-1e-200, 1e-200)
    x[:4] = 5e-324
    whole, single = (build(GradientDescent, 3, domain=domain, loss=loss, **rate) for _ in range(2))
    settle(whole, x, y)
    for row, target in zip(x, y, strict=True):
        single = reloaded(single)
        settle(single, row, target)
        assert_sound(single)
    assert bits(whole) == bits(single)
    if domain["type"] == "simplex":
        assert whole.point().sum() == pytest.approx(1)
    if domain["type"] == "ball":
        assert np.linalg.norm(whole.point()) <= domain["radius"] * (1 + 1e-9)


def test_a_huge_gradient_common_to_all_leaves_the_simplex_point_alone():
    learner = build(GradientDescent, 2, domain={"type": "simplex"}, eta=1)
    settle(learner, [[0.5, 0], [1e30, 1e30]], 0)
    assert learner.point().tolist() == [0.25, 0.75]


def test_logistic_probabilities_and_model_errors():
    learner = build(GradientDescent, 1, loss="logistic")
    settle(learner, [1], 1)
    stated = learner.predict(rows([[np.log(3)], [-1e30]])).probabilities
    assert stated == pytest.approx(np.array([[0.25, 0.75], [1, 0]]))
    assert learner.tally().model_errors == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"horizon": 5}, "together"),
        ({"eta": 1, "horizon": 5, "max_gradient": 1}, "not both"),
        ({"domain": {"type": "box", "low": [0, 2], "high": 1}}, "above high"),
        ({"domain": {"type": "box", "low": 1, "high": 1}}, "some coordinate"),
        ({"domain": {"type": "box", "low": [0], "high": [1, 1]}}, "same length"),
    ],
)
def test_bad_params_are_refused(params, message):
    with pytest.raises(ValidationError, match=message):
        build(GradientDescent, 2, **params)


@pytest.mark.parametrize("domain", [{"type": "simplex"}, {"type": "box", "low": 0, "high": 0.5}])
def test_a_dimension_that_comes_later_gives_the_same_start(domain):
    declared, late = (build(GradientDescent, width, domain=domain, eta=1) for width in (4, 0))
    late.grow(declared.shape)
    assert late.point().tolist() == [0.25] * 4
    assert (bits(late), late.tally()) == (bits(declared), declared.tally())
