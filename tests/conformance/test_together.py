"""Calls that arrive together get what they would get one by one, and leave the same bits."""

import asyncio
import json

import pytest

from regretless.server.history.log_view import LogView
from regretless.session import snapshot
from tests.support.cases import BANDITS, each_case, script


@each_case()
def test_together_equals_one_by_one(app, case):
    calls = [
        (verb, fields, {}) for verb, fields in script(case, 12) + script(case, 8, 1, late=False)
    ]
    for seed in (2, 3):
        for number, (verb, fields) in enumerate(script(case, 4, seed, late=False)):
            name = f"{seed}-{number}"
            keyed = (verb, fields, {"Idempotency-Key": name})
            calls.append(
                keyed if seed == 2 or "id" in fields else (verb, fields | {"id": name}, {})
            )
    verb, fields, _ = calls[-1]
    refused = [(verb, fields | {"id": "new"} | {last: [[]]}, {}) for last in list(fields)[:1]]
    waves = [calls, [*calls[-8:], *refused, *calls[-2:]]]
    assert_alike(app, case.create(app, "singly"), case.create(app, "together"), waves)


@each_case(BANDITS)
@pytest.mark.slow
def test_rewards_that_are_held_among_rewards_that_are_learned(app, case):
    calls = [(verb, fields, {}) for verb, fields in script(case, 8, late=False)]
    pulls, rewards = calls[::2], calls[1::2]
    pair = case.create(app, "singly"), case.create(app, "together")
    assert_alike(app, *pair, [pulls[1::2]])
    for session in pair:
        session.patch(feedback={"default_reward": 0, "wait_seconds": 60})
    assert_alike(app, *pair, [pulls[::2], rewards, rewards])
    assert (pair[1].counter["rounds"], pair[1].counter["pending"]) == (4, 4)


def test_calls_that_are_refused_before_they_are_served_get_their_own_refusals(app):
    round_ = {"x": [1, 2], "y": 1}
    keyed = ("update", round_, {"Idempotency-Key": "k"})
    pair = [app.create(name, "perceptron", seed=1) for name in ("singly", "together")]
    bad_id = [("update", round_ | {"id": name}, {}) for name in ("a", [], "b")]
    unknown_field = [("update", round_ | {"z": 1}, {})] * 2
    assert_alike(app, *pair, [[keyed, ("update", round_, {})], bad_id, unknown_field])
    # With no room on the way to the disk, only the repeat is answered.
    app.service.store.writer.queued_bytes += 2**40
    assert_alike(app, *pair, [[("update", round_, {}), keyed, ("update", round_, {})]])
    assert pair[1].request("POST", "update", json=round_).json()["code"] == "overloaded"
    assert pair[1].counter["rounds"] == 4


@pytest.mark.parametrize(
    ("algorithm", "fields", "verb"),
    [("perceptron", {}, "predict"), ("linucb", {"arms": 2}, "pull")],
)
def test_an_open_round_has_the_same_bits_from_a_snapshot_as_from_the_log(
    app, algorithm, fields, verb
):
    """Which of the two holds a round depends on when a snapshot fell due, and so on the load."""
    session = app.create("s", algorithm, **fields)
    session.post(verb, id="a", x=[1, 0, 2**53 + 1])
    live = app.portal.call(app.service.view, "s", snapshot.dump)
    app.forget_memory()
    assert app.portal.call(app.service.view, "s", snapshot.dump) == live


def assert_alike(app, singly, together, waves):
    async def send(session, wave):
        post = app.client.post
        sent = (post(f"{session.path}/{v}", json=body, headers=key) for v, body, key in wave)
        return [json.dumps(reply.json(), sort_keys=True) for reply in await asyncio.gather(*sent)]

    def bits(session):
        return app.portal.call(app.service.view, session.name, snapshot.dump)

    for wave in waves:
        expected = [app.portal.call(send, singly, [call])[0] for call in wave]
        assert app.portal.call(send, together, wave) == expected
    app.forget_memory()
    assert bits(together) == bits(singly)
    assert app.portal.call(largest_batch, singly) == 1
    assert app.portal.call(largest_batch, together) > 1, "no calls were merged"


async def largest_batch(session):
    log, sizes = await LogView.open(session.app.service, session.name), []
    await log.scan(log.starts[0].seq, lambda event: sizes.append(event.batch.count))
    return max(sizes)
