import numpy as np
import pytest
from scipy import stats

from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.server.history.evaluate import estimates
from tests.support.cases import BANDITS, each_case, play, script
from tests.support.exports import forked, imported
from tests.support.needs import shared_data

UNIFORM = {"type": "uniform"}


def arm(name):
    return {"type": "arm", "arm": name}


def policy_of(session):
    return {"type": "session", "name": session.name}


def warned(reply, words):
    return any(words in warning for warning in reply["warnings"])


def logged(app, name, count, draw, algorithm="epsilon_greedy", **fields):
    """Arm 0 pays where x is 1 and arm 1 where it is 0; the logger leans to arm 0."""
    rng = np.random.default_rng(draw)
    x, arms = rng.integers(0, 2, count), (rng.random(count) < 0.2).astype(int)
    rewards = rng.random(count) < np.where(arms != x, 0.8, 0.1)
    session = app.create(name, algorithm, arms=2, **fields)
    app.clock.now += 1
    columns = {"x": x[:, None], "arm": arms, "reward": 1 * rewards}
    columns["probability"] = np.where(arms, 0.2, 0.8)
    session.post("reward/batch", **{field: values.tolist() for field, values in columns.items()})
    return session


def test_uniform_choice_is_among_the_arms_that_were_not_retired(app):
    session = app.create("s", "epsilon_greedy", arms=20, seed=0)
    session.patch("arms", retire=[3])
    pulls = session.post("pull/batch", count=200)
    session.post("reward/batch", id=pulls["id"], reward=[1, 0, 0, 0] * 50)
    assert session.post("evaluate", policy=UNIFORM)["ips"]["value"] == pytest.approx(0.25)


@pytest.mark.slow
def test_the_uniform_policy_earns_the_click_rate_of_a_uniform_log(app):
    session = app.create("s", "epsilon_greedy", arms=34)
    response = session.request(
        "POST",
        "reward/batch",
        params={"map": "arm:item_id,reward:click,probability:propensity_score,time:timestamp"},
        content=shared_data("obd_random_men.csv.gz").read_bytes(),
        headers={"content-type": "text/csv", "content-encoding": "gzip"},
    )
    assert response.is_success, response.text
    reply = session.post("evaluate", policy=UNIFORM)
    exact = stats.binomtest(46, 10_000).proportion_ci()
    for estimate in (reply["ips"], reply["snips"]):
        assert estimate["value"] == pytest.approx(0.0046)
        assert estimate["interval"] == pytest.approx(exact, rel=1e-3)
    assert (reply["effective_samples"], reply["warnings"]) == (pytest.approx(10_000), [])


def test_estimates_by_hand(app):
    session = app.create("s", "exp3", arms=["a", "b"], params={"reward_range": [-2, 4]})
    rounds = {"arm": ["a", "b", "a", "a"], "reward": [4, 1, -2, 3]}
    session.post("reward/batch", **rounds, probability=[0.5, 0.5, 0.25, 0.5])
    reply = session.post("evaluate", policy=arm("a"))
    assert (reply["ips"]["value"], reply["snips"]["value"]) == (6 / 4, 6 / 8)
    assert reply["effective_samples"] == pytest.approx(8**2 / 24)
    assert warned(reply, "too small")
    middle = session.post("evaluate", policy=UNIFORM, from_round=2, to_round=3)
    assert (middle["ips"]["value"], middle["snips"]["value"]) == (-3 / 2, -1)


def test_policies_are_valued_rightly_on_a_skewed_log(app):
    log, student = logged(app, "log", 3000, 0), logged(app, "student", 500, 1, "linucb")
    before = student.get("export")
    for policy, truth in ((arm(1), 0.45), (UNIFORM, 0.45), (policy_of(student), 0.8)):
        reply = log.post("evaluate", policy=policy)
        assert reply["warnings"] == []
        for low, high in (reply["ips"]["interval"], reply["snips"]["interval"]):
            assert truth - 0.12 < low < truth < high < truth + 0.12
    assert student.get("export") == before


@pytest.mark.parametrize(
    ("count", "chances", "means"),
    [
        (500, [0.5, 0.1], [0.3, 0.7]),
        (30, [0.5, 0.2], [0.3, 0.7]),
        (2000, [0.5, 0.1], [0.002, 0.002]),
        (1000, [0.9, 0.02], [0.001, 0.05]),
        (1000, [0.9, 0.02], [0.999, 0.95]),
    ],
    ids=["common", "few rounds", "rare", "rare where seldom pulled", "rare failures"],
)
@pytest.mark.slow
def test_intervals_cover_at_their_stated_rate(count, chances, means):
    """An arm's chance and mean reward depend on which of two contexts a round has."""
    rng, runs, covered = np.random.default_rng(0), 1000 if count < 100 else 200, np.zeros(2)
    for _ in range(runs):
        contexts = rng.integers(0, 2, count)
        chance = np.take(chances, contexts)
        weights = (rng.random(count) < chance) / chance
        rewards = 1.0 * (rng.random(count) < np.take(means, contexts))
        for i, estimator in enumerate((estimates.ips, estimates.snips)):
            low, high = estimator(weights, rewards, weights.max(), 0, 1).interval
            covered[i] += low <= np.mean(means) <= high
    assert covered.min() >= 0.95 * runs


def adaptive_log(rng, means, batches=(20, 20, 40, 80, 160, 400, 800)):
    """Thompson sampling by batches, which leaves the worse arms with tiny probabilities."""
    wins, pulls, rounds = np.zeros(len(means)), np.zeros(len(means)), []
    for size in batches:
        chances = chances_of_largest(1 + wins, 1 + pulls - wins)
        arms = rng.choice(len(means), size, p=chances)
        rewards = 1.0 * (rng.random(size) < means[arms])
        np.add.at(wins, arms, rewards)
        np.add.at(pulls, arms, 1)
        rounds.append((arms, chances[arms], rewards))
    return map(np.concatenate, zip(*rounds, strict=True))


def test_intervals_cover_on_logs_that_adapt():
    rng, means, missed = np.random.default_rng(0), np.array([0.7, 0.5, 0.5, 0.3]), 0
    widths = []
    for _ in range(200):
        arms, chances, rewards = adaptive_log(rng, means)
        for policy in (np.eye(4)[0], np.eye(4)[3], np.full(4, 0.25)):
            if (weights := policy[arms] / chances).any():
                sample = estimates.Sample(weights, rewards, np.ones(len(arms), bool))
                for _, (low, high) in estimates.estimate(sample, 0, 1):
                    missed += not low <= policy @ means <= high
                widths += [high - low] * int(policy[0])
    assert missed <= 0.05 * 200
    assert np.median(widths) < 0.2  # the best arm is pulled enough to tell


def test_a_log_whose_probabilities_change_gets_the_interval_for_one(app):
    arms, chances, rewards = adaptive_log(np.random.default_rng(0), np.array([0.7, 0.3]))
    session = app.create("s", "thompson", arms=2)
    columns = {"arm": arms, "probability": chances, "reward": rewards}
    session.post("reward/batch", **{field: values.tolist() for field, values in columns.items()})
    low, high = session.post("evaluate", policy=arm(1))["ips"]["interval"]
    assert (low < 0.3, high > 0.8) == (True, True)  # on most rounds it had next to no chance


@pytest.mark.parametrize("window", [{"to_round": 500}, {"from_round": 1001}])
def test_a_range_that_cuts_off_late_failures_allows_for_them(app, window):
    session, clicked = app.create("s", "thompson", arms=2), np.arange(2000) % 10 < 3
    ids = np.array(session.post("pull/batch", count=2000)["id"])
    order = np.argsort(np.arange(2000) + 700 * ~clicked, kind="stable")
    session.post("reward/batch", id=ids[order].tolist(), reward=(1 * clicked[order]).tolist())
    reply, whole = (session.post("evaluate", policy=UNIFORM, **w) for w in (window, {}))
    assert abs(reply["ips"]["value"] - 0.3) > 0.05
    assert reply["ips"]["interval"][0] < 0.3 < reply["ips"]["interval"][1]
    assert warned(reply, "have no reward in them")
    assert whole["ips"]["interval"] == pytest.approx((0.28, 0.32), abs=0.001)
    assert whole["warnings"] == []


def test_rewards_that_come_late_but_in_order_leave_no_pull_out(app):
    session = app.create("s", "thompson", arms=2)
    ids = session.post("pull/batch", count=900)["id"]
    session.post("reward/batch", id=ids[:600], reward=[0, 1] * 300)
    reply = session.post("evaluate", policy=UNIFORM, from_round=101, to_round=500)
    assert reply["warnings"] == []
    assert reply["ips"]["interval"] == pytest.approx(
        stats.binomtest(200, 400).proportion_ci(), 1e-3
    )


def test_rewards_of_pulls_from_before_the_history_prove_nothing(app):
    source = app.create("source", "thompson", arms=2)
    ids = source.post("pull/batch", count=600)["id"]
    session = imported(app, source.get("export"), "s")
    session.post("reward/batch", id=ids[::2], reward=[1] * 300)
    reply = session.post("evaluate", policy=UNIFORM)
    assert reply["snips"] == {"value": 1, "interval": [0, 1]}
    assert warned(reply, "before the history begins")


def test_with_many_rounds_the_interval_is_the_normal_one():
    rng = np.random.default_rng(0)
    weights, rewards = (rng.random(100_000) < 0.25) * 4.0, rng.random(100_000)
    low, high = estimates.ips(weights, rewards, 4, 0, 1).interval
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(weights * rewards), rel=0.02)


@pytest.mark.parametrize("a", [0.3, 1, 46, 1e6])
@pytest.mark.parametrize("b", [0.5, 1, 9954, 1e7])
def test_beta_quantiles(a, b):
    error = estimates.beta_quantile(0.025, a, b) - stats.beta.ppf(0.025, a, b)
    assert abs(error) < 1e-3 * stats.beta.std(a, b)


@each_case(BANDITS)
def test_only_a_logger_that_draws_at_random_can_judge_others(app, case):
    session = case.create(app, "s")
    play(session, script(case, 12, late=False))
    randomised = app.portal.call(app.service.view, "s", lambda s: s.learner.randomised)
    # What counts is who drew the pulls, not who has replayed them since.
    for log in (session, forked(session, "fork", algorithm="ucb1" if randomised else "exp3")):
        reply = log.request("POST", "evaluate", json={"policy": UNIFORM}).json()
        assert "ips" in reply if randomised else "probability 1" in reply["detail"]


def test_a_policy_that_learned_from_these_rounds_is_pointed_out(app):
    log = logged(app, "log", 200, 0)
    fork = forked(log, "fork", algorithm="thompson", at_round=100)
    for trained in (log, fork, imported(app, log.get("export"), "moved")):
        assert warned(log.post("evaluate", policy=policy_of(trained)), "trained")
    assert warned(fork.post("evaluate", policy=policy_of(log)), "trained")
    stranger = logged(app, "stranger", 200, 1, seed=log.get()["seed"])
    assert not warned(log.post("evaluate", policy=policy_of(stranger)), "trained")
    assert not warned(log.post("evaluate", policy=policy_of(fork), from_round=101), "trained")


def test_missing_rewards_and_false_probabilities_are_pointed_out(app):
    session = app.create("s", "exp3", arms=2, feedback={"wait_seconds": 1})
    session.post("reward/batch", arm=[0, 1] * 100, reward=[1] * 200, probability=[0.25] * 200)
    session.post("pull/batch", count=5)
    reply = session.post("evaluate", policy=UNIFORM)
    assert warned(reply, "5 rounds still wait")
    assert warned(reply, "weights average 2")
    app.clock.now += 2
    assert warned(session.post("evaluate", policy=UNIFORM), "left out (5)")


def test_what_the_log_cannot_support_is_refused(app):
    session = app.create("s", "exp3", arms=["a", "b", "c"])
    session.post("reward", arm="a", reward=1, probability=0.5)
    session.post("reward", id=session.post("pull", arms=["a", "b"])["id"], reward=1)
    session.post("reward", arm="a", reward=1)
    wider = app.create("wider", "ucb1", arms=["a", "z"])
    contextual, classifier = app.create("c", "linucb", arms=["a"]), app.create("p", "perceptron")
    for fields, words in [
        ({"policy": UNIFORM}, "Round 3 cannot support this policy: it was logged without"),
        ({"policy": arm("c")}, 'Round 2 cannot support this policy: the arm "c" was not available'),
        ({"policy": arm("c"), "to_round": 1}, "None of the rounds"),
        ({"policy": policy_of(wider)}, '"z"'),
        ({"policy": policy_of(contextual)}, "Round 1"),
        ({"policy": policy_of(classifier)}, "name a bandit"),
    ]:
        problem = session.refusal("evaluate", **fields)
        assert problem["code"] == "cannot_evaluate"
        assert words in problem["detail"]
    assert classifier.refusal("evaluate", policy=UNIFORM)["code"] == "cannot_evaluate"
    assert session.refusal("evaluate", policy=arm("z"))["code"] == "unknown_arm"
    assert session.refusal("evaluate", policy=UNIFORM, to_round=4)["code"] == "unknown_round"
    assert session.post("evaluate", policy=UNIFORM, to_round=2)["snips"]["value"] == 1
