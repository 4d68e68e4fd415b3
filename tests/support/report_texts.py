"""Sample radiology reports, for tests of the features that use report labels."""

from datetime import UTC, datetime, timedelta
from itertools import count

from classifier.models import CaseReport, ReportRoute
from classifier.radiology.incoming import IncomingReport, ReportStatus
from classifier.services.radiology import intake
from tests.support import records

CLEAR = "The lungs are clear. The heart size is normal. No pleural effusion or pneumothorax."
PNEUMONIA = "There is right lower lobe consolidation. The heart size is normal. No pleural effusion."
HEDGED = "Possible left lower lobe pneumonia. The heart size is normal. No pleural effusion."
EFFUSION = "There is a moderate left pleural effusion. The lungs are otherwise clear. No pneumothorax."
GERMAN = "Kein Nachweis eines Infiltrats. Das Herz ist normal groß. Kein Erguss, kein Pneumothorax."
ACCESSIONS = count(1000)


def at(hour):
    return datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=hour)


def incoming(accession="A1", text=CLEAR, status="final", patient_id="", hour=None, **details):
    fields = {
        "accessions": (accession,),
        "patient_ids": (patient_id,),
        "issued_at": None if hour is None else at(hour),
    }
    return IncomingReport(text=text, status=ReportStatus(status), **fields | details)


def send(*args, user=None, **details):
    return intake.receive([incoming(*args, **details)], ReportRoute.API, user)[0]


def labels_of(case):
    """Return the case's report labels, or None if it has no report."""
    return CaseReport.objects.filter(case=case).values_list("labels", flat=True).first()


def case_with(text, result="normal", **details):
    """Return a scored case of a patient of its own, with a report."""
    number = next(ACCESSIONS)
    case = records.scored(result, accession=f"R{number}", patient_id=f"P{number}", **details)
    assert send(case.accession, text) == "matched"
    return case
