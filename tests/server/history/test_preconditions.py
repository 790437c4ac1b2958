"""`ETag` and `If-Match`: two edits cannot cross."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from regretless.server.history.live import swapping
from tests.support.following import challenger
from tests.support.inprocess import App, Handle

on_both = pytest.mark.usefixtures("both_databases")

EDITS = {
    "replace": ("fork", {"drop": [1], "replace": True}),
    "promote": ("promote", {"session": "challenger"}),
    "erase": ("erase", {"where": {"user": "a"}}),
}


def family(app):
    session = app.create("s", "perceptron")
    session.post("update/batch", x=[{"user": user} for user in "abcd"], y=[1, -1, 1, -1])
    challenger(session, algorithm="svm")
    return session


def etag(session):
    return session.request("GET").headers["etag"]


def edit(session, route, fields, tag, **headers):
    return session.request("POST", route, json=fields, headers={"If-Match": tag, **headers})


def test_every_reply_of_a_session_has_its_tag(app):
    created = app.request("POST", "/v1/sessions", json={"name": "s", "algorithm": "perceptron"})
    session = Handle(app, "s")
    copied = session.request("POST", "fork", json={"name": "rival", "follow": True})
    assert copied.headers["etag"] == etag(Handle(app, "rival")) != created.headers["etag"]
    with ThreadPoolExecutor(8) as pool:  # so that some are served as a group
        calls = [{"x": [n], "y": 1} for n in range(16)]
        replies = list(pool.map(lambda body: session.request("POST", "update", json=body), calls))
    app.restart()
    replies += [session.request("GET", route) for route in ("model", "report", "rounds", "export")]
    replies += [
        session.request("GET", "compare", params={"with": "rival"}),
        session.request("POST", "predict/batch", json={"x": [[1]]}),
        session.request("PATCH", json={"history": {"max_mb": 9}}),
        session.request("PUT", json={}),
    ]
    assert {(r.status_code, r.headers["etag"]) for r in replies} == {(200, created.headers["etag"])}


@on_both
@pytest.mark.parametrize("first", EDITS)
def test_an_edit_changes_the_tag_and_the_old_one_then_changes_nothing(app, first):
    session = family(app)
    old, key = etag(session), {"Idempotency-Key": f"{first}-once"}
    made = edit(session, *EDITS[first], old, **key)
    assert made.status_code == 200
    app.forget_memory()
    assert made.headers["etag"] == etag(session) != old
    before = session.get("export")
    for route, fields in (*EDITS.values(), ("fork", {"name": "copy"})):
        refusal = edit(session, route, fields, old)
        assert (refusal.status_code, refusal.json()["code"]) == (412, "session_changed")
        assert refusal.headers["etag"] == etag(session)
    assert (session.get("export"), app.ok("GET", "/v1/sessions")["total"]) == (before, 2)
    assert edit(session, *EDITS[first], old, **key).json() == made.json()  # a retry


def test_rolling_a_promotion_back_brings_no_tag_back(app):
    session = family(app)
    tags = [etag(session)]
    for _ in range(3):
        tags.append(edit(session, *EDITS["promote"], tags[-1]).headers["etag"])
    assert len(set(tags)) == 4


@pytest.mark.parametrize(
    ("form", "status"), [("*", 201), ('"x", {}', 201), ("W/{}", 201), ("", 412), ('"*"', 412)]
)
def test_the_forms_of_if_match(app, form, status):
    session = app.create("s", "perceptron")
    assert edit(session, "fork", {}, form.format(etag(session))).status_code == status


def overtaken(monkeypatch, session, other, slow, quick):
    """The reply to an edit that has passed its check when another, sent to `other`, is made."""
    tag, come_close = etag(session), swapping._come_close

    async def let_the_other_pass(*arguments):
        monkeypatch.setattr(swapping, "_come_close", come_close)
        await come_close(*arguments)
        assert (await asyncio.to_thread(edit, other, *EDITS[quick], tag)).status_code == 200

    monkeypatch.setattr(swapping, "_come_close", let_the_other_pass)
    return edit(session, *EDITS[slow], tag)


@pytest.mark.parametrize("slow", EDITS)
def test_an_edit_that_is_overtaken_is_refused(app, monkeypatch, slow):
    session = family(app)
    assert overtaken(monkeypatch, session, session, slow, "replace").status_code == 412
    assert (session.get()["algorithm"], session.counter["rounds"]) == ("perceptron", 3)


@pytest.mark.slow
@pytest.mark.parametrize("quick", EDITS)
def test_so_it_is_by_another_replica(tmp_path, postgres, monkeypatch, quick):
    database = postgres.new_database()
    with App(tmp_path, database=database) as one, App(tmp_path, database=database) as two:
        session, other = family(one), Handle(two, "s")
        assert overtaken(monkeypatch, session, other, "replace", quick).status_code == 412
        assert session.counter["rounds"] == (4 if quick == "promote" else 3)
        served = session.request("POST", "predict", json={"x": {}})
        assert served.headers["etag"] == etag(other)


@on_both
def test_put_agrees_with_how_the_name_was_created_or_how_it_is_now(app):
    def put(name="s", **fields):
        reply = app.request("PUT", f"/v1/sessions/{name}", json=fields)
        return reply.status_code, reply.json().get("detail")

    first = {"algorithm": "svm", "params": {"l2": 0.5}, "history": {"max_mb": 5}}
    session = app.create("s", **first)
    challenger(session, algorithm="logistic")
    session.post("promote", session="challenger")
    session.patch(history={"max_mb": 7})
    session.post("fork", replace=True, features={"intercept": False}, keep_as="old")
    before = session.get()
    for fields in (first, {"algorithm": "logistic", "history": {"max_mb": 7}}):
        assert put(**fields) == (200, None)
    assert put("challenger", algorithm="logistic") == put("challenger", **first) == (200, None)
    status, detail = put(history={"max_mb": 6})
    assert (status, "history.max_mb 7.0, not 6.0" in detail) == (409, True)
    assert 'algorithm "logistic", not "ridge"' in put(algorithm="ridge")[1]
    assert (put("old", algorithm="svm")[0], session.get()) == (409, before)
    session.request("DELETE")
    app.create("s", "ridge")
    assert put(algorithm="svm")[0] == 409


def test_put_takes_the_arms_as_they_were_or_are(app):
    session = app.create("s", "thompson", arms=2)
    session.patch("arms", add=[2])
    sent = [2, 3, [0, 1], [0, 1, 2], 4, [0, 2]]
    statuses = [session.request("PUT", json={"arms": arms}).status_code for arms in sent]
    assert statuses == [200, 200, 200, 200, 409, 409]
