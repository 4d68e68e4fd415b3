"""Tests of the labeller on the whole reports in `labelled_reports.toml`."""

import tomllib
from pathlib import Path

import pytest

from classifier.labels import ABSENT, PRESENT, UNCERTAIN
from classifier.radiology.labelling import PHRASES, Labeller

STYLES = tomllib.loads(Path(__file__).with_name("labelled_reports.toml").read_text(encoding="utf-8"))
REPORTS = [
    pytest.param(text, labels, id=f"{style}-{number}")
    for style, reports in STYLES.items()
    for number, (text, labels) in enumerate(reports)
]
LABELLER = Labeller()


def expected(labels):
    words = labels.split()
    silent = [] if "only" in words else [code for code in PHRASES if code not in ("covid19", "tuberculosis")]
    return dict.fromkeys(silent, ABSENT) | {
        word.strip("-?"): ABSENT if word[0] == "-" else UNCERTAIN if word[-1] == "?" else PRESENT
        for word in words
        if word != "only"
    }


@pytest.mark.parametrize(("text", "labels"), REPORTS)
def test_a_report_gets_its_labels(text, labels):
    reading = LABELLER.read(text)
    assert reading.labels == expected(labels)
    assert bool(reading.labels) == (labels != "only")
