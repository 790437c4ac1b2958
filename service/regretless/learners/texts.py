"""Text in the form in which a learner that reads it is given it, beside the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.numerics.rows import Rows

MOST_WORDS = 400  # of one field; those that follow count only as columns


class Passage(NamedTuple):
    """One field's words in their order, known to the session or not, and each one's column."""

    field: str
    words: list[str]
    columns: list[int]


class Text(NamedTuple):
    """What one event says. `embedding` has length 1, if the session embeds and there is text."""

    passages: Sequence[Passage] = ()
    embedding: NDArray[np.float32] | None = None

    def without(self, column: int) -> "Text":
        """Less the word that has this column. The embedding stays as it is."""
        passages = []
        for field, words, columns in self.passages:
            kept = [at for at, own in enumerate(columns) if own != column]
            passages.append(
                Passage(field, [words[at] for at in kept], [columns[at] for at in kept])
            )
        return Text(passages, self.embedding)


class TextRows(Rows):
    """Rows of which some have text. To code that reads no text they are plain `Rows`."""

    texts: Sequence[Text | None]

    def between(self, start: int, stop: int) -> Rows:
        return with_texts(super().between(start, stop), self.texts[start:stop])


def with_texts(rows: Rows, texts: Sequence[Text | None]) -> Rows:
    if not any(texts):
        return rows
    both = TextRows(*rows)
    both.texts = texts
    return both


def texts_of(rows: Rows) -> Sequence[Text | None]:
    """One for each row, or none if no row has any."""
    return rows.texts if isinstance(rows, TextRows) else ()
