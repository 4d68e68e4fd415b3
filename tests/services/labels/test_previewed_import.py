"""The API writes only what its preview showed, and can be retried."""

import pytest

from classifier.models import LabelSheet, Reference
from classifier.services.labels import planning, sheet_import
from classifier.services.reading import references
from tests.services.labels.sheets import apply_preview, effects, labels, preview
from tests.support import records

SHEET = "accession,label\nA,covid\nB,covid\n"


def test_a_row_that_was_unmatched_in_the_preview_is_never_applied(reviewer):
    first, previewed = records.scored(accession="A"), preview(reviewer, SHEET)
    later = records.scored(accession="B")

    assert effects(previewed) == ["new", "unmatched"]
    assert apply_preview(reviewer, previewed).status_code == 409
    assert labels(first, later) == ["", ""]


def test_a_row_that_showed_no_change_does_not_undo_a_later_import(reviewer):
    case, previewed = records.scored(accession="A", confirmed="covid19"), preview(reviewer, SHEET)
    references.import_label(None, case, "normal")

    assert apply_preview(reviewer, previewed).status_code == 409
    assert labels(case) == ["normal"]


def test_a_retry_succeeds_and_writes_nothing_more(reviewer):
    first, previewed = records.scored(accession="A"), preview(reviewer, SHEET)
    apply_preview(reviewer, previewed)
    assert effects(apply_preview(reviewer, previewed).json()) == ["same", "unmatched"]

    later = records.scored(accession="B")
    references.import_label(None, first, "normal")

    assert effects(apply_preview(reviewer, previewed).json()) == ["ignored", "ignored"]
    assert labels(first, later) == ["normal", ""]


def test_a_retry_finishes_an_interrupted_import(reviewer, monkeypatch):
    cases, previewed = [records.scored(accession=each) for each in "AB"], preview(reviewer, SHEET)

    def first_row_only(planned):
        yield planned[0].writes
        raise ConnectionError

    stored = LabelSheet.objects.get()
    with monkeypatch.context() as patch:
        patch.setattr(planning, "writes_of", first_row_only)
        with pytest.raises(ConnectionError):
            sheet_import.apply_stored(stored, sheet_import.sheet_of(stored))

    assert effects(apply_preview(reviewer, previewed).json()) == ["same", "new"]
    assert (labels(*cases), Reference.objects.count()) == (["covid19"] * 2, 2)
