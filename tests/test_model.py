"""What is particular to a `Model`. The conformance suite compares it with a served session."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import regretless
from regretless.model import KEPT_RECEIPTS
from regretless_client import Conflict, Gone, InvalidInput, OverLimit
from tests.support.inprocess import Clock


def test_using_a_model_imports_no_server_database_or_file_library():
    program = """
import sys, regretless
model = regretless.Model(algorithm="auto_classifier")
model.update({"plan": "basic"}, "stay")
regretless.load(model.export()).predict({"plan": "basic"})
print(*{name.partition(".")[0] for name in sys.modules}, *sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    unwanted = {"fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic", "sqlite3", "pyarrow"}
    unwanted |= {"bs4", "regretless.server", "regretless.formats"}
    assert "numba" in run.stdout.split()
    assert not unwanted.intersection(run.stdout.split())


@pytest.mark.parametrize("as_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_teaches_what_its_rows_do(as_frame):
    rng = np.random.default_rng(0)
    columns = {"age": rng.normal(size=300).tolist(), "plan": rng.choice(["a", "b"], 300).tolist()}
    labels = [age > 0 for age in columns["age"]]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    whole, singly = (regretless.Model(algorithm="logistic", seed=0) for _ in range(2))
    whole.learn(as_frame(columns), labels)
    for x, y in zip(rows, labels, strict=True):
        singly.update(x, y)
    expected = [singly.predict(x).probabilities for x in rows]
    assert whole.predict_batch(as_frame(columns)).probabilities == expected


def test_an_export_is_read_from_a_path_its_bytes_or_its_json(tmp_path):
    model = regretless.Model("churn", algorithm="perceptron")
    model.send_batch("a,b,y\n1,2,1\n3,0,-1\n", "text/csv; charset=utf-8", target="y")
    model.export(path := tmp_path / "churn.json")
    for source in (path, str(path), path.read_bytes(), model.export()):
        loaded = regretless.load(source)
        assert (loaded.name, loaded.model().weights) == ("churn", {"a": -2, "b": 2})
    with pytest.raises(InvalidInput, match="checksum"):
        regretless.load(model.export() | {"sha256": "0"})


def test_deadlines_pass_and_settings_change(monkeypatch):
    monkeypatch.setattr("regretless.model.time", clock := Clock())
    model = regretless.Model(algorithm="ucb1", arms=2)
    model.configure(feedback={"wait_seconds": 60})
    assert model.change_arms(add=["new"]).arms == [0, 1, "new"]
    late, cancelled = model.pull(), model.pull()
    assert model.cancel(cancelled.id).counter.cancelled == 1
    clock.now += 61
    with pytest.raises(Gone, match="expired"):
        model.reward(late.id, 1)


def test_the_callers_own_key_makes_a_call_count_once():
    model = regretless.Model(algorithm="perceptron")
    assert model.update([1], 1, idempotency_key="k") == model.update([1], 1, idempotency_key="k")
    with pytest.raises(Conflict):
        model.update([2], 1, idempotency_key="k")
    assert model.update([1], 1).counter.rounds == 2


def test_only_the_latest_ids_are_remembered():
    model, count = regretless.Model(algorithm="perceptron"), 2 * KEPT_RECEIPTS
    model.update_batch([[1]] * count, [1] * count, id=range(count), rows=False)
    assert model.update([1], 1, id=count - KEPT_RECEIPTS).counter.rounds == count
    assert model.update([1], 1, id=0).counter.rounds == count + 1


def test_an_erased_id_still_counts_once_after_an_export(app):
    session = app.create("s", "perceptron")
    session.post("update", id="bob-1", x={"user": "bob"}, y=1)
    session.post("erase", where={"user": "bob"})
    with pytest.raises(Gone):
        regretless.load(session.get("export")).update({"user": "bob"}, 1, id="bob-1")


def test_limits_are_the_environments(monkeypatch):
    monkeypatch.setenv("REGRETLESS_MAX_ARMS", "2")
    with pytest.raises(OverLimit, match="REGRETLESS_MAX_ARMS"):
        regretless.Model(algorithm="ucb1", arms=3)


def test_threads_may_share_a_model():
    model = regretless.Model(algorithm="perceptron")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: model.update({f"f{n}": 1}, 1), range(200)))
    assert model.model().weights == {f"f{n}": 1 for n in range(200)}
