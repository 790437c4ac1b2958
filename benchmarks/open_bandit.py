"""Real clicks on 34 items that were shown at random, from the Open Bandit Dataset. One ranker
learns from the first half of the log, and `/evaluate` estimates its click rate on the second.
"""

import csv
import gzip

from benchmarks.harness import streams
from benchmarks.harness.bench import Failure
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import Table

TITLE = "`auto_ranker` on the Open Bandit log"


def logged_rounds():
    path = streams.DATA / "obd_random_men.csv.gz"
    if not path.exists():
        raise Failure(f"../shared/data/{path.name} is not there.")
    with gzip.open(path, "rt") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["timestamp"])
    items = [{"id": item} for item in sorted({row["item_id"] for row in rows})]
    return [
        {
            "x": {name: row[name] for name in row if name.startswith(("user_feature", "position"))},
            "candidates": items,
            "ranking": row["item_id"],
            "probabilities": float(row["propensity_score"]),
            "reward": int(row["click"]),
        }
        for row in rows
    ]


def run(bench):
    rounds, table = logged_rounds(), Table("Policy", "Clicks", "95% interval", "Effective sample")
    with (
        bench.server() as server,
        Session(server, algorithm="auto_ranker") as trained,
        Session(server, algorithm="auto_ranker") as judge,
    ):
        middle = len(rounds) // 2
        for session, half in ((trained, rounds[:middle]), (judge, rounds[middle:])):
            columns = {field: [one[field] for one in half] for field in half[0]}
            session.call("POST", "/reward/batch", json=columns)
        policies = {
            "Uniform, as logged": {"type": "uniform"},
            "`auto_ranker`": {"type": "session", "name": trained.name},
        }
        for name, policy in policies.items():
            found = judge.call("POST", "/evaluate", json={"policy": policy}).json()
            value, (low, high) = found["snips"]["value"], found["snips"]["interval"]
            interval = f"{low:.2%} to {high:.2%}"
            table.add(name, f"{value:.2%}", interval, f"{found['effective_samples']:,.0f}")
    return table
