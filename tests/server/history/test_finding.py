"""Listing open rounds, and finding or cancelling a round by its id."""

import pytest

from regretless.features.values import iso_time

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
