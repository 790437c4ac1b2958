import pytest
from playwright.sync_api import sync_playwright

from regretless_client import Client
from tests.support import needs

QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]


# Not for the whole session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    chromium = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.fixture(scope="module")
def context(browser, shared_server):
    """Shared, so that its cache spares each page compiling the libraries again."""
    with browser.new_context(base_url=shared_server.url) as context:
        yield context


@pytest.fixture
def page(context, shared_server):
    """A page that fails its test on a script error, a policy violation or a foreign request."""
    faults = []

    def note_error(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith((shared_server.url, "data:", "blob:")):
            faults.append(request.url)

    with context.new_page() as page:
        page.on("console", note_error)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", note_request)
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def client(shared_server):
    with Client(shared_server.url) as client:
        yield client
