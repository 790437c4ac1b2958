"""`erase` finds a value in whatever form it came, and touches nothing else."""

import io

import numpy as np
import polars
import pytest

from regretless.server.history.fork.replay import Replay
from regretless.server.history.log_view import LogView
from regretless.session.events import learned
from tests.support.exports import bits, forked, imported, opened_up
from tests.support.feeding import checkpoint
from tests.support.following import challenger, level
from tests.support.inprocess import App


def send(session, content, media_type):
    reply = session.request(
        "POST", "update/batch", content=content, headers={"content-type": media_type}
    )
    assert reply.is_success, reply.text


def without_history(session):
    return imported(session.app, session.get("export"), "imported")


@pytest.mark.parametrize(
    ("stored", "sought", "others"),
    [
        (4791234501.0, "+4791234501", [4791234502.0, "4791234501"]),
        (712342, "00712342", [712343, "712342"]),
        ("7.0", 7, ["007", "7a", 70]),
        (1200.5, "1,200.50", [1200, "1200.5"]),
        (2**53 + 1, str(2**53 + 1), [2**53]),
        (float(np.float32(0.1)), 0.1, [0.1001]),
        (True, "TRUE", [1, False]),
        (["a", {"b": 1}, "e\u0301"], "\u00e9", [["e"], {"v": "\u00e9"}]),
    ],
)
def test_a_value_is_found_in_another_spelling_and_its_neighbours_stay(app, stored, sought, others):
    session = app.create("s", "logistic", features={"ignore": ["v"]})
    x = [{"v": value, "n": n} for n, value in enumerate([stored, *others])]
    session.post("update/batch", x=x, y=[1] * len(x))
    assert session.post("erase", where={"v": sought})["erased"] == 1
    assert [one["x"] for one in session.get("rounds")["rounds"]] == x[1:]


@pytest.mark.parametrize("media_type", ["text/csv", "application/vnd.apache.parquet"])
def test_a_value_is_found_in_a_table(app, media_type):
    session, file = app.create("s", "logistic"), io.BytesIO()
    table = polars.DataFrame({"u.phone": [4791230, 4791231, 4791232], "plan": list("aba"), "y": 1})
    (table.write_csv if media_type == "text/csv" else table.write_parquet)(file)
    send(session, file.getvalue(), media_type)
    assert session.post("erase", where={"u.phone": "+4791231", "plan": "a"})["erased"] == 0
    assert session.post("erase", where={"u.phone": "+4791232", "plan": "a"})["erased"] == 1
    assert [one["x"]["u.phone"] for one in session.get("rounds")["rounds"]] == [4791230, 4791231]


def test_a_value_is_found_by_its_position(app):
    session, file = app.create("s", "logistic"), io.BytesIO()
    np.savez(file, x=[[1, 77], [77, 2]], y=[1, 1])
    send(session, file.getvalue(), "application/x-npz")
    session.post("update/batch", x=[{"1": 77}, {"0": 77}], y=[1, 1])
    session.post("update", x=[3, 77], y=1)
    assert session.post("erase", where={"1": 77})["erased"] == 3


def test_a_value_is_found_as_whole_words_of_a_text(app):
    session = app.create("s", "logistic", features={"text": ["note"]})
    notes = ["Write to Ann@x.org.", "joann@x.org", "mary.ann@x.org", "ann@x.org.uk"]
    session.post("update/batch", x=[{"note": note} for note in notes], y=[1] * 4)
    assert session.post("erase", where={"note": "ann@x.org"})["erased"] == 1
    assert [one["x"]["note"] for one in session.get("rounds")["rounds"]] == notes[1:]


@pytest.mark.parametrize("where", [{"user": "u1", "country": "de"}, {"note": "thanks u1"}])
def test_features_that_others_may_have_stay(app, where):
    session = app.create("s", "logistic", features={"text": ["note"]})
    x = [{"user": f"u{n}", "country": "de", "note": f"thanks u{n}"} for n in range(3)]
    session.post("update/batch", x=x, y=[1] * 3)
    session.post("predict", id="open", x=x[2])
    session = without_history(session)
    before = session.post("predict", x=x[2])
    (*_, warning) = session.post("erase", where=where)["warnings"]
    assert "Erase by each one alone" in warning
    assert session.post("predict", x=x[2]) == before
    imported(app, session.get("export"), "again")


def test_a_hashed_feature_moves_away_from_its_weight_and_the_others_stay(app):
    session = app.create("s", "logistic", features={"hash_after": 256})
    session.post("update/batch", x=[{"user": f"u{n}"} for n in range(256)], y=[1, -1] * 128)
    session.post("update/batch", x=[{"user": "ada"}, {"user": "bob"}] * 20, y=[1, -1] * 20)
    session = without_history(session)

    def scores():
        users = [{"user": user} for user in ("ada", "stranger", "bob", "u1")]
        return session.post("predict/batch", x=users)["probabilities"]

    ada, stranger, *others = scores()
    assert ada != stranger
    session.post("erase", where={"user": "ada"})
    app.forget_memory()
    assert scores() == [stranger, stranger, *others]


@pytest.mark.parametrize("field", ["user.mail", "candidates.x.seller", "candidates.id"])
@pytest.mark.slow
def test_a_ranker_takes_an_erased_value_for_a_stranger_s(app, field):
    def request(value):
        user, seller, item = (
            value if field.endswith(end) else end for end in ("mail", "seller", "id")
        )
        candidates = [{"id": item, "x": {"seller": seller}}, {"id": "other"}]
        return {"x": {"user": {"mail": user}}, "candidates": candidates}

    def scores():
        return [session.post("predict", **request(one))["scores"] for one in ("ada", "new", "bob")]

    session = app.create("s", "auto_ranker", seed=1)
    for number, value in enumerate(["ada", "bob"] * 5):
        session.post("rank", id=number, slots=2, **request(value))
        session.post("reward", id=number, rewards=[int(value == "ada")] * 2)
    session = without_history(session)
    ada, stranger, bob = scores()
    assert ada != stranger
    session.post("erase", where={field: "ada"})
    app.forget_memory()
    assert scores() == [stranger, stranger, bob]


@pytest.mark.slow
def test_the_examples_that_a_model_keeps_go_only_if_one_may_match(app):
    session = app.create("s", "auto_classifier")
    x = [{"phone": 4791230 + n, "plan": "ab"[n % 2]} for n in range(40)]
    session.post("update/batch", x=x, y=[0, 1] * 20)
    session = without_history(session)
    before = bits(session)
    for where in ({"phone": 555}, {"plan": "c"}, {"phone": 4791237, "plan": "c"}):
        session.post("erase", where=where)
    assert bits(session) == before
    session.post("erase", where={"phone": "+4791237"})
    model = opened_up(session.get("export"))["model"]
    assert not any(4791237 in array for array in model.values())


@pytest.mark.usefixtures("both_databases")
def test_retries_count_once_and_cannot_bring_the_value_back(app):
    session = app.create("s", "logistic", labels=["robert", "other"])
    rounds = {
        "erased": {"id": "robert-1", "x": {"user": "robert"}, "y": "robert"},
        "alike": {"id": "roberta-1", "x": {"user": "roberta"}, "y": "robert"},
        "robert-keyed": {"x": {"user": "eve"}, "y": "robert"},
    }

    def update(target, name):
        headers = {"idempotency-key": name} if "id" not in rounds[name] else {}
        return target.request("POST", "update", json=rounds[name], headers=headers)

    first = {name: update(session, name).json() for name in rounds}
    assert first["robert-keyed"]["prediction"] == "robert"
    for _ in range(2):
        session.post("erase", where={"user": "robert"})
    assert update(session, "robert-keyed").json() == first["robert-keyed"]
    for target in (session, without_history(session)):
        assert update(target, "erased").status_code == 410
        assert update(target, "alike").json() == first["alike"]
        assert target.counter["rounds"] == 2
    assert not any("robert" in line[1] for line in opened_up(session.get("export"))["remembered"])


@pytest.fixture
def replayed(monkeypatch):
    """The number of rounds in each event that is replayed into a fork."""
    counts, play = [], Replay.play

    def counting(self, event, *arguments):
        counts.append(learned(event))
        return play(self, event, *arguments)

    monkeypatch.setattr(Replay, "play", counting)
    return counts


def feed(session, parts, with_ada=()):
    """Each part is 50 rounds and a snapshot, large enough to be kept under `max_mb` of 1."""
    for part in parts:
        x = [{"user": f"u{n}", "pad": "." * 3000} for n in range(50)]
        if part in with_ada:
            session.post("update", x={"user": "ada"}, y=1)
        session.post("update/batch", x=x, y=[1, -1] * 25)
        checkpoint(session)


@pytest.mark.usefixtures("both_databases")
@pytest.mark.slow
def test_only_what_follows_the_last_snapshot_before_a_match_is_replayed(app, replayed):
    session, control = (
        app.create(name, "logistic", seed=1, history={"max_mb": 1}) for name in ("s", "control")
    )
    feed(session, range(5), with_ada=[3])
    feed(control, range(5))
    assert session.post("erase", where={"user": "nobody"})["erased"] == 0
    assert replayed == []
    assert session.post("erase", where={"user": "ada"})["complete"]
    assert sum(replayed) == 101
    app.forget_memory()
    assert bits(session) == bits(control) == bits(forked(session, "copy"))
    assert session.get("rounds", limit=999) == control.get("rounds", limit=999)


@pytest.mark.usefixtures("both_databases")
@pytest.mark.slow
def test_a_name_from_trimmed_rounds_leaves_every_snapshot_without_a_replay(app, replayed):
    session = app.create("s", "logistic", history={"max_mb": 1})
    follower = challenger(session)
    for part in range(9):
        feed(session, [part], with_ada=[0])
        checkpoint(level(follower))
    oldest = session.get("rounds")["oldest_round"]
    assert oldest > 51
    replayed.clear()
    assert not session.post("erase", where={"user": "ada"})["complete"]
    assert (sum(replayed), session.get("rounds")["oldest_round"]) == (0, oldest)
    assert bits(forked(session, "copy")) == bits(session)
    for one in (session, follower, forked(session, "early", at_round=oldest)):
        assert "user=ada" not in one.get("model")["weights"]


def test_the_limits_on_a_fork_do_not_stop_an_erasure(tmp_path, monkeypatch):
    with App(tmp_path, max_fork_bytes=1) as app:
        session = app.create("s", "logistic")
        session.post("update/batch", x=[{"user": "ada"}, {"user": "bob"}], y=[1, 1])
        check = LogView.check_time

        def a_day_later(view):
            view._opened -= 86_400
            check(view)

        monkeypatch.setattr(LogView, "check_time", a_day_later)
        assert session.refusal("fork", name="copy")["status"] == 413
        assert session.post("erase", where={"user": "ada"})["erased"] == 1


def test_a_bandit_s_other_draws_stay_evidence(app):
    session = app.create("s", "auto_bandit", arms=["a", "b"], seed=1)
    for step in range(8):
        x = [{"user": "ada" if (step, n) == (0, 0) else "bob"} for n in range(50)]
        pulls = session.post("pull/batch", x=x)
        rewards = [int(arm == "b") for arm in pulls["arm"]]
        session.post("reward/batch", id=pulls["id"], reward=rewards)
    winner = session.get("report")["winner"]
    assert winner is not None
    assert session.post("erase", where={"user": "ada"})["erased"] == 1
    assert session.get("report")["winner"] == winner
