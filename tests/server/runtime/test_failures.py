"""A failure that nobody foresaw is its caller's alone, whatever calls arrived with it."""

import asyncio

import pytest

from regretless.learners.registry import ALGORITHMS
from regretless.server.runtime.journal import Entry
from regretless.session.base import Session

BAD = 13.0


def in_batch(batch):
    return [BAD] in batch.cells("x")


STAGES = {
    "estimate": (Session, "cost", lambda _, verb, batch: in_batch(batch)),
    "learn": (ALGORITHMS["perceptron"], "learn", lambda _, lesson: BAD in lesson.rows.values),
    "log": (Entry, "drain", lambda session: any(in_batch(e.batch) for e in session.events)),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("route", ["update", "update/batch"])  # merged, or only coalesced
@pytest.mark.parametrize("at", [0, 3])
def test_the_calls_beside_a_failure_count_once_and_in_order(app, monkeypatch, stage, route, at):
    session, (owner, name, is_bad) = app.create("s", "perceptron"), STAGES[stage]
    original = getattr(owner, name)

    def failing(*arguments):
        result = is_bad(*arguments), original(*arguments)  # so that the model is half changed
        if result[0]:
            raise RuntimeError("unforeseen")
        return result[1]

    monkeypatch.setattr(owner, name, failing)
    good = [1.0, 2.0, 3.0, 4.0, 5.0]
    rounds = [{"x": [x], "y": (-1) ** int(x)} for x in (*good[:at], BAD, *good[at:])]
    if route != "update":
        rounds = [{field: [value] for field, value in one.items()} for one in rounds]

    async def together():
        path = f"{session.path}/{route}"
        return await asyncio.gather(*(app.client.post(path, json=one) for one in rounds))

    replies = app.portal.call(together)
    assert replies.pop(at).status_code == 500
    assert [reply.json()["counter"]["rounds"] for reply in replies] == [1, 2, 3, 4, 5]
    assert session.get("model")["weights"] == [-1 + 2 - 3 + 4 - 5]  # each round was a mistake
    app.forget_memory()
    assert [one["x"][0] for one in session.get("rounds")["rounds"]] == good
