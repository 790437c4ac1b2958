"""The main job on real input, against figures from independent implementations."""

import gzip

import numpy as np
import pytest
from pytest import approx

from regretless_client import Client
from tests.support.files import npz
from tests.support.needs import shared_data
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mnist():
    with np.load(shared_data("mnist_3v5.npz")) as arrays:
        return {
            part: (arrays[f"x_{part}"].reshape(-1, 784), np.where(arrays[f"y_{part}"] == 3, 1, -1))
            for part in ("train", "test")
        }


def test_svm_on_mnist_with_a_restart_half_way(tmp_path, mnist):
    (x, y), (x_test, y_test) = mnist["train"], mnist["test"]
    with Server(tmp_path) as server, Client(server.url) as client:
        session = client.session("digits", algorithm="svm", params={"l2": 0.001})
        for row in range(200):
            session.update(x[row], y[row])
        session.learn(x[200:5776], y[200:5776])
        server.restart()
        session.learn(x[5776:], y[5776:])
        model = session.model()
        served = session.predict_batch(x_test).prediction
    counter = model.counter
    assert (counter.rounds, counter.mistakes) == (11_552, 718)
    assert (counter.regret, counter.bound) == approx((932.1, 2298.2), abs=0.05)
    assert (counter.regret_kind, counter.bound_status) == ("upper_bound", "proved")
    averaged = np.where(x_test @ np.array(model.average_weights) > 0, 1, -1)
    assert (np.mean(served == y_test), np.mean(averaged == y_test)) == approx(
        (0.9585,) * 2, abs=5e-5
    )


def upload(session, body, media_type, **options):
    headers = {"content-type": media_type}
    response = session.request(
        "POST", "update/batch", content=body, headers=headers, params=options
    )
    assert response.is_success, response.text
    return response.json()["counter"]


def test_perceptron_on_mnist(app, mnist):
    session = app.create("digits", "perceptron", features={"normalize": "unit"})
    counter = upload(session, npz(x=mnist["train"][0], y=mnist["train"][1]), "application/x-npz")
    assert (counter["mistakes"], counter["model_errors"]) == (856, 857)


# A file, how to read it, its rounds, and the mistakes that `logistic` made in the first release.
FILES = [
    ("phishing.csv", "text/csv", {"target": "is_phishing"}, 1250, 131),
    ("agaricus.txt.train", "text/x-libsvm", {}, 6513, 24),
    ("heart_scale", "text/x-libsvm", {}, 270, 48),
    ("a1a.t", "text/x-libsvm", {}, 30_956, 4784),
    ("sms_spam.tsv", "text/tab-separated-values", {"columns": "y,text"}, 5574, 105),
    ("mnist_3v5.npz", "application/x-npz", {"map": "x:x_train,y:y_train"}, 11_552, 532),
    ("segment.csv", "text/csv", {"target": "category"}, 2310, 212),
]


@pytest.mark.parametrize(("name", "media_type", "options", "rounds", "released"), FILES)
def test_the_classifiers_at_their_defaults(app, name, media_type, options, rounds, released):
    def mistakes(algorithm):
        features = {"text": ["text"]} if name == "sms_spam.tsv" else {}
        session = app.create(algorithm, algorithm, features=features, seed=0)
        counter = upload(session, shared_data(name).read_bytes(), media_type, **options)
        assert counter["rounds"] == rounds
        return counter["mistakes"]

    linear = mistakes("logistic")
    assert linear <= released if name == "sms_spam.tsv" else linear == released  # text is re-read
    if rounds < 6000:  # `python -m benchmarks quality` has the rest
        assert mistakes("auto_classifier") <= 1.05 * linear + 5


def test_hedge_reports_its_exact_regret_on_five_pollsters(app):
    path = shared_data("trump_approval.csv")
    response = app.create("polls", "hedge").request(
        "POST",
        "update/batch",
        content=gzip.compress(path.read_bytes()),
        headers={"content-type": "text/csv", "content-encoding": "gzip"},
        params={"target": "five_thirty_eight", "ignore": "ordinal_date"},
    )
    reply, table = response.json(), np.loadtxt(path, delimiter=",", skiprows=1)
    truth, forecasts = table[:, 1], table[:, 2:]
    best = ((forecasts - truth[:, None]) ** 2).sum(axis=0).min()
    assert reply["counter"]["regret"] == approx(((reply["prediction"] - truth) ** 2).sum() - best)
    assert reply["counter"]["regret_kind"] == "exact"
