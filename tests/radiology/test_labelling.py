import random
import textwrap

import pytest

from classifier.labels import ABSENT, PRESENT, UNCERTAIN
from classifier.radiology.examinations import is_chest_xray
from classifier.radiology.labelling import CUE_HELP, CUES, DENIALS, HINTS, PHRASES, Cue, Labeller
from classifier.radiology.labelling.phrases import GAP, spellings
from tests.radiology.test_labelling_reports import LABELLER, STYLES

TEXTS = [text for reports in STYLES.values() for text, _ in reports]


def label(labeller, text, code):
    return labeller.read(text).labels.get(code)


def test_a_mention_points_at_the_deciding_sentence():
    text = "Name: İİİ ß\r\nFindings:  No left effusion.  There is a small right\r\neffusion. Clear lungs."
    mentions = LABELLER.read(text).mentions
    assert {code: (found, text[start:end]) for code, (found, start, end) in mentions.items()} == {
        "effusion": (PRESENT, "There is a small right\r\neffusion."),
        "pneumonia": (ABSENT, "Clear lungs."),
        "opacity": (ABSENT, "Clear lungs."),
    }


def test_an_addendum_alone_has_mentions_but_no_labels():
    reading = LABELLER.read("ADDENDUM 4 May:\nThere is a tiny pneumothorax. No other nodule is seen.")
    assert (reading.is_addendum, reading.labels) == (True, {})
    assert {code: mention.label for code, mention in reading.mentions.items()} == {"pneumothorax": PRESENT}


def test_an_addendum_with_its_original_is_a_report():
    reading = LABELLER.read("Clear lungs.\nAddendum: There is a tiny pneumothorax.")
    assert (reading.is_addendum, bool(reading.labels)) == (False, True)


def test_another_language_has_no_mentions():
    assert LABELLER.read("Addendum: Kein Pneumothorax.").mentions == {}


@pytest.mark.parametrize("width", [40, 64, 80])
@pytest.mark.parametrize("case", [str, str.upper])
def test_wrapping_and_capitals_change_no_label(width, case):
    for text in TEXTS:
        if "\n" not in text:
            wrapped = case(textwrap.fill(text, width, break_on_hyphens=False))
            assert LABELLER.read(wrapped).labels == LABELLER.read(text).labels, wrapped


@pytest.mark.parametrize(("table", "expected"), [(PHRASES, PRESENT), (HINTS, UNCERTAIN), (DENIALS, ABSENT)])
def test_every_built_in_phrase_gives_its_label(table, expected):
    for code, phrases in table.items():
        for words in (words for phrase in phrases for words in spellings(phrase)):
            text = f"The lines are still there. {' '.join(word for word in words if word != GAP)}."
            assert LABELLER.read(text).mentions[code].label == expected, text


def test_every_cue_has_phrases_and_an_explanation():
    assert set(CUES) == set(CUE_HELP) == set(Cue)


def test_a_new_finding_behaves_like_the_others():
    labeller = Labeller({"fracture": ["rib fracture"], "unused": [], "blank": [" ", "..."]})
    assert label(labeller, "Left RIB\nFRACTURES.", "fracture") == PRESENT
    assert label(labeller, "No effusion or rib fracture.", "fracture") == ABSENT
    assert label(labeller, "Possible rib fracture.", "fracture") == UNCERTAIN
    labels = labeller.read("Clear lungs.").labels
    assert labels["fracture"] == ABSENT
    assert labels.keys().isdisjoint({"unused", "blank"})


def test_an_added_phrase_can_overlap_the_built_in_ones():
    labeller = Labeller(
        {
            "pericardial": ["pericardial effusion"],
            "cavity": ["cavitating pneumonia"],
            "pneumothorax": ["absent lung markings"],
            "effusion": ["effusion"],
        }
    )
    labels = labeller.read("Pericardial effusion. Cavitating pneumonia. Absent lung markings.").labels
    present = {code for code in labels if labels[code] == PRESENT}
    assert present == {"pericardial", "cavity", "pneumonia", "opacity", "pneumothorax"}


@pytest.mark.parametrize(
    ("cue", "phrase", "text", "expected"),
    [
        (Cue.NEGATION_BEFORE, "devoid of", "The lungs are devoid of nodules.", ABSENT),
        (Cue.NEGATION_AFTER, "vanished", "The nodule has vanished.", ABSENT),
        (Cue.HEDGE_BEFORE, "conceivably", "There is conceivably a nodule.", UNCERTAIN),
        (Cue.IGNORED_PHRASE, "muscle mass", "Low muscle mass. Clear lungs.", ABSENT),
        (Cue.IGNORED_PHRASE, "tumour", "Tumour of the rib. Clear lungs.", ABSENT),
        (Cue.IGNORED_HEADING, "Referrer's note:", "Referrer's note: nodule\nFindings: Clear lungs.", ABSENT),
        (Cue.NORMAL, "all fine", "All fine.", ABSENT),
    ],
)
def test_an_added_cue_changes_the_label(cue, phrase, text, expected):
    assert label(LABELLER, text, "nodule") != expected
    assert label(Labeller(cues={cue.value: [phrase]}), text, "nodule") == expected


def test_an_added_phrase_is_never_a_pattern():
    labeller = Labeller({"odd": [".*", "(a+)+$", "[", "heart|lungs", "heart ... normal"]})
    assert label(labeller, "The heart is normal. Clear lungs.", "odd") == ABSENT


def test_the_fingerprint_follows_the_additions():
    variants = [
        Labeller(),
        Labeller({"nodule": ["lump"]}),
        Labeller({"lump": ["lump"]}),
        Labeller(cues={"normal": ["lump"]}),
    ]
    assert len({labeller.fingerprint for labeller in variants}) == len(variants)
    assert Labeller({"nodule": []}).fingerprint == LABELLER.fingerprint
    assert len(LABELLER.fingerprint) <= 32


@pytest.mark.parametrize("seed", range(4))
def test_no_text_or_addition_causes_a_crash(seed):
    chance = random.Random(seed)
    words = [word for text in TEXTS for word in text.split()]
    marks = [
        *"\n\r\t.:;,?-/()[]|*=±İß²٣½\0\ud800\u2028\u0301\xa0",
        "\n\n",
        "...",
        "Addendum",
        "CTR 0/0",
        "History:",
    ]

    def noise(most):
        pieces = (chance.choice(chance.choice([words, marks])) for _ in range(chance.randrange(most)))
        return "".join(piece + chance.choice(["", " ", " "]) for piece in pieces)

    additions = {key: [noise(4) for _ in range(5)] for key in (*Cue, "nodule", "new")}
    for labeller in (LABELLER, Labeller(additions, additions)):
        for _ in range(800):
            text = noise(chance.choice([4, 12, 80]))
            reading = labeller.read(text)
            assert all(0 <= start < end <= len(text) for _, start, end in reading.mentions.values())
            assert is_chest_xray(noise(4), text) in (True, False, None)
