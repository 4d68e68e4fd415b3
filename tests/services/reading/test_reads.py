import pytest

from classifier.models import Read
from classifier.services.reading import references
from tests.support import records


def standing(case):
    case = records.fresh(case)
    return "disputed" if case.disputed else (case.confirmed_label, case.confirmed_by)


def test_one_read_confirms_and_a_correction_supersedes_without_overwriting(reviewer, colleague):
    case = records.scored()

    for person, label in ((reviewer, "normal"), (colleague, "covid19"), (reviewer, "normal")):
        assert person.read(case, label).status_code == 201
        assert standing(case) == (label, "read")
    history = [(read.label, read.superseded_at is None) for read in Read.objects.all()]
    assert history == [("normal", False), ("covid19", True), ("normal", True)]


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
    colleague.read(case, "normal")

    assert standing(case) == ("pneumonia", "adjudication")
    assert "Left base." in reviewer.text(case.get_absolute_url())


def test_giving_in_to_a_colleague_confirms_but_is_not_blind_agreement(two_reads, reviewer, colleague):
    case = records.scored()
    reviewer.read(case, "normal")
    colleague.read(case, "covid19")
    colleague.get(case.get_absolute_url())

    colleague.read(case, "normal")

    case = records.fresh(case)
    assert (case.confirmed_label, case.blind_label, case.second_blind_answer) == ("normal", "", "covid19")


def test_changing_the_setting_keeps_confirmed_labels(reviewer, colleague, admin):
    early, late = records.scored(), records.scored()
    reviewer.read(early, "normal")

    admin.post("/settings/", {"reads_required": 2})
    reviewer.read(late, "covid19")
    assert (standing(early), standing(late)) == (("normal", "read"), ("", ""))

    admin.post("/settings/", {"reads_required": 1})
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
