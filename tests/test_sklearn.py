import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import regretless
from regretless.sklearn import Classifier, Regressor

_ORDER = "the check shuffles the weighted rows, and an online learner depends on their order"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _ORDER,
    "check_sample_weight_equivalence_on_sparse_data": _ORDER,
}


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [Classifier(), Regressor()], ids=repr)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES, on_skip=None)
    failed = {result["check_name"] for result in results if result["status"] == "xfail"}
    assert failed == EXPECTED_FAILURES.keys()
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "peer", "load"),
    [(Classifier, LogisticRegression, load_iris), (Regressor, Ridge, load_diabetes)],
)
def test_a_pipeline_is_cross_validated_in_other_processes(ours, peer, load):
    def scores(estimator, **options):
        pipeline, folds = (
            make_pipeline(StandardScaler(), estimator),
            KFold(4, shuffle=True, random_state=0),
        )
        return cross_val_score(pipeline, *load(return_X_y=True), cv=folds, **options)

    parallel = scores(ours(random_state=0), n_jobs=2)
    assert parallel.tolist() == scores(ours(random_state=0)).tolist()
    assert parallel.mean() > scores(peer()).mean() - 0.05


def test_a_frame_needs_no_encoder_and_is_learned_as_a_model_learns_it():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"plan": rng.choice(["a", "b", None], 90), "age": rng.normal(size=90)})
    frame.loc[::7, "age"] = np.nan
    y = np.where(frame.plan == "a", "leave", "stay")
    model = regretless.Model(algorithm="auto_classifier", labels=["leave", "stay"], seed=0)
    model.learn(frame, y)
    whole = Classifier(random_state=0).fit(frame, y)
    parts = Classifier(random_state=0).partial_fit(frame[:1], y[:1], classes=["stay", "leave"])
    parts.partial_fit(frame[1:], y[1:])
    for estimator in (whole, parts):
        assert estimator.predict_proba(frame).tolist() == model.predict_batch(frame).probabilities
    assert whole.predict(frame).tolist() == y.tolist()
    with pytest.raises(ValueError, match="'maybe'"):
        whole.partial_fit(frame[:1], ["maybe"])
