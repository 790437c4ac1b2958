"""Listing open rounds, and finding or cancelling a round by its id."""

import pytest

from regretless.features.values import iso_time
from regretless.server.history import finding

pytestmark = pytest.mark.usefixtures("both_databases")


def test_open_rounds_are_paged_while_they_close(app):
    session = app.create("s", "perceptron", feedback={"wait_seconds": 60})
    began = app.clock.now
    session.post("predict/batch", id=["c_1", "a", "b"], x=[[1], [2], [3]])
    app.clock.now += 1
    session.post("predict/batch", id=["A", "Z"], x=[[4], [5]])
    page = session.get("rounds", status="open", limit=3)
    times = {"opened_at": iso_time(began), "expires_at": iso_time(began + 60)}
    served = session.post("predict", x=[2])["prediction"]
    assert (
        page["rounds"][0] == {"id": "a", "status": "open", "x": [2], "prediction": served} | times
    )
    session.post("update/batch", id=["a", "c_1"], y=[1, 1])
    last = session.get("rounds", status="open", limit=2, after=page["next"])
    assert [one["id"] for one in page["rounds"] + last["rounds"]] == ["a", "b", "c_1", "A", "Z"]
    assert last["next"] is None


def test_a_round_is_found_however_it_ended(app):
    session = app.create("s", "thompson", arms=1, feedback={"wait_seconds": 60})
    awkward = '../"é"/?x'
    session.post("pull/batch", id=["learned", "expired", awkward], x=[{"n": n} for n in range(3)])
    session.post("reward", id="learned", reward=1)
    cancelled = session.request("DELETE", "rounds", params={"id": awkward}).json()
    assert (cancelled["id"], cancelled["status"]) == (awkward, "cancelled")
    app.clock.now += 61
    session.post("pull", id="open", x={"n": 3})
    ids = {"learned": "learned", "expired": "expired", "cancelled": awkward, "open": "open"}
    for number, (status, round_id) in enumerate(ids.items()):
        (found,) = session.get("rounds", id=round_id)["rounds"]
        assert (found["id"], found["status"], found["x"]) == (round_id, status, {"n": number})
    assert session.get("rounds", id="n")["rounds"] == []


def test_options_that_do_not_go_together_are_refused(app):
    session = app.create("s", "perceptron")
    for params in ({"status": "shut"}, {"status": "open", "after": "x"}, {"id": "a", "limit": 1}):
        assert session.request("GET", "rounds", params=params).status_code == 422
    assert session.request("DELETE", "rounds").status_code == 422


def every_page(session, **query):
    found, after = [], {}
    while True:
        page = session.get("rounds", limit=2, **query, **after)
        found += [one["id"] for one in page["rounds"]]
        if page["next"] is None:
            assert page["total"] == len(found)
            return found
        after = {"after": page["next"]}


@pytest.mark.parametrize("status", ["learned", "open"])
def test_rounds_are_found_by_part_of_an_id_and_by_time_in_either_order(app, status):
    session, began = app.create("s", "perceptron"), app.clock.now
    ids = [f"{kind}-{second}" for second in range(4) for kind in ("cart", 'é"x')]
    for at in range(0, len(ids), 2):
        verb, labels = ("predict", {}) if status == "open" else ("update", {"y": [1, 1]})
        session.post(f"{verb}/batch", id=ids[at : at + 2], x=[[1], [2]], **labels)
        app.clock.now += 1
    period = {"since": iso_time(began + 1), "until": began + 2}
    for query, expected in [
        ({"search": 'é"'}, ids[1::2]),
        (period, ids[2:6]),
        ({"search": "art", "since": period["since"]}, ids[2::2]),
        ({"search": "nobody"}, []),
    ]:
        assert every_page(session, status=status, **query) == expected
        assert every_page(session, status=status, order="newest", **query) == expected[::-1]
    assert every_page(session, status=status, order="newest") == ids[::-1]
    refusal = session.request("GET", "rounds", params={"status": status, "since": "lately"})
    assert refusal.status_code == 422 and "since and until" in refusal.text


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_a_page_that_is_cut_for_its_size_skips_nothing(app, monkeypatch, order):
    monkeypatch.setattr(finding, "_PAGE_BYTES", 1)
    session, ids = app.create("s", "perceptron"), ["r1", "r2", "r3"]
    session.post("update/batch", id=ids, x=[[1]] * 3, y=[1] * 3)
    assert len(session.get("rounds", search="r", order=order)["rounds"]) == 1
    assert every_page(session, search="r", order=order) == sorted(ids, reverse=order == "newest")
