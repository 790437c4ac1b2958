"""Text into words."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

from regretless.features import unicode_14

HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3041-\u3096\u309d\u309e\u30a1-\u30fa\u30fc-\u30fe"
THAI_LAO_TIBETAN_MYANMAR_KHMER = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0edf\u0f40-\u0fbc"
THAI_LAO_TIBETAN_MYANMAR_KHMER += "\u1000-\u103f\u1780-\u17d3"
_UNSPACED = HAN + KANA + THAI_LAO_TIBETAN_MYANMAR_KHMER
_FLAG = "[\U0001f1e6-\U0001f1ff]{2}"
_PICTOGRAPH = "[\u231a-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]"
_IS_HAN = re.compile(f"[{HAN}]")
# Soft hyphens, joiners, variation selectors and skin tones change only how a word is drawn.
_STYLING = re.compile("[\u00ad\u200d\u2060\ufe00-\ufe0f\ufeff\U0001f3fb-\U0001f3ff]")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)
_MARKS = range(0x300, 0x2000)
_END_OF_LETTERS = 0x31350  # in Unicode 14
_NFC = partial(unicodedata.normalize, "NFC")


def composed(text: str) -> str:
    """Systems differ in whether an accent is a character of its own; readers see no difference."""
    return text if text.isascii() else unicode_14.apply(_NFC, text)


def words(text: str, version: int, most: int) -> list[str]:
    """Sorted and in lower case. Splitting may stop once it has found more than `most`."""
    if text.isascii():
        return sorted(set(_ASCII_WORD.findall(text.lower())))
    if version == 1:
        return sorted(set(_spaced_words().findall(composed(unicode_14.apply(str.lower, text)))))
    found = set()
    for word in _split(unicode_14.apply(_folded, _STYLING.sub("", text))):
        found.add(word)
        if len(found) > most:
            break
    return sorted(found)


def first_words(text: str, most: int) -> list[str]:
    """The words that `words` finds, in their order and with their repeats."""
    if text.isascii():
        return [word[0].lower() for word in islice(_ASCII_WORD.finditer(text), most)]
    return list(islice(_split(unicode_14.apply(_folded, _STYLING.sub("", text))), most))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _split(text: str) -> Iterator[str]:
    """Where a script has no spaces, pairs of characters stand in for words, which needs no
    dictionary of the language. A Han character means something alone, so it counts alone too."""
    for match in _any_words().finditer(text):
        run = match["unspaced"]
        if run is None or len(run) == 1:
            yield match[0]
        else:
            yield from (run[i : i + 2] for i in range(len(run) - 1))
            yield from (han[0] for han in _IS_HAN.finditer(run))


@cache
def _spaced_words() -> re.Pattern[str]:
    return re.compile(f"{_letter()}+")


@cache
def _any_words() -> re.Pattern[str]:
    spaced = _letter(excluded=f"[{_UNSPACED}]")
    return re.compile(f"(?P<unspaced>[{_UNSPACED}]+)|{_FLAG}|{_PICTOGRAPH}|{spaced}+")


def _letter(excluded: str = "\0") -> str:
    """A character class of what words are made of: Unicode 14's letters, digits and marks.

    To `re` a combining mark is no letter, which would cut Hindi or Thai words to pieces.
    """
    marks = "".join(c for c in map(chr, _MARKS) if unicodedata.category(c).startswith("M"))
    characters = re.sub(excluded, " ", "".join(map(chr, range(_END_OF_LETTERS))))
    # In the order of their code points, each run of letters is a range.
    assigned = " ".join(unicode_14.assigned_runs().findall(characters))
    runs = re.findall(rf"[\w{marks}]+", assigned)
    return "[" + "".join(f"{run[0]}-{run[-1]}" for run in runs) + "]"
