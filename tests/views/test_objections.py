"""The "I disagree" button: what reviewers get, what the clinician learns, and what it never changes."""

import pytest

from classifier.models import AuditEvent, Case, Objection
from classifier.services.cases import copies
from classifier.services.shared.locks import case_lock
from tests.support import records
from tests.support.validations import JSON, started

LISTED = "cases/?disagreements=true&reference=report&confirmed_label=none"
NOTICE = "its label has now been confirmed"


def disagree(person, case, **fields):
    return person.post(f"/cases/{case.uuid}/disagree/", fields, follow=True).text


def listed_for(reviewer):
    return [each["id"] for each in reviewer.json(LISTED)["results"]]


def test_it_goes_to_the_reviewers_and_the_clinician_sees_the_outcome_once(clinician, reviewer):
    case, _ = records.scored("covid19", by=clinician), records.scored(by=clinician)
    assert listed_for(reviewer) == []

    assert "You disagreed with the model" in disagree(clinician, case)

    assert listed_for(reviewer) == [str(case.uuid)]
    assert "A clinician disagrees" in reviewer.text(f"/{LISTED}")
    assert "A clinician disagrees" not in reviewer.text("/cases/")
    assert NOTICE not in clinician.text("/upload/")
    read = reviewer.post(f"/{LISTED.replace('?', f'{case.uuid}/read/?')}", {"label": "other_finding"})
    assert read.status_code == 302
    assert (case.reads.get().blind, case.reads.get().from_disagreements) == (True, True)
    assert listed_for(reviewer) == []
    assert NOTICE in clinician.text("/upload/")
    assert "confirmed as <strong>Other finding" in clinician.text(case.get_absolute_url())
    assert NOTICE not in clinician.text("/upload/")

    reviewer.read(case, "normal")
    assert NOTICE in clinician.text("/upload/")
    assert clinician.json(f"cases/{case.uuid}/disagreements/")[0]["outcome"] == "normal"


def test_it_is_not_a_label(clinician, admin):
    case = records.scored("covid19", by=clinician)
    before = Case.objects.values().get(), admin.json("metrics/")

    disagree(clinician, case, reason="Normal")

    assert (Case.objects.values().get(), admin.json("metrics/")) == before


def test_the_reason_is_text_and_is_kept_from_a_blind_reader_and_the_audit_trail(clinician, reviewer):
    case = records.scored("covid19", by=clinician)
    disagree(clinician, case, reason="<b>Oedema</b>, not COVID")

    assert "Oedema" not in reviewer.text(case.get_absolute_url()) + reviewer.text(f"/{LISTED}")
    assert reviewer.json(f"cases/{case.uuid}/disagreements/") == []
    assert not AuditEvent.objects.filter(detail__contains="Oedema").exists()
    reviewer.read(case, "other_finding")
    assert "&lt;b&gt;Oedema&lt;/b&gt;, not COVID" in reviewer.text(case.get_absolute_url())


def test_a_repeat_makes_one_and_it_can_be_withdrawn(clinician, reviewer):
    case = records.scored(by=clinician)
    url = f"/api/v1/cases/{case.uuid}/disagreements/"
    assert clinician.post(url, {"reason": "Left base"}, JSON).status_code == 201
    disagree(clinician, case)
    assert list(Objection.objects.values_list("reason", flat=True)) == ["Left base"]

    assert ">I disagree<" in disagree(clinician, case, withdraw="true")
    assert listed_for(reviewer) == []


def test_a_stale_page_cannot_withdraw_one_that_has_been_answered(clinician, reviewer):
    case = records.scored(by=clinician)
    disagree(clinician, case)
    reviewer.read(case, "covid19")

    assert "can no longer be withdrawn" in disagree(clinician, case, withdraw="true")
    assert Objection.objects.exists()


def test_lists_that_a_validation_has_emptied_say_so(clinician, reviewer, admin):
    disagree(clinician, records.scored(by=clinician))
    started(admin, [reviewer])

    for url in (f"/{LISTED}", "/cases/?order=triage&confirmed_label=none&actionable=true"):
        assert "No cases to list" in reviewer.text(url)


@pytest.mark.parametrize(
    ("make", "reason", "message"),
    [
        (lambda by: records.queued(by), "", "no result to disagree with"),
        (lambda by: records.scored(by=by, confirmed="normal"), "", "already been confirmed as Normal"),
        (lambda by: records.scored(by=by), "x" * 2001, "up to 2,000 characters"),
        (lambda by: records.scored(by=by), "a\0b", "must be plain text"),
    ],
)
def test_a_refusal_says_why(clinician, make, reason, message):
    assert message in disagree(clinician, make(clinician), reason=reason)
    assert not Objection.objects.exists()


def test_it_follows_a_joined_copy_and_goes_with_an_erased_case(clinician, admin):
    case, copy = records.scored(by=clinician), records.scored(by=clinician)
    disagree(clinician, case, reason="First")
    disagree(clinician, copy, reason="Second")

    with case_lock():
        copies.join(None, case, copy)

    assert list(Objection.objects.values_list("case", "reason")) == [(case.pk, "First\nSecond")]
    assert admin.delete(f"/api/v1/cases/{case.uuid}/").status_code == 204
    assert not Objection.objects.exists()
