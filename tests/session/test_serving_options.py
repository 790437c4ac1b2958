"""Thresholds, weights, explanations, warnings, default labels and summed rewards."""

import random

import pytest

from tests.support.exports import bits, forked, imported

LABELS = {"labels": ["ok", "fraud"]}
SUMMED = {"wait_seconds": 10, "default_reward": 0, "rewards": "sum"}


def payments(count, seed=0):
    rng = random.Random(seed)
    xs = [{"amount": rng.gauss(0, 1), "shop": rng.choice("abc")} for _ in range(count)]
    return {"x": xs, "y": ["fraud" if x["amount"] + rng.gauss(0, 1) > 2 else "ok" for x in xs]}


def test_a_threshold_decides_what_is_served_and_counted_but_not_what_is_learned(app):
    plain = app.create("plain", "logistic", **LABELS)
    eager = app.create("eager", "logistic", threshold=0.2, **LABELS)
    rounds, expected, chances = payments(60), [], []
    for x, y in zip(*rounds.values(), strict=True):
        ok, fraud = plain.post("predict", x=x)["probabilities"]
        expected.append("fraud" if fraud >= 0.2 else "ok")
        chances.append(fraud if fraud >= 0.2 else ok)
        plain.post("update", x=x, y=y)
    reply = eager.post("update/batch", **rounds)
    assert reply["prediction"] == expected
    wrong = sum(a != b for a, b in zip(expected, rounds["y"], strict=True))
    assert reply["counter"]["mistakes"] == wrong != plain.counter["mistakes"]
    assert eager.get("model")["weights"] == plain.get("model")["weights"]
    assert [one["probability"] for one in eager.get("rounds")["rounds"]] == pytest.approx(chances)


def test_a_threshold_can_change_and_a_late_round_keeps_what_it_was_served(app):
    session = app.create("s", "logistic", **LABELS)
    session.post("update/batch", **payments(50))
    x = {"amount": 0.0}
    assert session.patch(threshold=0)["threshold"] == 0
    assert session.post("predict", x=x, id="a")["prediction"] == "fraud"
    assert session.patch(threshold=None)["threshold"] is None
    assert session.post("predict", x=x)["prediction"] == "ok"
    assert session.post("update", id="a", y="ok")["mistake"] is True
    before = bits(session)
    app.forget_memory()
    assert bits(session) == bits(forked(session, "copy")) == before


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"algorithm": "perceptron", "threshold": 0.2}, "gives probabilities"),
        ({"algorithm": "logistic", "threshold": 0.2}, "exactly two classes"),
        ({"algorithm": "logistic", "threshold": 1.5, **LABELS}, "threshold"),
        (
            {"algorithm": "logistic", "feedback": {"default_label": "no"}, **LABELS},
            "not one of the labels, which are",
        ),
        ({"algorithm": "ridge", "feedback": {"default_label": "no"}}, "must be a number"),
        ({"algorithm": "ucb1", "arms": 2, "feedback": {"default_label": 0}}, "for classifiers"),
        ({"algorithm": "ucb1", "arms": 2, "feedback": {"rewards": "sum"}}, "needs feedback.def"),
        ({"algorithm": "ridge", "feedback": {"rewards": "sum"}}, "for bandits"),
    ],
)
def test_terms_that_a_session_cannot_follow_are_refused(app, fields, words):
    response = app.request("POST", "/v1/sessions", json=fields)
    assert response.status_code == 422
    assert words in response.json()["detail"]


def test_summed_rewards_add_up_until_the_wait_ends_and_a_key_counts_once(app):
    session = app.create("s", "ucb1", arms=2, feedback=SUMMED)
    session.post("pull/batch", id=["a", "b", "c"])
    keyed = {"json": {"id": "a", "reward": 0.25}, "headers": {"idempotency-key": "k"}}
    for _ in range(2):
        assert session.request("POST", "reward", **keyed).json()["status"] == "held"
    app.restart()
    session.post("reward", id="a", reward=0.25)
    session.post("reward/batch", id=["a", "b", "b"], reward=[0.25, 0.75, 0.75])
    app.forget_memory()
    app.clock.now += 11
    assert [one["reward"] for one in session.get("rounds")["rounds"]] == [0.75, 1, 0]
    assert session.refusal("reward", id="a", reward=0.25)["code"] == "round_expired"


def test_a_weight_counts_a_round_that_many_times(app):
    weighted, repeated = app.create("weighted", "ridge"), app.create("repeated", "ridge")
    weighted.post("update/batch", x=[[1, 2], [2, 1]], y=[3, 5], weight=[3, None])
    repeated.post("update/batch", x=[[1, 2]] * 3 + [[2, 1]], y=[3, 3, 3, 5])
    app.forget_memory()
    assert weighted.get("model")["weights"] == pytest.approx(repeated.get("model")["weights"])
    assert [one["weight"] for one in weighted.get("rounds")["rounds"]] == [3, 1]
    assert "above 0" in weighted.refusal("update", x=[1, 1], y=1, weight=0)["detail"]
    unweighted = app.create("s", "perceptron")
    assert unweighted.refusal("update", x=[1], y=1, weight=2)["code"] == "unknown_field"


def test_an_explanation_names_the_features_largest_first_and_sums_to_the_score(app):
    session = app.create("s", "perceptron", features={"intercept": True})
    session.post("update", x={"a": 1, "b": -3, "shop": "x"}, y=1)
    reply = session.post("predict", x={"a": 2, "b": 1, "shop": "x", "new": 5}, explain=True)
    parts = [("b", -3), ("a", 2), ("shop=x", 1)]
    contributions = [{"feature": feature, "value": value} for feature, value in parts]
    assert reply["explanation"] == {"base": 1, "contributions": contributions, "approximate": False}
    assert reply["score"] == 1
    some = session.post("predict/batch", x=[{"a": 1}] * 2, explain=[None, True], id=[1, 2])
    assert [one and one["base"] for one in some["explanation"]] == [None, 1]
    imported(app, session.get("export"), "copy")


def test_an_explanation_marks_what_counts_by_its_absence(app):
    session = app.create("s", "auto_classifier", features={"text": ["note"]})
    session.post(
        "update/batch", x=[{"note": "free prize"}, {"note": "see you"}] * 40, y=[1, 0] * 40
    )
    reply = session.post("predict", x={"note": "free you"}, explain=True)
    absent = {one["feature"] for one in reply["explanation"]["contributions"] if one.get("absent")}
    assert absent == {"note:prize", "note:see"}


def test_an_algorithm_without_a_score_refuses_to_explain(app):
    session = app.create("s", "halving", params={"hypotheses": [[0], [1]]})
    assert "no score" in session.refusal("predict", x=0, explain=True)["detail"]


def test_a_probable_slip_is_accepted_with_a_warning_that_a_retry_gets_too(app):
    session = app.create("s", "logistic")
    assert "warnings" not in session.post("update/batch", **payments(50))
    for _ in range(2):
        (warning,) = session.post("update", x={"amount": 1}, y="Fraud", id="a")["warnings"]
        assert '"Fraud"' in warning and '"fraud"' in warning
    assert len(session.post("predict/batch", x=[{"amuont": 1}] * 3)["warnings"]) == 1
    imported(app, session.get("export"), "copy")


def test_one_retired_arm_among_many_adds_little_to_each_open_pull(app):
    session = app.create("s", "ucb1", arms=1000)
    session.patch("arms", retire=[0])
    first, *_ = session.post("pull/batch", count=100)["id"]
    assert app.portal.call(app.service.view, "s", lambda state: state.open.nbytes) < 100 * 1000
    session.post("reward", id=first, reward=1)
    assert session.get("rounds")["rounds"][0]["arms"] == list(range(1, 1000))
