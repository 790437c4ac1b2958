"""After `erase`, a value is nowhere."""

import base64
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from regretless.server.store import backup, tables
from tests.support.cases import CASES, as_batches, each_case, play
from tests.support.exports import bits, imported, opened_up
from tests.support.feeding import checkpoint
from tests.support.following import challenger, level
from tests.support.inprocess import App
from tests.support.sql import sql

EMAIL = "ada.lovelace@example.com"
ADA = {"user": {"email": EMAIL}, "amount": 3}
WHERE = {"user.email": EMAIL}


def other(number):
    return {"user": {"email": f"user{number % 7}@example.com"}, "amount": number % 5}


def everything_shown(session):
    replies = [session.request("GET", route).content for route in ("", "model", "report", "rounds")]
    replies.append(session.request("GET", "rounds", params={"status": "open"}).content)
    return b"".join([*replies, base64.b64decode(session.get("export")["snapshot"])])


def leave_traces(session):
    """A learned, an expired, a cancelled and an open round, a table's row and an explanation."""
    session.post("update", id="learned", x=ADA, y="yes")
    session.post("predict", id="expired", x=ADA)
    session.app.clock.now += 101
    explained = {"json": {"id": "cancelled", "x": ADA, "explain": True}}
    assert (
        EMAIL
        in session.request("POST", "predict", headers={"idempotency-key": "k"}, **explained).text
    )
    session.request("DELETE", "rounds/cancelled")
    session.post("predict", id=f"order-of-{EMAIL}", x=ADA)
    table = f"user.email,amount,y\n{EMAIL},1,no\nbob@example.com,2,no\n"
    posted = {"content": table, "headers": {"content-type": "text/csv"}}
    assert session.request("POST", "update/batch", **posted).is_success


@pytest.mark.parametrize("trimmed", [False, True])
@pytest.mark.slow
def test_the_value_is_in_no_reply_export_backup_or_file(tmp_path, trimmed):
    with App(tmp_path) as app:
        session = app.create("s", "logistic", labels=["no", "yes"], feedback={"wait_seconds": 100})
        follower = challenger(session, params={"half_life": 50})
        session.post("update/batch", x=[other(n) for n in range(300)], y=["no", "yes"] * 150)
        leave_traces(session)
        if trimmed:
            session.patch(history={"max_mb": 0})
            checkpoint(session)
            checkpoint(level(follower))
        session.post("predict", id="other", x=other(1))

        def files():
            return b"".join(path.read_bytes() for path in tmp_path.glob("regretless.db*"))

        assert all(
            EMAIL.encode() in found for found in (files(), everything_shown(level(follower)))
        )
        reply = session.post("erase", where=WHERE)
        assert (reply["erased"], reply["complete"]) == ((1, False) if trimmed else (5, True))
        assert (reply["followers"], reply["warnings"]) == ([follower.name], [])
        stored = files()
        backup.copy(app.settings.database, str(tmp_path / "copy.db"))
        copy = Path(tmp_path, "copy.db").read_bytes()
        for found in (stored, copy, everything_shown(session), everything_shown(follower)):
            assert b"lovelace" not in found
            assert b"user1@example.com" in found
        rounds = session.post("update", id="other", y="no")["counter"]["rounds"]
        assert level(follower).counter["rounds"] == rounds == (304 if trimmed else 302)
        assert imported(app, session.get("export"), "again").get("model") == session.get("model")


@pytest.mark.usefixtures("both_databases")
def test_an_erased_session_and_its_follower_never_met_the_value(app):
    session, control = (app.create(name, "perceptron", seed=1) for name in ("s", "control"))
    follower, twin = (
        challenger(session, algorithm="svm"),
        challenger(control, "twin", algorithm="svm"),
    )
    for number in range(12):
        calls = [("predict", {"id": number, "x": other(number) if number % 4 else ADA})]
        calls += [("update", {"id": number, "y": (-1) ** number})] * (number < 8)
        play(session, calls)
        play(control, calls if number % 4 else [])
    repeat = {"json": {"where": WHERE}, "headers": {"idempotency-key": "once"}}
    first, again = (session.request("POST", "erase", **repeat).json() for _ in range(2))
    assert (first["erased"], first["complete"], again) == (3, True, first)
    for one in (session, control):
        one.post("update", id=9, y=1)
    app.forget_memory()
    assert bits(session) == bits(control)
    assert bits(level(follower)) == bits(level(twin))
    # Neither a late label nor a retry brings it back.
    assert session.refusal("update", id=8, x=ADA, y=1)["code"] == "round_cancelled"
    assert session.refusal("predict", id=0, x=ADA)["code"] == "id_reused"


@pytest.mark.parametrize("title", ["thompson", "linucb"])
def test_a_bandit_s_pulls_and_held_rewards_are_erased(app, title):
    case = next(case for case in CASES if case.title == title)
    session = case.create(app, "s", feedback={"wait_seconds": 10, "default_reward": 0})
    for number, x in enumerate([ADA, other(1), ADA]):
        session.post("pull", id=number, x=x)
        session.post("reward", id=number, reward=1)
        app.clock.now += 6
    assert session.post("erase", where=WHERE)["erased"] == 2
    app.clock.now += 10
    assert (session.counter["rounds"], session.counter["reward"]) == (1, 1)
    assert EMAIL.encode() not in everything_shown(session)


def stored_rows(app):
    rows = (sql(app.settings.database, f"SELECT * FROM {name}") for name in tables.metadata.tables)
    cells = [cell for table in rows for row in table for cell in row]
    return b"".join(cell for cell in cells if isinstance(cell, bytes))


def round_of(case, number, x):
    opening, settling = case.verbs
    asked = {"candidates": [{"id": "a"}, {"id": "b"}]} if case.ranker else {}
    told = {"y" if settling == "update" else "reward": number % 2}
    return [(opening, {"id": number, "x": x, **asked}), (settling, {"id": number, **told})]


@pytest.mark.usefixtures("both_databases")
@pytest.mark.parametrize("trimmed", [False, True], ids=["whole", "trimmed"])
@each_case([case for case in CASES if case.algorithm.startswith("auto_")])
def test_every_kind_of_session_and_its_follower_lose_the_value_and_go_on(app, case, trimmed):
    session = case.create(app, "s")
    follower = challenger(session)
    calls = [round_of(case, n, other(n) if n % 3 else ADA) for n in range(8)]
    play(session, as_batches([opening for opening, _ in calls] + [told for _, told in calls[:6]]))
    if trimmed:
        session.patch(history={"max_mb": 0})
        checkpoint(level(follower))
    assert b"lovelace" in stored_rows(app)
    reply = session.post("erase", where=WHERE)
    assert (reply["erased"], reply["complete"]) == ((1, False) if trimmed else (3, True))
    for found in (stored_rows(app), everything_shown(session), everything_shown(follower)):
        assert b"lovelace" not in found
    app.forget_memory()
    play(session, [calls[7][1], *round_of(case, 8, other(8))])
    assert level(follower).counter["rounds"] == session.counter["rounds"] == (8 if trimmed else 6)


@pytest.mark.parametrize("algorithm", ["auto_classifier", "auto_regressor"])
def test_a_row_that_a_model_keeps_is_erased_though_its_round_is_trimmed(app, algorithm):
    """Its amount is not the value asked for, and is stored as a number, where no search looks."""
    session, amount = app.create("s", algorithm), 2.71875 + 2**-17
    x = [ADA | {"amount": amount} if number == 20 else other(number) for number in range(60)]
    session.post("update/batch", x=x, y=[0, 1] * 30)
    session.patch(history={"max_mb": 0})

    def holders():
        model = opened_up(session.get("export"))["model"]
        return [name for name, array in model.items() if np.any(array == amount)]

    assert holders()
    session.post("erase", where=WHERE)
    assert holders() == []
    assert session.post("update", x=other(1), y=1)["counter"]["rounds"] == 61


def test_a_ranking_is_erased_by_one_of_its_candidates(app):
    session = app.create("s", "auto_ranker")
    for number, seller in enumerate([EMAIL, "bob@example.com"]):
        candidates = [{"id": f"by-{seller}", "x": {"seller": seller}}, {"id": "other"}]
        session.post("rank", id=number, candidates=candidates)
        session.post("reward", id=number, reward=1)
    assert session.post("erase", where={"candidates.x.seller": EMAIL})["erased"] == 1
    assert EMAIL.encode() not in everything_shown(session)
    assert session.post("erase", where={"candidates.id": "other"})["counter"]["rounds"] == 0


def test_starting_again_from_the_oldest_kept_round_completes_an_erasure(app):
    session, control = (app.create(name, "logistic", labels=[0, 1]) for name in ("s", "control"))
    session.post("update", x=ADA, y=1)
    for max_mb in (0, 1):
        session.patch(history={"max_mb": max_mb})
    for one in (session, control):
        one.post("update/batch", x=[other(n) for n in range(6)], y=[0, 1] * 3)
    assert session.post("erase", where=WHERE)["complete"] is False
    session.post("fork", from_round=session.get("rounds")["oldest_round"], replace=True)
    assert session.get("model") == control.get("model")


def test_a_value_that_remains_elsewhere_is_reported_without_being_quoted(app):
    session = app.create("s", "logistic")
    session.post("update", x={"customer": 1234567, "price": 0.51234567}, y=1)
    session.post("update", x={"customer": 7654321, "referrer": "7654321"}, y=1)
    session.post("update", x={"customer": 912345678, "price": 0.1234567, "friend": 7654321}, y=1)
    assert session.post("erase", where={"customer": "1234567"})["warnings"] == []
    reply = session.post("erase", where={"customer": 7654321})
    (warning,) = reply["warnings"]
    assert (reply["erased"], '"customer"' in warning, "7654321" in warning) == (1, True, False)


@pytest.mark.parametrize("where", [{}, {"a": None}, {"a": [1]}, {"": 1}])
def test_an_erasure_must_name_a_value(app, where):
    assert app.create("s", "logistic").refusal("erase", where=where)["status"] == 422


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc to see open files")
@pytest.mark.slow
def test_sqlite_s_copy_of_the_file_is_made_beside_it(tmp_path):
    folder, copies = tmp_path / "ada's", set()
    folder.mkdir()

    def note_copies():
        for link in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                if (file := link.readlink()).name.startswith("etilqs_"):  # SQLite's prefix
                    copies.add(file.parent)

    def watch(cursor):
        cursor.connection.set_progress_handler(note_copies, 10)

    with App(folder) as app:
        session = app.create("s", "logistic", features={"ignore": ["pad"]})
        session.post("update/batch", x=[{"pad": "." * 10**6}] * 8, y=[1] * 8)  # outgrows the cache
        app.portal.call(app.service.store.writer.run, watch)
        session.post("erase", where=WHERE)
    assert copies == {folder.resolve()}
