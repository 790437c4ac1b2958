"""The list of sessions."""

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
