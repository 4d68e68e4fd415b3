"""Adds many cases at once, each with a reference and with several models' scores for one finding."""

import csv
import itertools
import secrets
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from classifier.models import Case, CaseFinding, ModelVersion, Patient, Score

NUMBERS = itertools.count(10**6)
STUDY_COLUMNS = {"CAD4TB 6": "CAD4TBv6", "CAD4TB 7": "CAD4TBv7", "qXR 2": "qXRv2", "qXR 3": "qXRv3"}
AGES = {"15-24": 20, "25-59": 42, "60+": 70}


def cases(present, finding="effusion", **columns):
    """Add a case for each reference. Each keyword gives a field's value for every case."""
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    made = [
        Case(**{"sha256": secrets.token_hex(32), "status": "scored", "patient_key": next(NUMBERS), **row})
        for row in rows or [{}] * len(present)
    ]
    keys = {case.patient_key for case in made}
    Patient.objects.bulk_create(map(Patient, keys), ignore_conflicts=True)
    Case.objects.bulk_create(made)
    confirmed = {"finding_id": finding, "confirmed_since": timezone.now(), "confirmed_by": "import"}
    CaseFinding.objects.bulk_create(
        CaseFinding(case=case, confirmed_label="present" if each else "absent", **confirmed)
        for case, each in zip(made, present, strict=True)
        if each is not None
    )
    return made


def model(name, scored, values, finding="effusion", threshold=0.5):
    """Add a model's scores for these cases. Without a threshold, the values are only yes or no."""
    fields = {"checksum": secrets.token_hex(32), "manifest": {}, "file_names": [], "origin": "received"}
    fields |= {"kind_code": "vendor", "thresholds": {finding: threshold}}
    version = ModelVersion.objects.get_or_create(name=name, defaults=fields)[0]
    Score.objects.bulk_create(
        Score(
            case=case,
            version=version,
            finding_id=finding,
            value=None if threshold is None else value,
            positive=bool(value if threshold is None else value >= threshold),
        )
        for case, value in zip(scored, values, strict=True)
    )
    return version


@transaction.atomic
def load_study(path, most=None):
    """Load the four tuberculosis models of Qin et al. (2022), each with a threshold of 50%."""
    with Path(path).open(newline="") as file:
        rows = list(itertools.islice(csv.DictReader(file), most))
    details = {"sex": [row["sex"] for row in rows], "age": [AGES[row["age_band"]] for row in rows]}
    made = cases([row["xpert_positive"] == "1" for row in rows], "tuberculosis", **details)
    for name, column in STUDY_COLUMNS.items():
        model(name, made, [float(row[column]) / 100 for row in rows], "tuberculosis")
