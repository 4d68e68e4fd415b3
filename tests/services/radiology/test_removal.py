"""A report's text is patient data, so it is deleted on erasure, after retention, or if never matched."""

from datetime import timedelta

from django.db.models import F

from classifier.models import Case, DiscardedReport, RadiologyReport, ReportKey, ReportTally, SiteSettings
from classifier.services.cases import corrections, erasure
from classifier.services.radiology import extraction, phrases
from classifier.services.worker.sweep import sweep
from tests.support import records
from tests.support.report_texts import CLEAR, PNEUMONIA, labels_of, send


def pass_days(days):
    back = timedelta(days=days)
    RadiologyReport.objects.update(
        received_at=F("received_at") - back, unmatched_since=F("unmatched_since") - back
    )
    DiscardedReport.objects.update(discarded_at=F("discarded_at") - back)
    sweep()


def accessions():
    return sorted(each.accessions[0] for each in RadiologyReport.objects.all())


def erase(admin, *cases):
    erasure.erase(admin.user, Case.objects.filter(pk__in=[case.pk for case in cases]))


def test_erasing_a_patient_removes_every_report_that_names_them_or_their_study(admin):
    case, unnamed = records.scored(accession="A1", patient_id="P1"), records.scored(accession="A4")
    records.scored(accession="A3", patient_id="P3")
    send("A1")
    send("A1", PNEUMONIA, "corrected", "P1")
    send("A1", patient_id="P1-OLD")
    send("A2", patient_id="P1")
    send("A3", patient_id="P1")
    send("A4", patient_id="P1")
    send("A3", patient_id="P3")
    send("A5", patient_id="P5")

    erase(admin, case)

    assert accessions() == ["A3", "A5"]
    assert labels_of(unnamed) is None
    assert not ReportKey.objects.filter(key__iregex="A1|P1").exists()


def test_a_report_stays_until_the_last_image_of_its_study_is_erased(admin):
    first, second = (records.scored(accession="A1", patient_id="P1") for _ in range(2))
    send("A1", PNEUMONIA, patient_id="P1")

    erase(admin, first)
    assert labels_of(second)["pneumonia"] == "present"
    erase(admin, second)

    assert accessions() == []


def test_an_unmatched_report_is_discarded_and_counted_after_14_days(admin):
    records.scored(accession="A1", patient_id="P1")
    moved = records.scored(accession="A4")
    for accession, patient in (("A1", "P1"), ("A1", "P2"), ("A3", "P3"), ("A4", "")):
        send(accession, patient_id=patient)
    send("A5", status="preliminary")

    pass_days(13)
    assert accessions() == ["A1", "A1", "A3", "A4"]
    corrections.correct(admin.user, moved, {"accession": "A9"})
    pass_days(2)

    assert accessions() == ["A1", "A4"]
    assert ReportTally.objects.get(outcome="expired").count == 2
    assert not DiscardedReport.objects.exists()


def test_a_final_report_does_not_outlive_the_correction_that_arrived_before_it():
    send("A1", CLEAR, "corrected")
    pass_days(10)
    send("A1", PNEUMONIA)

    pass_days(5)

    assert labels_of(records.scored(accession="A1")) is None


def test_retention_removes_the_text_and_keeps_the_labels(admin):
    SiteSettings.objects.update(keep_originals_days=30)
    case = records.scored(accession="A1")
    send("A1", PNEUMONIA)
    pass_days(29)
    assert "consolidation" in admin.text(case.get_absolute_url())

    pass_days(2)
    phrases.replace(admin.user, "finding", "nodule", ["blob"])
    extraction.read_again()

    assert RadiologyReport.objects.get().text == ""
    assert labels_of(case)["pneumonia"] == "present"
    assert "retention period" in admin.text(case.get_absolute_url())
    assert send("A1", PNEUMONIA) == "repeat"


def test_an_erased_patients_report_never_passes_to_another_with_the_same_number(admin):
    case, other = (records.scored(accession="A1", patient_id=each) for each in ("P1", "P2"))
    assert send("A1", PNEUMONIA) == "several_patients"

    erase(admin, case)

    assert (accessions(), labels_of(other)) == ([], None)


def test_erasure_finds_a_report_under_the_accession_number_that_was_corrected(admin):
    case = records.scored(accession="A1", patient_id="P1")
    send("A1")
    corrections.correct(admin.user, case, {"accession": "A9"})

    erase(admin, case)

    assert accessions() == []
