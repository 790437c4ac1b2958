"""Rows put together from templates: the entries that each distinct value of a table stands for."""

import numpy as np
from numpy.typing import NDArray

from regretless.features.packing import Transform, allocate, pack_in_place
from regretless.limits import Limits
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel
from regretless.numerics.rows import Rows


def pack_templates(
    templates: Rows,
    cells: NDArray[np.int32],
    numbers: NDArray[np.float64],
    sources: Ints,
    entries: int,
    transform: Transform,
    limits: Limits,
    hashed: range,
) -> Rows:
    """Rows of `entries` entries in all. Row r joins the templates `cells[:, r]`; those of a field
    with a source take their value from `numbers[r, source]`."""
    count = len(numbers)
    rows = allocate(np.zeros(count + 1, np.int64), entries, limits)
    numbers = np.require(numbers, np.float64, ("C", "A", "W"))
    target = rows.indptr, rows.indices[count:], rows.values[count:]
    _fill(*templates, cells.ravel(), numbers, sources, *target)
    return pack_in_place(rows, transform, hashed)


@kernel
def _fill(
    template_indptr: Ints,
    template_indices: Columns,
    template_values: Floats,
    cells: Columns,
    numbers: Matrix,
    sources: Ints,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> None:
    count, end = len(numbers), 0
    for row in range(count):
        for field in range(len(sources)):
            template, source = cells[field * count + row], sources[field]
            for k in range(template_indptr[template], template_indptr[template + 1]):
                value = template_values[k]
                if source >= 0 and value == value:
                    value = numbers[row, source]
                indices[end], values[end] = template_indices[k], value
                end += 1
        indptr[row + 1] = end
