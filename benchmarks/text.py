"""Errors are on the first 3,000 texts of each set, from the 11th on, each predicted and then
learned in a field that is not declared. The peer is scikit-learn's logistic regression (C = 20) on
TF-IDF or on the same embedding, refitted whenever the rows have grown by a fifth. The calibration
error is over rows 100 to 1,000, in ten bins. Rates are of the server's CPU time, in batches. Memory
is the server's growth.
"""

import csv
import gzip

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.harness.machine import cpu_seconds, resident_mib, wait_until_idle
from benchmarks.harness.streams import DATA
from benchmarks.harness.tables import Comparison, Figure
from regretless.features.embeddings import embedder
from regretless_client import Client

TITLE = "Text"
FIRST_SCORED, LABELS_A_SESSION = 10, 100


def run(bench):
    table, sets = Comparison(), {name: load(name) for name in ("banking77", "trec")}
    with bench.server(memory_bytes=2**33) as server, Client(server.url) as client:
        client.session("warm", algorithm="auto_classifier").update({"text": "a b c d"}, 0)
        wait_until_idle(server, most_seconds=300)  # it compiles the other defaults
        for intents in (10, 77):
            count = bench.size(500)
            growth = memory(server, client, *sets["banking77"], intents, count)
            work = f"{count} sessions of {LABELS_A_SESSION} labels, from {intents} classes"
            table.report(work, Figure([growth], "MiB"))
        for name, (texts, labels) in sets.items():
            rows = bench.size(3000)
            for embed in (False, True):
                measure(table, server, client, name, texts[:rows], labels[:rows], embed)
    return table


def load(name):
    with gzip.open(DATA / "texts" / f"{name}.csv.gz", "rt") as file:
        return np.array([(row["text"], row["target"]) for row in csv.DictReader(file)]).T


def memory(server, client, texts, labels, intents, count):
    rng, before = np.random.default_rng(0), resident_mib(server)
    for number in range(count):
        chosen = np.isin(labels, rng.choice(np.unique(labels), intents, replace=False))
        rows = rng.choice(np.flatnonzero(chosen), LABELS_A_SESSION, replace=False)
        session = client.session(f"s{intents}-{number}", algorithm="auto_classifier")
        session.update_batch(events(texts[rows]), labels[rows].tolist())
    return resident_mib(server) - before


def measure(table, server, client, name, texts, labels, embed):
    work, features = f"{name}, {'embedded' if embed else 'words'}", {"embed": ["text"] * embed}
    batch, single = (
        client.session(
            f"{name}-{embed}-{n}", algorithm="auto_classifier", seed=0, features=features
        )
        for n in range(2)
    )
    began = cpu_seconds(server)
    mistakes = batch.update_batch(events(texts), labels.tolist()).mistake
    rate = len(texts) / (cpu_seconds(server) - began)
    ours = Figure([100 * np.mean(mistakes[FIRST_SCORED:])], "%")
    table.compare(f"{work}: errors", ours, Figure([100 * refitted(texts, labels, embed)], "%"))
    table.report(f"{work}: calibration error", Figure([calibration(single, texts, labels)], "%"))
    table.report(f"{work}: learned", Figure([rate], "rows/s"))


def events(texts):
    return [{"text": text} for text in texts.tolist()]


def calibration(session, texts, labels):
    rounds = list(zip(events(texts), labels.tolist(), strict=True))
    session.update_batch(events(texts[:100]), labels[:100].tolist())
    sure, right = np.array(
        [
            (max(session.predict(x).probabilities), not session.update(x, y).mistake)
            for x, y in rounds[100:1000]
        ]
    ).T
    gaps = np.bincount(np.minimum(sure * 10, 9).astype(int), sure - right)
    return 100 * np.abs(gaps).sum() / len(sure)


def refitted(texts, labels, embed):
    x = np.array(list(map(embedder().embed, texts.tolist()))) if embed else texts
    start, forecasts = FIRST_SCORED, []
    while start < len(labels):
        stop = start - (-start // 5)
        words = [] if embed else [TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True)]
        model = make_pipeline(*words, LogisticRegression(C=20)).fit(x[:start], labels[:start])
        forecasts += model.predict(x[start:stop]).tolist()
        start = stop
    return np.mean(np.array(forecasts) != labels[FIRST_SCORED:])
