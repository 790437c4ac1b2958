"""The same table, saved in the many ways that people and their programs save it."""

from dataclasses import replace

import pytest

from regretless.formats import CSV, TSV, text
from tests.support.formats import ANY_CLASS, read, refusal, rounds

CLEAN = "age,income,city,y\n31,1234.5,Zürich,spam\n45,-0.25,Paris,ham\n"
EXPECTED = [
    {"y": "spam", "x": {"age": 31, "income": 1234.5, "city": "Zürich"}},
    {"y": "ham", "x": {"age": 45, "income": -0.25, "city": "Paris"}},
]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "DOS end mark": CLEAN + "\x1a",
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 LE, unmarked": CLEAN.encode("utf-16-le"),
    "UTF-16 BE, unmarked": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and thousands": SEMICOLONS.replace("1234", "1.234"),
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "Excel's sep line": "sep=;\n" + SEMICOLONS,
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"'),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaced thousands": CLEAN.replace("1234", "1\u202f234"),
    "a true minus": CLEAN.replace("-", "\u2212"),
    "title": "Customers\n\n" + CLEAN,
    "title with a comma": "Customers, 2024\n" + CLEAN,
    "title padded to the width": "Customers,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "title over semicolons": "Customers, 2024\n" + SEMICOLONS,
    "comment header": "# " + CLEAN,
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "padding": CLEAN.replace(",", " ,\u00a0 "),
    "padded quotes": CLEAN.replace(",Paris,", ', "Paris" ,'),
    "all quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.split()),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "pandas index": f",{HEADER}0,{ROWS[0]}1,{ROWS[1]}",
    "two files joined": f"{HEADER}{ROWS[0]}\ufeff{HEADER}{ROWS[1]}",
    "target in capitals": CLEAN.replace(",y\n", ",Y\n"),
}


@pytest.mark.parametrize("options", [{}, {"target": "y"}])
@pytest.mark.parametrize("body", SAVED.values(), ids=SAVED)
def test_gives_the_clean_result(body, options):
    assert rounds(body, **options) == EXPECTED


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_blocks_may_end_anywhere(size, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    encodings = ("UTF-16", "UTF-16 BE, unmarked", "UTF-32", "Windows-1252", "byte-order mark")
    for name in ("CRLF", "CR", *encodings):
        assert rounds(SAVED[name]) == EXPECTED
        assert read(SAVED[name]).lines == [2, 3]


def test_lines_are_those_of_the_file():
    assert read('Title\n\na,y\n"two\nlines",1\n\nb,0\n').lines == [4, 7]


@pytest.mark.parametrize("body", ["".join(ROWS), CLEAN, "Title\n" + CLEAN.replace("age", "AGE")])
def test_columns_names_a_file_with_or_without_that_header(body):
    assert rounds(body, columns="age, income,city,y") == EXPECTED


def test_rows_above_a_late_header_are_never_dropped():
    late = ROWS[0] + HEADER + ROWS[1]
    assert rounds(late, columns="age,income,city,y") == EXPECTED
    assert "Line 1" in refusal(late, target="y").detail
    assert "Line 1" in refusal("a,p\nb,q\nword,y\nc,p\n", target="y").detail


def test_a_header_in_another_case_finds_the_sessions_names():
    kinds = {"age": "number", "Home City": "category"}
    reading = replace(ANY_CLASS, names=kinds, kind_of=kinds.get, text=frozenset({"note"}))
    body = "AGE,home_city,Note,Skip,LABEL\n3,Rome,42,x,1\n"
    assert rounds(body, reading=reading, target="label", ignore="skip") == [
        {"y": 1, "x": {"age": 3, "Home City": "Rome", "note": "42"}}
    ]


def test_names_that_differ_only_in_case_stay_apart():
    reading = replace(ANY_CLASS, names=["a"], kind_of={"a": "number"}.get)
    assert rounds("a,A,y\n1,2,0\n", reading=reading)[0]["x"] == {"a": 1, "A": 2}
    assert "could mean" in refusal("Ab,aB,y\n1,2,0\n", target="ab").detail


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["a", "BMI", "ID3"])
@pytest.mark.parametrize("cell", ["€", "±", "ñ", "„groß“", "+AGE-", "\x01\x02"])
def test_an_encoding_is_not_mistaken_in_a_short_file(cell, name, encoding):
    assert rounds(f"{name},y\n{cell},1".encode(encoding))[0]["x"] == {name: cell}


def test_half_a_utf16_character_is_no_line_end(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 3)
    assert rounds("a,y\n上不😀,1\n".encode("utf-16"))[0]["x"] == {"a": "上不😀"}


def test_the_first_accent_may_come_late(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    assert rounds(("a,y\n" + "e,1\n" * 99 + "é,1\n").encode("cp1252"))[-1]["x"] == {"a": "é"}


def test_columns_may_be_aligned_with_spaces():
    body = '  a \t town       y\n 0.5  "New York"  1\n\n18    Rome        0 \n'
    assert read(body, delimiter="whitespace").cells("x") == [
        {"a": 0.5, "town": "New York"},
        {"a": 18, "town": "Rome"},
    ]
    assert "delimiter=whitespace" in refusal(" 1  0\n", columns="a,y", delimiter=" ").detail


@pytest.mark.parametrize("size", [5, 20, 2**19])
def test_regular_and_irregular_blocks_may_alternate(size, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    batch = read('a,y\nb,0\n"c\n\nd",1\n"e",0\n "f" ,1,\n,\ng,0\n')
    assert [x["a"] for x in batch.cells("x")] == ["b", "c\n\nd", "e", "f", "g"]
    assert batch.lines == [2, 3, 6, 7, 9]


def test_a_declared_charset_is_used():
    assert rounds("a,y\nЖизнь,1\n".encode("cp1251"), charset="windows-1251")[0]["x"] == {
        "a": "Жизнь"
    }


def test_a_stray_quote_in_tsv_is_text():
    body = 'y\tt\n1\t"open\n\n0\tsay "hi"\n1\t"a" and "b"\n0\tclose"\n1\t"\n'
    texts = [request["x"]["t"] for request in rounds(body, TSV)]
    assert texts == ['"open', 'say "hi"', '"a" and "b"', 'close"', '"']


def test_a_spreadsheets_quoting_in_tsv_is_undone():
    body = 'a\ty\tb\n"x\ty"\t1\t"say ""hi"""\n"x\ny"\t0\t"two\n\nlines"\nx\t1\ty\n'
    assert [request["x"] for request in rounds(body, TSV)] == [
        {"a": "x\ty", "b": 'say "hi"'},
        {"a": "x\ny", "b": "two\n\nlines"},
        {"a": "x", "b": "y"},
    ]


def test_a_cell_may_be_long():
    assert rounds(f'a,y\n"{"x" * 200_000}",1\n')[0]["x"] == {"a": "x" * 200_000}


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("a,b,y\n1,2,0\n1,0\n", 3, "2 cells"),
        ("a,b,y\n1,2,0\n1,2,3,0\n", 3, "4 cells"),
        ('a,y\n1,0\n"open,1\n2,0\n', 3, "never closed"),
        ('a,y\n"open,1\nsay "hi",0\n', 2, "text follows the quote"),
        ("1,2,0\n3,4,1\n", 1, "columns="),
        ("a,a,y\n1,2,0\n", 1, "two columns"),
        ("a,,y\n1,2,0\n", 2, "no name"),
        ("a,y,,\n1,0,,\n3,1,checked,\n", 3, '"checked" is in column 3, which has no name'),
        ("a,b\n1,2\n", 1, "target="),
        ("y\n1\n", 1, "no column is left to be a feature"),
        ('a,y\n1,0\n"1,234",1\n', 3, "decimal="),
        ("a;y\n1.234;1\n", 2, "decimal="),
        ("a;b;y\n0,5;1;1\n1;0.5;1\n", 3, "different decimal marks"),
        ("a,y\n1,0\n\x001,0\n", 3, "NUL"),
        ("a,y\né,0\n".encode() + "é,1\n".encode("cp1252"), 3, "encoding"),
        ("a,y\né,0\n".encode("cp1252") + "é,1\n".encode(), 3, "encoding"),
        ("a,y\n1,0\n2,1".encode("utf-16") + b"x", 3, "utf-16"),
    ],
)
def test_what_is_ambiguous_or_damaged_names_its_line(body, line, cause):
    problem = refusal(body, CSV)
    assert problem.detail.startswith(f"Line {line}: ")
    assert problem.extra["line"] == line
    assert cause in problem.detail


def test_options_settle_what_is_ambiguous():
    assert rounds("a;y\n1.234;1\n", decimal="comma")[0]["x"] == {"a": 1234}
    assert rounds("a;y\n1.234;1\n", decimal="point")[0]["x"] == {"a": 1.234}
    assert rounds("a:y\n2:1\n", delimiter=":") == [{"y": 1, "x": {"a": 2}}]


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        (b"", {}, "no rounds"),
        (HEADER, {}, "no rounds"),
        (b"PK\x03\x04....", {}, "spreadsheet"),
        (b"\x1f\x8b\x08", {}, "gzip"),
        (CLEAN, {"charset": "punycode"}, "charset"),
        (CLEAN, {"delimiter": "::"}, "one character"),
        (CLEAN, {"decimal": "dot"}, "point or comma"),
        (CLEAN, {"index_base": 0}, "does not apply"),
    ],
)
def test_other_refusals(body, options, cause):
    assert cause in refusal(body, **options).detail
