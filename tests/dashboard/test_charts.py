"""A session's charts, and the picture of its model."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import MARKUP, box, lines, press, row_names, show


def test_a_bound_is_drawn_only_beside_what_it_limits(page, client):
    # A zero vector with the negative label is a model error but no served mistake.
    perceptron = client.create_session(algorithm="perceptron", params={"comparator": [1]})
    perceptron.update_batch([[1], [0], [0]], [1, -1, -1])
    show(page, perceptron)
    expect(page.locator(".figures > div").first).to_have_text("Mistakes1")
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


def test_negative_regret_is_below_zero_on_the_log_scale(page, client):
    session = client.create_session(algorithm="hedge")
    # The blend is exactly right, and each expert is off by 3.
    assert session.update([0, 6], 3).counter.regret == -9
    show(page, session)
    box(page, "Log scale").check()
    assert lines(page, "bound-chart", "y")["Regret"] == [-1]  # -log10(1 + 9)


def test_the_recent_error_rate_shows_drift(page, client):
    session = client.create_session(algorithm="perceptron")
    # One mistake in 100 steady rounds; then labels that alternate, and are always mistaken.
    session.update_batch([[1]] * 200, [1] * 100 + [-1, 1] * 50)
    show(page, session)
    drawn = lines(page, "recent-chart")
    assert drawn["Error rate"] == [1 / 20] + [0] * 80 + [n / 20 for n in range(1, 21)] + [1] * 80
    assert drawn["Recent baseline"] == [0.25, 0.25]
    assert drawn["Drift alarm"]


def test_the_charts_follow_a_change_of_theme(page, client):
    session = client.create_session(algorithm="perceptron")
    session.update([1], 1)
    show(page, session)
    colour = "Chart.getChart(document.querySelector('canvas')).data.datasets[0].borderColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate(colour) != light


def test_square_weights_are_an_image_for_each_class(page, client):
    session = client.create_session(algorithm="multiclass_perceptron", labels=MARKUP)
    session.update(np.eye(16)[6], MARKUP[2])
    show(page, session)
    expect(page.locator("figcaption")).to_have_text(MARKUP)
    opacity = page.locator(".images canvas").last.evaluate(
        "c => [...c.getContext('2d').getImageData(0, 0, 4, 4).data].filter((_, i) => i % 4 == 3)"
    )
    assert opacity == (255 * np.eye(16)[6]).tolist()
    box(page, "Bars").check()
    box(page, "Class").select_option(index=2)
    expect(page.locator("table.bars tr").first).to_have_text("x[6]1")


def test_an_intercept_is_no_pixel(page, client):
    session = client.create_session(algorithm="logistic")
    session.update(np.eye(28), 1)
    show(page, session)
    expect(box(page, "Weights, 28 by 28")).to_be_visible()
    box(page, "Bars").check()
    expect(page.get_by_text("12 of 784")).to_be_visible()


def test_any_of_thousands_of_words_can_be_found(page, client):
    session = client.create_session(algorithm="perceptron")
    session.update({f"word{number}": number for number in range(1, 2001)}, 1)
    show(page, session)
    expect(row_names(page, "bars").first).to_have_text("word2000")
    press(page.locator(".model"), "Show more")
    expect(row_names(page, "bars")).to_have_count(112)
    box(page, "Find features").fill("word777")
    expect(page.locator("table.bars tr")).to_have_text(["word777777"])


def test_a_regressors_chart_has_its_error_beside_the_baselines(page, client):
    session = client.create_session(algorithm="hedge")
    session.update_batch([[7, 7]] * 40, [10] * 40)  # always 3 off; the mean is 0 only at first
    show(page, session)
    expected = {"Mean absolute error": [3, 3], "Guessing the mean": [10 / 20, 0]}
    assert lines(page, "recent-chart") == expected
