"""Keys: what a named session calls its features.

A key alternates names and marks, as in `("user", ".", "tier", "=", "gold")`. The marks stand
apart from the names, so no spelling can make two keys collide. A field is the path to a value,
and is also the key of the number that it holds; at the top level it is a plain string.
Keys are stored in snapshots.
"""

import orjson
from xxhash import xxh3_64_intdigest

Key = str | tuple[str, ...]
Field = Key
Entry = tuple[Key, float]

INTERCEPT: Key = ()
MEMBER, POSITION = ".", "["  # steps of a path: into an object, and into a list
CATEGORY, WORD, TIME = "=", ":", "@"
NULL = "?"  # the column of a field that has held nulls and no number yet
HASHED, ERASED = "#", "!"  # columns of no field
MARKS = frozenset((MEMBER, POSITION, CATEGORY, WORD, TIME, NULL, HASHED, ERASED))
TREND = "trend"
_BYTES_PER_KEY = 200


def under(field: Field, mark: str, name: str) -> Key:
    return (field, mark, name) if isinstance(field, str) else (*field, mark, name)


def mark_of(key: Key) -> str:
    """The last mark. A top-level number is a member of x, and the intercept counts as one."""
    return MEMBER if isinstance(key, str) or not key else key[-2]


def is_number(key: Key) -> bool:
    return mark_of(key) in (MEMBER, POSITION)


def field_of(key: Key) -> Field:
    return key if is_number(key) else parent_of(key)


def parent_of(key: Key) -> Field:
    """A key less its last mark and name."""
    return key[0] if len(key) == 3 else key[:-2]


def title(key: Key) -> str:
    """A key as users read it: `user.age`, `colour=red` or `subject:free`. Two may read alike."""
    if isinstance(key, str):
        return key
    return "".join(MEMBER if i % 2 and part == POSITION else part for i, part in enumerate(key))


def stable_hash(key: Key) -> int:
    """64 bits that are the same in every process and release."""
    return xxh3_64_intdigest(orjson.dumps(key))


class RetiredHashes(set[int]):
    """The hashes of erased features. What was learned under one may be shared with other features,
    so it is left alone, and the feature moves on to a hash that it has never had."""

    def current(self, hashed: int) -> int:
        while hashed in self:
            hashed = xxh3_64_intdigest(str(hashed).encode())
        return hashed

    def retire(self, hashed: int, columns: int = 2**64) -> None:
        """Move it on until it falls in another of this many columns, if there is one."""
        before = self.current(hashed)
        self.add(before)
        while columns > 1 and (after := self.current(hashed)) % columns == before % columns:
            self.add(after)


def key_bytes(key: Key) -> int:
    return _BYTES_PER_KEY + (len(key) if isinstance(key, str) else sum(map(len, key)))
