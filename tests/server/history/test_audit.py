import io
from itertools import combinations

import numpy as np
import pytest
from scipy import optimize

from regretless.learners.registry import ALGORITHMS
from regretless.server.history.audit import best_choice, best_weights
from regretless.server.history.audit.regret import SEARCHES
from tests.support.cases import CASES, as_batches, each_case, play, script
from tests.support.exports import forked, imported
from tests.support.feeding import fed
from tests.support.inprocess import App
from tests.support.needs import shared_data


def regression(count=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 4)) * [1, 30, 0.1, 1]
    return x, x @ [2, 0.05, -3, 0] + rng.normal(size=count)


def test_every_search_is_named_by_an_algorithm_and_every_name_is_a_search():
    assert {algorithm.audit for algorithm in ALGORITHMS.values()} - {None} == set(SEARCHES)


def test_a_new_algorithm_is_audited_by_the_search_that_it_names(app, monkeypatch):
    for name, search in (("named", "ridge"), ("unnamed", None)):
        made = type(name, (ALGORITHMS["ridge"],), {"name": name, "audit": search})
        monkeypatch.setitem(ALGORITHMS, name, made)
    audit = fed(app, "s", "named", *regression()).post("audit")
    assert audit["regret"] == pytest.approx(audit["counter"]["regret"])
    problem = fed(app, "t", "unnamed", *regression()).refusal("audit")
    assert (problem["code"], "unnamed has no" in problem["detail"]) == ("cannot_audit", True)


@each_case([case for case in CASES if ALGORITHMS[case.algorithm].audit])
def test_the_audit_agrees_with_the_counter(app, case):
    session = case.create(app, "s")
    play(session, as_batches(script(case, 30)))
    audit = session.post("audit")
    counter = audit["counter"]
    assert (audit["from_round"], audit["to_round"]) == (1, counter["rounds"])
    assert audit["loss"] == counter[audit["measure"]]
    if counter["regret_kind"] == "exact":
        assert audit["regret_kind"] == "exact"
        assert audit["regret"] == pytest.approx(counter["regret"])
    elif counter["regret_kind"] == "upper_bound":
        assert audit["regret"] <= counter["regret"]
    if audit["bound"] is not None:
        assert audit[audit["bound_on"]] <= audit["bound"]


@pytest.mark.slow
def test_the_svms_regret_on_mnist_lies_under_its_certificate(app):
    data, file = np.load(shared_data("mnist_3v5.npz")), io.BytesIO()
    with data:
        x, y = data["x_train"].reshape(-1, 784), np.where(data["y_train"] == 3, 1, -1)
    np.savez(file, x=x, y=y)
    session, headers = app.create("s", "svm"), {"content-type": "application/x-npz"}
    session.request("POST", "update/batch?rows=false", content=file.getvalue(), headers=headers)
    audit = session.post("audit")
    assert audit["counter"]["regret"] == pytest.approx(932.1, abs=0.05)
    assert 0 < audit["regret"] <= audit["regret"] + audit["gap"] < audit["counter"]["regret"]
    assert (audit["regret_kind"], audit["gap"] < 0.1) == ("lower_bound", True)
    u = np.array(audit["comparator"]["weights"])
    hinge = np.maximum(0, 1 - y * (x @ u) / np.linalg.norm(x, axis=1)).sum()
    assert audit["comparator"]["loss"] == pytest.approx(hinge + len(y) * 0.001 * u @ u / 2)


def test_squared_loss_matches_a_direct_solve(app):
    x, y = regression()

    def ridge(penalty):
        return np.linalg.solve(x.T @ x + penalty * np.eye(4), x.T @ y)

    def descent(**domain):
        return "gradient_descent", {"loss": "squared", "domain": domain}

    on_sphere = ridge(optimize.brentq(lambda p: np.linalg.norm(ridge(p)) - 1, 0, 1e6))
    in_box = optimize.lsq_linear(x, y, (-1, 1.5), method="bvls").x
    expected = [
        (*descent(type="ball", radius=100), ridge(0), 0),
        (*descent(type="ball", radius=1), on_sphere, 0),
        (*descent(type="box", low=-1, high=1.5), in_box, 0),
        ("ridge", {"l2": 3}, ridge(3), 3),
    ]
    for number, (algorithm, params, u, l2) in enumerate(expected):
        settings = {"params": params, "features": {"intercept": False}}
        audit = fed(app, f"s{number}", algorithm, x, y, **settings).post("audit")
        best = np.square(x @ u - y).sum() + l2 * u @ u
        assert audit["regret_kind"] == "exact"
        assert audit["comparator"]["weights"] == pytest.approx(u, abs=1e-4)
        assert audit["comparator"]["loss"] == pytest.approx(best, rel=1e-9)
        assert audit["regret"] == pytest.approx(audit["counter"]["loss"] - best, rel=1e-9)


@pytest.mark.parametrize("tolerance", [1e-5, 0.3])
@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_the_gap_holds_a_linear_programmes_optimum(app, monkeypatch, loss, tolerance):
    monkeypatch.setattr(best_weights, "_CLOSE", tolerance)
    x, y = regression(60)
    slack = -np.eye(60)
    if loss == "hinge":
        y = np.where(y > 0, 1, -1)
        limits = np.hstack([-y[:, None] * x, slack]), -np.ones(60)
    else:
        limits = np.block([[x, slack], [-x, slack]]), np.concatenate([y, -y])
    best = optimize.linprog([0] * 4 + [1] * 60, *limits, [[1] * 4 + [0] * 60], [1]).fun
    params = {"loss": loss, "domain": {"type": "simplex"}}
    audit = fed(app, "s", "gradient_descent", x, y, params=params).post("audit")
    found = audit["comparator"]["loss"]
    assert found - audit["gap"] - 1e-9 <= best <= found + 1e-9
    assert audit["gap"] <= tolerance * found
    assert audit["regret_kind"] == "lower_bound" or found == pytest.approx(best, rel=1e-9)


def test_the_logistic_comparator_matches_another_solver(app):
    x, targets = regression()
    y = np.digitize(targets, [-1, 1])
    scaled = np.column_stack([x / np.abs(x).max(axis=0), np.ones(len(y))])

    def objective(flat):
        scores = scaled @ flat.reshape(5, 3)
        own = scores[np.arange(len(y)), y]
        return (np.logaddexp.reduce(scores, axis=1) - own).sum() + flat @ flat / 2

    best = optimize.minimize(objective, np.zeros(15)).fun
    assert fed(app, "s", "logistic", x, y).post("audit")["comparator"]["loss"] == pytest.approx(
        best, 2e-5
    )


@pytest.mark.parametrize("algorithm", ["ridge", "logistic", "svm"])
def test_a_comparator_that_alone_pays_a_penalty_is_named_as_one(app, algorithm):
    x, targets = regression()
    y = np.where(targets > 0, 1, -1)
    audit = fed(app, "s", algorithm, x, y).post("audit")
    comparator = audit["comparator"]
    if algorithm == "svm":  # its own loss holds the penalty too
        assert (audit["regret_against"], "penalty" in comparator) == ("best_fixed", False)
        return
    u = np.array(comparator["weights"])
    if algorithm == "ridge":
        plain = np.square(x @ u[:-1] + u[-1] - y).sum()
    else:
        lead = u[comparator["labels"].index(1)] - u[comparator["labels"].index(-1)]
        plain = np.logaddexp(0, -y * (np.c_[x, np.ones(len(x))] @ lead)).sum()
    assert comparator["loss"] - comparator["penalty"] == pytest.approx(plain)
    assert audit["regret_against"] == "best_penalised"
    assert "unpenalised" in audit["explanation"]


def test_a_huge_target_does_not_cancel_the_regret(app):
    x, y = regression()
    through_origin = {"features": {"intercept": False}}
    expected = fed(app, "plain", "ridge", x, y, **through_origin).post("audit")["regret"]
    huge = fed(app, "s", "ridge", np.vstack([0 * x[0], x]), np.r_[1e10, y], **through_origin)
    audit = huge.post("audit")
    assert (audit["regret"], audit["regret_kind"]) == (pytest.approx(expected), "exact")
    moved = imported(app, huge.get("export"), "moved")
    moved.post("update/batch", x=x.tolist(), y=(-y).tolist())
    audit = moved.post("audit")
    assert audit["regret_kind"] == "lower_bound"
    assert audit["gap"] > 2**14  # the spacing of doubles near 1e20


def test_the_perceptrons_bound_is_tight_on_orthogonal_rounds(app):
    """Each of 16 unit vectors is an error, and their separator has |u|^2 = 16."""
    x = np.tile(np.eye(16), (10, 1))
    audit = fed(app, "s", "perceptron", x, np.ones(160, int)).post("audit")
    assert (audit["model_errors"], audit["bound_status"]) == (16, "proved")
    assert 16 <= audit["bound"] < 20


@pytest.mark.parametrize("algorithm", ["perceptron", "multiclass_perceptron"])
def test_the_perceptrons_bound_allows_for_the_weights_that_it_began_with(app, algorithm):
    """From w = -50 separable rounds cost 50 errors, where a fresh start would cost one."""
    trained = fed(app, "s", algorithm, np.array([[50.0]]), np.array([-1]), labels=[-1, 1])
    trained.post("update/batch", x=[[-50]], y=[1])
    session = imported(app, trained.get("export"), "moved")
    session.post("update/batch", x=[[1]] * 500, y=[1] * 500)
    audit = session.post("audit")
    assert (audit["from_round"], audit["to_round"]) == (3, 502)
    assert 50 <= audit["model_errors"] <= audit["bound"] < 250


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_the_multiclass_bound_holds_as_classes_appear(app, seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(6, 8))
    y = rng.integers(0, 1 + np.minimum(5, np.arange(600) // 50))
    x = centres[y] + 0.1 * rng.normal(size=(600, 8))
    kept = {"max_mb": 0.04 if seed % 2 else 256}
    audit = fed(app, "s", "multiclass_perceptron", x, y, size=25, history=kept).post("audit")
    assert (audit["from_round"] > 1) == bool(seed % 2)
    assert (
        audit["model_errors"] <= audit["bound"] < (audit["to_round"] - audit["from_round"]) * 0.75
    )


def test_declaring_the_comparator_proves_at_least_as_much(app):
    x, targets = regression(1000)
    x /= x.std(axis=0)
    session = fed(app, "s", "perceptron", x, np.where(targets > 0, 1, -1))
    audit = session.post("audit")
    declared = forked(session, "declared", params={"comparator": audit["comparator"]["weights"]})
    assert declared.counter["bound"] <= audit["bound"] < 1000


@pytest.mark.parametrize("prefixes", [10**6, 0])
def test_the_best_disjunction_is_found_or_called_a_guess(app, monkeypatch, prefixes):
    monkeypatch.setattr(best_choice, "_MOST_PREFIXES", prefixes)
    rng = np.random.default_rng(0)
    x = rng.random((150, 9)) < 0.25
    y = (x[:, 2] | x[:, 7] | x[:, 8]) ^ (rng.random(150) < 0.1)
    subsets = [list(bits) for size in range(4) for bits in combinations(range(9), size)]
    fewest = min(np.sum(x[:, bits].any(axis=1) != y) for bits in subsets)
    fields = {"params": {"k": 3}, "features": {"dimension": 9}}
    audit = fed(app, "s", "winnow", x.astype(int), 2 * y - 1, **fields).post("audit")
    assert audit["comparator"] == {"loss": fewest, "disjunction": [2, 7, 8]}
    assert audit["regret_kind"] == ("exact" if prefixes else "lower_bound")


def test_the_best_hypothesis_and_expert_are_named(app):
    table = {"hypotheses": [[0, 0], [1, 0], [1, 1]]}
    halving = fed(app, "s", "halving", np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1]), params=table)
    assert halving.post("audit")["comparator"] == {"loss": 1, "hypothesis": 2}
    hedge = app.create("h", "hedge")
    hedge.post("update", x={"ann": 1, "bo": 4}, y=3)
    hedge.post("update", losses={"ann": 0, "bo": 0.5})
    assert hedge.post("audit")["comparator"] == {"loss": 1.5, "expert": "bo"}


@pytest.mark.parametrize("algorithm", ["perceptron", "svm", "logistic", "ridge"])
@pytest.mark.parametrize("sizes", [[0, 0], [1e-200, 5e-324], [1e30, 1e-200], [1e30, 1]])
def test_extreme_inputs_give_finite_true_figures(app, algorithm, sizes):
    x = np.array([[size, -size] for size in sizes * 4] * 2, float)
    audit = fed(app, "s", algorithm, x, np.array([1, 1, 1, -1] * 4)).post("audit")
    assert np.isfinite([audit["regret"], audit["gap"], audit["comparator"]["loss"]]).all()
    assert audit["bound"] is None or audit[audit["bound_on"]] <= audit["bound"]


@pytest.mark.slow
def test_too_long_a_history_is_audited_from_a_later_round(tmp_path):
    x, y = regression(2000)
    with App(tmp_path, max_audit_values=8_000) as app:
        audit = fed(app, "s", "ridge", x, y, size=100, history={"max_mb": 0.1}).post("audit")
        kept = slice(audit["from_round"] - 1, None)
        assert 1000 < audit["from_round"] < audit["to_round"] == 2000
        rows = np.c_[x, np.ones(len(x))][kept]
        u = np.linalg.solve(rows.T @ rows + np.eye(5), rows.T @ y[kept])
        assert audit["comparator"]["weights"] == pytest.approx(u)
        whole = fed(app, "whole", "ridge", x, y, size=2000)  # so no snapshot falls among them
        assert whole.refusal("audit")["limit"] == "max_audit_values"


def test_what_cannot_be_audited_is_refused_with_a_reason(app):
    bandit = app.create("bandit", "ucb1", arms=2)
    winnow = fed(app, "s", "winnow", np.eye(2), np.ones(2, int), features={"dimension": 2})
    empty = app.create("empty", "svm")
    for session, words in ((bandit, "/evaluate"), (winnow, "params.k"), (empty, "No round")):
        problem = session.refusal("audit")
        assert (problem["code"], words in problem["detail"]) == ("cannot_audit", True)
