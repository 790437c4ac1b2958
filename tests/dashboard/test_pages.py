"""The dashboard in headless Chromium, against a real server."""

import numpy as np
import pytest
from playwright.sync_api import expect

HOSTILE = ["<script>window.ran=1</script>", "<img src=x onerror=window.ran=1>", "=1+1"]

expect.set_options(timeout=20_000)


def show(page, session):
    page.goto(f"/#/sessions/{session.name}")
    expect(page.locator("h1")).to_have_text(session.name)
    expect(page.locator(".model-body > *").first).to_be_visible()


def lines(page, chart):
    """Each line that a chart holds, by its label."""
    return page.locator(f".{chart} canvas").evaluate(
        """canvas => Object.fromEntries(
            Chart.getChart(canvas).data.datasets.map(d => [d.label, d.data.map(p => p.y)]))"""
    )


def tile(page, name):
    return page.locator(".tiles > div", has=page.get_by_text(name, exact=True)).locator("strong")


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_a_session_is_created_and_played_with_the_keyboard(page, client):
    page.goto("/#/new")
    page.get_by_label("Algorithm").select_option("perceptron")
    page.get_by_label("Labels").fill("ham, spam")
    page.get_by_label("margin").fill("0.5")
    page.get_by_label("Name").fill("not a name")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("name")
    page.get_by_label("Name").fill("by-keyboard")
    page.keyboard.press("Enter")

    page.get_by_label("Features x").fill("1, 2")
    page.keyboard.press("Tab")
    page.keyboard.type("spam")
    page.keyboard.press("Enter")
    expect(page.locator(".outcome")).to_have_text("Round 1 predicted ham: a mistake.")
    expect(tile(page, "Bound on model errors")).to_have_text("20")  # |x|^2 / margin^2
    press(page, "Predict only")
    expect(page.locator(".outcome")).to_contain_text("Predicts spam, with score 5.")
    model = client.session("by-keyboard").model()
    assert (model.weights, model.counter.rounds) == ([1, 2], 1)


def test_a_bandit_is_created_pulled_and_rewarded(page, client):
    page.goto("/#/new")
    page.get_by_label("Algorithm").select_option("ucb1")
    page.get_by_label("Arms").fill("red, 7")
    press(page, "Create session")
    press(page, "Pull an arm")
    page.get_by_label("Reward", exact=True).fill("0.25")
    page.keyboard.press("Enter")
    expect(page.get_by_role("row", name="red")).to_have_text("red10.25")
    press(page, "Pull an arm")
    press(page, "Cancel the pull")
    expect(page.locator(".tiles")).to_contain_text("1 cancelled")
    assert client.session(page.locator("h1").inner_text()).info.arms == ["red", 7]
    assert set(lines(page, "bound-chart")) == {"Estimated regret", "High end", "Low end"}
    page.get_by_label("Log scale").check()
    assert min(lines(page, "bound-chart")["Low end"]) > 0  # at 0 the band would not be drawn


def test_a_bound_is_drawn_only_beside_what_it_limits(page, client):
    # A zero vector with the negative label is a model error but no served mistake.
    perceptron = client.create_session(algorithm="perceptron", params={"comparator": [1]})
    perceptron.update_batch([[1], [0], [0]], [1, -1, -1])
    show(page, perceptron)
    expect(tile(page, "Mistakes")).to_have_text("1")
    drawn = lines(page, "bound-chart")
    bounds = [hinge + 0.5 + (0.25 + hinge) ** 0.5 for hinge in (0, 1, 2)]
    assert drawn == {"Model errors": [1, 2, 3], "Bound (proved)": pytest.approx(bounds)}

    refuted = client.create_session(algorithm="perceptron", params={"margin": 1})
    refuted.update_batch([[1], [1]], [1, -1])
    show(page, refuted)
    assert lines(page, "bound-chart") == {"Model errors": [1, 2], "Bound (violated)": [1, 1]}

    svm = client.create_session(algorithm="svm")
    counter = svm.update([1], 1).counter
    show(page, svm)
    expected = {"Regret (at most)": [counter.regret], "Bound (proved)": [counter.bound]}
    assert lines(page, "bound-chart") == expected

    unbounded = client.create_session(algorithm="perceptron")
    unbounded.update([1], 1)
    show(page, unbounded)
    assert lines(page, "bound-chart") == {"Mistakes": [1]}


def test_the_recent_error_rate_shows_drift(page, client):
    session = client.create_session(algorithm="perceptron")
    # One mistake in 100 steady rounds; then labels that alternate, and are always mistaken.
    session.update_batch([[1]] * 200, [1] * 100 + [-1, 1] * 50)
    show(page, session)
    rates = lines(page, "recent-chart")["Recent error rate"]
    assert rates == [1 / 20] + [0] * 80 + [n / 20 for n in range(1, 21)] + [1] * 80


def test_square_weights_are_an_image_for_each_class(page, client):
    session = client.create_session(algorithm="multiclass_perceptron", labels=HOSTILE)
    session.update(np.eye(16)[6], HOSTILE[2])
    show(page, session)
    expect(page.locator("figcaption")).to_have_text(HOSTILE)
    opacity = page.locator(".images canvas").last.evaluate(
        "c => [...c.getContext('2d').getImageData(0, 0, 4, 4).data].filter((_, i) => i % 4 == 3)"
    )
    assert opacity == (255 * np.eye(16)[6]).tolist()
    page.get_by_label("Bars").check()
    page.get_by_label("Class").select_option(index=2)
    expect(page.get_by_role("row").first).to_have_text("x[6]1")


def test_names_stay_text_and_fit_a_phone(page, client):
    page.set_viewport_size({"width": 340, "height": 700})
    names = [*HOSTILE, "w" * 100]
    classifier = client.session("w" * 128, algorithm="perceptron", labels=HOSTILE[:2])
    classifier.update(dict.fromkeys(names, 1), HOSTILE[1])
    bandit = client.create_session(algorithm="ucb1", arms=names)

    def fits():
        return page.evaluate("document.documentElement.scrollWidth") == 340

    show(page, classifier)
    assert sorted(page.get_by_role("rowheader").all_text_contents()) == sorted(names)
    page.get_by_label("Features x").fill("{}")
    press(page, "Predict only")
    expect(page.locator(".outcome b")).to_have_text(HOSTILE[0])
    page.get_by_text("Settings").click()
    assert fits()

    show(page, bandit)
    expect(page.get_by_role("rowheader")).to_have_text(names)
    press(page, "Pull an arm")
    expect(page.locator(".outcome b")).to_have_text(HOSTILE[0])
    assert fits()
    assert page.locator("main script, main img").count() == 0
    assert page.evaluate("window.ran") is None


def test_the_list_is_live_and_keeps_the_focus(page, client):
    session = client.session("0-listed", algorithm="perceptron")
    page.goto("/")
    link = page.get_by_role("link", name="0-listed")
    link.focus()
    client.session("0-earlier", algorithm="perceptron")
    session.update_batch([[1], [1]], [1, 1])
    expect(link).to_contain_text("2 rounds")
    expect(page.get_by_role("link", name="0-earlier")).to_be_visible()
    expect(link).to_be_focused()
    session.delete()
    page.keyboard.press("Enter")
    expect(page.get_by_text("No such session")).to_be_visible()


def test_the_charts_follow_a_change_of_theme(page, client):
    session = client.create_session(algorithm="perceptron")
    session.update([1], 1)
    show(page, session)
    colour = "Chart.getChart(document.querySelector('canvas')).data.datasets[0].borderColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate(colour) != light


@pytest.fixture
def locked(page):
    """Has the API answer 401 unless the key is "sesame"."""

    def guard(route):
        if route.request.headers.get("authorization") == "Bearer sesame":
            route.continue_()
        else:
            route.fulfill(status=401, json={"code": "unauthorized", "detail": "Send a key."})

    page.route("**/v1/**", guard)
    page.route("**/openapi.json", guard)


def test_a_key_is_asked_for_once_and_also_serves_the_api_reference(page, locked):
    page.goto("/#/new")
    page.get_by_label("API key").fill("barley")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That key was not accepted.")).to_be_visible()
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Algorithm")).to_be_visible()

    page.get_by_role("link", name="API").click()
    page.locator(".opblock-summary-path[data-path='/v1/algorithms']").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")


def test_a_key_can_be_forgotten(page, locked):
    page.goto("/")
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    press(page, "Forget key")
    expect(page.get_by_label("API key")).to_be_visible()
