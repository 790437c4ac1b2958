"""The default learners on undeclared text."""

import csv
import gzip
import pickle

import numpy as np
import pytest

from regretless import Model
from regretless.learners.auto.supervised import text_model
from tests.support.exports import bits, imported
from tests.support.needs import shared_data

ALPHABETS = {
    "latin": ("abcdefghijklmnop", 6, " "),
    "cyrillic": ("абвгдежзиклмнопр", 6, " "),
    "han": ("".join(map(chr, range(0x4E00, 0x4F00))), 2, ""),
    "thai": ("".join(map(chr, range(0xE01, 0xE2E))), 4, ""),
}


def tickets(labels, script="latin", seed=0):
    """Each has 3 of its class's 8 words, among 6 of 200 that all share."""
    letters, length, space = ALPHABETS[script]
    spelling, rng = np.random.default_rng(0), np.random.default_rng(seed)
    words = ["".join(spelling.choice(list(letters), length)) for _ in range(208 + 8 * max(labels))]
    drawn = ([*200 + 8 * k + rng.integers(8, size=3), *rng.integers(200, size=6)] for k in labels)
    return [{"body": space.join(words[n] for n in rng.permutation(one))} for one in drawn]


def trained(x, y, algorithm="auto_classifier", **fields):
    model = Model(algorithm=algorithm, seed=0, **fields)
    model.update_batch(x, y)
    return model


@pytest.mark.parametrize("script", ALPHABETS)
def test_six_examples_a_class_are_enough_even_class_by_class(script):
    y, truth = np.repeat(range(8), 6).tolist(), list(range(8)) * 12
    reply = trained(tickets(y, script), y).predict_batch(tickets(truth, script, seed=1))
    accuracy = np.mean(np.array(reply.prediction) == truth)
    assert accuracy > 0.85
    assert 0.6 < np.max(reply.probabilities, axis=1).mean() < accuracy + 0.05


def test_a_new_spelling_is_known_by_its_characters_and_a_strange_text_is_doubted():
    said = ["please send my refund today", "please reset my password today"]
    model = trained([{"t": text} for text in said], ["billing", "login"])
    reply = model.predict({"t": "refunded"})
    assert (reply.prediction, reply.warnings) == ("billing", None)
    assert model.predict({"t": "pasword"}).prediction == "login"
    assert max(model.predict({"t": "zzz"}).probabilities) < 0.6


def test_the_order_of_words_counts():
    x = [{"t": "move it from savings to cash"}, {"t": "move it from cash to savings"}]
    assert trained(x * 4, [0, 1] * 4).predict_batch(x).prediction == [0, 1]


def test_an_explanation_takes_a_word_out_of_its_pairs_and_characters_too():
    y = [0, 1] * 10
    model = trained(
        [{"t": f"please {('pay', 'reset')[k]} it w{n} today"} for n, k in enumerate(y)], y
    )
    whole = model.predict({"t": "please reset it today"}, explain=True)
    (top, *_) = whole.explanation.contributions
    assert top.feature == "t:reset"
    without = model.predict({"t": "please it today"})
    assert top.value == pytest.approx(whole.score - without.score, rel=0.05)


def test_a_regressor_learns_what_a_text_is_worth():
    kinds = np.random.default_rng(0).integers(10, size=300)
    x, y = tickets(kinds.tolist()), (1000.0 + 10 * kinds).tolist()
    served = Model(algorithm="auto_regressor", seed=0).update_batch(x, y).prediction
    assert np.abs(np.array(served) - y)[200:].mean() < 25 / 3  # the mean is off by 25


def test_idle_prose_does_not_drown_a_tables_features():
    numbers = np.random.default_rng(0).normal(size=(600, 2))
    y = (numbers.prod(axis=1) > 0).tolist()
    x = [one | {"a": a, "b": b} for one, (a, b) in zip(tickets([0] * 600), numbers, strict=True)]
    assert (
        np.mean(Model(algorithm="auto_classifier", seed=0).update_batch(x, y).mistake[300:]) < 0.1
    )


def test_a_full_model_drops_old_texts_and_rare_terms_and_goes_on(monkeypatch):
    monkeypatch.setattr(text_model, "_MOST_WEIGHTS", 2**14)
    monkeypatch.setattr(text_model, "_MOST_DUALS", 2**10)
    y = [*range(4)] * 30 + [*range(12)] * 20  # new classes leave less room
    x = tickets(y)
    model = trained(x[:200], y[:200])
    copy = pickle.loads(pickle.dumps(model))
    replies = [one.update_batch(x[200:], y[200:]) for one in (model, copy)]
    assert replies[0].loss == replies[1].loss
    assert np.mean(replies[0].mistake[-100:]) < 0.1


def test_a_model_without_text_holds_nothing_for_it(app):
    session = app.create("s", "auto_classifier")
    session.post("update/batch", x=[{"town": "New York", "n": n} for n in range(9)], y=[*range(9)])
    assert sum(len(data) for name, data in bits(session).items() if ".text." in name) < 100


def test_an_erased_word_leaves_neither_itself_nor_its_characters(app):
    session = app.create("s", "auto_classifier", seed=0)
    said = ["Thanks Quixby", "a call from quixby today", "a call from nobody today"]
    session.post("update/batch", x=[{"t": text} for text in said * 5], y=[1, 1, 0] * 5)
    old = imported(app, session.get("export"), "old")

    def chance(text):
        return old.post("predict", x={"t": text})["probabilities"][0]

    assert min(chance("quixby"), chance("quixbys")) > chance("wwwwww") + 0.1
    old.post("erase", where={"t": "Quixby"})
    assert chance("quixby") == chance("quixbys") == chance("Thanks Quixby") == chance("wwwwww")
    assert "quixby" not in str(bits(old)["keys"]).lower()
    assert session.post("erase", where={"t": "Quixby"})["erased"] == 10


@pytest.mark.slow
def test_150_classes_are_learned_from_five_examples_each():
    y, truth = np.random.default_rng(0).permutation([*range(150)] * 5).tolist(), [*range(150)] * 2
    reply = trained(tickets(y), y).predict_batch(tickets(truth, seed=1))
    assert np.mean(np.array(reply.prediction) == truth) > 0.9


# The peers' error rates are scikit-learn's, as `benchmarks/text.py` measures them.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "features", "peer"),
    [
        ("banking77", {}, 0.310),
        ("trec", {}, 0.245),
        ("banking77", {"embed": ["text"]}, 0.188),
        ("trec", {"embed": ["text"]}, 0.206),
    ],
)
def test_real_texts_beat_refitted_logistic_regression_with_true_probabilities(name, features, peer):
    with gzip.open(shared_data(f"texts/{name}.csv.gz"), "rt") as file:
        rows = list(csv.DictReader(file))[:3000]
    model, sure, right = Model(algorithm="auto_classifier", seed=0, features=features), [], []
    for row in rows:
        x = {"text": row["text"]}
        sure.append(max(model.predict(x).probabilities, default=0))
        right.append(not model.update(x, row["target"]).mistake)
    assert 1 - np.mean(right[10:]) < 0.95 * peer
    sure, right = np.array(sure[100:1000]), np.array(right[100:1000])
    assert np.abs(np.bincount((sure * 10).astype(int), sure - right)).sum() / 900 < 0.06
