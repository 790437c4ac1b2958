"""Small files, and short ways to read them."""

import io

import numpy as np
import pytest

from regretless.errors import Problem
from regretless.formats import CSV, FileOptions, Reading, read_batch

ANY_CLASS = Reading(labels=(), open_labels=True)
NUMBERS = Reading()
BANDIT = Reading(
    verb="reward",
    fields=frozenset({"id", "x", "arm", "reward", "best_reward", "probability", "time"}),
    arms=(0, 1, "red"),
)


def read(body, media_type=CSV, reading=ANY_CLASS, charset=None, **options):
    body = body.encode() if isinstance(body, str) else body
    return read_batch(body, media_type, charset, FileOptions(**options), reading)


def rounds(*args, **kwargs):
    """The file as the single requests that it stands for."""
    batch = read(*args, **kwargs)
    columns = {field: batch.cells(field) for field in batch.columns}
    return [{field: cells[row] for field, cells in columns.items()} for row in range(batch.count)]


def refusal(*args, **kwargs):
    with pytest.raises(Problem) as raised:
        read(*args, **kwargs)
    return raised.value


def compressed_npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()
