import io

import numpy as np
import openpyxl
import pyarrow.parquet


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def parquet(row_group_size=None, **columns):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer, row_group_size)
    return buffer.getvalue()


def workbook(*rows, formats=None, **sheets):
    """`rows` are the first sheet's, and `formats` has a number format for some column letters."""
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, some in {"Sheet": rows, **sheets}.items():
        sheet = book[title] if title in book else book.create_sheet(title)
        for row in some:
            sheet.append(row)
    for letter, number_format in (formats or {}).items():
        for cell in book.active[letter]:
            cell.number_format = number_format
    book.save(buffer)
    return buffer.getvalue()
