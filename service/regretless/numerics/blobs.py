"""Joining the pieces of a large value, while other threads go on."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def join(pieces: Iterable[Any], most_bytes: int) -> memoryview:
    """numpy copies without the GIL, where `bytes.join` and a growing `BytesIO` would hold it."""
    whole, end = np.empty(most_bytes, np.uint8), 0
    for piece in pieces:
        start, end = end, end + len(piece)
        whole[start:end] = np.frombuffer(piece, np.uint8)
    return whole[:end].data
