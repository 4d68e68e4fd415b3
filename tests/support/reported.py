"""Scored cases with radiology reports, for tests of monitoring."""

import datetime
import itertools

from django.db.models import OuterRef, Subquery

from classifier.models import Case, Patient, Prediction, ReportRoute
from classifier.radiology.incoming import IncomingReport
from classifier.services.monitoring.watch import check_films
from classifier.services.radiology import intake
from tests.support import records

MONDAY = datetime.date(2025, 3, 3)
NUMBERS = itertools.count(1)
TEXTS = {
    "present": "Chest X-ray. Right lower lobe pneumonia. No pleural effusion.",
    "absent": "Chest X-ray. The lungs are clear. No pleural effusion.",
    "uncertain": "Chest X-ray. Left basal opacity, which may represent pneumonia.",
}


def images(labels, day=0, version="first", one_patient=False, **facts):
    """Add a scored case for each of these results."""
    numbers = [next(NUMBERS) for _ in labels]
    keys = numbers[:1] * len(numbers) if one_patient else numbers
    Patient.objects.bulk_create(map(Patient, set(keys)))
    facts = {"status": "scored", "device": "Acme", "date": MONDAY + datetime.timedelta(day), **facts}
    cases = Case.objects.bulk_create(
        Case(sha256=str(number), accession=f"ACC{number}X", patient_key=key, **facts)
        for number, key in zip(numbers, keys, strict=True)
    )
    fields = {"p_normal": 0.5, "p_pneumonia": 0.3, "p_covid19": 0.2, "version": records.version(version)}
    Prediction.objects.bulk_create(
        Prediction(case=case, label=label, uncertain=False, **fields)
        for case, label in zip(cases, labels, strict=True)
    )
    own = Prediction.objects.filter(case=OuterRef("pk")).values("pk")
    Case.objects.filter(result=None).update(result=Subquery(own))
    return cases


def report(cases, label, **details):
    """Send a report for each case, and run a round of monitoring."""
    reports = [IncomingReport(TEXTS[label], accessions=(case.accession,), **details) for case in cases]
    intake.receive(reports, ReportRoute.API)
    check_films()
    return cases


def reported(count, share_right, day=0, label="present", **facts):
    """Add cases whose reports have this label, with the model's mistakes spread evenly among them."""
    right, wrong = ("normal", "pneumonia") if label == "absent" else ("pneumonia", "normal")
    is_right = (round((at + 1) * share_right) > round(at * share_right) for at in range(count))
    return report(images([right if each else wrong for each in is_right], day, **facts), label)
