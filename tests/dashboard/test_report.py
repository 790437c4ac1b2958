"""The report that leads a session's page."""

from playwright.sync_api import expect

from tests.dashboard.browsing import (
    MARKUP,
    PHONE,
    agree,
    box,
    button,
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
    expect(figures).to_have_text(
        ["1", *["0%0 to 79%"] * 2, "3", *["66.7%21 to 94%"] * 2]
    )  # Wilson's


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
    expect(page.locator(".threshold")).to_contain_text("The threshold 0 is now in use.")
    expect(page.locator(".threshold")).to_contain_text("1 round of yes, which is too few")


def test_rare_positives_are_judged_on_enough_rounds(page, client):
    session = client.create_session(algorithm="logistic", labels=["no", "yes"])
    session.update_batch([[1]] * 9000, (["no"] * 19 + ["yes"]) * 450)
    show(page, session)
    enter(page, "Threshold for yes", "0.01")
    expect(page.locator(".threshold")).to_contain_text("at 0.01: ")
    expect(page.locator(".threshold")).to_contain_text("Recall rests on 300 rounds of yes.")
    expect(page.locator(".quality header")).to_contain_text("last 6,000 rounds")


def test_the_confidence_table_is_the_reports(page, client):
    session = client.create_session(algorithm="logistic", labels=["no", "yes"])
    session.update_batch([[1], [-1]] * 100, ["yes", "no"] * 99 + ["no", "no"])
    show(page, session)
    page.get_by_text("Confidence", exact=True).click()
    expected = session.report().confidence
    rows = page.locator("table.confidence tbody tr")
    counts = dict.fromkeys(str(one.rounds) for one in expected)
    expect(rows.locator("td:nth-of-type(1)")).to_have_text([*counts])
    expect(rows.first).to_contain_text(f"{100 * expected[0].error_rate:g}%")


def test_a_bandit_shows_what_its_context_has_gained(page, client):
    session = client.create_session(algorithm="auto_bandit", arms=["phone", "desk"], seed=1)
    devices = ["phone", "desk"] * 100
    for _ in range(15):
        pulls = session.pull_batch(x=[{"device": device} for device in devices])
        session.reward_batch(pulls.id, [*map(float, map(str.__eq__, pulls.arm, devices))])
    show(page, session)
    gain = session.report().personalised.value
    assert 0.2 < gain < 0.6  # either arm suits half of them
    expect(tile(page, "Gain from the context")).to_have_text(f"+{gain:.3g}")
    expect(tile(page, "Winner")).to_have_text("By context")
    expect(page.locator(".bound-chart")).to_be_hidden()
    enter(page, "device", "Phone")
    expect(button(page, "Use phone")).to_be_visible()


def test_a_long_list_is_cut_and_wrapped_between_its_numbers(page, client):
    session = client.create_session(algorithm="perceptron")
    session.update([1 / 3] * 30, 1)
    show(page, session)
    expect(page.locator("table.rounds .words")).to_have_text(f"[{'0.333333, ' * 13}…")


def test_a_phone_breaks_no_number_or_word_and_shows_the_intervals(page, client):
    page.set_viewport_size(PHONE)
    broken = """() => [...document.querySelectorAll(".tiles strong, tbody bdi")].filter((part) => {
        const range = document.createRange();
        range.selectNodeContents(part);
        return !part.textContent.includes(" ") && range.getClientRects().length > 1;
    }).map((part) => part.textContent)"""
    prices = client.create_session(algorithm="ridge")
    prices.update_batch([{"floor_area": n} for n in range(5)], [123_456_789.25, 3e9, 7, 1e8, 5e9])
    test = client.create_session(algorithm="ucb1", arms=["subscription", "recommendation"])
    test.reward_batch(arm=test.info.arms * 600, reward=[0.0312, 0.0456] * 600)
    for session in prices, test:
        show(page, session)
        expect(page.locator("table.rounds tbody tr").first).to_be_visible()
        assert page.evaluate(broken) == [] and fits(page)
    for part in "[data-title='95% interval']", ".interval":
        expect(page.locator(f"table.arms {part}").first).to_be_visible()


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
