import pytest

from classifier.models import Read
from classifier.services.reading import references
from tests.support import records


def standing(case):
    case = records.fresh(case)
    return "disputed" if case.disputed else (case.confirmed_label, case.confirmed_by)


def test_one_read_confirms_its_reader_corrects_it_and_a_colleague_needs_a_reason(reviewer, colleague):
    case = records.scored()

    for label in ("covid19", "normal"):
        assert reviewer.read(case, label).status_code == 201
        assert standing(case) == (label, "read")
    assert [colleague.read(case, "covid19", note).status_code for note in ("", "2", "Both bases.")] == [
        409,
        409,
        201,
    ]

    assert standing(case) == ("covid19", "adjudication")
    history = [(read.label, read.superseded_at is None) for read in Read.objects.all()]
    assert history == [("covid19", False), ("normal", True), ("covid19", True)]


def test_two_agreeing_reads_confirm(two_reads, reviewer, colleague):
    case = records.scored()

    reviewer.read(case, "pneumonia")
    reviewer.read(case, "covid19")
    assert standing(case) == ("", "")
    colleague.read(case, "covid19")
    assert standing(case) == ("covid19", "agreement")
    assert records.fresh(case).blind_label == "covid19"


def test_a_disagreement_needs_a_third_reviewer_with_a_reason(two_reads, reviewer, colleague, admin):
    case = records.scored()
    reviewer.read(case, "normal")
    colleague.read(case, "covid19")
    reviewer.read(case, "normal", "I am sure.")
    assert standing(case) == "disputed"

    assert "reason" in admin.read(case, "pneumonia").json()["detail"]
    assert admin.read(case, "pneumonia", "Left base.").json()["kind"] == "adjudication"
    assert colleague.read(case, "normal").status_code == 409

    assert standing(case) == ("pneumonia", "adjudication")
    assert "Left base." in reviewer.text(case.get_absolute_url())


def test_a_party_who_has_seen_the_case_cannot_give_in(two_reads, reviewer, colleague):
    case = records.scored()
    reviewer.read(case, "normal")
    colleague.read(case, "covid19")
    assert 'name="label"' not in colleague.text(case.get_absolute_url())

    assert "third reviewer" in colleague.read(case, "normal", "As she says.").json()["detail"]
    assert standing(case) == "disputed"


def test_one_click_does_not_remove_an_agreed_label(two_reads, reviewer, colleague):
    case = records.scored()
    for person in (reviewer, colleague):
        person.read(case, "normal")

    page = reviewer.post(f"/cases/{case.uuid}/read/", {"label": "covid19", "note": "?!"}).text

    assert "Give a reason" in page
    assert "?!</textarea>" in page
    assert standing(case) == ("normal", "agreement")


def test_changing_the_setting_keeps_confirmed_labels(reviewer, colleague, admin):
    early, late = records.scored(), records.scored()
    reviewer.read(early, "normal")

    admin.post("/settings/", {"reads_required": 2})
    reviewer.read(late, "covid19")
    assert (standing(early), standing(late)) == (("normal", "read"), ("", ""))

    assert "Confirm 1 on one read" in admin.post("/settings/", {"reads_required": 1}, follow=True).text
    admin.post("/settings/half-read/", {"count": 2})
    assert standing(late) == ("", "")
    admin.post("/settings/half-read/", {"count": 1})
    assert standing(late) == ("covid19", "read")


def test_a_reviewer_can_correct_an_import(reviewer):
    case = records.scored()
    references.import_label(None, case, "normal")

    reviewer.read(case, "other_finding")

    assert standing(case) == ("other_finding", "read")


@pytest.mark.parametrize("status", ["held", "refused", "failed"])
def test_a_case_without_a_result_takes_no_read(reviewer, status):
    assert reviewer.read(records.stopped(status), "normal").status_code == 409


def test_only_the_five_answers_are_taken(reviewer):
    assert reviewer.read(records.scored(), "flu").status_code == 400
