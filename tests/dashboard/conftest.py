import pytest
from playwright.sync_api import expect, sync_playwright

from regretless_client import Client
from tests.support import needs
from tests.support.server import Server

QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]

PATIENCE_MS = 20_000  # the first use of an algorithm compiles it
expect.set_options(timeout=PATIENCE_MS)


# Not for the whole session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="package")
def browser():
    chromium = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=QUIET_CHROMIUM,
            ignore_default_args=["--disable-back-forward-cache"],
        )


@pytest.fixture(scope="package")
def tab(browser, shared_server):
    """One for all tests, as loading the dashboard costs more than most tests do."""
    with browser.new_context(base_url=shared_server.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto("/")
        yield page


@pytest.fixture
def page(tab, shared_server):
    """The tab, which fails a test on a script error, a policy violation or a foreign request."""
    faults = []

    def note_error(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith((shared_server.url, "data:", "blob:")):
            faults.append(request.url)

    listeners = {
        "console": note_error,
        "pageerror": lambda error: faults.append(error),
        "request": note_request,
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1100, "height": 700})
    tab.mouse.move(0, 0)
    yield tab
    tab.unroute_all(behavior="ignoreErrors")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


@pytest.fixture(scope="package")
def client(shared_server):
    with Client(shared_server.url) as client:
        yield client


@pytest.fixture(scope="package")
def locked_server(tmp_path_factory):
    """It needs a key: "sesame" may write, and "barley" only read."""
    with Server(tmp_path_factory.mktemp("locked"), api_keys="sesame", read_keys="barley") as server:
        yield server
