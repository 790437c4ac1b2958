"""Azure's own SDKs against a real server, changed only in endpoint and key."""

import random
import warnings

import pytest

from tests.support.server import Server

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # they are old
    from azure.ai.personalizer import PersonalizerAdministrationClient, PersonalizerClient
    from azure.cognitiveservices import personalizer as first_sdk
    from azure.core.credentials import AzureKeyCredential
    from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
    from msrest.authentication import CognitiveServicesCredentials

KEY = "a-key-for-personalizer-tests"
ACTIONS = [{"id": name, "features": [{"kind": name}]} for name in ("tea", "cola", "soup")]
SLOTS = [
    {"id": "top", "baselineAction": "soup", "excludedActions": ["cola"], "features": [{"big": 1}]},
    {"id": "side", "baselineAction": "tea"},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("personalizer"), api_keys=KEY) as running:
        yield running


@pytest.fixture
def loop(server, request, monkeypatch):
    """Our own API for a new ranker, whose address is the SDKs' endpoint."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with server.http(headers={"authorization": f"Bearer {KEY}"}) as http:
        path = f"/v1/sessions/{request.node.name}"
        http.put(path, json={"algorithm": "auto_ranker", "seed": 1}).raise_for_status()
        http.base_url, http.endpoint = server.url + path, server.url + path
        yield http


@pytest.fixture
def client(loop):
    with PersonalizerClient(loop.endpoint, AzureKeyCredential(KEY)) as opened:
        yield opened


@pytest.mark.slow
def test_a_session_learns_from_rank_and_reward(client, loop):
    rng, right = random.Random(0), []
    for _ in range(120):
        weather, liked = rng.choice([("hot", "cola"), ("cold", "soup")])
        ranked = client.rank({"actions": ACTIONS, "contextFeatures": [{"weather": weather}]})
        assert ranked["ranking"][0]["id"] == ranked["rewardActionId"]
        assert sum(action["probability"] for action in ranked["ranking"]) == pytest.approx(1)
        right.append(ranked["rewardActionId"] == liked)
        client.reward(ranked["eventId"], {"value": float(right[-1])})
    assert sum(right[-40:]) >= 34  # chance would give 13
    (last,) = loop.get("rounds", params={"after": 119}).json()["rounds"]
    assert (last["x"], last["ranking"]) == ({"weather": weather}, ranked["ranking"][:1])


def test_the_first_sdk_ranks_excludes_activates_and_rewards(loop):
    models = first_sdk.models
    actions = [models.RankableAction(**action) for action in ACTIONS]
    credentials = CognitiveServicesCredentials(KEY)
    with first_sdk.PersonalizerClient(loop.endpoint, credentials) as client:
        asked = {"actions": actions, "event_id": "a/b", "defer_activation": True}
        ranked = client.rank(models.RankRequest(**asked, excluded_actions=["tea", "soup"]))
        assert (ranked.event_id, ranked.reward_action_id) == ("a/b", "cola")
        assert [action.probability for action in ranked.ranking] == [1, 0, 0]
        client.events.reward("a/b", 0.5)
        assert loop.get("report").json()["counter"]["rounds"] == 0
        client.events.activate("a/b")
        assert loop.get("report").json()["counter"]["reward"] == 0.5
        with pytest.raises(models.ErrorResponseException) as refusal:
            client.rank(models.RankRequest(actions=actions * 2))
    assert refusal.value.error.error.code == "InvalidRankRequest"
    assert '"tea" twice' in refusal.value.error.error.message


def test_slots_keep_their_exclusions_and_take_rewards_by_name(client, loop):
    for event in map(str, range(20)):
        asked = {"actions": ACTIONS, "slots": SLOTS, "eventId": event, "deferActivation": True}
        top, side = client.rank_multi_slot(asked)["slots"]
        assert (top["id"], side["id"]) == ("top", "side")
        assert top["rewardActionId"] not in ("cola", side["rewardActionId"])
    client.activate_multi_slot(event)
    client.reward_multi_slot(event, {"reward": [{"slotId": "side", "value": 1}]})
    both = [{"slotId": "side", "value": 0.5}, {"slotId": "top", "value": 0.25}]
    client.reward_multi_slot(event, {"reward": both})  # the earliest reward of a slot stands
    (learned,) = loop.get("rounds").json()["rounds"]
    assert learned["rewards"] == [0.25, 1]
    assert [candidate["id"] for candidate in learned["candidates"]] == ["soup", "tea", "cola"]


def test_a_retried_rank_gets_the_same_action(client, loop):
    asked = {"actions": ACTIONS, "eventId": "again"}
    assert len({client.rank(asked)["rewardActionId"] for _ in range(8)}) == 1
    assert loop.get("report").json()["counter"]["opened"] == 1


def test_feedback_for_no_event_is_accepted_and_marked(loop):
    reply = loop.post("personalizer/v1.1-preview.3/events/nobody/reward", json={"Value": 1})
    assert (reply.status_code, reply.headers["regretless-ignored"]) == (204, "unknown_round")


def test_refusals_have_personalizers_shape(client, loop):
    def refusal(call, *arguments):
        with pytest.raises(HttpResponseError) as raised:
            call(*arguments)
        return raised.value.status_code, raised.value.error.code, raised.value.error.message

    nothing_left = {"actions": ACTIONS[:1], "excludedActions": ["tea"]}
    assert refusal(client.rank, nothing_left)[:2] == (400, "InvalidRankRequest")
    assert refusal(client.rank, {"actions": []})[:2] == (400, "InvalidRankRequest")
    assert refusal(client.reward, "e", {"value": "high"})[:2] == (400, "InvalidRewardRequest")
    assert (
        "baselineAction"
        in refusal(client.rank_multi_slot, {"actions": ACTIONS[:2], "slots": SLOTS})[2]
    )
    with PersonalizerAdministrationClient(loop.endpoint, AzureKeyCredential(KEY)) as admin:
        status, _, message = refusal(admin.get_service_configuration)
    assert (status, "PATCH /v1/sessions/NAME" in message) == (501, True)
    with PersonalizerClient(f"{loop.endpoint}-gone", AzureKeyCredential(KEY)) as lost:
        assert refusal(lost.rank, {"actions": ACTIONS})[:2] == (404, "ResourceNotFound")
    with (
        PersonalizerClient(loop.endpoint, AzureKeyCredential("wrong")) as stranger,
        pytest.raises(ClientAuthenticationError, match="InvalidApiAccess"),
    ):
        stranger.rank({"actions": ACTIONS})
    assert loop.get("report").json()["counter"]["opened"] == 0


def test_names_that_start_with_an_underscore_are_neither_learned_nor_stored(client, loop):
    private = {"_email": "a@example.com", "_profile": {"name": "Ann"}}
    features = [{"user": {"tier": "gold", **private}, "seen": [{"n": 1, **private}]}, private]
    slots = [{"id": "top", "baselineAction": "tea", "features": features}]
    actions = [{"id": "tea", "features": features}]
    client.rank_multi_slot({"actions": actions, "contextFeatures": features, "slots": slots})
    (opened,) = loop.get("rounds", params={"status": "open"}).json()["rounds"]
    public = {"user": {"tier": "gold"}, "seen": [{"n": 1}]}
    assert opened["x"] == opened["candidates"][0]["x"] == opened["slots"][0]["x"] == public
