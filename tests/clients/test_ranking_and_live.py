"""The Python client's reports, rankings and live changes, against a real server."""

import datetime
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import regretless_client as rc
from regretless import Model

STORIES = [{"id": name, "x": {"topic": name}} for name in ("sport", "arts", "food")]


@pytest.fixture
def taught(client):
    """A perceptron that erred on each of three rounds, so its weights are their signed sum."""
    session = client.create_session(algorithm="perceptron")
    xs = [{"a": 1}, {"b": 2, "user": "ann"}, {"c": 3}]
    session.update_batch(xs, [1, 1, 1], id=[1, 2, 3])
    return session


def weights(session):
    return {name: weight for name, weight in session.model().weights.items() if weight}


def test_a_report_is_typed_and_a_threshold_is_set_kept_and_removed(client):
    session = client.create_session(algorithm="logistic", labels=["no", "yes"], threshold=0)
    session.update_batch([{"a": 1}] * 4, ["no", "no", "no", "yes"], weight=np.full(4, 2))
    report = session.report(window=2)
    assert (report.lifetime.confusion, report.recent.rounds) == ([[0, 3], [0, 1]], 2)
    assert (report.lifetime.classes[1].precision, report.winner) == (0.25, None)
    assert session.report(threshold=1).recent.confusion == [[3, 0], [1, 0]]
    assert session.configure(threshold=0.25).threshold == 0.25
    assert session.configure(history={"max_mb": 1}).threshold == 0.25
    assert session.configure(threshold=None).threshold is None


def test_explanations_and_warnings_are_typed(taught):
    parts = taught.predict({"a": 1, "c": -1}, explain=True).explanation.contributions
    assert [(part.feature, part.value) for part in parts] == [("c", -3), ("a", 1)]
    [explanation] = taught.predict_batch([{"b": 2}], explain=True).explanation
    assert (explanation.base, explanation.contributions[0].value) == (0, 4)
    assert taught.predict({"unheard_of": 1}).warnings


@pytest.mark.slow
def test_each_summed_reward_counts_and_a_repeated_key_does_not(client):
    feedback = {"wait_seconds": 0.5, "default_reward": 0, "rewards": "sum"}
    session = client.create_session(algorithm="epsilon_greedy", arms=2, feedback=feedback)
    pull = session.pull()
    for key in (None, None, "once", "once"):
        session.reward(pull.id, 0.25, idempotency_key=key)
    while session.refresh().counter.pending:
        time.sleep(0.05)
    assert session.report().arms[pull.arm].mean == 0.75


@pytest.mark.parametrize("in_process", [False, True])
def test_units_go_in_single_calls_batches_and_logs(client, in_process):
    bandit = (Model if in_process else client.create_session)(algorithm="auto_bandit", arms=2)
    first = bandit.pull_batch(unit=np.array([7, 8, 7]), x=np.eye(3))
    assert first.id[0] == first.id[2] == bandit.pull(unit=7).id != first.id[1]
    assert bandit.reward_batch(unit=pd.Series([8, 7]), reward=[1, 0]).id == first.id[1::-1]
    pull, reward = {"verb": "pull", "unit": "ann"}, {"verb": "reward", "unit": "ann", "reward": 1}
    assert len(set(bandit.events([pull, reward, pull, reward]).id)) == 1
    report = bandit.report()
    assert (report.units, report.counter.opened, report.counter.reward) == (3, 3, 2)


def test_a_ranking_is_rewarded_by_slot_or_whole_and_a_deferred_one_is_activated(client):
    ranker = client.create_session(algorithm="auto_ranker")
    shown = ranker.rank(STORIES, pd.Series({"age": 30}), slots=2)
    assert len({slot.id for slot in shown.ranking} & {"sport", "arts", "food"}) == 2
    ranker.reward(shown.id, 1, slot=1)
    assert ranker.reward(shown.id, 0.5).counter.reward == 1.5

    frame = pd.DataFrame({"id": np.array([7, 8]), "price": [2.5, None]})
    deferred = ranker.rank(frame, slots=2, id="later", defer=True)
    assert {str(slot.id) for slot in deferred.ranking} == {"7", "8"}
    assert ranker.activate("later").id == "later"
    assert ranker.reward("later", rewards=np.array([1, 0])).counter.rounds == 2
    assert len(ranker.predict(candidates=STORIES).scores) == 3


def test_rankings_come_in_batches(client):
    ranker = client.create_session(algorithm="auto_ranker")
    contexts = pd.DataFrame({"age": [30, None]})
    shown = ranker.rank_batch([STORIES, STORIES[:2]], contexts, slots=2, defer=True)
    assert [[slot.probability > 0 for slot in one] for one in shown.ranking] == [[True] * 2] * 2
    assert ranker.activate_batch(shown.id).id == shown.id
    counter = ranker.reward_batch(shown.id, rewards=np.eye(2)).counter
    assert (counter.rounds, counter.reward) == (2, 2)
    scores = ranker.predict_batch(contexts, candidates=[STORIES, STORIES[:2]]).scores
    assert [*map(len, scores)] == [3, 2]


def test_open_rounds_are_listed_and_any_round_is_found(taught):
    taught.predict_batch([{"a": 1}] * 3, id=["a", "https://shop/a?b=1", "z"])
    listed = [one.id for one in taught.open_rounds(page_size=2)]
    assert listed == ["a", "https://shop/a?b=1", "z"]
    assert [taught.find_round(id).status for id in (2, listed[1])] == ["learned", "open"]
    assert taught.find_round("never") is None


def test_rounds_are_searched_the_newest_first(taught):
    taught.update_batch([{"a": 1}] * 3, [1] * 3, id=["cart/1", "other", "cart/2"])
    taught.predict({"a": 1}, id="cart/3")
    now, minute = datetime.datetime.now(), datetime.timedelta(minutes=1)
    found = taught.search_rounds("cart/", since=now - minute, page_size=1)
    assert [one.id for one in found] == ["cart/2", "cart/1"]
    assert [one.id for one in taught.search_rounds("cart/", status="open")] == ["cart/3"]
    assert list(taught.search_rounds(until=now - minute)) == []


def test_sessions_are_searched_and_sorted(client, taught):
    other = client.create_session(f"{taught.name}-other", algorithm="perceptron")
    page = client.sessions_page(search=taught.name.upper(), limit=1)
    assert (page.total, [one.name for one in page.sessions]) == (2, [taught.name])
    latest_first = client.sessions(search=taught.name, sort="updated", page_size=1)
    assert [one.name for one in latest_first] == [other.name, taught.name]


def test_a_fork_corrects_the_past_and_can_replace_its_source(client, taught):
    assert weights(taught.fork(relabel=pd.Series({1: -1})))["a"] == -1
    assert weights(taught.fork(relabel_rounds={np.int64(3): -1}))["c"] == -3
    now, minute = datetime.datetime.now(), datetime.timedelta(minutes=1)
    assert taught.fork(drop_between=(now - minute, now + minute)).info.counter.rounds == 0

    taught.fork(features={"ignore": ["user"]}, replace=True, keep_as=f"{taught.name}-old")
    assert taught.info.features["ignore"] == ["user"]
    assert weights(taught) == {"a": 1, "b": 2, "c": 3}
    assert weights(client.session(f"{taught.name}-old"))["user=ann"] == 1


def test_a_challenger_is_compared_and_promoted(taught):
    challenger = taught.fork(algorithm="svm", follow=True)
    assert challenger.info.following == taught.name
    taught.update({"a": 1}, 1)
    comparison = taught.compare(challenger.name)
    assert (set(comparison.loss), comparison.better) == ({taught.name, challenger.name}, None)
    assert taught.promote(challenger.name).algorithm == taught.info.algorithm == "svm"
    assert challenger.refresh().algorithm == "perceptron"


def test_an_edit_under_an_old_etag_is_refused(taught):
    challenger, seen = taught.fork(follow=True), taught.etag()
    taught.fork(drop=[1], replace=True, if_match=seen)
    for edit in (taught.fork, partial(taught.promote, challenger), partial(taught.erase, {"b": 2})):
        with pytest.raises(rc.PreconditionFailed):
            edit(if_match=seen)
    assert taught.erase({"b": 2}, if_match=taught.etag()).erased == 1


def test_erasing_removes_a_persons_rounds(taught):
    erasure = taught.erase({"user": "ann"})
    assert (erasure.erased, erasure.complete) == (1, True)
    assert weights(taught) == {"a": 1, "c": 3}


@pytest.mark.parametrize("route", ["/export", "/../victim"])
def test_a_name_cannot_reach_another_route(client, taught, route):
    with pytest.raises(rc.NotFound, match="slash"):
        client.session(taught.name + route)
