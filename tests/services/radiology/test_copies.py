"""A duplicate report changes nothing, whichever route it takes, and the latest signed version is used."""

import csv
import io
import json
import re
from itertools import count, permutations

import pytest
from django.utils import timezone

from classifier.models import Finding, ReportRoute
from classifier.radiology import documents
from classifier.radiology.hl7 import messages
from classifier.services.labels import report_import
from classifier.services.radiology import intake, review
from classifier.sheets.report_sheets import ReportSheet
from tests.support import records, report_texts
from tests.support.report_messages import diagnostic_report, obr, obx
from tests.support.report_messages import message as hl7_message
from tests.support.report_texts import labels_of

NORMAL = "The lungs are clear. Normal heart size. No pleural effusion."
PNEUMONIA = "Right lower lobe pneumonia. Normal heart size. No pleural effusion."
PNEUMOTHORAX = "Small left pneumothorax. The lungs are otherwise clear. Normal heart size."
ADDED = "Addendum: On review there is right lower lobe pneumonia."
RETRACTED = "Addendum: On review there is no pneumonia."
LAYOUTS = [
    "{}",
    "FINDINGS: {}\nElectronically signed by Dr Smith",
    "History: Cough.\nTechnique: PA view.\nReport:\n{}\n\nSigned by: J. Smith, M.D. on 15/12/2025 09:00",
    "IMPRESSION\n{}\nReported by Dr A. Smith\nConsultant Radiologist",
]
NUMBERS = count(1)


def hl7(text, signed, status="F"):
    """Return a function that sends the version. `signed` is a day of December, such as "15 09:00"."""

    def send(accession):
        order = obr(accession, status, f22="202512" + re.sub(r"\D", "", signed))
        data = hl7_message(order, *(obx(line, status=status) for line in text.splitlines()))
        data = data.replace(b"20260304101500", b"202512" + re.sub(r"\D", "", signed).encode() + b"30")
        intake.receive(messages.read(data), ReportRoute.HL7)

    return send


def fhir(text, signed, status="final"):
    def send(accession):
        issued = signed and f"2025-12-{signed}:00".replace(" ", "T")
        resource = diagnostic_report(
            identifier=[{"value": accession}], subject={}, conclusion=text, status=status, issued=issued
        )
        intake.receive(documents.read_json(json.dumps(resource).encode()), ReportRoute.API)

    return send


def row(text, signed="", status="final", addendum=""):
    return [text, signed and f"2025-12-{signed}", status, addendum]


def sheet(*rows):
    def send(accession):
        header = ["accession", "report", "signed date", "status", "addendum"]
        csv.writer(data := io.StringIO()).writerows([header, *([accession, *each] for each in rows)])
        results = report_import.apply(None, ReportSheet.read(data.getvalue().encode()))
        assert {each.outcome for each in results} <= {"matched", "repeat"}

    return send


def case_after(*arrivals):
    case = records.scored(accession=f"C{next(NUMBERS)}")
    for send in arrivals:
        send(case.accession)
    return case


def present_in_every_order(*arrivals):
    """Return the set of outcomes: None for no report, or which of two findings are present."""
    outcomes = (labels_of(case_after(*order)) for order in permutations(arrivals))
    return {
        labels and " ".join(code for code in ("pneumonia", "pneumothorax") if labels.get(code) == "present")
        for labels in outcomes
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_copy_in_another_layout_stays_withdrawn(layout):
    text, withdrawal = layout.format(PNEUMONIA), fhir("", "15 10:00", "entered-in-error")

    assert present_in_every_order(fhir(PNEUMONIA, "15 09:00"), withdrawal, sheet(row(text))) == {None}
    assert present_in_every_order(hl7(text, "15 09:00"), withdrawal, sheet(row(PNEUMONIA))) == {None}


@pytest.mark.parametrize("copy", [sheet(row(NORMAL)), sheet(row(NORMAL, "16")), fhir(NORMAL.upper(), "")])
def test_a_copy_does_not_undo_an_addendum(copy):
    history = fhir(NORMAL, "15 09:00"), hl7(ADDED, "15 11:00", "C")

    assert present_in_every_order(*history, copy) == {"pneumonia"}


def test_a_copy_of_an_addendum_does_not_undo_a_later_one():
    history = hl7(NORMAL, "15 09:00"), hl7(ADDED, "15 10:00", "C"), hl7(RETRACTED, "15 11:00", "C")
    export = sheet(row(NORMAL, "16", "addended", ADDED.removeprefix("Addendum: ")))

    assert present_in_every_order(*history, export) == {""}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "copy", [fhir(PNEUMONIA, "15 09:00"), sheet(row(PNEUMONIA, "15 09:00")), sheet(row(PNEUMONIA))]
)
def test_a_copy_keeps_the_version_that_counts_and_a_reviewers_correction(admin, layout, copy):
    case = case_after(hl7(layout.format(PNEUMONIA), "15 09:00"))
    version = review.show(admin.user, case).latest.uuid
    review.correct(admin.user, case, version, Finding.objects.get(code="pneumonia"), "absent")

    copy(case.accession)

    assert (labels_of(case)["pneumonia"], review.show(admin.user, case).latest.uuid) == ("absent", version)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("No pneumonia.", "Pneumonia."),
        ("Pneumonia: no", "Pneumonia: yes"),
        ("Impression: No pneumonia.", "Impression: Pneumonia."),
        ("? Right basal pneumonia.", "Right basal pneumonia."),
        ("No effusion. Pneumonia.", "No effusion, pneumonia."),
        ("No rib fracture.", "Rib fracture."),
        ("Nodule of 1.5 cm.", "Nodule of 15 cm."),
        ("Signed by Dr Smith\nNo pneumonia.", "Signed by Dr Smith\nPneumonia."),
        ("Signed by Dr Smith\nNo hernia.", "Signed by Dr Smith\nHernia."),
        ("Reviewed by Dr Smith: no pneumonia.", "Reviewed by Dr Smith: pneumonia."),
        ("Signed by Dr Smith: no pneumonia.", "Signed by Dr Smith: pneumonia."),
    ],
)
def test_a_text_that_differs_by_one_word_or_mark_is_not_a_copy(admin, one, other):
    for first, second in permutations([one, other]):
        case = case_after(
            hl7(f"Normal heart size.\n{first}", "15 09:00"), sheet(row(f"Normal heart size.\n{second}"))
        )

        assert review.show(admin.user, case).latest.text.endswith(f"size.\n{second}")


@pytest.mark.parametrize("time", ["", " 11:00"])
def test_a_text_that_is_signed_again_counts(time):
    rows = row(PNEUMONIA, f"15{time}"), row("", f"16{time}", "cancelled"), row(PNEUMONIA, f"17{time}")
    corrected = hl7(PNEUMONIA, "15 09:00", "C"), hl7(NORMAL, "16 10:00", "C")
    withdrawn = hl7(PNEUMONIA, "15 09:00"), hl7("", "16 10:00", "X")

    assert present_in_every_order(sheet(*rows)) == {"pneumonia"}
    assert present_in_every_order(*corrected, sheet(row(PNEUMONIA, f"17{time}", "corrected"))) == {
        "pneumonia"
    }
    assert present_in_every_order(*withdrawn, sheet(rows[2])) == {"pneumonia"}


@pytest.mark.parametrize("signed", ["15", "15 09:00"])
@pytest.mark.parametrize("status", ["final", "addended"])
@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (hl7(PNEUMOTHORAX, "17 10:00", "C"), "pneumothorax"),
        (sheet(row(PNEUMOTHORAX, "17", "corrected")), "pneumothorax"),
        (hl7("", "17 10:00", "X"), None),
        (hl7(LAYOUTS[1].format(NORMAL), "15 09:00", "C"), "pneumonia"),
        (hl7(PNEUMOTHORAX, "14 10:00"), "pneumonia"),
    ],
)
def test_an_undated_addendum_lasts_as_long_as_its_rows_text(signed, status, other, expected):
    assert present_in_every_order(sheet(row(NORMAL, signed, status, ADDED)), other) == {expected}


def test_an_undated_addendum_moves_with_its_row():
    exports = [sheet(row(NORMAL, signed, addendum=ADDED)) for signed in ("", "15 09:00")]
    corrected = row(PNEUMOTHORAX, "17 10:00", "corrected")

    assert present_in_every_order(*exports, sheet(corrected)) == {"pneumothorax"}
    assert present_in_every_order(*exports, sheet([*corrected[:-1], ADDED])) == {"pneumonia pneumothorax"}


def test_an_undated_addendum_counts_as_written_at_its_import():
    before = timezone.now()

    case = case_after(hl7(ADDED, "15 10:00", "C"), sheet(row(NORMAL, "15 09:00", addendum=RETRACTED)))

    assert records.fresh(case).reported.written_at >= before
    assert labels_of(case)["pneumonia"] == "absent"


def test_a_row_without_a_time_is_shown_with_only_its_date(admin):
    case = case_after(sheet(row(NORMAL, "15")), hl7(PNEUMONIA, "16 10:00", "C"))

    page = admin.text(case.get_absolute_url())

    sheets, messages_ = (re.search(f"report · ([^·]*) · {route}", page)[1] for route in ("Sheet", "HL7"))
    assert ("15" in sheets, ":" in sheets, "10" in messages_) == (True, False, True)


def test_a_correction_for_another_patient_id_is_mentioned_beside_the_report(admin):
    case, other = (records.scored(accession=f"A{at}", patient_id=f"P{at}") for at in (1, 2))
    for each in (case, other):
        report_texts.send(each.accession, NORMAL, patient_id=each.patient_id)

    report_texts.send("A1", PNEUMONIA, "corrected", patient_id="P90817")

    page = admin.text(case.get_absolute_url())
    assert ("report may be out of date" in page, "P90817" in page) == (True, False)
    assert "report may be out of date" not in admin.text(other.get_absolute_url())
    assert admin.json(f"cases/{case.uuid}/radiology-report/")["mismatched_versions"] == 1
