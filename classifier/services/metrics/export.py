"""Exports a cohort as a CSV with one row per case. docs/measuring.md describes the columns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models import BooleanField, Count, ExpressionWrapper, F, Max, OuterRef, Subquery
from django.template.defaultfilters import pluralize

from classifier.labels import CLASSES, DISCLAIMER, LABELS
from classifier.models import Action, AuditEvent, ModelVersion, Score, Status, Upload, User
from classifier.models.patients import pseudonym
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Source, describe
from classifier.services.metrics.columns import age_band
from classifier.services.metrics.frozen_exports import CaseLines, csv_header, csv_lines
from classifier.services.shared import audit
from classifier.sheets.escaping import as_identifier, as_text

PROBABILITIES = [f"p_{label}" for label in LABELS]
FACTS = ["site", "device", "view", "sex"]
READING = ["confirmed_label", "confirmed_by", "blind_label", "first_blind_answer", "second_blind_answer"]
COLUMNS = [
    *("case_id", "patient", "month", *FACTS, "age_band", "status", "standing", *READING, "pcr"),
    *("predicted_label", *PROBABILITIES, "uncertain", "model_version"),
]
MEASURED = ["notice", "reference", "target", "answer", "score"]
REFERENCE_COLUMNS: dict[str, str] = {
    Source.CONFIRMED: "confirmed_label",
    Source.BLIND: "blind_label",
    Source.PCR: "pcr",
    Source.REPORT: "report",
}
IDENTIFIERS = ["patient_id", "accession", "study_date", "file_name"]
ROWS_A_CHUNK = 1000


def export_csv(user: User, cohort: Cohort, filters: list[tuple[str, str]], identified: bool) -> Iterator[str]:
    """Record the export in the audit log, and return the CSV in chunks.

    `filters` are the names and values of the cohort's filters, for the audit log.
    """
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
    yield header(identified)
    chunks = chunks_of(cohort, identified)
    while True:
        with blinding.disclosing_confirmed(user, cohort.target):
            chunk = next(chunks, None)
        if chunk is None:
            return
        blinding.expose_ids(user, (line.case for line in chunk if line.unblinds))
        audit.add_cases(event, (line.case for line in chunk))
        yield "".join(line.text for line in chunk)


def _columns(identified: bool) -> list[str]:
    return [*COLUMNS, *(IDENTIFIERS if identified else []), *MEASURED]


def header(identified: bool = False) -> str:
    return csv_header(_columns(identified))


def chunks_of(cohort: Cohort, identified: bool = False) -> Iterator[list[CaseLines]]:
    """Yield the export's lines. Each chunk has its own query, so no cursor stays open between chunks."""
    results = cohort.results
    # If the three-class label says nothing about the target, the columns about reads describe the target.
    of_finding = {} if cohort.follows_from_label else {name: cohort.summary(name) for name in READING}
    cases = cohort.cases.order_by("pk").values(
        *("pk", "uuid", "patient_key", "date", "age", "status", "standing", "is_open", "disputed"),
        *("confirmed_since", "answer", "pcr", *FACTS, *READING, *IDENTIFIERS[:-1]),
        **{f"finding_{name}": value for name, value in of_finding.items()},
        **results.probabilities,
        file_name=Subquery(Upload.objects.filter(case=OuterRef("pk")).values("path")[:1]),
        is_shown=ExpressionWrapper(cohort.is_shown, BooleanField()),
        predicted_label=results.label,
        uncertain=results.uncertain,
        score=results.score,
        version=F(results.path("version")),
    )
    is_routine = blinding.matter_to_routine_reading([cohort.finding])
    columns, last = _columns(identified), 0
    while chunk := list(cases.filter(pk__gt=last)[:ROWS_A_CHUNK]):
        versions = {pk: as_text(name) for pk, name in ModelVersion.objects.values_list("pk", "name")}
        last = chunk[-1]["pk"]
        yield [
            CaseLines(
                case["uuid"],
                csv_lines(columns, [_row(cohort, case, versions)]),
                unblinds=(is_routine or cohort.by_report or not case["answer"])
                and case["is_open"]
                and not case["confirmed_since"]
                and case["status"] != Status.REFUSED,
                has_result=bool(case["is_shown"]),
            )
            for case in chunk
        ]


def _row(cohort: Cohort, case: dict[str, Any], versions: dict[int, str]) -> dict[str, Any]:
    reading = {name: case.get(f"finding_{name}", case[name]) for name in READING}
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
        "reference": REFERENCE_COLUMNS[cohort.source],
        "target": cohort.target,
    }
    if case["disputed"]:
        row |= {name: reading[name] for name in ("first_blind_answer", "second_blind_answer")}
    if case["is_shown"]:
        row |= _probabilities(cohort, case)
        row |= {
            "predicted_label": case["predicted_label"],
            "uncertain": {True: "yes", False: "no", None: ""}[case["uncertain"]],
            "model_version": versions.get(case["version"]),
            "answer": case["answer"],
            "score": None if cohort.target == CLASSES else case["score"],
        }
    if case["is_open" if cohort.follows_from_label else "is_shown"]:
        row |= reading
    if case["is_open"]:
        row |= {
            "pcr": case["pcr"] if cohort.follows_from_label else "",
            "file_name": as_identifier(case["file_name"] or ""),
        }
    return row


def _probabilities(cohort: Cohort, case: dict[str, Any]) -> dict[str, Any]:
    if "p_normal" in case or case["score"] is None:
        return {name: case.get(name) for name in PROBABILITIES}
    implied = Score.as_probabilities(cohort.finding, case["score"]) or {}
    return {f"p_{label}": value for label, value in implied.items()}
