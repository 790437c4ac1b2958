"""Changing a session from its page: its rounds, its challengers, and the whole of it."""

from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import agree, box, button, fault, held, press, show, tile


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
    box(page, "Part of an id").fill("../order?2")
    expect(listed(page)).to_contain_text(["cancelled"])


def test_a_challenger_is_added_compared_and_promoted(page, session):
    press(page, "Add a challenger…")
    box(page, "Algorithm").select_option("svm")
    agree(page, "Add")
    expect(page.locator(".verdict")).to_contain_text("Too close to call yet")
    press(page, "Promote…")
    expect(page.get_by_role("dialog")).to_contain_text("not been shown to be better")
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
    press(page, "Import…")
    box(page, "Export").set_input_files(download.value.path())
    agree(page, "Import")
    expect(page.locator("h1")).to_have_text(session.name)
    assert session.model().weights == [1, 2]

    # Its history starts here, which another algorithm can live with.
    press(page, "Add a challenger…")
    expect(page.get_by_role("dialog")).to_contain_text("before round 3 is not kept")
    box(page, "Algorithm").select_option("svm")
    agree(page, "Add")
    assert client.session(f"{session.name}-challenger").info.following == session.name

    page.goto("/#/file")
    page.locator("input[type=file]").set_input_files(download.value.path())
    press(page.get_by_role("dialog"), "Import")
    expect(fault(page, "Session name").last).to_contain_text("already has this name")
    agree(page, "Cancel")


def test_a_drop_that_another_edit_has_overtaken_is_refused(page, session):
    press(listed(page).last, "Drop…")
    session.fork(drop=[1], replace=True)
    press(page.get_by_role("dialog"), "Drop")
    expect(page.get_by_role("dialog")).to_contain_text("has been replaced")
    assert session.model().weights == [0, 2]
    agree(page, "Cancel")

    expect(listed(page)).to_have_count(1)
    press(listed(page), "Drop…")
    agree(page, "Drop")
    assert session.refresh().counter.rounds == 0


def test_two_promotions_do_not_cancel_each_other(page, session):
    challenger = session.fork(algorithm="svm", follow=True)
    press(page, "Promote…")
    session.promote(challenger)
    press(page.get_by_role("dialog"), "Promote")
    expect(page.get_by_role("dialog")).to_contain_text("Nothing was changed")
    agree(page, "Cancel")
    assert session.refresh().algorithm == "svm"


def test_a_dialog_at_work_cannot_be_dismissed(page, session):
    forks, dialog = held(page, "**/fork"), page.get_by_role("dialog")
    press(listed(page).first, "Drop…")
    expect(dialog).to_contain_text("Label now: 1")
    press(dialog, "Drop")
    expect(button(dialog, "Cancel")).to_be_disabled()
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(dialog).to_contain_text("Replaying the history… 1 s")
    forks.pop().continue_()
    expect(page.get_by_text("Round 2 was dropped.")).to_be_visible()


def test_correcting_one_slot_keeps_the_others(page, client):
    session = client.create_session(algorithm="auto_ranker")
    for rewards in [1, 0], [0.5, 0]:
        session.reward(session.rank([{"id": "a"}, {"id": "b"}], slots=2).id, rewards=rewards)
    show(page, session)
    press(listed(page).last, "Correct…")
    first, second = page.get_by_role("dialog").get_by_role("textbox").all()
    expect(first).to_have_value("1")
    expect(page.get_by_role("dialog")).to_contain_text("rewards now: 1 / 0")
    first.fill("")
    second.fill("0.25")
    agree(page, "Correct")
    expect(page.get_by_text("Round 1 was corrected.")).to_be_visible()
    expect(listed(page).last).to_contain_text("1, 0.25")
    for number in 1, 2:
        box(page, f"Choose round {number}").check()
    press(page.locator(".choice"), "Correct…")
    box(page, "Reward in slot 2").fill("0.75")
    agree(page, "Correct")
    assert [one["rewards"] for one in session.rounds()] == [[1, 0.75], [0.5, 0.75]]


def test_a_label_that_is_nearly_a_known_one_is_asked_about(page, client):
    session = client.create_session(algorithm="multiclass_perceptron")
    session.update_batch([[1], [2], [3]], ["Yes", "No", "No"])
    show(page, session)
    dialog = page.get_by_role("dialog")
    for typed, answer in ("yes", "Use Yes"), ("Maybe", "Keep Maybe"):
        press(listed(page).first, "Correct…")
        box(dialog, "True label").fill(typed)
        for _ in range(2):  # insisting is no answer
            box(dialog, "True label").press("Enter")
            expect(dialog).to_contain_text(f"“{typed}” is a new label")
        agree(page, answer)
        expect(listed(page).first.locator("[data-title=Label]")).to_have_text(answer.split()[1])
    assert session.refresh().labels == ["Yes", "No", "Maybe"]


def test_rounds_are_found_and_changed_together(page, client):
    session = client.create_session(algorithm="perceptron")
    ids = [f"{'bad' if n % 2 else 'good'}-{n}" for n in range(1, 41)]
    session.update_batch([[1]] * 40, [1] * 40, id=ids)
    show(page, session)

    def change_all(count, verb):
        expect(page.get_by_text(f"{count} found")).to_be_visible()
        press(page, "Choose all")
        press(page.locator(".choice"), f"{verb}…")
        expect(page.get_by_role("dialog")).to_contain_text(f"{verb} {count} rounds")

    box(page, "Part of an id").fill("ad-")
    change_all(20, "Correct")
    expect(page.get_by_role("dialog")).to_contain_text("Label now: 1 (20)")
    box(page.get_by_role("dialog"), "True label").fill("-1")
    agree(page, "Correct")
    assert [one["y"] for one in session.rounds()] == [-1, 1] * 20

    box(page, "Find rounds").select_option("number")
    box(page, "From round").fill("3")
    box(page, "To round").fill("32")
    change_all(30, "Drop")
    agree(page, "Drop")
    assert [one.id for one in session.rounds()] == ids[:2] + ids[32:]

    box(page, "Find rounds").select_option("time")
    learned = datetime.fromisoformat(next(iter(session.rounds())).learned_at).astimezone()
    box(page, "To time").fill(f"{learned:%Y-%m-%dT%H:%M}")
    expect(page.get_by_text("10 found")).to_be_visible()
    box(page, "Choose round 9").click()
    box(page, "Choose round 5").click(modifiers=["Shift"])
    expect(page.locator(".choice")).to_contain_text("5 rounds chosen")
    box(page, "To time").fill("2020-01-01T00:00")
    expect(page.get_by_text("No rounds here")).to_be_visible()


def test_a_pull_is_found_among_thousands_of_open_ones(page, client):
    session = client.create_session(algorithm="ucb1", arms=2)
    session.pull_batch(3000, id=[f"visit-{n}" for n in range(3000)])
    session.pull(id="a-late-one")
    show(page, session)
    press(page, "Open (3,001)")
    expect(listed(page).first.locator("th")).to_have_text("a-late-one")
    box(page, "Part of an id").fill("t-1234")
    expect(listed(page).locator("th")).to_have_text(["visit-1234"])
