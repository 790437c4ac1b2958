"""Windows in every kind of session, through all that is made from the log."""

from math import log1p

import numpy as np
import pytest

from tests.support.exports import bits, forked, imported
from tests.support.feeding import checkpoint
from tests.support.following import challenger, level

WINDOWS = [{"by": "card", "over": "1h", "of": ["amount"]}, {"by": "shop", "over": "10m"}]
FEATURES = {"windows": WINDOWS, "clock": "at"}
CANDIDATES = [{"id": "a"}, {"id": "b"}]
# For each algorithm: its settings, how a round opens and ends, and a round that comes whole.
KINDS = {
    "logistic": ({"labels": [0, 1]}, ("predict", {}), ("update", "y"), {}),
    "ridge": ({}, ("predict", {}), ("update", "y"), {}),
    "square_cb": ({"arms": 2}, ("pull", {}), ("reward", "reward"), {"arm": 0, "probability": 0.5}),
    "auto_bandit": ({"arms": 2}, ("pull", {}), ("reward", "reward"), {"arm": 0}),
    "auto_ranker": (
        {},
        ("rank", {"candidates": CANDIDATES}),
        ("reward", "reward"),
        {"candidates": CANDIDATES, "ranking": ["a"], "probabilities": [0.5]},
    ),
}
each_kind = pytest.mark.parametrize(
    "algorithm",
    [pytest.param(name, marks=() if name == "ridge" else pytest.mark.slow) for name in KINDS],
)


def event(n):
    return {"card": f"card-{n * n % 5}", "shop": n % 3, "amount": 1 + n % 7 / 3, "at": 170.0 * n}


def create(app, name, algorithm, features=FEATURES, **fields):
    return app.create(name, algorithm, seed=1, features=features, **KINDS[algorithm][0], **fields)


def play(session, steps, skip=lambda x: False):
    """Each step opens a round and settles the one from three steps before. Some come whole."""
    _, (opening, asked), (closing, told), whole = KINDS[session.get()["algorithm"]]
    for n in steps:
        if n % 4 == 3 and not skip(event(n)):
            session.post(closing, x=event(n), **{told: n % 2}, **whole)
        elif not skip(event(n)):
            session.post(opening, id=n, x=event(n), **asked)
        if (late := n - 3) >= 0 and late % 4 != 3 and not skip(event(late)):
            session.post(closing, id=late, **{told: late % 2})


def state(session):
    whole = bits(session)
    return whole | {"open": [one | {"importance": None} for one in whole["open"]]}


def windows(session):
    return {name: part for name, part in bits(session).items() if name.startswith("windows.")}


def served(session):
    return {one["id"]: one["windows"] for one in bits(session)["open"]}


@each_kind
@pytest.mark.parametrize("clock", ["at", None])
def test_a_restart_a_fork_an_import_and_a_challenger_have_the_same_bits(app, algorithm, clock):
    source = create(app, "s", algorithm, FEATURES | {"clock": clock, "ignore": ["at"]})
    play(source, range(6))
    follower = challenger(source)
    app.clock.now += 500
    play(source, range(6, 12))
    copy = imported(app, source.get("export"), "copy")
    app.forget_memory()
    app.clock.now += 500
    for session in (source, copy):
        play(session, range(12, 18))
    assert state(source) == state(copy) == state(level(follower)) == state(forked(source, "fork"))
    assert served(source)["17"]["card@1h.count"] == 6  # 2, 3, 7, 8, 12 and 13
    assert served(source)["17"]["shop@10m.count"] == (1 if clock else 3)


@each_kind
def test_a_late_round_is_learned_with_what_it_was_served(app, algorithm):
    """A session without windows that is sent those features ends with the same model."""
    windowed = create(app, "windowed", algorithm, FEATURES | {"ignore": ["at"]})
    by_hand = create(app, "by-hand", algorithm, {"categories": ["card", "shop"], "ignore": ["at"]})
    _, (opening, asked), (closing, told), _ = KINDS[algorithm]
    for n in range(12):
        windowed.post(opening, id=n, x=event(n), **asked)
        by_hand.post(opening, id=n, x=event(n) | served(windowed)[str(n)], **asked)
    for session in (windowed, by_hand):
        session.post(f"{closing}/batch", id=list(range(12)), **{told: [0, 1, 1] * 4})
    assert windowed.get("model") == by_hand.get("model")
    assert bits(windowed).items() >= {i for i in bits(by_hand).items() if "model." in i[0]}


@pytest.mark.slow
def test_batches_tables_and_single_calls_agree(app):
    single, batched, table = (create(app, name, "logistic") for name in "abc")
    xs, ys = list(map(event, range(140))), [n % 2 for n in range(140)]
    for x, y in zip(xs, ys, strict=True):
        single.post("update", x=x, y=y)
    batched.post("update/batch", x=xs, y=ys)
    lines = [",".join(map(str, (*x.values(), y))) for x, y in zip(xs, ys, strict=True)]
    content = "\n".join(["card,shop,amount,at,y", *lines])
    csv = {"content-type": "text/csv"}
    app.ok("POST", f"{table.path}/update/batch", content=content, headers=csv)
    assert single.get("model") == batched.get("model") == table.get("model")
    assert windows(single) == windows(batched) == windows(table)
    assert table.get("columns")["columns"].keys() == {"card", "shop", "amount", "at"}


def test_a_column_that_windows_read_is_never_dropped(app):
    table = {"content": "card,shop,at,y\n007,1,5,0\n007,2,9,1", "params": {"ignore": "card"}}
    table["headers"] = {"content-type": "text/csv"}
    refused = create(app, "learns-it", "ridge").request("POST", "update/batch", **table)
    assert "features.ignore" in refused.json()["detail"]
    session = create(app, "ignores-it", "ridge", FEATURES | {"ignore": ["card"]})
    app.ok("POST", f"{session.path}/update/batch", **table)
    session.post("predict", id=1, x={"card": "007", "at": 10})
    assert served(session)["1"]["card@1h.count"] == 2
    assert "card=007" not in session.get("model")["weights"]


def test_only_opening_a_round_joins_the_windows(app):
    session = create(app, "s", "logistic")
    play(session, range(8))
    before = windows(session)
    session.post("predict", x=event(8))
    session.post("predict", id=6, x=event(6))
    session.post("update", id=6, x=event(6), y=1)
    assert session.refusal("update/batch", x=[event(8), event(9)], y=[1, 7])["status"] == 422
    assert "clock" in session.refusal("predict", id=8, x={"card": "c"})["detail"]
    assert windows(session) == before
    plain = session.post("predict", x=event(8), explain=True)
    assert plain["probabilities"] == session.post("predict", id=8, x=event(8))["probabilities"]
    assert windows(session) != before
    named = {one["feature"] for one in plain["explanation"]["contributions"]}
    assert {"card@1h.count", "card@1h.amount_sum", "shop@log_seconds_since"} <= named


def test_a_default_label_is_learned_with_what_was_served(app):
    waits = create(app, "waits", "ridge", feedback={"wait_seconds": 9, "default_label": 1})
    told = create(app, "told", "ridge")
    for session in (waits, told):
        session.post("predict/batch", id=list(range(9)), x=list(map(event, range(9))))
    waits.post("update", id=4, y=5)
    told.post("update/batch", id=list(range(9)), y=[1, 1, 1, 1, 5, 1, 1, 1, 1])
    app.clock.now += 10
    assert waits.get("model") == told.get("model")


@each_kind
@pytest.mark.parametrize("follow", [True, False])
def test_a_fork_from_a_later_round_takes_over_the_windows(app, algorithm, follow):
    source = create(app, "s", algorithm)
    play(source, range(16))
    fork = forked(source, "fork", from_round=10, follow=follow)
    assert (windows(fork), served(fork)) == (windows(source), served(source))
    before = state(fork)
    app.forget_memory()
    assert state(fork) == before == state(forked(fork, "again"))


def test_a_round_whose_opening_is_not_replayed_keeps_its_features(app):
    source, by_hand = create(app, "s", "ridge"), create(app, "h", "ridge", {"ignore": ["at"]})
    for n in range(9):
        source.post("predict", id=n, x=event(n))
    features = served(source)
    source.post("update/batch", id=list(range(9)), y=list(range(9)))
    for n in range(2, 9):
        by_hand.post("update", x=event(n) | features[str(n)] | {"shop": str(n % 3)}, y=n)
    fork = forked(source, "fork", from_round=3, features={"ignore": ["at"]})
    assert fork.get("model")["weights"] == by_hand.get("model")["weights"]


@each_kind
def test_a_challenger_may_add_windows(app, algorithm):
    source, control = create(app, "s", algorithm, {}), create(app, "control", algorithm)
    play(source, range(6))
    follower = challenger(source, features=FEATURES)
    play(source, range(6, 12))
    play(control, range(12))
    assert (windows(level(follower)), served(follower)) == (windows(control), served(control))


@pytest.mark.parametrize("algorithm", ["square_cb", "auto_bandit", "auto_ranker"])
@pytest.mark.slow
def test_a_twin_is_weighed_as_the_policy_that_drew(app, algorithm):
    source = create(app, "s", algorithm)
    follower = challenger(source)
    play(source, range(24))
    assert [one["importance"] for one in bits(level(follower))["open"]] == pytest.approx([1, 1])


@pytest.mark.slow
def test_an_evaluation_reads_what_was_served(app):
    source = create(app, "s", "square_cb", FEATURES | {"ignore": ["at"]})
    by_hand = create(app, "h", "square_cb", {"categories": ["card", "shop"], "ignore": ["at"]})
    for n in range(20):
        source.post("pull", id=n, x=event(n))
        by_hand.post("pull", id=n, x=event(n) | served(source)[str(n)])
        for session in (source, by_hand):
            session.post("reward", id=n, reward=n % 2)
    ours, theirs = (
        one.post("evaluate", policy={"type": "session", "name": one.name})["ips"]
        for one in (source, by_hand)
    )
    assert ours == theirs
    refusal = by_hand.refusal("evaluate", policy={"type": "session", "name": "s"})
    assert "has windows" in refusal["detail"]


def test_an_audit_reads_what_was_served_though_the_openings_are_gone(app):
    """The label is a window feature, so the best weights fit it."""
    features = {"windows": [{"by": "card", "over": "1h"}], "clock": "at", "ignore": ["at", "card"]}
    session = app.create("s", "ridge", features=features, params={"l2": 1e-6})
    minutes = np.random.default_rng(0).integers(1, 40, 30).cumsum().tolist()
    xs = [{"card": "a", "at": 60 * minute} for minute in minutes]
    counts = [sum(now - 60 < then < now for then in minutes) for now in minutes]
    session.post("predict/batch", id=list(range(30)), x=xs)
    session = imported(app, session.get("export"), "copy")
    session.post("update/batch", id=list(range(30)), y=counts)
    weights = session.post("audit")["comparator"]["weights"]
    assert weights == pytest.approx({"card@1h.count": 1, "card@log_seconds_since": 0}, abs=1e-4)


@pytest.mark.parametrize("algorithm", ["logistic", "ridge"])
@pytest.mark.slow
def test_a_correction_or_an_erasure_leaves_what_never_met_those_rounds(app, algorithm):
    source, control = create(app, "s", algorithm), create(app, "control", algorithm)
    play(source, range(16))
    source.post("fork", replace=True, drop_ids=[5])
    source.post("erase", where={"card": "card-1"})
    play(control, range(16), skip=lambda x: x["card"] == "card-1" or x == event(5))
    assert state(source) == state(control)


@each_kind
@pytest.mark.parametrize("holder", ["snapshot", "fork"])
def test_erase_reaches_a_key_whose_rounds_are_no_longer_kept(app, algorithm, holder):
    source = create(app, "s", algorithm, FEATURES | {"ignore": ["card"]})
    play(source, range(16), skip=lambda x: x["card"] == "card-1" and x["at"] > 1_100)
    checkpoint(source)
    if holder == "fork":
        session = forked(source, "fork", from_round=source.counter["rounds"])
    else:
        session = imported(app, source.get("export"), "copy")
    assert b"card-1" in windows(session)["windows.0.keys"]
    assert session.post("erase", where={"card": "card-1"})["warnings"] == []
    _, (opening, asked), *_ = KINDS[algorithm]
    for card in ("card-1", "card-4"):
        session.post(opening, id=card, x={"card": card, "at": 2_300}, **asked)
    assert served(session)["card-1"]["card@1h.count"] == 0
    assert served(session)["card-4"]["card@log_seconds_since"] == log1p(2_300 - 170 * 13)


@pytest.mark.parametrize(
    ("algorithm", "features", "cause"),
    [
        ("logistic", {"windows": [{"by": "a", "over": "60"}]}, "its unit"),
        ("logistic", {"windows": [{"by": "a", "over": "0h"}]}, "above 0"),
        ("logistic", {"windows": [{"by": "a", "over": o} for o in ("1h", "60m")]}, "keep one"),
        ("logistic", {"windows": WINDOWS, "dimension": 2}, "named features"),
        ("logistic", {"windows": WINDOWS, "window_mb": 300}, "MAX_MODEL_BYTES"),
        ("hedge", {"windows": WINDOWS}, "leave out features.windows"),
    ],
)
def test_settings_that_cannot_work_are_refused(app, algorithm, features, cause):
    body = {"algorithm": algorithm, "features": features}
    assert cause in app.request("POST", "/v1/sessions", json=body).json()["detail"]


def test_the_report_names_a_field_that_never_comes(app):
    session = create(app, "s", "ridge", {"windows": [{"by": "crad", "over": "1h"}]})
    session.post("update/batch", x=[{"card": "a"}] * 200, y=[1] * 200)
    assert any('"crad"' in warning for warning in session.get("report")["warnings"])
