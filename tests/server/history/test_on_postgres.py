"""A test of each history route again, on PostgreSQL."""

import pytest

from tests.server.history import test_follow, test_fork, test_replace, test_rounds
from tests.server.history.test_every_algorithm import (
    test_an_import_and_a_fork_continue_like_the_original as import_and_fork,
)
from tests.support.cases import CASES, play, script

pytestmark = pytest.mark.slow

BY_TITLE = {case.title: case for case in CASES}


@pytest.fixture
def running(running_on_postgres):
    return running_on_postgres


@pytest.mark.parametrize(
    "test",
    [
        test_fork.test_a_range_equals_a_session_fed_only_that_range,
        test_fork.test_a_rewound_round_is_open_again_and_later_ones_are_forgotten,
        test_fork.test_trimmed_history_forks_from_its_snapshot_or_names_the_oldest_round,
        test_rounds.test_a_reader_who_fell_behind_the_trimming_is_told,
    ],
)
def test_rounds_and_forks(app, test):
    test(app)


@pytest.mark.parametrize(
    "title", ["auto-classifier", "auto-regressor", "auto-bandit", "auto-ranker"]
)
def test_following_and_promoting(app, title):
    test_follow.test_a_follower_equals_a_session_that_was_sent_the_same_calls(app, BY_TITLE[title])


def test_relabelling(app):
    test = test_replace.test_a_relabelled_session_equals_one_that_had_the_right_labels
    test(app, BY_TITLE["logistic"])


def test_export_and_import(app):
    import_and_fork(app, BY_TITLE["svm"])


@pytest.mark.parametrize(
    ("title", "route", "fields"),
    [("svm", "audit", {}), ("exp3", "evaluate", {"policy": {"type": "uniform"}})],
)
def test_audit_and_evaluate_read_the_whole_history(app, title, route, fields):
    session = BY_TITLE[title].create(app, "s")
    play(session, script(BY_TITLE[title], 12, late=False))
    reply = session.post(route, **fields)
    assert (reply["from_round"], reply["to_round"]) == (1, 12)
