"""What holds for every algorithm, through the API. There are no exemptions."""

import copy
import math
import pickle
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regretless.learners.registry import ALGORITHMS
from regretless.numerics.kernels import KERNELS, signature
from regretless.session import snapshot
from regretless.session.counter import COUNTER_KEYS
from tests.support.cases import BANDITS, CASES, SUPERVISED, as_batches, each_case, play, script
from tests.support.inprocess import App


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with App(tmp_path_factory.mktemp("conformance")) as running:
        yield running


@pytest.fixture
def create(app, case):
    names = []

    def created():
        names.append(f"s{len(names)}")
        return case.create(app, names[-1])

    yield created
    for name in names:
        app.ok("DELETE", f"/v1/sessions/{name}")


def inside(handle, look):
    return handle.app.portal.call(handle.app.service.view, handle.name, look)


def bits(handle):
    return inside(handle, snapshot.dump)


def test_every_algorithm_has_a_case():
    assert {case.algorithm for case in CASES} == set(ALGORITHMS)


@each_case()
def test_the_counter_keeps_its_contract(case, create):
    for late in (False, True):
        for reply in play(create(), script(case, 15, late=late)):
            counter = reply["counter"]
            assert tuple(counter) == COUNTER_KEYS
            assert counter["mistakes"] is not None or counter["regret"] is not None
            assert (counter["regret"] is None) == (counter["regret_kind"] is None)
            assert (counter["bound"] is None) == (counter["bound_on"] is None)
            closed = counter["rounds"] + counter["expired"] + counter["cancelled"]
            assert counter["opened"] == closed + counter["pending"]
            if counter["mistakes"] is not None and not late:
                assert counter["mistakes"] <= counter["model_errors"]
        assert counter["opened"] == 15


@each_case(SUPERVISED)
def test_predicting_changes_nothing_and_foretells_the_update(case, create):
    session, rng = create(), random.Random(1)
    for _ in range(8):
        asked, told = case.example(rng)
        before = bits(session)
        predicted = session.post("predict", **asked)
        assert bits(session) == before
        updated = session.post("update", **asked, **told)
        assert updated["prediction"] == predicted["prediction"]
        if "mistake" in updated:
            assert updated["mistake"] == (predicted["prediction"] != told["y"])
        if predicted.get("probabilities"):
            assert len(predicted["probabilities"]) == len(predicted["labels"])
            assert sum(predicted["probabilities"]) == pytest.approx(1)


@each_case()
@pytest.mark.parametrize("late", [False, True], ids=["prompt", "late"])
def test_a_batch_equals_one_by_one_bit_for_bit(case, create, late):
    singly, batched = create(), create()
    calls = script(case, 30, late=late)
    replies = iter(play(singly, calls))
    for batch in play(batched, as_batches(calls)):
        for row in range(batch["count"]):
            single = next(replies)
            for field in single.keys() - {"counter", "labels"}:
                assert batch[field][row] == single[field]
        assert batch["counter"] == single["counter"]
    assert bits(batched) == bits(singly)


@each_case()
def test_stopping_and_continuing_equals_uninterrupted(case, create, app):
    steady, interrupted = create(), create()
    calls = script(case, 30)
    expected, expected_bits = play(steady, calls), bits(steady)
    replies = play(interrupted, calls[:10])
    app.forget_memory()  # the log alone
    replies += play(interrupted, calls[10:20])
    app.restart()  # a snapshot alone
    replies += play(interrupted, calls[20:25])
    app.forget_memory()  # a snapshot and its tail
    replies += play(interrupted, calls[25:])
    assert replies == expected
    assert bits(interrupted) == expected_bits


@each_case()
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copied_learner_goes_on_as_the_original(case, create, duplicate):
    def replace(session):
        session.learner = session.pipeline.learner = duplicate(session.learner)

    original, copied, calls = create(), create(), script(case, 20, late=False)
    expected, replies = play(original, calls), play(copied, calls[:3])
    inside(copied, replace)
    assert replies + play(copied, calls[3:]) == expected
    assert bits(copied) == bits(original)


def _rescaled(value, magnitude):
    """The same fields with each real number at a chosen magnitude. Bits and labels stay."""
    if isinstance(value, dict):
        return {k: v if k == "reward" else _rescaled(v, magnitude) for k, v in value.items()}
    if isinstance(value, list):
        return [_rescaled(member, magnitude) for member in value]
    return math.copysign(magnitude(), value) if isinstance(value, float) else value


def _assert_finite(session):
    counter = session.counter()
    numbers = [*counter.values(), *(counter["regret_interval"] or ())]
    assert all(math.isfinite(n) for n in numbers if isinstance(n, float)), counter
    for name, array in session.learner.state().items():
        assert np.isfinite(array).all(), name


@each_case()
def test_state_stays_finite_on_zero_tiny_and_huge_inputs(case, create):
    extremes = [0.0, 5e-324, 1e-200, 1.0, 1e30]
    rng = random.Random(2)
    for magnitudes in ([0.0], [1e-200], [1e30], extremes):
        session = create()
        calls = [
            (verb, _rescaled(fields, lambda m=magnitudes: rng.choice(m)))
            for verb, fields in script(case, 25, seed=rng.randrange(100))
        ]
        for reply in play(session, as_batches(calls)):
            for field in ("score", "loss", "probability"):  # JSON shows NaN and infinity as null
                assert None not in reply.get(field, ())
        inside(session, _assert_finite)


@each_case(BANDITS)
@pytest.mark.slow
def test_stated_probabilities_match_frequencies(case, create):
    session = create()
    play(session, as_batches(script(case, 40)))
    asked, _ = case.example(random.Random(3))
    pulls = 3000
    batch = session.post("pull/batch", count=pulls, **{k: [v] * pulls for k, v in asked.items()})
    stated = {}
    for arm, probability in zip(batch["arm"], batch["probability"], strict=True):
        stated.setdefault(arm, []).append(probability)
    if not inside(session, lambda session: session.learner.randomised):
        assert set(batch["probability"]) == {1.0}
        return
    # If p is the true chance, 1/p on the pulls of an arm has mean 1 and variance 1/p - 1.
    for arm, count in Counter(batch["arm"]).items():
        weights = 1 / np.array(stated[arm])
        spread = math.sqrt((weights * (weights - 1)).sum())
        assert count < 10 or abs(weights.sum() - pulls) <= 4.5 * spread + 1


UNBOUNDED = {
    *("logistic", "logistic-forgetting", "perceptron-named", "multiclass"),
    *("svm-average", "svm-on-violation", "ridge", "ridge-forgetting"),
}


@each_case([case for case in SUPERVISED if case.title in UNBOUNDED])
def test_no_bound_is_claimed_without_a_theorem(case, create):
    session = create()
    play(session, as_batches(script(case, 10)))
    points = session.get("curve")["points"]
    assert {(point["bound"], point["bound_status"]) for point in points} == {(None, None)}


@each_case([case for case in SUPERVISED if case.title not in UNBOUNDED])
def test_a_bound_holds_until_it_is_reported_violated(case, create):
    checked = []

    @settings(max_examples=6)
    @given(
        seed=st.integers(0, 2**32),
        late=st.booleans(),
        magnitudes=st.lists(st.floats(0, 1e30) | st.floats(0, 3), min_size=1, max_size=4),
        shuffled=st.booleans(),
    )
    def check(seed, late, magnitudes, shuffled):
        rng = random.Random(seed)
        calls = script(case, 30, seed, late=late)
        calls = [(verb, _rescaled(f, lambda: rng.choice(magnitudes))) for verb, f in calls]
        if shuffled:  # labels that have nothing to do with the features
            labelled = [fields for _, fields in calls if "y" in fields]
            for fields in labelled:
                fields["y"] = rng.choice(labelled)["y"]
        session = create()
        play(session, as_batches(calls))
        for point in session.get("curve")["points"]:
            if point["bound_status"] != "violated":
                checked.append(point["bound_status"])
                summed = abs(point["bound"]) + abs(point["loss"] or 0) + abs(point["regret"] or 0)
                assert point[point["bound_on"]] <= point["bound"] + 1e-9 * summed

    check()
    assert len(checked) >= 20
    assert set(checked) <= {"proved", "conditional"}


@each_case()
def test_no_kernel_compiles_a_second_time_while_serving(case, create):
    session = create()
    compiled = {kernel for kernel in KERNELS if kernel.signatures}
    play(session, as_batches(script(case, 10)))
    session.get("model")
    for kernel in KERNELS:
        assert kernel.signatures == ([signature(kernel)] if kernel in compiled else []), kernel
