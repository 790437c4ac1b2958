"""Which strings are read as words, and that a stored one is always read the same."""

import pytest

from regretless import Model
from regretless.features.prose import is_prose
from tests.support.exports import bits, forked

SENTENCES = [
    "my card has not arrived",
    "моя карта не пришла",
    "لم تصل بطاقتي بعد",
    "मेरा कार्ड नहीं आया",
    "카드가 아직 오지 않았어요",
    "我的银行卡还没有到",
    "カードがまだ届いていません",
    "บัตรของฉันยังมาไม่ถึงเลย",
]
PHRASES = [f"{colour} {item}" for item in ("shoes", "hats", "coats") for colour in "abcd"]
NOT_PROSE = {
    "plans": ["No internet service", "Fiber optic", "Bank transfer (automatic)", "Mailed check"],
    "names": [f"{first} {last}" for first in ("Ann", "Bo", "Cy") for last in ("Li", "Wu", "Yu")],
    "ids": [f"550e8400-e29b-41d4-a716-{n:012}" for n in range(20)],
    "addresses": [f"https://example.com/a/b/c?d={n}" for n in range(20)],
    "phones": [f"+47 912 34 5{n:02}" for n in range(20)],
    "towns": ["北京", "上海市", "東京都", "กรุงเทพ"],
}


def features(values, **settings):
    model = Model(algorithm="perceptron", features=settings)
    model.update_batch([{"f": value} for value in values], [1] * len(values))
    return list(model.model()["weights"])


@pytest.mark.parametrize("sentence", SENTENCES)
def test_a_sentence_in_any_script_is_read_as_if_declared(sentence):
    assert features([sentence]) == features([sentence], text=["f"])
    assert is_prose([sentence])


@pytest.mark.parametrize("values", NOT_PROSE.values(), ids=NOT_PROSE)
def test_categories_and_ids_stay_whole(values):
    assert features(values * 2) == [f"f={value}" for value in values]
    assert not is_prose(values)


def test_the_eighth_phrase_makes_a_field_prose_and_the_earlier_ones_keep_their_columns():
    found = features([*PHRASES[:8], PHRASES[0], "Socks", "ann@example.com"])
    kept = [f"f={phrase}" for phrase in PHRASES[:7]]
    assert found == [*kept, "f:d", "f:hats", "f:socks", "f=ann@example.com"]


@pytest.mark.parametrize("settings", [{"categories": ["f"]}, {"infer": False}])
def test_a_declaration_overrides(settings):
    assert features(SENTENCES[:1], **settings) == [f"f={SENTENCES[0]}"]


@pytest.mark.slow
def test_a_table_single_calls_and_a_replay_leave_the_same_bits(app):
    titles = [*PHRASES, *SENTENCES, "socks", ""]
    x = [{"title": titles[n % 22], "body": f"{SENTENCES[n % 3]} w{n}", "n": n} for n in range(130)]
    y = [n % 3 for n in range(130)]
    batch, single = (app.create(name, "auto_classifier", seed=0) for name in ("batch", "single"))
    batch.post("update/batch", x=x, y=y)
    for one, label in zip(x, y, strict=True):
        single.post("update", x=one, y=label)
    assert bits(batch) == bits(single) == bits(forked(single, "fork"))
