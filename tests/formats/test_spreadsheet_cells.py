"""Money, per cent, dates, codes and totals, as spreadsheets save them."""

import csv
import datetime
import io
import random
from dataclasses import replace

import pytest

from regretless.errors import InvalidFile
from regretless.features.batch import Declared
from tests.support.formats import ANY_CLASS, NUMBERS, read, refusal


def table(*rows, delimiter=","):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    return file.getvalue()


def column(*cells, name="a", delimiter=","):
    return table([name, "y"], *([cell, 1] for cell in cells), delimiter=delimiter)


def values(*cells, name="a", delimiter=",", **options):
    body = column(*cells, name=name, delimiter=delimiter)
    return [x.get(name) for x in read(body, **options).cells("x")]


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["$1,200.50", "-$35.00", "$-7.25", "3", "$ 4"], [1200.5, -35, -7.25, 3, 4]),
        (",", ["$1,200", "$35"], [1200, 35]),
        (",", ["0.71%", "-1.38 %", "0", "1.1%"], [0.0071, -0.0138, 0, 0.011]),
        (",", ["$(7.25)", "($1,000.00)", "$-", "$ -"], [-7.25, -1000, 0, 0]),
        (",", ["(7.25)", "-", "3.00"], [-7.25, 0, 3]),
        (",", ["CHF 1'200.50", "CHF 3.00-"], [1200.5, -3]),
        (",", ["\u20b912,34,567.50"], [1234567.5]),
        (";", ["1.200,50 €", "-7,25\u00a0€", "- €"], [1200.5, -7.25, 0]),
        (";", ["1.200 €", "35 €"], [1200, 35]),
        (",", ["1", "-", "***", "#DIV/0!", "#N/A", "..", "\u2014"], [1, *[None] * 6]),
        (",", ["*", "***", "**"], ["*", "***", "**"]),
        (",", ["+", "-"], ["+", "-"]),
        (",", ["02134", "10001", "NA"], ["02134", "10001", "NA"]),
        (",", ["05", "05.5"], [5, 5.5]),
        (",", ["$", "$$", "USD100"], ["$", "$$", "USD100"]),
    ],
)
def test_amounts_gaps_and_codes(delimiter, cells, expected):
    assert values(*cells, delimiter=delimiter) == expected


def test_numbers_says_that_padded_cells_are_amounts():
    assert values("007", "012", numbers="a") == [7, 12]


def test_a_code_far_down_makes_the_whole_column_codes():
    assert values(*range(1, 200), "007")[0] == "1"


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["$5", "€5"], "different units"),
        (["5%", "5"], "different units"),
        (["€1.200"], "decimal=point"),
        (["04/03/2025", "05/03/2025"], 'column "a" could have its day or its month first'),
        (["24/02/2025", "02/24/2025"], "Write them all one way"),
    ],
)
def test_what_is_ambiguous_is_refused(cells, cause):
    assert cause in refusal(column(*cells)).detail


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (spelled, "2025-03-24")
            for spelled in (
                *("24/03/2025", "3/24/25", "24.03.2025", "24.03.25", "24. 3. 2025", "2025/3/24"),
                *(
                    "24-Mar-25",
                    "24MAR2025",
                    "March 24th, 2025",
                    "Mon, 24 Mar 2025",
                    "Mar. 24, 2025",
                ),
                *("24. März 2025", "24 mars 2025", "24 de marzo de 2025", "2025-03-24"),
            )
        ),
        ("March 2025", "2025-03-01"),
        ("2025/3/4", "2025-03-04"),
        ("13/01/68", "1968-01-13"),
        ("05/05/2025", "2025-05-05"),
        ("3/24/2025 5:30 PM", "2025-03-24T17:30:00+00:00"),
        ("3/24/2025 12:05:09 am", "2025-03-24T00:05:09+00:00"),
        ("2025-03-24 17:30", "2025-03-24T17:30:00+00:00"),
        ("2025-03-24 7:30", "2025-03-24T07:30:00+00:00"),
        ("2025-03-24 17:30:00 UTC", "2025-03-24T17:30:00+00:00"),
        ("24.03.2025 17:30 GMT+2", "2025-03-24T17:30:00+02:00"),
        ("Mon, 24 Mar 2025 17:30:00 -0700", "2025-03-24T17:30:00-07:00"),
        ("24 Mar 2025 17:30 PDT", "2025-03-24T17:30:00-07:00"),
        *((word, word) for word in ("31/02/2025", "Model 2025", "20-45-67", "May", "1.2.3")),
    ],
)
def test_dates_and_times(cell, expected):
    assert values(cell) == [expected]


def test_the_order_of_day_and_month_comes_from_anywhere_in_the_file():
    assert values("04/03/2025", "NA", "13/03/2025") == ["2025-03-04", None, "2025-03-13"]
    batch = read("a,b,y\n04/03/2025,12/25/2025,1\n")
    assert batch.cells("x") == [{"a": "2025-04-03", "b": "2025-12-25"}]
    assert batch.declared == Declared({"a": "time", "b": "time"}, "month-first")
    assert values("04/03/2025", dates="day-first") == ["2025-03-04"]
    assert values("04/03/2025", reading=replace(ANY_CLASS, dates="month-first")) == ["2025-04-03"]
    assert values("04/03/2025", categories="a") == ["04/03/2025"]


def test_a_word_among_dates_stays_a_category():
    cells = "24/03/2025", "never", "25/03/2025 6:00"
    assert values(*cells) == ["2025-03-24T00:00:00+00:00", "never", "2025-03-25T06:00:00+00:00"]
    assert read(column(*cells)).declared.roles == {}


def test_milliseconds_are_told_from_barcodes():
    assert values(1742837400500, name="created_at") == ["2025-03-24T17:30:00.500000+00:00"]
    assert values(1742837400000, 1742837401000)[1] == "2025-03-24T17:30:01+00:00"
    assert values(1742837400507, 2001234567893) == [1742837400507, 2001234567893]


@pytest.mark.parametrize(
    ("first", "last", "is_left_out"),
    [
        ("abc", ["Total", "$1,006.00", "6"], True),
        ("abc", ["Gesamt:", "", "6"], True),
        ("abc", ["", "$1,006.00", "6"], True),
        (["2025-01-01", "2025-01-02", "2025-01-03"], ["Grand Total", "$335.33", "2"], True),
        ("abc", ["Total", "$4.00", "2"], False),
        ("abc", ["", "$4.00", "6"], False),
        (["Total", "b", "c"], ["Total", "$1,006.00", "6"], False),
    ],
)
def test_a_closing_row_of_totals(first, last, is_left_out):
    rows = zip(first, ["$1,001.00", "$2.00", "$3.00"], "123", strict=True)
    batch = read(table(["brand", "cost", "y"], *rows, last), reading=NUMBERS)
    assert batch.count == 4 - is_left_out
    assert ["Line 5" in note and last[0] in note for note in batch.notes] == [True] * is_left_out


@pytest.mark.parametrize(
    ("north", "south", "closing"),
    [
        ("North Total", "South Total", "Grand Total,33\n"),
        ("Subtotal", "Subtotal", ""),
        ("Total", "Total", ""),
        ("Zwischensumme", "Zwischensumme", "Summe,33\n"),
    ],
)
def test_subtotals_are_refused_with_their_line(north, south, closing):
    body = f"a,y\nNorth,1\nNorth,2\n{north},3\nSouth,10\nSouth,20\n{south},{{}}\n"
    with pytest.raises(InvalidFile, match=f'Line 4: "{north}" sums up'):
        read(body.format(30) + closing, reading=NUMBERS)
    assert read(body.format(7), reading=NUMBERS).count == 6  # one sum may be chance


@pytest.mark.parametrize(
    "rows",
    [
        "N,1 N,2 N_Average,1.5 S,10 S,21 S_Average,15.5 Grand_Average,8.5",
        "N,1 N_Total,1 S,10 S,20 S_Total,30 Grand_Total,31",
        "N,1 N,2 N_Total,3 S,10 S_Total,10 W,4 W,5 W_Total,9",
        "N,1 N,2 N_Total,3 N_Average,1.5 S,10 S,20 S_Total,30 S_Average,15",
    ],
)
def test_averages_and_groups_of_one_are_subtotals_too(rows):
    with pytest.raises(InvalidFile, match="Remove the subtotals"):
        read("a,y\n" + rows.replace(" ", "\n").replace("_", " "), reading=NUMBERS)


@pytest.mark.parametrize(
    "rows",
    [
        "Good,1 Average,1 Poor,1 Good,1 Average,1",
        "Good,3 Poor,1 Average,2 Good,5 Poor,1 Average,3 Good,4 Average,2",
        "Good,3 Poor,1 Average,2",
    ],
)
def test_a_grade_of_average_is_no_subtotal(rows):
    assert read("a,y\n" + rows.replace(" ", "\n"), reading=NUMBERS).count == len(rows.split())


def test_totals_are_found_below_more_rows_than_are_kept(monkeypatch):
    monkeypatch.setattr("regretless.formats.table.totals._KEPT_BYTES", 100)
    monkeypatch.setattr("regretless.formats.text.BLOCK_BYTES", 100)
    body = table(["brand", "y"], *[["Shell", 2]] * 100)
    assert read(body + "Total,200", reading=NUMBERS).count == 100
    assert read(body + "Total,2", reading=NUMBERS).count == 101


def test_random_amounts_and_days_are_read_back_or_refused_as_ambiguous():
    rng, accepted = random.Random(0), 0
    amounts = ["{:.2f}", "{:,.2f}", "${:,.2f}", "{:,.2f} €", "({:,.2f})", "{:,.2f}-", "EUR {:.2f}"]
    days = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d", "%a %d %b %Y"]
    for _ in range(150):
        amount, day, delimiter = rng.choice(amounts), rng.choice(days), rng.choice(",;")
        marks = str.maketrans(".,", ",.") if delimiter == ";" else {}
        cents = [rng.randrange(1, 10 ** rng.randint(1, 9)) for _ in range(rng.randint(1, 4))]
        dates = [datetime.date(1960, 1, 1) + datetime.timedelta(n % 30_000) for n in cents]
        spelled = [amount.format(n / 100).translate(marks) for n in cents]
        rows = ([a, f"{d:{day}}", 1] for a, d in zip(spelled, dates, strict=True))
        body = table(["a", "d", "y"], *rows, delimiter=delimiter)
        is_numeric = day[1] in "dm" and "b" not in day
        if is_numeric and max(d.day for d in dates) <= 12 and any(d.day != d.month for d in dates):
            assert "dates=day-first" in refusal(body).detail
            continue
        sign = -1 if amount[-1] in ")-" else 1
        pairs = zip(cents, dates, strict=True)
        assert read(body).cells("x") == [{"a": sign * n / 100, "d": str(d)} for n, d in pairs]
        accepted += 1
    assert accepted >= 120


def test_dates_that_lost_their_format_are_pointed_out():
    assert "format them as dates" in read(column(45355, 45375.5, name="order_date")).notes[0]
    assert not read(column(45355, 45375.5, name="salary")).notes
