"""Text gives the same features on every Python. `test_environments.py` runs this on each."""

import hashlib
import unicodedata

import pytest

from regretless.errors import Problem
from regretless.features import unicode_14
from regretless.features.times import read_time
from regretless.features.words import composed, words
from regretless.formats import LIBSVM
from tests.support.formats import NUMBERS, read


@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="only Python 3.11 can tell")
@pytest.mark.slow
def test_the_table_holds_what_unicode_14_assigns():
    characters = "".join(map(chr, range(0x110000)))
    assigned = "".join(c for c in characters if unicodedata.category(c) != "Cn")
    assert "".join(unicode_14.assigned_runs().findall(characters)) == assigned


def test_a_word_ends_where_a_script_without_spaces_begins():
    assert words("iPhone手机 café東京x", 2, 99) == sorted(
        ["iphone", "手机", "手", "机", "café", "東京", "東", "京", "x"]
    )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "newer",
    ["\U00011f04", "\u0cf3", "\U0001e030", "\ua7cb"],
    ids=["a letter", "a mark", "a compatibility form", "a capital"],
)
def test_a_character_newer_than_unicode_14_is_no_letter(version, newer):
    assert words(f"a{newer}b", version, 99) == ["a", "b"]


def test_no_accent_is_composed_across_a_newer_mark():
    assert composed("e\U00010efd\u0301") == "e\U00010efd\u0301"


@pytest.mark.slow
def test_every_character_is_read_as_the_stored_models_read_it():
    """The digest is from the release of format 2, on Python 3.11.7."""
    digest = hashlib.sha256()
    for start in range(0, 0x34000, 0x100):
        text = " ".join(f"{c} A{c}\u0323b" for c in map(chr, range(start, start + 0x100)))
        digest.update(ascii([words(text, 1, 9999), words(text, 2, 9999), composed(text)]).encode())
    assert digest.hexdigest()[:16] == "12b7a9a9d88bc19b"


def test_the_hour_24_is_no_time():
    assert read_time("2024-01-01T24:00") is None
    assert ("hour=0", 1) in read_time("2024-01-24T00:24")


def test_a_libsvm_index_without_a_value_is_refused():
    with pytest.raises(Problem, match="is not INDEX:VALUE"):
        read(b"1 1:2 3: \n", LIBSVM, NUMBERS)
