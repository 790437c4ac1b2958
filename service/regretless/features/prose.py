"""Telling prose from the names of categories and from ids, by what a field's strings look like.

A field is prose from its first sentence on, or once it has had several different phrases.
"""

import re
from collections.abc import Iterable
from typing import Any

from regretless.features.words import HAN, KANA, THAI_LAO_TIBETAN_MYANMAR_KHMER

CONVINCING = 16.0  # the words of a field's distinct phrases; a sentence counts as this many
_SENTENCE, _PHRASE = 4, 2  # words
_LOOKED_AT = 256  # characters
_LETTER = re.compile(r"[^\0-@\[-`{-\xbf\u2000-\u2bff]")  # or an emoji; not a digit or a sign
_CHARACTERS_A_WORD = {
    re.compile(f"[{HAN}]"): 2,
    re.compile(f"[{KANA}]"): 3,
    re.compile(f"[{THAI_LAO_TIBETAN_MYANMAR_KHMER}]"): 4,
}
_CODE = re.compile(r"(?=[!-~]*+\Z).*[0-9@/_]")


def evidence(text: str) -> float:
    """How far this string shows that its field is prose. Two capitalised words are a name.

    >>> [evidence(text) for text in ("u-17", "New York", "red shoes", "where is my card?")]
    [0.0, 0.0, 2.0, 16.0]
    """
    text = text[:_LOOKED_AT]
    if text.isascii() and text.isprintable() and " " not in text:
        return 0.0
    spaced = list(filter(_LETTER.search, text.split()))
    if len(spaced) == _PHRASE and all(word[0].isupper() for word in spaced):
        return 0.0
    unspaced = sum(len(script.findall(text)) / size for script, size in _CHARACTERS_A_WORD.items())
    length = max(float(len(spaced)), unspaced + len(spaced) - 1)
    return CONVINCING if length >= _SENTENCE else length * (length >= _PHRASE)


def reads_as_words(text: str, so_far: float) -> bool:
    """For a new string in a field with this much evidence. An id or an address is never split."""
    own = evidence(text)
    return so_far + own >= CONVINCING and (own > 0 or not _CODE.match(text))


def is_prose(values: Iterable[Any]) -> bool:
    """Whether a session would read most of a column's distinct values as words."""
    values = list(values)
    if not all(isinstance(value, str) for value in values):
        return False
    distinct = set(values)
    total = sum(map(evidence, distinct))
    return total >= CONVINCING and 2 * sum(evidence(text) > 0 for text in distinct) > len(distinct)
