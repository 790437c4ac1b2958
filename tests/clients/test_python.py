"""Every call of the Python client against a real server, once through each shell."""

import csv
import gzip
import io
import threading
import uuid

import httpx
import numpy as np
import pytest
from scipy import sparse

import regretless_client as rc
from tests.support.server import Server


def fresh():
    return f"py-{uuid.uuid4().hex}"


@pytest.fixture
def perceptron(client):
    return client.create_session(algorithm="perceptron")


@pytest.fixture
def bandit(client):
    return client.create_session(algorithm="epsilon_greedy", arms=["a", "b"])


def test_a_session_is_got_or_created_changed_and_deleted(client):
    name = fresh()
    with pytest.raises(rc.NotFound):
        client.session(name)
    session = client.session(name, algorithm="perceptron", labels=np.array(["no", "yes"]))
    assert (session.name, session.info.labels) == (name, ["no", "yes"])
    assert client.session(name, algorithm="perceptron").info == client.session(name).info
    with pytest.raises(rc.Conflict):
        client.session(name, algorithm="svm")
    with pytest.raises(rc.Conflict):
        client.create_session(name, algorithm="perceptron")
    assert session.configure(history={"max_mb": 1}).history == {"max_mb": 1}
    session.delete()
    with pytest.raises(rc.NotFound):
        session.refresh()


def test_sessions_and_algorithms_are_listed(client):
    made = {client.create_session(algorithm="perceptron").name for _ in range(3)}
    listed = [session.name for session in client.sessions(page_size=2)]
    assert made <= set(listed) and len(listed) == len(set(listed))
    assert {a.name: a.kind for a in client.algorithms()}["epsilon_greedy"] == "bandit"


def test_a_perceptron_learns_what_a_hand_calculation_gives(perceptron):
    assert perceptron.update(np.array([1, 2]), np.int64(1)).mistake is True
    assert perceptron.predict([3, 0], id="late").score == 3
    assert perceptron.update(id="late", y=-1).prediction == 1
    assert perceptron.model().weights == [-2, 2]
    assert perceptron.predict_batch(np.eye(2)).prediction == [-1, 1]
    assert perceptron.predict_batch(sparse.eye_array(2), id=["a", "b"]).counter.pending == 2
    assert perceptron.update_batch(id=["a", "b"], y=np.array([-1, 1])).mistake == [False, False]
    assert [point.mistakes for point in perceptron.curve().points] == [1, 2, 2, 2]


def test_an_optimiser_takes_gradients(client):
    params = {"domain": {"type": "ball", "radius": 10}, "eta": 1}
    descent = client.create_session(algorithm="gradient_descent", params=params)
    descent.update(gradient=np.array([1.0, 0.0]))
    descent.update_batch(gradient=np.array([[0.0, 2.0]]))
    assert descent.predict().prediction == [-1, -2]


def test_a_bandit_is_pulled_and_rewarded(bandit):
    pull = bandit.pull(arms={"b"})
    assert (pull.arm, pull.probability, bandit.reward(pull.id, 1).status) == ("b", 1, "learned")
    pulls = bandit.pull_batch(3)
    assert bandit.reward_batch(pulls.id, np.array([0, 0.5, 1])).counter.reward == 2.5
    assert bandit.reward(arm="a", reward=0, probability=0.5).counter.rounds == 5
    assert sum(arm.pulls for arm in bandit.model().arms) == 5
    changed = bandit.change_arms(add=["c"], retire=["a"])
    assert (changed.arms, changed.retired_arms) == (["b", "c"], ["a"])


@pytest.mark.parametrize("id", ["a/b?c=%2F #é", "..", "/", " x "])
def test_any_id_reaches_its_round(bandit, id):
    bandit.pull(id=id)
    assert bandit.cancel(id).counter.cancelled == 1
    with pytest.raises(rc.Gone):
        bandit.reward(id, 1)


def test_a_raw_body_is_sent_with_its_options(perceptron):
    body = gzip.compress(b"note,a,b,label\nx,1,2,1\ny,3,0,-1\n")
    options = {"target": "label", "ignore": "note", "content_encoding": "gzip"}
    assert perceptron.send_batch(body, "text/csv", **options).mistake == [True, True]
    assert perceptron.model().weights == {"a": -2, "b": 2}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.ndarray.tolist])
def test_learn_gives_what_a_plain_perceptron_does(client, form):
    random = np.random.default_rng(0)
    x, y = random.integers(-1, 2, (200, 5)), random.choice([-1, 1], 200)
    weights = np.zeros(5)
    for row, label in zip(x, y, strict=True):
        weights += label * row * (label * (weights @ row) <= 0)
    session = client.create_session(algorithm="perceptron", labels=["no", "yes"])
    learned = session.learn(form(x), np.where(y > 0, "yes", "no"), batch_rows=64)
    assert (learned.count, learned.counter.rounds) == (200, 200)
    assert session.model().weights == weights.tolist()
    assert session.learn([]).counter == learned.counter


def test_a_refused_batch_says_how_far_learning_got(perceptron):
    examples = [([1], 7 if row == 13 else 1) for row in range(20)]
    with pytest.raises(rc.InvalidInput) as caught:
        perceptron.learn(examples, batch_rows=10)
    assert (caught.value.code, caught.value.learned, caught.value.row) == ("unknown_label", 10, 3)
    assert perceptron.refresh().counter.rounds == 10


def test_history_is_read_forked_exported_and_imported(client, perceptron, tmp_path):
    perceptron.update_batch([[1, 2], [3, 0], [0, 1]], [1, -1, 1])
    assert [(r.round, r.y) for r in perceptron.rounds(after=1, page_size=1)] == [(2, -1), (3, 1)]
    table = io.BytesIO()
    perceptron.save_rounds(table)
    rows = csv.DictReader(table.getvalue().decode("utf-8-sig").splitlines())
    assert [row["round"] for row in rows] == ["1", "2", "3"]
    assert perceptron.fork(fresh(), drop={2}).model().weights == [1, 2]
    perceptron.export(tmp_path / "export.json")
    assert client.import_session(tmp_path / "export.json", fresh()).model().weights == [-2, 2]
    assert perceptron.audit().to_round == 3


def test_a_policy_is_evaluated(bandit):
    bandit.reward_batch(arm=list("abab"), reward=[1, 0, 1, 1], probability=[0.5] * 4)
    assert bandit.evaluate({"type": "arm", "arm": "b"}).ips.value == 0.5


class LosesFirstReplies(httpx.HTTPTransport):
    """Lets every write reach the server twice, by losing the first reply."""

    lost = None

    def handle_request(self, request):
        response = super().handle_request(request)
        if request.method == "GET" or request is self.lost:
            return response
        self.lost = request
        response.close()
        raise httpx.ReadError("reset")


def test_rounds_whose_replies_are_lost_count_once(shared_server):
    with rc.Client(shared_server.url, transport=LosesFirstReplies()) as client:
        before = len(list(client.sessions()))
        bandit = client.create_session(algorithm="epsilon_greedy", arms=2)
        assert len(list(client.sessions())) == before + 1
        bandit.reward(bandit.pull().id, 1)
        bandit.reward(arm=0, reward=1)
        bandit.cancel(bandit.pull_batch(2).id[0])
        bandit.change_arms(add=[2])
        counter = bandit.refresh().counter
        assert (counter.opened, counter.rounds, counter.cancelled) == (4, 2, 1)
        bandit.delete()


def test_sessions_whose_replies_are_lost_are_made_once(shared_server):
    with rc.Client(shared_server.url, transport=LosesFirstReplies()) as client:
        session = client.create_session(fresh(), algorithm="perceptron")
        session.update([1], 1)
        file = io.BytesIO()
        session.export(file)
        assert session.fork(fresh()).info.counter.rounds == 1
        assert client.import_session(file.getvalue(), fresh()).info.counter.rounds == 1


@pytest.mark.slow
def test_a_call_rides_out_a_crash(tmp_path):
    with Server(tmp_path) as server, rc.Client(server.url) as client:
        session = client.session("s", algorithm="perceptron")
        session.update([1], 1)
        server.kill()
        restart = threading.Thread(target=server.start)
        restart.start()
        try:
            assert session.update([1], 1).counter.rounds == 2
        finally:
            restart.join()
