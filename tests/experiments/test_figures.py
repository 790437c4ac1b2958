"""What each experiment claims, through a real server, against figures that theory gives."""

import io
from dataclasses import replace
from math import comb, floor, log, log2, sqrt

import numpy as np
import pytest

from regretless.experiments import (
    disjunctions,
    epsilon_greedy,
    gradient_descent,
    halving,
    hard_perceptron,
    multiclass,
    svm,
)
from regretless.experiments.digits import bundled_digits, read_digits
from regretless.experiments.style import column, grouped, house_style
from tests.support.needs import shared_data

pytestmark = pytest.mark.slow


def words_on_picture(experiment, result):
    """Draws for real, so that a missing glyph or a collapsed layout fails as a warning."""
    with house_style():
        figure = experiment.draw(result)
        figure.savefig(io.BytesIO(), dpi=40)
    return " ".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))


class TestHalving:
    @pytest.fixture(scope="class")
    @staticmethod
    def rows(lab):
        return halving.measure(lab, most_points=5)

    @staticmethod
    def mistakes(rows, hypothesis_class):
        duels = grouped(rows, "hypothesis_class")[hypothesis_class]
        return {(row.algorithm, row.class_size): row.mistakes for row in duels}

    def test_three_mistakes_against_two(self, rows):
        assert self.mistakes(rows, halving.NINE) == {("halving", 9): 3, ("standard_optimal", 9): 2}

    def test_all_labellings_force_the_logarithm_of_their_number(self, rows):
        assert self.mistakes(rows, halving.BINARY) == {
            (algorithm, 2**m): m
            for algorithm in ("halving", "standard_optimal")
            for m in range(1, 6)
        }

    def test_the_bound_is_met_with_five_labels(self, rows):
        forced = self.mistakes(rows, "5 labels, 2 in play at a point")
        assert forced == {("halving", 8): 3, ("halving", 16): 4, ("halving", 32): 5}

    def test_every_round_is_a_mistake_under_a_proved_bound(self, rows):
        for row in rows:
            assert row.prediction != row.label
            assert row.round == row.mistakes <= row.bound <= log2(row.class_size)
            assert row.bound_status == "proved"

    def test_picture(self, rows):
        assert "Littlestone dimension" in words_on_picture(halving, rows)


def test_multiclass_stream_has_exactly_its_margin():
    x, y = multiclass.separable_stream(np.random.default_rng(0), 0.05, 100)
    scores = x @ multiclass.SEPARATOR.T
    assert np.linalg.norm(multiclass.SEPARATOR) == pytest.approx(1)
    assert np.linalg.norm(x, axis=1) == pytest.approx(1)
    assert scores[np.arange(100), y] - np.sort(scores)[:, -2] == pytest.approx(0.05)


def test_multiclass_mistakes_stay_under_the_margin_bound(lab):
    rows = multiclass.measure(lab, margins=(0.05, 0.2), rounds=3_000)
    assert all(row.model_errors <= row.bound and row.bound_status == "proved" for row in rows)
    narrow, wide = (stream[-1] for stream in grouped(rows, "margin").values())
    assert (narrow.bound, wide.bound) == pytest.approx((800, 50))
    assert narrow.model_errors > wide.bound
    assert "800" in words_on_picture(multiclass, rows)


def test_hard_examples_are_those_of_the_definition():
    x, y = hard_perceptron.hard_examples(4)
    assert x.tolist() == [[1, 0, 0, 0], [1, -1, 0, 0], [-1, -1, 1, 0], [1, 1, 1, -1]]
    assert y.tolist() == [1, -1, 1, -1]


def test_hard_perceptron_errs_exponentially_often(lab):
    rows = hard_perceptron.measure(lab)
    assert column(rows, "model_errors") == [1, 5, 21, 85, 341, 1365, 5461, 21845]
    for row in rows:
        x, y = hard_perceptron.hard_examples(row.d)
        assert (y * (x @ row.weights) > 0).all()
        assert row.bound == pytest.approx(row.d * (4**row.d - 1) / 3)


def test_disjunctions_cost_the_perceptron_most_and_halving_least(lab):
    rows = disjunctions.measure(lab, widths=(25, 100, 400))
    assert all(0 < r.model_errors <= r.bound and r.bound_status != "violated" for r in rows)
    at = {d: {row.learner: row for row in runs} for d, runs in grouped(rows, "d").items()}
    bounds = {learner: row.bound for learner, row in at[100].items()}
    assert bounds.pop("perceptron") <= 13 * 101  # |u|^2 = 4k + 1, and |x|^2 <= d + 1
    assert bounds == pytest.approx(
        {
            "halving": floor(log2(sum(comb(100, size) for size in range(4)))),
            "Winnow, zeroing": 6 * log2(100) + 2,
            "Winnow, dividing": 9 * (1 + log2(100)) + 2,
            "normalised Winnow": 2 * 7**2 * log(101),
        }
    )
    ranked = sorted(at[100], key=lambda learner: at[100][learner].model_errors)
    assert (ranked[0], ranked[-1]) == ("halving", "perceptron")
    growth = {name: row.model_errors / at[25][name].model_errors for name, row in at[400].items()}
    assert growth.pop("perceptron") > 8 > 4 > max(growth.values())  # for 16 times the features
    assert "halving" not in at[400]  # over ten million disjunctions
    assert "class too\nlarge" in words_on_picture(disjunctions, rows)


def test_gradient_descent_wins_by_knowing_nothing(lab):
    rounds = 2_500
    rows = gradient_descent.measure(lab, rounds)
    assert all(row.regret <= row.bound and row.bound_status == "proved" for row in rows)
    end = {(row.case, row.rate): row for row in rows}
    diameter = 2
    assert end["as planned", "fixed"].bound == pytest.approx(diameter * sqrt(rounds))
    assert end["as planned", "adaptive"].bound == pytest.approx(1.5 * diameter * sqrt(rounds))
    for case in "small gradients", "longer run":
        assert end[case, "adaptive"].bound < end[case, "fixed"].regret
    assert "adaptive rate" in words_on_picture(gradient_descent, rows)


class TestSvm:
    def test_on_mnist_one_pass_nearly_matches_the_offline_machine(self, lab):
        digits = read_digits(shared_data("mnist_3v5.npz"))
        result = svm.measure(lab, digits, sizes=(), draws=1)
        assert set(column(result.trials, "examples")) == {11_552}
        accuracy = {trial.learner: trial.test_accuracy for trial in result.trials}
        assert round(accuracy.pop(svm.OFFLINE), 3) == 0.962
        assert list(accuracy.values()) == pytest.approx([0.9585, 0.9585], abs=0.005)
        # Only a 5 has ink at the top right, and a 3 has more just right of the upper middle.
        for own in grouped(result.weights, "learner").values():
            image = np.reshape(column(own, "weight"), (28, 28))
            assert image[6:10, 22:25].mean() < 0 < image[9:12, 15:19].mean()

    def test_without_data_it_uses_the_small_digits_and_says_so(self, lab):
        result = svm.measure(lab, bundled_digits(), draws=1)
        for trials in grouped(result.trials, "learner").values():
            assert column(trials, "examples") == [10, 20, 50, 100, 200, 274]
            assert trials[-1].test_accuracy > 0.9
        assert "8x8 digits (not MNIST" in words_on_picture(svm, result)


class TestEpsilonGreedy:
    RUNS, ROUNDS = 6, 1_200

    @pytest.fixture(scope="class")
    @classmethod
    def rows(cls, lab):
        return epsilon_greedy.measure(lab, cls.RUNS, cls.ROUNDS)

    def test_regret_is_the_gap_for_each_wrong_pull(self, rows):
        for played in grouped(rows, "setting").values():
            for run in grouped(played, "run").values():
                wrong = np.cumsum(column(run, "wrong_pulls"))
                assert column(run, "regret") == pytest.approx(0.2 * wrong)
                assert run[-1].bound_status == "expected"

    def test_sound_settings_pay_only_for_exploring(self, rows):
        batches = grouped(grouped(rows, "setting")["c and d sound"], "rounds")
        for rounds, batch in batches.items():
            if rounds > 250:  # cK/d^2, where uniform pulls end
                rate = sum(column(batch, "wrong_pulls")) / sum(column(batch, "pulls"))
                assert rate == pytest.approx(batch[0].epsilon_over_k, rel=0.2)
        end = batches[self.ROUNDS]
        regret = np.mean(column(end, "regret"))
        assert regret == pytest.approx(0.1 * 250 * (1 + log(self.ROUNDS / 250)), rel=0.1)
        assert regret < end[0].bound

    @pytest.mark.parametrize("setting", ["d too large", "c too small"])
    def test_exploring_too_little_leaves_only_a_linear_bound(self, rows, setting):
        played = grouped(rows, "setting")[setting]
        assert played[-1].bound > 0.95 * 0.2 * self.ROUNDS
        explored = sum(row.pulls * row.epsilon_over_k for row in played)
        assert sum(column(played, "wrong_pulls")) > explored

    def test_too_small_a_c_strands_some_runs_and_not_others(self, lab):
        """About one run in ten is stranded, so it takes more runs than the other tests have."""
        end = [epsilon_greedy._play(lab, "c too small", run, self.ROUNDS)[-1] for run in range(40)]
        assert {row.wrong_pulls / row.pulls for row in end} == {0, 1}

    def test_the_seed_decides_everything(self, lab):
        first, again, other = (
            epsilon_greedy.measure(replace(lab, seed=seed), 1, 12) for seed in (1, 1, 2)
        )
        assert first == again != other

    def test_picture_admits_the_delay(self, rows):
        assert "rewards wait" in words_on_picture(epsilon_greedy, rows)
