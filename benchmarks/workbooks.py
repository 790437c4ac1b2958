"""A sheet of the rows that `tables` uses goes to the batch route, on a new server for each size.
The time is the server's CPU time, and the memory is the rise in its peak.
"""

import io

import openpyxl

from benchmarks.harness import machine
from benchmarks.harness.sessions import Session, check_rounds
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.tables import example_table
from regretless.formats import XLSX

TITLE = "A workbook, against one of a quarter of its rows"
ROWS = 40_000


def run(bench):
    rows = bench.size(ROWS)
    large, small = cost(bench, rows), cost(bench, rows // 4)
    comparison = Comparison()
    for title, unit, ours, theirs in zip(
        ("Time", "Memory"), ("s", "MiB"), large, small, strict=True
    ):
        quarter = Figure([theirs], unit, f"{rows // 4:,} rows")
        comparison.compare(f"{title}, {rows:,} rows", Figure([ours], unit), quarter)
    return comparison


def cost(bench, rows):
    body = as_workbook(example_table(rows))
    with bench.server() as server, Session(server, algorithm="logistic", labels=[-1, 1]) as session:
        session.post_batch(as_workbook(example_table(200)), XLSX)  # imports and compiles
        machine.reset_peak(server)
        seconds, mebibytes = machine.cpu_seconds(server), machine.resident_mib(server)
        session.post_batch(body, XLSX)
        check_rounds(session.rounds(), rows + 200)
        return machine.cpu_seconds(server) - seconds, machine.peak_resident_mib(server) - mebibytes


def as_workbook(table):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    sheet.append(table.column_names)
    for row in table.to_pylist():
        sheet.append(list(row.values()))
    book.save(file)
    return file.getvalue()
