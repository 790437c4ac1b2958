import numpy as np
import pytest

from regretless.learners.linear.svm import Svm
from tests.support.needs import shared_data
from tests.support.teaching import (
    assert_sound,
    bits,
    build,
    guesses,
    reloaded,
    rows,
    teach,
    weights,
    wild,
)


def plain_pegasos(x, y, l2, shrink="always"):
    """The iterates w_1 .. w_{T+1}, the certificate and the bound, with nothing lazy."""
    w, z = np.zeros(x.shape[1]), np.zeros(x.shape[1])
    iterates, loss, violations, bound = [w], 0.0, 0, 0.0
    for t, (row, sign) in enumerate(zip(x, y, strict=True), 1):
        violated = sign * (w @ row) < 1
        loss += objective(w, row, sign, l2)
        gradient = l2 * w - violated * sign * row
        bound += gradient @ gradient / (2 * l2 * t)
        violations, z = violations + violated, z + violated * sign * row
        if violated or shrink == "always":
            w = into_ball(w - gradient / (l2 * t), l2)
        iterates.append(w)
    u = into_ball(z / (l2 * len(y)), l2)
    return np.array(iterates), loss - (violations + l2 * len(y) * (u @ u) / 2 - z @ u), bound


def into_ball(w, l2):
    return w / max(1, np.linalg.norm(w) * np.sqrt(l2))


def objective(w, x, y, l2):
    return l2 * (w @ w) / 2 + max(0, 1 - y * (w @ x))


def noisy_stream(seed, size=400, width=8):
    random = np.random.default_rng(seed)
    x = random.normal(size=(size, width)) * (random.random((size, width)) < 0.5)
    return x, np.where(x[:, 0] - x[:, 1] + random.normal(size=size) / 2 > 0, 1, -1)


def test_two_rounds_by_hand():
    learner = build(Svm, 2, l2=0.25)
    teach(learner, [1, 0], 1)  # a step to (4, 0), projected to the radius 2
    assert weights(learner).tolist() == [2, 0]
    teach(learner, [0, 0.5], -1)  # half of that, less 2 * (0, 0.5)
    assert weights(learner).tolist() == [1, -1]
    assert weights(learner, "average_weights").tolist() == [1, 0]
    tally = learner.tally()
    assert (tally.model_errors, tally.loss) == (1, pytest.approx(1 + 1.5))
    assert tally.bound == pytest.approx(1 / 0.5 + 0.5 / 1)
    assert tally.regret == pytest.approx(2.5 - (2 + 1 - 2 * 1.25**0.5))


@pytest.mark.parametrize("shrink", ["always", "on_violation"])
@pytest.mark.parametrize(("l2", "size"), [(0.1, 1), (1e-6, 1), (1e-3, 1e3), (1e-3, 1e30)])
def test_agrees_with_a_plain_implementation(shrink, l2, size):
    x, y = noisy_stream(1)
    x[::3] *= size / 5
    learner = build(Svm, 8, l2=l2, shrink=shrink, serve="average")
    served = teach(learner, x, y)
    iterates, certificate, bound = plain_pegasos(x, y, l2, shrink)
    close = {"abs": 1e-10 / np.sqrt(l2)}
    assert weights(learner) == pytest.approx(iterates[-1], **close)
    assert weights(learner, "average_weights") == pytest.approx(iterates[:-1].mean(0), **close)
    average_scores = (np.cumsum(iterates[:-2], axis=0) * x[1:]).sum(axis=1)
    assert served[20:].tolist() == np.where(average_scores > 0, 1, -1)[19:].tolist()
    averages = np.vstack([iterates[:1], np.cumsum(iterates[:-2], axis=0)])
    averages[1:] /= np.arange(1, len(y))[:, None]
    hinges = np.maximum(0, 1 - y * (averages * x).sum(axis=1))
    assert learner.tally().loss == pytest.approx(l2 * np.square(averages).sum() / 2 + hinges.sum())
    last = build(Svm, 8, l2=l2, shrink=shrink)
    teach(last, x, y)
    assert last.tally().regret == pytest.approx(certificate, rel=1e-9)
    assert last.tally().bound == (pytest.approx(bound) if shrink == "always" else None)


def test_the_counter_of_an_average_is_about_the_average():
    """After 1,500 positives the average needs thousands of negatives to change its sign."""
    x, y = np.ones((6000, 1)), np.repeat([1, -1], [1500, 4500])
    learner = build(Svm, 1, l2=0.1, serve="average")
    teach(learner, x, y)
    tally, best = learner.tally(), 6000 * 0.1 / 2 + 2 * 1500  # at w = -1
    assert 1400 < tally.loss - best <= tally.regret
    assert (tally.regret_kind, tally.bound, tally.bound_status) == ("upper_bound", None, None)


@pytest.mark.parametrize("lacking", ["state", "ticket"])
def test_an_average_whose_loss_was_not_recorded_claims_no_regret(lacking):
    old, learner = (build(Svm, 1, serve="average") for _ in range(2))
    if lacking == "state":
        teach(old, [1], 1)
        learner.load({name: array for name, array in old.state().items() if name != "average"})
    teach(learner, [1], 1, np.zeros(2) if lacking == "ticket" else None)
    assert learner.tally()[1:] == (None,) * 9
    assert "not recorded" in learner.guarantee()


def test_a_model_wide_enough_to_be_prefetched_learns_the_same():
    x, y = noisy_stream(2, size=100)
    spread = np.zeros((len(x), 2**15))
    spread[:, :: 2**12] = x
    learner = build(Svm, 2**15, l2=0.1)
    teach(learner, spread, y)
    iterates, certificate, _ = plain_pegasos(x, y, 0.1, "always")
    assert weights(learner)[:: 2**12] == pytest.approx(iterates[-1])
    assert learner.tally().regret == pytest.approx(certificate)


def test_mnist_threes_and_fives():
    data = np.load(shared_data("mnist_3v5.npz"))

    def part(name):
        x = data[f"x_{name}"].reshape(-1, 784).astype(float)
        return x / np.linalg.norm(x, axis=1)[:, None], np.where(data[f"y_{name}"] == 3, 1, -1)

    (x, y), (test_x, test_y) = part("train"), part("test")
    learner = build(Svm, 784)
    assert (len(y), (teach(learner, x, y) != y).sum()) == (11552, 718)
    assert (round(learner.tally().regret, 1), round(learner.tally().bound, 1)) == (932.1, 2298.2)
    for key in ("weights", "average_weights"):
        assert round(np.mean((test_x @ weights(learner, key) > 0) == (test_y > 0)), 4) == 0.9585


def test_shrinking_only_on_a_violation_has_linear_regret():
    x, y = np.ones((20_000, 1)), np.ones(20_000)
    best = 20_000 * 0.01 / 2  # at w = 1
    pegasos, variant = build(Svm, 1, l2=0.01), build(Svm, 1, l2=0.01, shrink="on_violation")
    teach(pegasos, x, y)
    teach(variant, x, y)
    # The margin is often exactly 1. In fractions, regret is 8.85 if that passes and 9.26 if not.
    assert 8.84 < pegasos.tally().loss - best < 9.26
    assert variant.tally().loss - best == pytest.approx(9900, abs=1)
    assert variant.tally().bound_status is None
    assert "no bound" in variant.guarantee()


@pytest.mark.parametrize("serve", ["last", "average"])
def test_late_labels_are_charged_to_the_weights_that_were_served(serve):
    x, y = noisy_stream(2, size=200)
    learner, random, loss, waiting = (
        build(Svm, 8, l2=0.1, serve=serve),
        np.random.default_rng(0),
        0,
        [],
    )
    for t in range(200):
        served = weights(learner, "average_weights" if serve == "average" else "weights")
        waiting.append((t, learner.predict(rows(x[t])).tickets[0], served))
        while len(waiting) > (20 if t < 199 else 0):
            i, ticket, w = waiting.pop(random.integers(len(waiting)))
            teach(learner, x[i], y[i], ticket)
            loss += objective(w, x[i], y[i], 0.1)
            assert_sound(learner)
    tally, u = learner.tally(), weights(learner)
    assert tally.loss == pytest.approx(loss)
    assert tally.delay_penalty is None if serve == "average" else tally.delay_penalty > 1
    assert tally.regret >= loss - sum(objective(u, *pair, 0.1) for pair in zip(x, y, strict=True))


def test_bound_holds_when_every_label_contradicts_the_prediction():
    learner = build(Svm, 8, l2=0.05)
    for row in noisy_stream(3)[0]:
        teach(learner, row, -guesses(learner, row))
        assert_sound(learner)
    assert learner.tally().model_errors == 400


@pytest.mark.parametrize("l2", [1e-30, 1e-3, 1e30])
def test_wild_inputs_give_the_same_bits_in_a_batch_and_across_reloads(l2):
    random = np.random.default_rng(4)
    x, y = wild(random, 200, 3), random.choice([-1, 1], 200)
    whole, single = build(Svm, 3, l2=l2), build(Svm, 3, l2=l2)
    teach(whole, x, y)
    for row, sign in zip(x, y, strict=True):
        single = reloaded(single)
        teach(single, row, sign)
        assert_sound(single)
        assert np.linalg.norm(weights(single)) <= (1 + 1e-9) / np.sqrt(l2)
    assert bits(whole) == bits(single)


def test_columns_that_have_shrunk_to_zero_are_no_longer_visited():
    learner = build(Svm, 500)
    teach(learner, 1e30 * np.eye(500), np.ones(500))
    assert learner.scale["live_count"] < 20


def test_an_impossible_state_is_refused():
    learner = build(Svm, 2)
    teach(learner, [1, 1], 1)
    learner.live[0] = 7
    with pytest.raises(ValueError, match="non-zero weights"):
        reloaded(learner)
