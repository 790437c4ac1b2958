"""Changing a session from its page: its rounds, its challengers, and the whole of it."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import agree, box, press, show, tile


@pytest.fixture
def session(page, client):
    """Each of its rounds is a mistake, so its weights are the sum of y x."""
    session = client.create_session(algorithm="perceptron")
    session.update_batch([[1, 0], [0, 2]], [1, 1])
    show(page, session)
    return session


def listed(page):
    return page.locator("table.rounds tbody tr")


def test_a_round_is_corrected_or_dropped_after_asking(page, session):
    press(listed(page).last, "Drop…")
    agree(page, "Cancel")
    assert session.model().weights == [1, 2]

    press(listed(page).last, "Correct…")
    box(page.get_by_role("dialog"), "True label").fill("-1")
    agree(page, "Correct")
    expect(page.get_by_text("Round 1 was corrected.")).to_be_visible()
    expect(listed(page).last.locator("[data-title=Label]")).to_have_text("-1")
    assert session.model().weights == [-1, 2]

    press(listed(page).first, "Drop…")
    agree(page, "Drop")
    expect(listed(page)).to_have_count(1)
    assert session.model().weights == [-1, 0]


def test_open_rounds_are_answered_cancelled_and_found(page, session):
    session.predict_batch([[3, 0], [0, 3]], id=["order/1", "../order?2"])
    press(page, "Open (2)")
    press(listed(page).filter(has_text="order/1"), "Answer…")
    box(page.get_by_role("dialog"), "True label").fill("-1")
    agree(page, "Send")
    press(listed(page).filter(has_text="order?2"), "Cancel…")
    agree(page, "Cancel the round")
    assert session.model().weights == [-2, 2]
    box(page, "Find a round by its id").fill("../order?2")
    expect(listed(page)).to_contain_text(["cancelled"])


def test_a_challenger_is_added_compared_and_promoted(page, session):
    press(page, "Add a challenger…")
    box(page, "Algorithm").select_option("svm")
    agree(page, "Add")
    expect(page.locator(".verdict")).to_contain_text("Too close to call yet")
    press(page, "Promote…")
    agree(page, "Promote")
    expect(page.locator(".subtitle code")).to_have_text("svm")
    assert session.refresh().algorithm == "svm"


def test_an_export_brings_a_deleted_session_back(page, client, session):
    expect(tile(page, "Rounds")).to_have_text("2")
    with page.expect_download() as download:
        press(page, "Export")
    press(page, "Delete…")
    agree(page, "Delete")
    expect(page.locator("h1")).to_have_text("Sessions")
    # The name is free again, or this would be refused.
    restored = client.import_session(download.value.path().read_bytes())
    assert (restored.name, restored.model().weights) == (session.name, [1, 2])


def test_a_drop_that_another_edit_has_overtaken_is_refused(page, session):
    press(listed(page).last, "Drop…")
    session.fork(drop=[1], replace=True)
    press(page.get_by_role("dialog"), "Drop")
    expect(page.get_by_role("dialog")).to_contain_text("has been replaced")
    assert session.model().weights == [0, 2]
