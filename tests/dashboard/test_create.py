"""The page that creates a session."""

import re

import pytest
from playwright.sync_api import expect

from regretless.limits import Limits
from regretless.session.config import SessionSpec, resolve
from tests.dashboard.browsing import PHONE, box, enter, fault, press


@pytest.fixture
def form(page):
    """The page with an empty form. What was typed lasts, so only a reload clears it."""
    page.goto("/#/new")
    expect(box(page, "Name")).to_be_visible()
    if box(page, "Name").input_value():
        page.reload()
    return page


def textbook(form, algorithm):
    form.get_by_text("A textbook algorithm").click()
    box(form, "Algorithm").select_option(algorithm)


def created(form, client):
    press(form, "Create session")
    expect(form).to_have_url(re.compile("#/sessions/"))
    return client.session(form.url.rpartition("/")[2]).info


def test_a_spam_filter_starts_from_its_job(form, client):
    box(form, "Labels").fill("ham\nspam")
    box(form, "Text fields").fill("message")
    info = created(form, client)
    assert (info.algorithm, info.labels) == ("auto_classifier", ["ham", "spam"])
    assert info.features["text"] == ["message"]


def test_windows_are_written_one_to_a_line(form, client):
    form.get_by_text("More settings").click()
    for wrong, advice in (("card", "like card:1h"), ("card:1y", "its unit")):
        box(form, "Recent behaviour").fill(wrong)
        press(form, "Create session")
        expect(fault(form, "Recent behaviour")).to_contain_text(advice)
    box(form, "Recent behaviour").fill("card:1h:amount, fee\nshop : 7d")
    box(form, "Time field").fill("at")
    features = created(form, client).features
    assert features["clock"] == "at"
    assert features["windows"] == [
        {"by": "card", "over": "1h", "of": ["amount", "fee"]},
        {"by": "shop", "over": "7d", "of": []},
    ]


def test_arms_that_could_be_read_two_ways_are_asked_about(form, client):
    form.get_by_text("Test options").click()
    for doubtful in "red green blue", "Save 1,000 today, Free shipping":
        box(form, "Options").fill(doubtful)
        press(form, "Create session")
        expect(fault(form, "Options")).to_contain_text("one name or several?")
    box(form, "Options").fill("Save 1,000 today\nFree shipping\n7\n007")
    info = created(form, client)
    assert info.arms == ["Save 1,000 today", "Free shipping", 7, "007"]
    assert (info.feedback["wait_seconds"], info.feedback["default_reward"]) == (600, 0)


def test_a_fault_is_told_beside_its_field_and_in_view_on_a_phone(form, client):
    form.set_viewport_size(PHONE)
    taken = client.create_session(algorithm="perceptron").name
    form.get_by_text("More settings").click()

    def refuses(label, text, advice):
        enter(form, label, text)
        expect(fault(form, label)).to_contain_text(advice)
        expect(fault(form, label)).to_be_in_viewport(ratio=1)
        box(form, label).fill("")

    textbook(form, "svm")
    refuses("l2", "0,01", "with a point")
    refuses("l2", "0", "This must be above 0.")
    refuses("Seed", "12345678901234567890", "15 digits at most")
    textbook(form, "halving")
    refuses("hypotheses (required)", "[0, 1]", "[[0, 0, 1], [0, 1, 1]]")
    textbook(form, "gradient_descent")
    refuses("domain", '"ball"', '{"type": "ball", "radius": 2}')
    refuses("domain", '{"type": "ball", "radius": -1}', "radius must be greater than 0 (got -1).")
    textbook(form, "perceptron")
    refuses("Label if none comes", "maybe", '"maybe" is not one of the labels, which are -1')
    refuses("Name", "not a name", "use only a to z")
    refuses("Name", taken, "Choose another.")
    box(form, "Name").fill("left-behind")


def test_values_outlast_a_change_of_algorithm_and_of_page(form):
    box(form, "Name").fill("kept")
    textbook(form, "svm")
    box(form, "l2").fill("0.25")
    textbook(form, "ucb1")
    textbook(form, "svm")
    form.get_by_role("link", name="Sessions").click()
    form.go_back()
    expect(box(form, "Name")).to_have_value("kept")
    expect(box(form, "l2")).to_have_value("0.25")


def test_every_textbook_algorithm_has_advice_and_an_example_that_the_server_takes(form, client):
    """The requests are checked here and never sent, which would compile every algorithm."""
    textbook(form, "perceptron")
    requests = form.evaluate(
        """async () => {
            const menu = document.querySelector("select:has(optgroup)");
            const [fetched, sent] = [window.fetch, []];
            for (const { value } of menu.options) {
                menu.value = value;
                menu.dispatchEvent(new Event("change"));
                document.querySelector(".advice b").textContent.match(/^Choose it when/)[0];
                document.querySelector(".advice button").click();
                sent.push(await new Promise((resolve) => {
                    window.fetch = async (url, { body }) => {
                        resolve(JSON.parse(body));
                        return Response.json({ code: "held", detail: "Held." }, { status: 400 });
                    };
                    menu.form.requestSubmit();
                }));
                while (menu.form.ariaBusy) await new Promise((next) => setTimeout(next));
            }
            window.fetch = fetched;
            return sent;
        }"""
    )
    box(form, "Name").fill("left-behind")
    textbook_names = {a.name for a in client.algorithms() if not a.name.startswith("auto_")}
    assert {resolve(SessionSpec(**one), Limits()).algorithm for one in requests} == textbook_names
