"""`regretless demo` fills a server with sessions that show what it says they do."""

import numpy as np
import pytest
from click.testing import CliRunner

from regretless.cli import demo, demo_scenes
from regretless_client import Client

pytestmark = pytest.mark.slow


def run(url):
    return CliRunner().invoke(demo.demo, ["--url", url, "--seconds", "0"])


@pytest.fixture(scope="module")
def client(shared_server):
    result = run(shared_server.url)
    assert result.exit_code == 0, result.output
    assert f"{shared_server.url}/" in result.output
    with Client(shared_server.url) as client:
        yield client


def test_the_perceptron_stays_under_a_proved_bound(client):
    points = client.session("demo-margin").curve().points
    assert all(p.bound_status == "proved" and 0 < p.model_errors <= p.bound for p in points)


def test_errors_jump_when_tastes_change_and_then_fall(client):
    mistakes = {p.rounds: p.mistakes for p in client.session("demo-drift").curve().points}
    change = demo_scenes.ROUNDS_A_SEASON
    before, during, after = (
        mistakes[change + at + 100] - mistakes[change + at] for at in (-100, 0, 600)
    )
    assert during > 2 * max(before, after)


def test_the_weights_draw_the_cross_against_the_ring(client):
    weights = client.session("demo-shapes").model().weights
    assert len(weights) == 16 * 16
    assert weights[8 * 16 + 8] < 0 < weights[4 * 16 + 4]


def test_the_bandits_find_the_best_banner(client):
    for name, kind in ("demo-banner", "estimate"), ("demo-simulation", "exact"):
        model = client.session(name).model()
        assert max(model.arms, key=lambda arm: arm.pulls).arm == "ocean"
        assert model.counter.regret_kind == kind
    assert model.counter.bound_status == "expected"


def test_the_classifier_of_events_beats_its_linear_challenger(client):
    assert client.session("demo-churn").compare("demo-churn-challenger").better == "demo-churn"


def test_the_regressors_intervals_hold_nine_targets_in_ten(client):
    coverage = client.session("demo-delivery").report().recent.coverage
    assert coverage == pytest.approx(0.9, abs=0.03)


def test_the_test_names_its_winner(client):
    (scene,) = [scene for scene in demo.SCENES if scene.name == "demo-test"]
    session = client.session(scene.name)
    scene.play(session, np.random.default_rng(0), demo.HEAD_START, 3000)
    assert session.report().winner == "ocean"


def test_the_ranker_learns_who_reads_what(client):
    # Random choice earns 0.2, and always the favourite topic 0.5.
    assert client.session("demo-stories").report().recent.mean_reward > 0.4


def test_a_second_run_carries_on(client):
    def rounds():
        return [client.session(scene.name).info.counter.rounds for scene in demo.SCENES]

    before = rounds()
    assert run(client.url).exit_code == 0
    assert rounds() == [count + demo.ROUNDS_A_TICK for count in before]


def test_someone_elses_session_is_left_alone(client, monkeypatch):
    theirs = client.create_session(algorithm="svm")
    monkeypatch.setattr(demo, "SCENES", [demo.SCENES[0]._replace(name=theirs.name)])
    result = run(client.url)
    assert result.exit_code == 1 and f"{theirs.name} already exists" in result.output
    assert theirs.refresh().counter.rounds == 0


def test_a_bad_address_is_a_usage_error():
    result = run("localhost:8000")
    assert result.exit_code == 2 and "write it like http://" in result.output
