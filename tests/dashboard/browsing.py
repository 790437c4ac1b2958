"""What a user does in the dashboard, and what they then see."""

from playwright.sync_api import expect

MARKUP = ["<script>window.ran=1</script>", "<img src=x onerror=window.ran=1>", "=1+1"]
PHONE = {"width": 340, "height": 640}


def show(page, session):
    """Opens a session's page, and waits for its report."""
    page.goto(f"/#/sessions/{session.name}")
    expect(page.locator("h1")).to_have_text(session.name)
    expect(page.locator(".subtitle .badge")).to_be_visible()


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def press(place, name):
    button(place, name).click()


def box(place, label):
    return place.get_by_label(label, exact=True)


def enter(place, label, text):
    """Types in a box, and presses Enter."""
    box(place, label).fill(text)
    box(place, label).press("Enter")


def fault(page, label):
    """The message beside a field."""
    return page.locator(".field", has=box(page, label)).locator(".problem")


def agree(page, verb):
    """Confirms the dialog on show, and waits until its change is made."""
    dialog = page.get_by_role("dialog")
    press(dialog, verb)
    expect(dialog).to_have_count(0)


def held(page, pattern):
    """Holds these requests back. Each is sent on by its `continue_()`."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))
    return routes


def tile(page, name):
    return page.locator(".tiles > div", has=page.get_by_text(name, exact=True)).locator("strong")


def row_names(page, table):
    return page.locator(f"table.{table} tbody th bdi")


def lines(page, chart, read="exact"):
    """Each line that a chart holds, by its label. `read="y"` gives the heights as drawn."""
    return page.locator(f".{chart} canvas").evaluate(
        """(canvas, read) => Object.fromEntries(
            Chart.getChart(canvas).data.datasets.map(d => [d.label, d.data.map(p => p[read])]))""",
        read,
    )


def fits(page):
    """Whether nothing sticks out at the side."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
