"""Learning from a file."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import box, enter, fault, press, tile


@pytest.fixture
def choose(page):
    def choose(name, content):
        page.goto("/#/file")
        file = {"name": name, "mimeType": "text/csv", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)

    return choose


def test_a_spreadsheets_file_is_read_and_learned(page, client, choose):
    rows = ["7;Win a free prize today;0,5;spam", "8;Café at ten, or later?;1,25;ham"] * 15
    text = "\r\n".join(["id;message;price;label", *rows])
    choose("My inbox.csv", text.encode("utf-8-sig"))
    expect(box(page, "Column to predict")).to_have_value("label")
    press(page, "Start learning")
    expect(page.locator(".feed")).to_contain_text("Learned all 30 rows of My inbox.csv")
    expect(tile(page, "Rounds")).to_have_text("30")
    session = client.session("My-inbox")
    assert (session.info.labels, session.info.features["text"]) == (["ham", "spam"], ["message"])
    second = list(session.rounds())[1]
    assert (second.x, second.y) == ({"message": "Café at ten, or later?", "price": 1.25}, "ham")


def test_a_faulty_file_names_its_line_and_makes_no_session(page, client, choose):
    choose("faulty.csv", b"size,price\n1,2.5\n2,3.5\n3,dear\n")
    expect(box(page, "It holds")).to_have_value("regressor")
    press(page, "Start learning")
    expect(page.locator("form .problem").last).to_contain_text("line 4", ignore_case=True)
    assert list(client.sessions(search="faulty")) == []


def test_a_first_row_of_data_is_pointed_out(page, choose):
    choose("inbox.tsv", b"ham\tsee you\nspam\tfree prize\nham\tat ten\n")
    expect(fault(page, "Column names")).to_contain_text("looks like data")
    enter(page, "Column names", "label, message")
    expect(box(page, "Column to predict")).to_have_value("label")
    expect(page.locator(".columns tbody th")).to_have_text(["message"])
