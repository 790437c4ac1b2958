"""Learning from a file."""

import gzip

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import PHONE, box, enter, fault, fits, held, press, tile
from tests.support.files import workbook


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


def test_a_workbooks_sheet_is_chosen_and_an_id_left_out_on_a_phone(page, client, choose):
    page.set_viewport_size(PHONE)
    sales = [[f"order-{n}", "ab"[n % 2], 10.5 + n] for n in range(60)]
    choose(
        "book.xlsx", workbook(["a", "b"], [1, 2], [3, 4], Sales=[["ref", "shop", "price"], *sales])
    )
    expect(box(page, "Column to predict")).to_have_value("b")
    page.get_by_text("How the file is written").click()
    enter(page, "Sheet", "Sales")
    expect(box(page, "Read ref as")).to_have_value("ignore")
    box(page, "Read shop as").scroll_into_view_if_needed()
    expect(box(page, "Read shop as")).to_be_in_viewport(ratio=0.99)
    assert fits(page)
    press(page, "Start learning")
    expect(page.locator(".feed")).to_contain_text("Learned all 60 rows of book.xlsx")
    first = next(iter(client.session("book").rounds()))
    assert (first.x, first.y) == ({"shop": "a"}, 10.5)


@pytest.mark.parametrize(
    ("cells", "control", "choice"),
    [
        (["01/02/2025", "03/04/2025"], "Dates", "day-first"),
        (["1,234", "2,345"], "Decimal mark", "comma"),
    ],
)
def test_a_refusal_opens_the_control_that_it_names(page, choose, cells, control, choice):
    choose(f"{choice}.tsv", "cell\tlabel\n{}\ta\n{}\tb\n".format(*cells).encode())
    press(page, "Start learning")
    expect(page.locator("form .problem").last).to_contain_text(f'under "{control}"')
    box(page, control).select_option(choice)
    press(page, "Start learning")
    expect(page.locator(".feed")).to_contain_text("Learned all 2 rows")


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


def test_a_late_row_with_no_label_is_named_first_or_left_out(page, client, choose):
    rows = [f"{n % 7},{n % 5},{'ok' if n < 2900 else 'fraud'}" for n in range(3100)]
    rows[2999] = "1,2,"
    choose("gap.csv.gz", gzip.compress("\n".join(["y,size,target", *rows]).encode()))
    expect(box(page, "Column to predict")).to_have_value("target")
    expect(box(page, "Class to catch")).to_have_value("fraud")
    box(page, "Class to catch").select_option("ok")
    press(page, "Start learning")
    expect(page.locator("form .problem").last).to_contain_text('Line 3001: "target" has no value')
    assert list(client.sessions(search="gap")) == []
    box(page, "Rows with no answer").select_option("skip")
    press(page, "Start learning")
    expect(page.locator(".feed")).to_contain_text("Learned all 3,099 rows")
    expect(page.locator(".feed")).to_contain_text("predicting each one's target")
    info = client.session("gap").info
    assert (info.counter.rounds, info.labels) == (3099, ["fraud", "ok"])


def test_a_file_that_a_reload_left_unfinished_says_so_and_is_taken_up(page, client, choose):
    content = "\n".join(["size,label", *(f"{n % 9}.5,{'ab'[n % 2]}" for n in range(100))]).encode()
    steps = held(page, "**/sessions/halted/events*")
    choose("halted.csv", content)
    box(page, "Order of the rows").select_option("shuffled")
    press(page, "Start learning")
    press(page, "Pause")
    steps.pop().fetch()  # it is learned, and the page never hears so
    page.once("dialog", lambda leaving: leaving.accept())
    page.reload()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator(".feed")).to_contain_text("Unfinished. Learned 0 of 100 rows")
    for given, said in (content.replace(b"8", b"7"), "not halted.csv as it was"), (content, "all"):
        file = {"name": "halted.csv", "mimeType": "text/csv", "buffer": given}
        page.locator(".feed input").set_input_files(file)
        expect(page.locator(".feed")).to_contain_text(said)
    assert client.session("halted").info.counter.rounds == 100


def test_a_backtest_predicts_from_the_labels_known_by_then(page, client, choose):
    # A row a day, the latest first, whose label comes between the third and the fourth after it.
    days = range(25, 0, -1)
    rows = [f"2025-03-{n:02} 08:00,2025-03-{n + 3:02} 12:00,{n % 4},{'ab'[n % 2]}" for n in days]
    choose("late.csv", "\n".join(["paid,reported,size,label", *rows]).encode())
    page.get_by_text("Answers come late").click()
    box(page, "When each row happened").select_option("paid")
    box(page, "When its answer was known").select_option("reported")
    press(page, "Start learning")
    expect(page.locator(".feed")).to_contain_text("Learned all 25 rows")
    expect(page.locator(".period")).to_contain_text("a median of 3 predictions late")
    first = next(iter(client.session("late").rounds())).x
    assert first.keys() == {"paid", "size"} and first["paid"].startswith("2025-03-01")
