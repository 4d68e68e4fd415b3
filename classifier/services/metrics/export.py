"""The cohort as one CSV, a row a case. docs/measuring.md describes the columns."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models import Count, Max, OuterRef, Subquery
from django.template.defaultfilters import pluralize

from classifier.labels import DISCLAIMER, LABELS
from classifier.models import Action, AuditEvent, ModelVersion, Upload, User
from classifier.models.patients import pseudonym
from classifier.services.metrics.cohort import Cohort, age_band, describe
from classifier.services.reading import exposure
from classifier.services.shared import audit
from classifier.sheets.escaping import as_identifier, as_text

PROBABILITIES = [f"p_{label}" for label in LABELS]
FACTS = ["site", "device", "view", "sex"]
READING = [
    "confirmed_label",
    "confirmed_by",
    "blind_label",
    "first_blind_answer",
    "second_blind_answer",
    "pcr",
]
COLUMNS = [
    *("case_id", "patient", "month", *FACTS, "age_band", "status", "standing"),
    *READING,
    *("predicted_label", *PROBABILITIES, "uncertain", "model_version"),
]
IDENTIFIERS = ["patient_id", "accession", "study_date", "file_name"]
ROWS_A_CHUNK = 1000


def export_csv(user: User, cohort: Cohort, filters: list[tuple[str, str]], identified: bool) -> Iterator[str]:
    """`filters` are the names and values that made the cohort, in words."""
    size = cohort.selected.aggregate(count=Count("pk"), last=Max("pk"))
    kind = "with identifiers" if identified else "pseudonymised"
    event = audit.record(
        user,
        Action.EXPORTED,
        detail=f"{size['count']:,} case{pluralize(size['count'])}, {kind}. {describe(filters)}",
    )
    return _lines(
        user, replace(cohort, selected=cohort.selected.filter(pk__lte=size["last"] or 0)), identified, event
    )


def _lines(user: User, cohort: Cohort, identified: bool, event: AuditEvent) -> Iterator[str]:
    about = {"reference": cohort.reference, "target": str(cohort.target)}
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}")  # without it Excel misreads accents
    writer = csv.DictWriter(
        text, [*COLUMNS, *(IDENTIFIERS if identified else []), "notice", *about], extrasaction="ignore"
    )
    writer.writeheader()
    predicted = {name: cohort.prediction(name) for name in ("label", *PROBABILITIES, "uncertain", "version")}
    first_name = Subquery(Upload.objects.filter(case=OuterRef("pk")).values("path")[:1])
    cases = cohort.cases.annotate(file_name=first_name).order_by("pk")
    cases = cases.values(
        *("pk", "uuid", "patient_key", "date", "age", "status", "standing", "is_open", "disputed"),
        *(*FACTS, *READING, *IDENTIFIERS, *predicted.values()),
    )
    last = 0
    while True:
        with exposure.disclosing_all(user):
            chunk = list(cases.filter(pk__gt=last)[:ROWS_A_CHUNK])
        if not chunk:
            break
        audit.add_cases(event, (case["uuid"] for case in chunk))
        versions = dict(ModelVersion.objects.values_list("pk", "name"))
        writer.writerows(_row(case, predicted, versions) | about for case in chunk)
        last = chunk[-1]["pk"]
        yield text.getvalue()
        text.seek(0)
        text.truncate()
    yield text.getvalue()


def _row(case: dict[str, Any], predicted: dict[str, str], versions: dict[int, str]) -> dict[str, Any]:
    row = {
        "case_id": case["uuid"],
        "patient": pseudonym(case["patient_key"]),
        "month": case["date"].isoformat()[:7],
        **{fact: as_text(case[fact]) for fact in FACTS},
        "age_band": f"{band} years" if (band := age_band(case["age"])) else "",
        "status": case["status"],
        "standing": case["standing"],
        "patient_id": as_identifier(case["patient_id"]),
        "accession": as_identifier(case["accession"]),
        "study_date": case["study_date"],
        "notice": DISCLAIMER,
    }
    if case["disputed"]:
        row |= {name: case[name] for name in ("first_blind_answer", "second_blind_answer")}
    if case["is_open"]:
        row |= {name: case[name] for name in READING}
        row |= {name: case[predicted[name]] for name in PROBABILITIES}
        row |= {
            "predicted_label": case[predicted["label"]],
            "uncertain": {True: "yes", False: "no", None: ""}[case[predicted["uncertain"]]],
            "model_version": versions.get(case[predicted["version"]]),
            "file_name": as_identifier(case["file_name"] or ""),
        }
    return row
