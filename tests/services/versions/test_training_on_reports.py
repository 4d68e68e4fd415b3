"""Which report labels a site's training uses, and what it records and shows about them."""

import itertools

import pytest

from classifier.labels import LABELS
from classifier.models import Case, ReportRoute, Status, TrainingJob
from classifier.radiology.incoming import IncomingReport, ReportStatus
from classifier.services.metrics import comparison
from classifier.services.metrics.cohort import Cohort, Source
from classifier.services.radiology import intake
from classifier.services.worker import training_cases, training_jobs, training_run
from tests.support import records, validations

NUMBERS = itertools.count(1)
TEXTS = {
    "present": "The heart size is normal. Right lower lobe pneumonia.",
    "absent": "The heart size is normal. The lungs are clear. No pneumonia.",
    "uncertain": "The heart size is normal. Possible right lower lobe pneumonia.",
    "": "Report to follow.",
}


def send(case, answer, status=ReportStatus.FINAL):
    intake.receive([IncomingReport(TEXTS[answer], status, (case.accession,))], ReportRoute.API)


def reported(answer, confirmed="", held_out=False, **facts):
    """Return a new patient's scored case, with a report that gives this answer about pneumonia."""
    number = next(NUMBERS)
    facts |= {"patient_key": 5 * number + (not held_out), "fingerprint": f"{number:016x}"}
    case = records.scored(confirmed=confirmed, facts=facts, accession=f"A{number}")
    send(case, answer)
    return case


def enough_reports():
    return [reported(("present", "absent")[number % 2]) for number in range(60)]


def enough_held_out():
    return [reported("absent", LABELS[number % 2], held_out=True) for number in range(10)]


def selected(user=None):
    return {case: case.answer for case in training_cases.reported(user)}


def test_only_definite_report_labels_are_used(site):
    cases = {answer: reported(answer) for answer in TEXTS}
    send(reported("present"), "present", ReportStatus.WITHDRAWN)
    records.scored(facts={"patient_key": 1})

    assert selected() == {cases["present"]: "present", cases["absent"]: "absent"}


def test_cases_that_training_never_uses_stay_out_with_a_report(site):
    usable = reported("present")
    reported("present", held_out=True)
    for facts in (
        {"is_sample": True},
        {"conflicts_with": usable},
        {"disputed": True},
        {"status": Status.HELD, "result": None},
    ):
        Case.objects.filter(pk=reported("present").pk).update(**facts)

    assert list(selected()) == [usable]


def test_anything_confirmed_about_pneumonia_replaces_the_report(site):
    with_class = [reported("present", label) for label in (*LABELS, "other_finding")]
    reported("present", "unreadable")
    records.import_findings(reported("present"), pneumonia=False)
    records.import_findings(reported("absent"), covid19=True)
    records.import_findings(unrelated := reported("present"), effusion=True)

    assert list(selected()) == [unrelated]
    assert set(with_class) <= set(training_cases.confirmed())


def test_only_the_newest_reported_cases_are_used(site, monkeypatch):
    monkeypatch.setattr(training_cases, "MOST_REPORTED", 2)
    cases = [reported("present") for _ in range(3)]

    assert set(selected()) == set(cases[1:])


def test_reports_are_used_only_on_request_and_never_to_judge(admin):
    enough_reports()
    for number in range(10):
        reported(("present", "absent")[number % 2], held_out=True)

    def start(**fields):
        return admin.post("/api/v1/trainings/", fields, "application/json")

    assert "It has 0. Report labels do not count" in admin.text("/models/")
    assert "It has 0. Report labels do not count" in start(use_reports=True).text
    enough_held_out()
    assert "needs 60 confirmed" in start().text
    assert "needs 60 confirmed" in admin.post("/models/training/", follow=True).text
    assert start(use_reports="perhaps").status_code == 400
    assert not TrainingJob.objects.exists()
    page = admin.text("/models/")
    assert "This option adds 60 unconfirmed images" in page
    assert "extracted from radiology reports" in page
    assert start(use_reports=True).json()["use_reports"] is True


def test_what_is_missing_gives_no_report_label_away(admin):
    case, seen = reported("absent"), []
    for answer in ("present", "uncertain"):
        seen.append(training_jobs.readiness(admin.user))
        send(case, answer, ReportStatus.CORRECTED)

    assert seen == [training_jobs.readiness(admin.user)] * 2


def test_cases_in_a_blind_validation_are_not_counted_for_its_reader(admin, reviewer):
    hidden = reported("present")
    validations.started(admin, [reviewer])
    other = reported("absent")

    assert (set(selected(reviewer.user)), set(selected())) == ({other}, {hidden, other})


@pytest.mark.slow
def test_a_candidate_records_its_report_labels_and_their_patients(worker, admin):
    cases = [*enough_reports(), reported("absent", confirmed="covid19")]
    enough_held_out()
    reported("uncertain")
    reported("present", held_out=True)

    admin.post("/models/training/", {"use_reports": "on"})
    training_run.run_next(worker)

    job = TrainingJob.objects.get()
    assert (job.status, job.reason) == ("done", "")
    candidate = job.candidate
    record = admin.json(f"models/{candidate.pk}/")["card"]["adaptation"]
    assert record["report_labels"] == 60
    assert record["films"] == {"normal": 0, "pneumonia": 0, "covid19": 1, "other_finding": 0}
    trained = candidate.trained_patients.values_list("patient_key", flat=True)
    assert set(trained) == {case.patient_key for case in cases}
    records.predict(cases[0], "normal", by=candidate)
    measured = Cohort(Case.objects.filter(pk=cases[0].pk), candidate, "pneumonia", Source.REPORT)
    assert measured.cases.get().standing == "trained_on"
    assert comparison.compare(candidate, job.parent).after.n == 10
    assert "trained with 60 labels from radiology reports" in admin.text(candidate.get_absolute_url())
