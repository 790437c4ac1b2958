"""The dashboard under a key for some sessions, and the page on which an operator manages those."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from regretless_client import Client
from tests.dashboard.browsing import MARKUP, PHONE, agree, box, button, enter, fault, fits, press


@pytest.fixture(scope="module")
def operator(locked_server):
    with Client(locked_server.url, api_key="sesame") as client:
        client.session("acme-banner", algorithm="epsilon_greedy", arms=2).fork(
            name="secret-rival", follow=True
        )
        client.session("secret", algorithm="perceptron").fork(name="acme-copy", follow=True)
        yield client


@pytest.fixture
def open_with(browser, locked_server):
    """Opens a tab and enters a key. The test fails if a page then asks what the key may not."""
    faults = []

    def open_with(key, path="/#/"):
        page = tabs.enter_context(browser.new_context(base_url=locked_server.url)).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "response",
            lambda reply: (
                reply.status == 403 and "secret" not in reply.url and faults.append(reply)
            ),
        )
        page.goto(path)
        enter(page, "API key", key)
        return page

    with ExitStack() as tabs:
        yield open_with
    assert faults == []


@pytest.mark.parametrize("access", ["read", "rounds", "all"])
def test_a_scoped_key_sees_its_sessions_and_is_offered_what_it_may_do(open_with, operator, access):
    page = open_with(operator.create_key("acme-*", access).key)
    expect(page.locator("#grant")).to_contain_text("ey for acme-*")
    expect(page.get_by_text("2 sessions")).to_be_visible()
    expect(page.get_by_role("link", name="Keys")).to_be_hidden()
    expect(page.get_by_role("link", name="New session")).to_be_visible(visible=access == "all")

    page.goto("/#/sessions/acme-banner")
    expect(button(page, "Export")).to_be_visible()
    expect(button(page, "Delete…")).to_be_visible(visible=access == "all")
    expect(button(page, "Pull an arm")).to_be_visible(visible=access != "read")
    if access != "read":
        before = operator.session("acme-banner").info.counter.rounds
        press(page, "Pull an arm")
        expect(button(page, "Send reward")).to_be_visible()
        expect(button(page, "Cancel the round")).to_be_visible(visible=access == "all")
        enter(page, "Reward", "1")
        expect(button(page, "Pull an arm")).to_be_visible()
        assert operator.session("acme-banner").info.counter.rounds == before + 1

    page.goto("/#/sessions/acme-copy")
    expect(page.get_by_text("only from the rounds of another session")).to_be_visible()
    expect(button(page, "Learn")).to_be_hidden()
    page.goto("/#/sessions/secret")
    expect(page.get_by_text("Not for this key")).to_be_visible()
    page.goto("/#/keys")
    expect(page.get_by_text("managed by an operator")).to_be_visible()
    expect(page.locator("#connection")).to_be_empty()


def test_new_sessions_get_names_that_the_key_covers(open_with, operator, tmp_path):
    page = open_with(operator.create_key("bolt-*", "all").key, "/#/new")
    enter(page, "Name", "mail")
    expect(fault(page, "Name")).to_contain_text("begin with “bolt-”")
    enter(page, "Name", "")
    expect(page.locator("h1")).to_contain_text("bolt-session-")
    page.goto("/#/file")
    (file := tmp_path / "rows.csv").write_text("size,label\n1,a\n2,b\n")
    page.locator("input[type=file]").set_input_files(file)
    expect(box(page, "Session name")).to_have_value("bolt-rows")

    page = open_with(operator.create_key("solo", "all").key, "/#/new")
    press(page, "Create session")
    expect(page.locator("h1")).to_have_text("solo")
    expect(button(page, "Delete…")).to_be_visible()
    expect(button(page, "Add a challenger…")).to_be_hidden()


def test_an_operator_creates_a_key_sees_it_once_and_revokes_it(open_with, operator):
    page = open_with("sesame")
    page.get_by_role("link", name="Keys").click()
    enter(page, "Sessions", "a*b")
    expect(fault(page, "Sessions")).to_contain_text("followed by *")
    box(page, "Note").fill(MARKUP[1])
    box(page, "Access").select_option("rounds")
    enter(page, "Sessions", "acme-copy")
    secret = page.locator(".secret").inner_text()
    press(page, "Done")
    row = page.locator("table.keys tr", has_text=MARKUP[1])
    expect(row).to_contain_text("rounds")
    expect(page.get_by_text(secret)).to_have_count(0)
    page.set_viewport_size(PHONE)
    assert fits(page)

    customer = open_with(secret)
    expect(customer.get_by_text("1 session")).to_be_visible()
    press(row, "Revoke…")
    agree(page, "Revoke")
    expect(row).to_have_count(0)
    expect(customer.get_by_text("That key was not accepted.")).to_be_visible()
    assert MARKUP[1] not in [key.note for key in operator.list_keys()]
