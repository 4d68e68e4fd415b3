"""Fills a site's database with synthetic cases that have no files. `scale` runs this inside the site."""

import datetime
import random
import time
from typing import Any

from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from classifier.labels import LABELS, NORMAL
from classifier.model_kinds import Onnx, Vgg16
from classifier.models import (
    Action,
    AuditEvent,
    Case,
    CaseReport,
    Exposure,
    ModelVersion,
    Patient,
    Prediction,
    RadiologyReport,
    Read,
    ReportKey,
    ReportOutcome,
    ReportRoute,
    Score,
    StaleDay,
    Upload,
    User,
)
from classifier.models.cases import SHUFFLE_PRIME
from classifier.models.facts import TYPED_FACTS
from classifier.radiology.incoming import IncomingReport
from classifier.services.metrics import kept
from classifier.services.monitoring import watch
from classifier.services.radiology import intake
from classifier.services.shared import audit, changes
from classifier.services.shared.locks import case_lock
from classifier.services.worker import upkeep

MADE_ONE_BY_ONE = 10_000
ROWS_APART = 10 * MADE_ONE_BY_ONE
ReportLink = RadiologyReport.cases.through
NUMBERED: list[Any] = [
    Case,
    Prediction,
    Score,
    Upload,
    AuditEvent,
    Read,
    Exposure,
    RadiologyReport,
    ReportKey,
    ReportLink,
]
COPIED = [Patient, *NUMBERED, CaseReport]
SHADOW_THRESHOLDS = {"pneumonia": 0.5, "effusion": 0.5}
REPORT_TEXTS = {
    "absent": "Chest X-ray. The lungs are clear. No pleural effusion or pneumothorax. Heart size is normal.",
    "present": "Chest X-ray. Right lower lobe pneumonia. No pleural effusion. Heart size is normal.",
    "uncertain": "Chest X-ray. Left basal opacity, which may represent pneumonia. Heart size is normal.",
}


def fill(count: int) -> None:
    """Add cases that each have a radiology report and two shadow models' results. 70% are confirmed."""
    _add(range(min(count, MADE_ONE_BY_ONE)))
    _add_reports()
    _add_shadow_results()
    with connection.cursor() as cursor:
        for model in COPIED:
            cursor.execute(
                f"CREATE TEMPORARY TABLE first_{model.__name__} AS SELECT * FROM {model._meta.db_table}"
            )
        if connection.vendor == "postgresql":
            cursor.execute("SET session_replication_role = replica; SET synchronous_commit = off")
        for copy in range(1, count // MADE_ONE_BY_ONE):
            with transaction.atomic():
                for model in COPIED:
                    cursor.execute(_copying(model, copy))
        for statement in connection.ops.sequence_reset_sql(no_style(), NUMBERED):
            cursor.execute(statement)
        if connection.vendor == "postgresql":  # On a real site, autovacuum would have done this.
            cursor.execute("VACUUM ANALYZE")
    upkeep.refresh_statistics()


def catch_up() -> None:
    """Bring monitoring and the cached metrics up to date, as the sweep would on a running site."""
    watch.check_films()
    while StaleDay.objects.exists():
        watch.check_films()
    kept.refresh()


def time_a_round() -> float:
    """Return the seconds that a round of monitoring takes after one of the latest cases has changed."""
    with case_lock():
        changes.note(Case.objects.order_by("-date")[:1])
    started = time.perf_counter()
    watch.check_films()
    return time.perf_counter() - started


def _copying(model: Any, copy: int) -> str:
    """Return SQL that copies a model's first rows with new keys. The ORM would take an hour per million."""
    is_postgresql = connection.vendor == "postgresql"
    changed = {
        **{
            key: f"{key} + {copy * ROWS_APART}"
            for key in ("id", "case_id", "result_id", "key", "patient_key", "report_id", "radiologyreport_id")
        },
        **dict.fromkeys(
            ("uuid", "case"), "gen_random_uuid()" if is_postgresql else "lower(hex(randomblob(16)))"
        ),
        "sha256": f"'{copy}-' || substr(sha256, 9)",
        **{name: f"{name} || '-{copy}'" for name in ("patient_id", "folded_patient_id", "accession")},
        "shuffle": f"(shuffle * {copy + 1}) % {SHUFFLE_PRIME}",
    }
    if model is ReportKey:
        changed["key"] = f"key || '-{copy}'"
    if model is RadiologyReport:
        changed["digest"] = f"'{copy}-' || substr(digest, 9)"
        changed["place"] = f"place + {copy * 1e-9:.9f}"
    names = [field.column for field in model._meta.concrete_fields]
    columns, values = (", ".join(source.get(name, f'"{name}"') for name in names) for source in ({}, changed))
    return f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {values} FROM first_{model.__name__}"


@transaction.atomic
def _add(numbers: range) -> None:
    dice, version = random.Random(numbers.start), ModelVersion.objects.get(active=True)
    *readers, occasional = User.objects.filter(role="reviewer").order_by("pk")
    sender = User.objects.get(role="clinician")
    cases = [_case(number, dice) for number in numbers]
    Patient.objects.bulk_create(Patient(key) for key in {case.patient_key for case in cases})
    Case.objects.bulk_create(cases)
    Prediction.objects.bulk_create(_prediction(case, version, dice) for case in cases)
    Case.objects.filter(pk__gte=cases[0].pk).update(
        result=Subquery(Prediction.objects.filter(case=OuterRef("pk")).values("pk"))
    )
    Upload.objects.bulk_create(
        Upload(
            case=case,
            user=sender,
            path=f"{case}.dcm",
            outcome="new",
            **{fact: getattr(case, fact) for fact in TYPED_FACTS},
        )
        for case in cases
    )
    audit.record_each(sender, Action.UPLOADED, cases)
    read = [(case, reader) for case in cases for reader in readers[: case.readers]]
    Read.objects.bulk_create(
        Read(case=case, reviewer=by, label=case.confirmed_label, blind=True) for case, by in read
    )
    seen = [*read, *((case, sender) for case in cases), *((case, occasional) for case in cases[::50])]
    Exposure.objects.bulk_create(Exposure(case=case, user=by) for case, by in seen)


def _add_reports() -> None:
    """Send a report for every case. Most agree with the model, and one in twenty is uncertain."""
    dice, reports = random.Random(0), []
    for accession, label in Case.objects.order_by("pk").values_list("accession", "result__label"):
        agrees = dice.random() < 0.85
        said = "uncertain" if dice.random() < 0.05 else "absent" if (label == NORMAL) == agrees else "present"
        reports.append(IncomingReport(REPORT_TEXTS[said], accessions=(accession,)))
    outcomes = set(intake.receive(reports, ReportRoute.API))
    assert outcomes == {ReportOutcome.MATCHED}, outcomes


@transaction.atomic
def _add_shadow_results() -> None:
    """Add a three-class shadow model and one that scores two findings, with results for every case."""
    dice, cases = random.Random(1), list(Case.objects.order_by("pk"))
    manifest = ModelVersion.objects.get(active=True).manifest
    shared = {"origin": ModelVersion.Origin.INSTALLED, "shadow": True, "file_names": []}
    classes = ModelVersion.objects.create(
        name="shadow-vgg16", checksum="1" * 64, kind_code=Vgg16.code, manifest=manifest, **shared
    )
    findings = ModelVersion.objects.create(
        name="shadow-onnx",
        checksum="2" * 64,
        kind_code=Onnx.code,
        manifest={},
        thresholds=SHADOW_THRESHOLDS,
        **shared,
    )
    Prediction.objects.bulk_create(_prediction(case, classes, dice) for case in cases)
    values = ((case, code, dice.random()) for case in cases for code in SHADOW_THRESHOLDS)
    Score.objects.bulk_create(
        Score(case=case, version=findings, finding_id=code, value=value, positive=value >= 0.5)
        for case, code, value in values
    )


def _case(number: int, dice: random.Random) -> Case:
    case = Case(
        sha256=f"{number:064x}",
        status="scored",
        original_removed=True,
        patient_id=f"P{number // 2}",
        patient_key=random.Random(number // 2).getrandbits(60),
        accession=f"A{number}",
        site=f"Site {dice.randrange(4)}",
        device=f"Maker Model {dice.randrange(12)}",
        station=f"Room {number % 2}",
        view=dice.choice(["PA", "AP"]),
        sex=dice.choice("FM"),
        age=dice.randrange(90),
        date=datetime.date(2024, 1, 1) + datetime.timedelta(dice.randrange(700)),
        pcr=dice.choice(["", "", "positive", "negative"]),
    )
    if dice.random() < 0.7:
        case.confirmed_label = case.blind_label = case.first_blind_answer = dice.choice(LABELS)
        case.confirmed_since = timezone.now()
        case.readers = 2 if dice.random() < 0.8 else 1
        case.confirmed_by = "agreement" if case.readers == 2 else "read"
        case.second_blind_answer = case.confirmed_label if case.readers == 2 else ""
    return case


def _prediction(case: Case, version: ModelVersion, dice: random.Random) -> Prediction:
    label = case.confirmed_label if case.confirmed_label and dice.random() < 0.8 else dice.choice(LABELS)
    top = dice.uniform(0.4, 1)
    probabilities = {f"p_{each}": top if each == label else (1 - top) / 2 for each in LABELS}
    return Prediction(case=case, version=version, label=label, uncertain=top < 0.6, **probabilities)
