import pytest

from classifier.labels import LABEL_NAMES, RESULT_NAMES
from classifier.sheets.label_words import UnclearWord, parse_label, parse_pcr, parse_presence

SPELLINGS = {
    "normal": ["NORMAL", " Normal. ", "No Finding", "no_findings", "healthy"],
    "pneumonia": ["Viral Pneumonia", "non-COVID pneumonia", "pneumonia, not COVID", "Pneumonia (bacterial)"],
    "covid19": ["COVID-19", "covid", "Covid\u201119", "COVID+", "SARS-CoV-2", "Pneumonia/Viral/COVID-19"],
    "other_finding": ["other finding", "other_finding"],
    "unreadable": ["Unreadable", "non-diagnostic"],
}


@pytest.mark.parametrize(
    ("label", "word"), [(label, word) for label in SPELLINGS for word in SPELLINGS[label]]
)
def test_ordinary_spellings(label, word):
    assert parse_label(word) == label


def test_the_products_own_words_are_understood():
    for label, name in (*LABEL_NAMES.items(), *RESULT_NAMES.items()):
        assert parse_label(name) == parse_label(label) == label


@pytest.mark.parametrize(
    "word",
    [
        *(
            "negative",
            "positive",
            "non-COVID",
            "no COVID pneumonia",
            "no pneumonia",
            "not normal",
            "abnormal",
        ),
        *("COVID?", "?COVID", "COVID-", "COVID (-)", "COVID ✗", "suspected COVID", "COVID/pneumonia"),
        *("normal/pneumonia", "0", "1", "2", "", "other", "Lung_Opacity"),
    ],
)
def test_an_ambiguous_label_is_quoted_and_not_guessed(word):
    with pytest.raises(UnclearWord) as raised:
        parse_label(word)
    assert f"'{word}'" in str(raised.value)


def test_pcr_results():
    assert {parse_pcr(word) for word in ("Positive", "POS", "+", "+ve", "detected")} == {"positive"}
    assert {parse_pcr(word) for word in ("negative", "neg.", "-ve", "Not Detected")} == {"negative"}


@pytest.mark.parametrize("word", ["1", "yes", "-", "+/-", "positive?", "not positive", "inconclusive", "ND"])
def test_an_unclear_pcr_result_is_not_guessed(word):
    with pytest.raises(UnclearWord, match="positive or negative"):
        parse_pcr(word)


@pytest.mark.parametrize(
    ("presence", "words"),
    [
        (
            "present",
            ["Yes", "y", "1", "1.0", "1,00", "TRUE", "WAHR", "Present", "pos.", "positive", "+", "✓"],
        ),
        (
            "absent",
            ["No", "N", "0", "0.0", "0E+00", "False", "absent", "negative", "-ve", "not seen", "Not present"],
        ),
        ("", ["N/A", "NaN", "unknown", "not assessed"]),
    ],
)
def test_answers_about_a_finding(presence, words):
    assert {word: parse_presence(word) for word in words} == dict.fromkeys(words, presence)


@pytest.mark.parametrize(
    "word",
    ["-1", "-1.0", "?", "yes?", "possible", "uncertain", "-", "x", "+/-", "y/n", "0.1", "10", "2", "None"],
)
def test_a_hedge_about_a_finding_is_not_guessed(word):
    with pytest.raises(UnclearWord, match="yes or no"):
        parse_presence(word)
