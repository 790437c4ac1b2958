"""Playing a round by hand."""

import time

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import box, button, enter, fault, press, show, tile


@pytest.fixture
def spam(page, client):
    session = client.create_session(
        algorithm="perceptron", labels=["ham", "spam"], features={"text": ["message"]}
    )
    session.update_batch([{"message": "free prize"}, {"message": "see you"}], ["spam", "ham"])
    show(page, session)
    return session


def outcome(page):
    return page.locator(".outcome")


def rounds(session):
    return session.refresh().counter.rounds


def test_a_session_of_numbers_is_played_with_the_keyboard(page, client):
    session = client.create_session(
        algorithm="perceptron", labels=["ham", "spam"], params={"margin": 0.5}
    )
    show(page, session)
    enter(page, "Features", "1, 2")
    expect(box(page, "True label")).to_be_focused()
    page.keyboard.type("spam")
    page.keyboard.press("Enter")
    expect(outcome(page)).to_have_text("Round 1 predicted ham: a mistake.")
    expect(page.locator(".figures dd").last).to_have_text("20")  # |x|^2 / margin^2
    press(page, "Predict")
    expect(outcome(page)).to_have_text("Predicts spam, with score 5.")
    model = session.model()
    assert (model.weights, model.counter.rounds) == ([1, 2], 1)


def test_a_message_is_typed_as_it_is_and_enter_never_repeats_the_last_label(page, spam):
    enter(page, "message", "A FREE prize, today!")
    expect(outcome(page)).to_contain_text("Predicts spam")
    enter(page, "True label", "spam")
    expect(outcome(page)).to_have_text("Round 3 predicted spam: right.")
    enter(page, "message", "see you")
    expect(outcome(page)).to_contain_text("Predicts ham")
    page.keyboard.press("Enter")
    expect(fault(page, "True label")).to_have_text("Enter the true label.")
    assert rounds(spam) == 3


def test_a_double_click_is_one_round(page, spam):
    box(page, "message").fill("hello")
    box(page, "True label").fill("ham")
    button(page, "Learn").dblclick()
    expect(tile(page, "Rounds")).to_have_text("3")
    assert rounds(spam) == 3


def test_a_round_sent_again_after_a_lost_reply_counts_once(page, spam):
    def lose_reply(route):
        route.fetch()
        route.abort()

    page.route("**/update", lose_reply)
    box(page, "message").fill("hello")
    enter(page, "True label", "ham")
    expect(page.get_by_text("No reply came.")).to_be_visible()
    page.unroute("**/update")
    press(page, "Learn")
    expect(outcome(page)).to_contain_text("Round 3 ")
    assert rounds(spam) == 3


def test_a_prediction_keeps_its_decimals(page, client):
    session = client.create_session(algorithm="hedge")
    show(page, session)
    enter(page, "Features", "100.48, 100.5")  # two experts, trusted equally
    expect(outcome(page)).to_have_text("Predicts 100.49.")


def test_a_learner_with_no_score_to_explain_still_predicts(page, client):
    show(page, client.create_session(algorithm="halving", params={"hypotheses": [[0, 1]]}))
    enter(page, "Features", "1")
    expect(outcome(page)).to_have_text("Predicts 1.")


def test_a_pull_outlasts_a_reload_and_is_never_rewarded_by_enter_alone(page, client):
    session = client.create_session(algorithm="ucb1", arms=["red", 7])
    show(page, session)
    button(page, "Pull an arm").press("Enter")
    expect(box(page, "Reward")).to_be_focused()
    page.keyboard.press("Enter")
    expect(fault(page, "Reward")).to_have_text("Enter what it earned.")
    page.reload()
    expect(outcome(page)).to_contain_text("Pulled red")
    enter(page, "Reward", "0.25")
    expect(outcome(page)).to_have_text("Learned.")
    press(page, "Pull an arm")
    press(page, "Cancel the round")
    expect(page.locator(".tiles")).to_contain_text("1 cancelled")
    counter = session.refresh().counter
    assert (counter.rounds, counter.reward, counter.pending) == (1, 0.25, 0)


def test_a_unit_keeps_its_arm_and_a_context_may_be_given(page, client):
    session = client.create_session(algorithm="auto_bandit", arms=["red", "green", "blue"])
    show(page, session)
    box(page, "Context, if any").fill('{"device": "phone"}')
    enter(page, "Unit, if any", "visitor-17")
    enter(page, "Reward", "1")
    expect(page.locator("table.rounds [data-title=Unit]")).to_have_text("visitor-17")
    expect(page.locator(".tiles")).to_contain_text("1 unit, each kept on its arm")
    (first,) = session.rounds()
    assert first.x == {"device": "phone"}
    press(page, "Pull an arm")
    expect(outcome(page)).to_contain_text(f"Pulled {first.arm}")
    enter(page, "Reward", "0")
    expect(outcome(page)).to_have_text("Too late: it already has its answer, 1.")
    assert session.refresh().counter.opened == 1


def test_cancelling_a_pull_that_earned_its_default_tells_the_truth(page, client):
    feedback = {"wait_seconds": 0.05, "default_reward": 0}
    show(page, client.create_session(algorithm="ucb1", arms=2, feedback=feedback))
    press(page, "Pull an arm")
    expect(box(page, "Reward")).to_be_visible()
    time.sleep(feedback["wait_seconds"])
    press(page, "Cancel the round")
    expect(outcome(page)).to_contain_text("learned with the default reward of 0.")


def test_a_ranking_is_rewarded_slot_by_slot(page, client):
    session = client.create_session(algorithm="auto_ranker")
    show(page, session)
    box(page, "Candidates").fill('first\n{"id": "second", "x": {"topic": "art"}}')
    enter(page, "Slots", "2")
    box(page, "Reward for first").fill("0")
    enter(page, "Reward for second", "1")
    expect(outcome(page)).to_have_text("Learned.")
    assert session.refresh().counter.reward == 1


def test_a_sparse_field_has_a_box_and_a_misspelt_category_is_asked_about(page, client):
    session = client.create_session(algorithm="ridge")
    session.update({"clarity": "SI2", "seller": {"stars": 4}}, 1)
    session.update_batch([{"clarity": "VVS1"}] * 60, [10] * 60)
    show(page, session)
    expect(box(page, "seller.stars")).to_be_visible()
    enter(page, "clarity", "vvs1")
    expect(fault(page, "clarity")).to_contain_text("“vvs1” is a new value")
    expect(outcome(page)).to_be_hidden()
    press(page, "Use VVS1")
    expect(outcome(page)).to_contain_text(
        f"Predicts {session.predict({'clarity': 'VVS1'}).prediction:.6g}"
    )


def test_a_why_says_which_label_it_favours_and_marks_absent_words(page, client):
    session = client.create_session(
        algorithm="auto_classifier", labels=["ham", "spam"], features={"text": ["message"]}
    )
    session.update_batch(
        [{"message": "free prize"}, {"message": "see you"}] * 40, ["spam", "ham"] * 40
    )
    show(page, session)
    enter(page, "message", "free you")
    expect(page.locator(".reasons caption")).to_contain_text("+ favours spam, and \u2212 ham.")
    absent = page.locator(".reasons th", has=page.locator(".badge")).locator("bdi")
    assert sorted(absent.all_text_contents()) == ["message:prize", "message:see"]
