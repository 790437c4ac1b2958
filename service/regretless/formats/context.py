"""The options that say how to read a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """The batch's query string, unparsed. Each field is the query parameter of that name."""

    target: str | None = None
    ignore: str | None = None
    columns: str | None = None
    map: str | None = None
    index_base: int = 1
    categories: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    numbers: str | None = None
