"""The list of sessions."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import PHONE, box, fits


@pytest.fixture
def listed(page):
    """Searches the list, and gives the names found."""

    def search(part):
        page.goto("/#/")
        box(page, "Sort").select_option("name")
        box(page, "Search by name").fill(part)
        return page.locator(".sessions h2")

    return search


def test_sessions_are_searched_sorted_and_counted(page, client, listed):
    _, second = (client.session(f"Sought-{end}", algorithm="perceptron") for end in "ab")
    second.update([1], 1)
    names = listed("sought")
    expect(names).to_have_text(["Sought-a", "Sought-b"])
    expect(page.get_by_text("2 matching sessions")).to_be_visible()
    box(page, "Sort").select_option("updated")
    expect(names).to_have_text(["Sought-b", "Sought-a"])


def test_a_poor_model_looks_so_though_its_bound_is_proved(page, client, listed):
    poor, good = (client.session(f"looks-{how}", algorithm="svm") for how in ("poor", "well"))
    labels = [1, -1] * 150
    assert poor.update_batch([[1]] * 300, labels).counter.bound_status == "proved"
    good.update_batch([[label] for label in labels], labels)
    listed("looks-")
    badges = page.locator(".sessions .badge")
    expect(badges).to_have_text(["No better than baseline", "Ahead of baseline"])
    expect(badges.first).to_have_attribute("data-tone", "poor")


def test_the_list_is_live_and_keeps_the_focus(page, client, listed):
    session = client.session("live-later", algorithm="perceptron")
    expect(listed("live-")).to_have_text(["live-later"])
    link = page.get_by_role("link", name="live-later")
    link.focus()
    client.session("live-earlier", algorithm="perceptron")
    session.update_batch([[1], [1]], [1, 1])
    expect(link).to_contain_text("2 rounds")
    expect(page.get_by_role("link", name="live-earlier")).to_be_visible()
    expect(link).to_be_focused()
    session.delete()
    page.keyboard.press("Enter")
    expect(page.get_by_text("No such session")).to_be_visible()


def test_long_names_show_their_ends_and_back_returns_to_the_place(page, client, listed):
    page.set_viewport_size(PHONE)
    long_names = [f"{'checkout_banner_' * 7}{number}" for number in range(6)]
    for name in long_names:
        client.session(name, algorithm="perceptron")
    names = listed("checkout_")
    expect(names).to_have_text(long_names)
    assert fits(page) and names.last.evaluate("name => name.scrollWidth <= name.clientWidth")
    names.last.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    names.last.click()
    expect(page.locator("h1")).to_have_text(long_names[-1])
    page.go_back()
    expect(names).to_have_text(long_names)
    assert page.evaluate("scrollY") == place > 0


def test_those_that_need_attention_are_gathered_and_waiting_rounds_shown(page, client, listed):
    poor, quiet = (client.session(f"needy-{how}", algorithm="svm") for how in ("poor", "quiet"))
    poor.update_batch([[1]] * 300, [1, -1] * 150)
    quiet.predict_batch([[1]] * 3, id=["a", "b", "c"])
    names = listed("needy-")
    expect(page.get_by_role("link", name="needy-quiet")).to_contain_text("3 waiting")
    box(page, "Needs attention").check()
    expect(names).to_have_text(["needy-poor"])
    box(page, "Needs attention").uncheck()


def test_a_test_that_chance_has_put_behind_raises_no_alarm(page, client, listed):
    session = client.session("unlucky", algorithm="epsilon_greedy", arms=2, seed=1)
    pulls = session.pull_batch(300)
    # One click, on a pull that was unlikely and so counts for much in the baseline's estimate.
    rare = pulls.probability.index(min(pulls.probability))
    session.reward_batch(pulls.id, [float(n == rare) for n in range(300)])
    gain = session.report().recent["gain"]
    assert gain["value"] <= 0 < gain["interval"][1]
    listed("unlucky")
    expect(page.locator(".sessions .badge")).to_have_text(["No warnings"])


def test_a_healthy_test_of_close_click_rates_raises_no_alarm(page, client, listed):
    rng = np.random.default_rng(0)
    for seed in range(6):
        session = client.session(f"healthy-{seed}", algorithm="auto_bandit", arms=2, seed=seed)
        for _ in range(4):
            pulls = session.pull_batch(500)
            clicks = rng.random(500) < np.take([0.03, 0.04], pulls.arm)
            session.reward_batch(pulls.id, clicks.astype(float))
    qualities = [one.quality for one in client.sessions(search="healthy-")]
    assert any(one.value < one.baseline for one in qualities)
    listed("healthy-")
    expect(page.locator(".sessions .badge")).to_have_text(["No warnings"] * 6)


def test_a_bandit_is_ahead_only_once_its_interval_says_so(page, client, listed):
    session = client.session("sure-gain", algorithm="auto_bandit", arms=2, seed=1)
    for _ in range(10):
        pulls = session.pull_batch(300)
        session.reward_batch(pulls.id, [float(arm) for arm in pulls.arm])
    (entry,) = client.sessions(search="sure-gain")
    assert entry.quality.gain == session.report().lifetime.gain
    assert 0 < entry.quality.gain.interval[0] < 0.5  # random choice earns half
    listed("sure-gain")
    expect(page.locator(".sessions .badge")).to_have_text(["Ahead of baseline"])


def test_the_focus_outlasts_a_move_in_the_list(page, client, listed):
    first, second = (client.session(f"moving-{end}", algorithm="perceptron") for end in "ab")
    names = listed("moving-")
    box(page, "Sort").select_option("updated")
    expect(names).to_have_text([second.name, first.name])
    link = page.get_by_role("link", name=first.name)
    link.evaluate("link => link.focus({focusVisible: false})")  # or the order would be held
    first.update([1], 1)
    expect(link).to_contain_text("1 round")
    expect(link).to_be_focused()
