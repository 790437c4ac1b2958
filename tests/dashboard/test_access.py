"""Keys, and a server that stops answering."""

import signal

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import box, button, enter, held, press


@pytest.fixture
def locked(browser, locked_server):
    """A tab that has no key yet, at the form for a new session."""
    with browser.new_context(base_url=locked_server.url) as context:
        page = context.new_page()
        page.goto("/#/new")
        yield page


def test_the_prompt_sends_only_what_was_meant_and_a_read_only_key_is_told_at_once(locked):
    sent = set()
    locked.on("request", lambda request: sent.add(request.headers.get("authorization")))
    enter(locked, "API key", "сезам")
    expect(locked.get_by_text("only Latin letters")).to_be_visible()
    box(locked, "API key").fill("sesame")
    locked.keyboard.press("Escape")
    press(locked, "Enter a key")
    enter(locked, "API key", "wheat")
    expect(locked.get_by_text("That key was not accepted.")).to_be_visible()
    enter(locked, "API key", "barley")
    expect(locked.get_by_text("This key may only read")).to_be_visible()
    expect(button(locked, "Create session")).to_be_hidden()
    assert sent - {None} == {"Bearer wheat", "Bearer barley"}


def test_a_key_serves_the_api_reference_and_once_forgotten_there_is_gone_after_back(locked):
    enter(locked, "API key", "sesame")
    expect(button(locked, "Create session")).to_be_visible()
    locked.get_by_role("link", name="API").click()
    locked.locator(".opblock-summary-path[data-path='/v1/algorithms']").click()
    press(locked, "Try it out")
    press(locked, "Execute")
    expect(locked.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")

    press(locked, "Forget key")
    expect(box(locked, "API key")).to_be_visible()
    locked.evaluate("history.go(1 - navigation.entries().length)")
    expect(locked).to_have_title("New session · Regretless")
    expect(box(locked, "API key")).to_be_visible()
    expect(button(locked, "Create session")).to_be_hidden()


def test_a_paused_server_is_noticed_within_seconds(page, shared_server):
    page.goto("/#/")
    shared_server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#connection")).to_contain_text("not answering", timeout=15_000)
    finally:
        shared_server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection")).to_be_empty()


def test_a_call_that_waits_for_the_compiler_is_no_silence(page):
    def compiling(route):
        reply = route.fetch().json()
        for algorithm in reply["algorithms"]:
            algorithm["preparing"] = algorithm["name"] == "auto_classifier"
        route.fulfill(json=reply)

    page.goto("/#/new")
    creations = held(page, "**/v1/sessions")
    page.route("**/v1/algorithms", compiling)
    press(page, "Create session")
    expect(page.locator("#connection")).to_contain_text("Preparing auto_classifier")
    page.wait_for_timeout(4500)  # as long as a silence takes to be told
    assert "Preparing" in page.locator("#connection").text_content()
    creations.pop().fulfill(status=400, json={"code": "held", "detail": "Held."})
    expect(page.locator("#connection")).to_be_empty()


def test_the_reference_tries_again_after_a_failure(page):
    page.route("**/openapi.json*", lambda route: route.abort(), times=1)
    page.goto("/docs")
    expect(page.get_by_text("could not be loaded")).to_be_visible()
    expect(page.locator(".swagger-ui .opblock").first).to_be_visible()
    page.goto("/")
