"""The report that leads a session's page."""

from playwright.sync_api import expect

from tests.dashboard.browsing import (
    MARKUP,
    PHONE,
    agree,
    box,
    enter,
    fits,
    press,
    row_names,
    show,
    tile,
)


def test_classes_show_their_precision_and_recall(page, client):
    session = client.create_session(algorithm="perceptron", labels=["no", "yes"])
    # It serves no, yes, yes, yes.
    session.update_batch([[1]] * 4, ["yes", "yes", "yes", "no"])
    show(page, session)
    expect(tile(page, "Error rate")).to_have_text("50%")
    figures = page.locator("table.classes tbody td")
    expect(figures).to_have_text(["1", "0%", "0%", "3", "66.7%", "66.7%"])


def test_a_threshold_is_tried_before_it_is_used(page, client):
    session = client.create_session(algorithm="logistic", labels=["no", "yes"])
    session.update_batch([[1]] * 4, ["no", "no", "no", "yes"])
    show(page, session)
    enter(page, "Threshold for yes", "0")  # everything is then a yes
    expect(page.locator(".threshold")).to_contain_text("75% errors")
    assert session.refresh().threshold is None
    press(page, "Use this threshold")
    agree(page, "Use it")
    assert session.refresh().threshold == 0


def test_the_best_arms_come_first_and_the_rest_are_within_reach(page, client):
    names = [f"item-{number}" for number in range(34)]
    session = client.create_session(algorithm="ucb1", arms=names)
    # The higher an arm's number the more it pays, and the first twelve are pulled most.
    pulled = [*range(34), *range(12)]
    session.reward_batch(arm=[names[n] for n in pulled], reward=[n / 40 for n in pulled])
    show(page, session)
    expect(row_names(page, "arms")).to_have_text(names[:-13:-1])
    expect(tile(page, "Winner")).to_have_text("Not tested")
    press(page.locator(".long-table"), "Show more")
    expect(row_names(page, "arms")).to_have_text(names[::-1])
    box(page, "Find arms").fill("item-7")
    expect(row_names(page, "arms")).to_have_text(["item-7"])


def test_a_clear_winner_is_named(page, client):
    session = client.create_session(algorithm="epsilon_greedy", arms=["dull", "bright"], seed=1)
    show(page, session)
    expect(tile(page, "Winner")).to_have_text("None yet")
    pulls = session.pull_batch(200)
    session.reward_batch(pulls.id, [float(arm == "bright") for arm in pulls.arm])
    expect(tile(page, "Winner")).to_have_text("bright")


def test_names_stay_text_and_fit_a_phone(page, client):
    page.set_viewport_size(PHONE)
    names = [*MARKUP, "w" * 100]
    classifier = client.session("w" * 128, algorithm="perceptron", labels=MARKUP[:2])
    classifier.update(dict.fromkeys(names, 1), MARKUP[1])
    show(page, classifier)
    expect(row_names(page, "bars")).to_have_count(4)
    assert sorted(row_names(page, "bars").all_text_contents()) == sorted(names)
    enter(page, "=1+1", "-1")
    expect(page.locator(".outcome b")).to_have_text(MARKUP[0])
    page.get_by_text("Settings").click()
    page.get_by_text("Confusion matrix").click()
    assert fits(page)

    show(page, client.create_session(algorithm="ucb1", arms=names))
    expect(row_names(page, "arms")).to_have_text(names)
    press(page, "Pull an arm")
    expect(page.locator(".outcome b")).to_have_text(MARKUP[0])
    assert fits(page)
    assert page.locator("main script, main img").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_blend_shows_its_members_and_an_event_its_nested_fields(page, client):
    session = client.create_session(algorithm="auto_classifier")
    session.update_batch([{"user": {"age": 30}}] * 2, ["no", "yes"])
    show(page, session)
    expect(page.locator(".model")).to_contain_text("shares of the blend: ")
    expect(page.locator("table.rounds .words").first).to_have_text("user.age: 30")
