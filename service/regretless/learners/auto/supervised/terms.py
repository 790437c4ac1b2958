"""A text's terms, which are its words, pairs of words and character n-grams, and their table."""

from functools import lru_cache
from itertools import pairwise
from math import log, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from regretless.learners.auto.supervised.block import Singles
from regretless.learners.base import Shape, Slot, Stateful
from regretless.learners.texts import Passage, Text
from regretless.numerics.kernels import Columns, Floats, Ints, kernel, subroutine

# A key is two 31-bit hashes: a word's and 0, those of a pair of words, or 0 and an n-gram's. So
# all that holds a word can be found. An embedding's components have the negative keys.
# `texts` counts those that had the term, and `earlier` is the row before it in its hash chain.
TERM = np.dtype([("key", np.int64), ("texts", np.int64), ("earlier", np.int64)])
Table = Annotated[Any, TERM]
MOST_TERMS, LONGEST_TEXT = 2**17, 4096  # in the table, and of one text
UNKNOWN = -1

_CHAINS = 2**13
_HALF, _HASH = 32, 2**31 - 1
_WHOLE = 1  # in place of a first word
_MOST_FIELDS = 64
_SPELLED = 24  # characters of a word
_DENSE_SCRIPTS = "\u0590"  # from Hebrew on, a character says more, so n-grams have 3 and not 4
_WORDS, _PAIRS, _GRAMS = 0.63, 0.45, 0.63  # the lengths of a vector's three parts


class Vector(NamedTuple):
    """A text by TF-IDF, with length 1, and from `split` on its embedding."""

    keys: Ints
    rows: Columns
    values: Singles
    split: int
    repeated: list[Passage]  # those that have come at least twice before, word for word


class Terms(Stateful):
    """The first `count` rows of a table, in the order that they came, with chains to find them by.

    heads: the latest row of each chain. totals: the count, and the texts that have been added.
    """

    table: Any
    heads: Columns
    totals: Ints

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "table": Slot((MOST_TERMS,), TERM, grows=True),
            "heads": Slot((_CHAINS,), np.int32, fill=UNKNOWN, grows=True),
            "totals": Slot((2,), np.int64),
        }

    def restored(self) -> None:
        count, texts = self.totals.tolist()
        if not 0 <= count <= len(self.table) or min(texts, self.table["texts"].min(initial=0)) < 0:
            raise ValueError("a count of terms or texts is out of range")
        self.keep(np.arange(count))  # so no chain can be broken, or endless

    @property
    def count(self) -> int:
        return int(self.totals[0])

    def vector(self, text: Text) -> Vector:
        """A term that the table lacks has no row, but counts in the length."""
        passages = [passage for passage in text.passages if passage.words][:_MOST_FIELDS]
        keys, ends, lengths = _terms_of(passages)
        split = len(keys)
        if text.embedding is not None:
            keys += range(-1, -1 - min(len(text.embedding), LONGEST_TEXT), -1)
        sought = np.array(keys, np.int64)
        rows, values = weigh_terms(self.table, self.heads, self.totals[1], sought, ends, lengths)
        if text.embedding is not None:
            values[split:] = text.embedding[:LONGEST_TEXT]
        wholes = zip(passages, rows[: len(passages)].tolist(), strict=True)
        repeated = [one for one, row in wholes if row != UNKNOWN and self.table[row]["texts"] > 1]
        return Vector(sought, rows, values, split, repeated)

    def add(self, vector: Vector) -> None:
        """Count a text, and give each of its terms a row, in the vector too."""
        self.extend("heads", _CHAINS)
        self.extend("table", -(-(self.count + len(vector.keys)) // 256) * 256)
        add_terms(self.table, self.heads, self.totals, vector.keys, vector.rows)

    def commonest(self, most: int) -> Ints:
        """The rows of the terms that most texts have had, and of equals the latest."""
        order = np.argsort(self.table["texts"][: self.count], kind="stable")
        return np.sort(order[::-1][:most])

    def free_of(self, field: str, word: str) -> Ints:
        """The rows of all terms but the word, its pairs, its n-grams and whole passages."""
        seed, keys = _hash(field, 0), self.table["key"][: self.count]
        own, first = _hash(word, seed), keys >> _HALF
        holds_it = (first == own) | (first == _WHOLE) | ((first > 0) & (keys & _HASH == own))
        return np.flatnonzero(~holds_it & ~np.isin(keys, _grams(word, seed)))

    def keep(self, rows: Ints) -> None:
        """Drop all terms but those of these rows, which ascend."""
        kept = self.table[rows]
        self.table[:], self.totals[0] = 0, len(rows)
        self.table[: len(rows)] = kept
        self.extend("heads", _CHAINS * bool(len(rows)))
        self.heads[:] = UNKNOWN
        link_terms(self.table[: len(rows)], self.heads)


def _hash(text: str, seed: int) -> int:
    return xxh32_intdigest(text.encode(errors="replace"), seed) & _HASH or 1


@lru_cache(maxsize=2**13)
def _grams(word: str, seed: int) -> list[int]:
    size, padded = 4 if word < _DENSE_SCRIPTS else 3, f" {word[:_SPELLED]} "
    return [_hash(padded[at : at + size], seed) for at in range(len(padded) - size + 1)]


def _terms_of(passages: list[Passage]) -> tuple[list[int], Ints, Floats]:
    """The distinct keys, part by part; where each part ends; and the length that it is to have.
    Each field has its own terms and the same length, so a body does not drown its subject.

    First comes a key for each whole passage, which is only counted.
    """
    keys = [_WHOLE << _HALF | _hash(" ".join(one.words), _hash(one.field, 0)) for one in passages]
    ends, lengths = [len(keys)], list[float]()
    for field, words, _ in passages:
        seed = _hash(field, 0)
        hashes = {word: _hash(word, seed) for word in words}
        sequence = [seed, *map(hashes.__getitem__, words)]  # so the first word has a pair too
        for length, part in (
            (_WORDS, [hashed << _HALF for hashed in hashes.values()]),
            (_PAIRS, [first << _HALF | second for first, second in pairwise(sequence)]),
            (_GRAMS, [gram for word in hashes for gram in _grams(word, seed)]),
        ):
            keys += list(dict.fromkeys(part))[: LONGEST_TEXT - len(keys)]
            ends.append(len(keys))
            lengths.append(length / sqrt(len(passages)))
    return keys, np.array(ends, np.int64), np.array(lengths, np.float64)


@subroutine
def _chain(key: int) -> int:
    return (key + 3 * (key >> _HALF)) % _CHAINS


@subroutine
def _find(table: Table, heads: Columns, key: int) -> int:
    row = heads[_chain(key)] if len(heads) else UNKNOWN
    while row != UNKNOWN and table[row].key != key:
        row = table[row].earlier
    return int(row)


@subroutine
def _link(table: Table, heads: Columns, row: int) -> None:
    chain = _chain(table[row].key)
    table[row].earlier, heads[chain] = heads[chain], row


@kernel
def link_terms(table: Table, heads: Columns) -> None:
    for row in range(len(table)):
        _link(table, heads, row)


@kernel
def weigh_terms(
    table: Table, heads: Columns, texts: int, keys: Ints, ends: Ints, lengths: Floats
) -> tuple[Columns, NDArray[np.float32]]:
    rows, values = np.empty(len(keys), np.int32), np.zeros(len(keys), np.float32)
    for j, key in enumerate(keys):
        rows[j] = _find(table, heads, key)
    for part, length in enumerate(lengths):
        square = 0.0
        for j in range(ends[part], ends[part + 1]):
            had = 0 if rows[j] == UNKNOWN else min(table[rows[j]].texts, texts)
            values[j] = 1 + log((texts + 2) / (had + 1))
            square += values[j] ** 2
        for j in range(ends[part], ends[part + 1]):
            values[j] *= length / sqrt(square)
    return rows, values


@kernel
def add_terms(table: Table, heads: Columns, totals: Ints, keys: Ints, rows: Columns) -> None:
    for j, key in enumerate(keys):
        rows[j] = _find(table, heads, key)
        if rows[j] == UNKNOWN:
            rows[j] = totals[0]
            totals[0] += 1
            table[rows[j]].key = key
            _link(table, heads, rows[j])
        table[rows[j]].texts += 1
    totals[1] += 1
