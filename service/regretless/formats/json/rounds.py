"""JSON bodies as batches."""

from typing import Any

from regretless.errors import Invalid
from regretless.features.batch import Batch, Column
from regretless.features.values import describe
from regretless.formats.json.pieces import parse_in_pieces
from regretless.limits import Limits


def parse_object(body: bytes) -> dict[str, Any]:
    """The fields of a body. An empty body has none, so that a bare `pull` works."""
    fields = parse_in_pieces(body) if body else {}
    if not isinstance(fields, dict):
        raise Invalid(f"The body must be a JSON object, not {describe(fields)}.")
    return fields


def single_round(body: bytes) -> Batch:
    return Batch(1, {field: [value] for field, value in parse_object(body).items()}, single=True)


def listed_rounds(body: bytes, limits: Limits) -> Batch:
    """A body that has each field as a list, or a `count` where rounds need no field."""
    fields = {field: value for field, value in parse_object(body).items() if value is not None}
    count = fields.pop("count", None)
    if count is not None and (type(count) is not int or count < 0):
        raise Invalid(f"count must be a whole number, not {describe(count)}.")
    source = "count"
    columns: dict[str, Column] = {}
    for field, column in fields.items():
        if not isinstance(column, list):
            raise Invalid(
                f"In a batch {field} must be a list with an entry for each round, "
                f"not {describe(column)}."
            )
        if count is None:
            count, source = len(column), field
        if len(column) != count:
            raise Invalid(
                f"{field} has length {len(column)} but {source} makes it {count} rounds; "
                "send one entry for each round."
            )
        columns[field] = column
    if count is None:
        raise Invalid("The batch has no rounds; send each field as a list, or a count of pulls.")
    limits.enforce("max_batch_rows", count, "Rounds in the batch", "Send smaller batches")
    return Batch(count, columns)
