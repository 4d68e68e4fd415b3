"""Adds the shipped findings, and moves what earlier releases stored into the records that now hold it."""

import csv
import hashlib
import io
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone
from more_itertools import chunked

from classifier.sheets.escaping import as_text

AT_ONCE = 500
# The code, name, SNOMED CT code and RadLex code of each.
FINDINGS = [
    ("pneumonia", "Pneumonia", "233604007", "RID5350"),
    ("covid19", "COVID-19", "840539006", ""),
    ("opacity", "Lung opacity", "", "RID28530"),
    ("effusion", "Pleural effusion", "60046008", "RID34539"),
    ("pneumothorax", "Pneumothorax", "36118008", "RID5352"),
    ("nodule", "Nodule", "27925004", "RID50149"),
    ("cardiomegaly", "Cardiomegaly", "8186001", ""),
    ("edema", "Pulmonary edema", "19242006", "RID4866"),
    ("atelectasis", "Atelectasis", "46621007", "RID28493"),
    ("tuberculosis", "Tuberculosis", "154283005", "RID29116"),
]
# The rest of these constants describe a validation's export as release 0.2.0 wrote it.
CLASSES = ("normal", "pneumonia", "covid19")
POSITIVE = {"pneumonia": ("pneumonia", "covid19"), "covid19": ("covid19",)}
AGE_BANDS = {"0-17": (0, 17), "18-39": (18, 39), "40-64": (40, 64), "65+": (65, 150)}
FACTS = ("sex", "view", "site", "device")
COLUMNS = (
    *("row", "case_id", "patient", "month", "age_band", *FACTS, "standing", "target", "reference", "present"),
    *("rater", "answer", "called", "score", "blind", "confidence", "seconds", "superseded", "notice"),
)
SOURCES = {"import": ["import"], "pcr": ["pcr"], "confirmed": ["reading", "import"], "readers": []}


def add_findings(apps: Any, _: Any = None) -> None:
    Finding = apps.get_model("classifier", "Finding")
    Finding.objects.bulk_create(
        (
            Finding(code=code, name=name, snomed_code=snomed, radlex_code=radlex, position=at)
            for at, (code, name, snomed, radlex) in enumerate(FINDINGS)
        ),
        ignore_conflicts=True,
    )


def _lock_references(apps: Any, validation: Any) -> None:
    """Lock the references as they are now. If any came after the start, say so in an amendment."""
    ours = apps.get_model("classifier", "Reference").objects.filter(case__memberships__validation=validation)
    imported = dict(ours.filter(source="import", superseded_at=None).values_list("case", "label"))
    rows = validation.members.values_list("pk", "case", "label", "case__confirmed_label", "case__pcr")
    alike = defaultdict(list)
    for pk, case, read, confirmed, pcr in rows:
        sources = {"readers": read, "import": imported.get(case), "confirmed": confirmed, "pcr": pcr}
        if label := sources[validation.reference]:
            alike[label].append(pk)
    members = apps.get_model("classifier", "Member").objects
    for label, keys in alike.items():
        for chunk in chunked(keys, AT_ONCE):
            members.filter(pk__in=chunk).update(reference={validation.target: label})
    is_later = Q(created_at__gt=validation.started_at) | Q(superseded_at__gt=validation.started_at)
    later = ours.filter(is_later, source__in=SOURCES[validation.reference])
    if count := later.values("case").distinct().count():
        validation.amendments.create(
            change=f"Took in the references of {count:,} image{'s' * (count != 1)}, "
            "added or changed after the start",
            reason="Release 0.2.0 did not lock references",
        )


def _lock_patients(apps: Any, validation: Any) -> None:
    """Lock each image's patient, and which models were trained on that patient."""
    cases = apps.get_model("classifier", "Case").objects
    validation.members.update(patient_key=Subquery(cases.filter(pk=OuterRef("case")).values("patient_key")))
    reasons: defaultdict[int, dict[str, str]] = defaultdict(dict)
    members = validation.members.values_list("pk", flat=True)
    for version in validation.versions.defer("manifest"):
        for pk in [] if version.origin == "imported" else members.exclude(case__status="scored"):
            reasons[pk][f"v{version.pk}"] = "not_scored"
        for pk in members.filter(patient_key__in=version.trained_patients.values("patient_key")):
            reasons[pk][f"v{version.pk}"] = "trained_on"
    for pk, left_out in reasons.items():
        validation.members.filter(pk=pk).update(left_out=left_out)


def _lock_scores(apps: Any, validation: Any) -> None:
    """Lock the imported scores as they are now. If any came after the start, say so in an amendment."""
    validation.imports_until = timezone.now()
    validation.model_findings = {
        f"v{pk}": [target] if target and origin == "imported" else list(POSITIVE)
        for pk, origin, target in validation.versions.values_list("pk", "origin", "target")
    }
    later = apps.get_model("classifier", "Prediction").objects.filter(
        version__in=validation.versions.filter(origin="imported"),
        case__memberships__validation=validation,
        created_at__gt=validation.started_at,
    )
    if count := later.count():
        validation.amendments.create(
            change=f"Took in {count:,} score{'s' * (count != 1)}, imported after the start",
            reason="Release 0.2.0 did not lock imported scores",
        )


def _restore_tasks(validation: Any) -> None:
    """Give excluded images their unread tasks back, so that an exclusion can be undone."""
    readers = list(validation.participants.filter(reads=True).order_by("adjudicates", "number"))
    for member in validation.members.exclude(exclusion=""):
        missing = validation.reads_required - member.tasks.filter(kind="read").count()
        free = [each for each in readers if not member.tasks.filter(participant=each).exists()]
        for reader in free[: max(0, missing)]:
            member.tasks.create(participant=reader, place=random.random())


def _export_rows(
    validation: Any, member: Any, scores: list[Any], reads: list[Any]
) -> Iterator[dict[str, Any]]:
    def side(label: str) -> Any:
        if label in ("positive", "negative"):
            return int(label == "positive")
        return int(label in POSITIVE[validation.target]) if label in CLASSES else ""

    case, label = member.case, member.reference.get(validation.target, "")
    bands = (
        name for name, (low, high) in AGE_BANDS.items() if case.age is not None and low <= case.age <= high
    )
    about = {
        "case_id": case.uuid,
        "patient": f"P{case.patient_key:015X}",
        "month": case.date.isoformat()[:7],
        "age_band": next((f"{band} years" for band in bands), ""),
        **{fact: as_text(getattr(case, fact)) for fact in FACTS},
        "standing": "excluded"
        if member.exclusion
        else "counted"
        if side(label) != ""
        else label or "no_reference",
        "target": validation.target,
        "reference": label,
        "present": side(label),
        "notice": "For research only. Not a diagnosis.",
    }
    yield about | {"row": "case"}
    for name, prediction in sorted(scores, key=lambda each: each[0]):
        score = sum(getattr(prediction, f"p_{each}") for each in POSITIVE[validation.target])
        yield about | {
            "row": "model",
            "rater": as_text(name),
            "called": side(prediction.label),
            "score": score,
        }
    for read in reads:
        yield about | {
            "row": read.kind,
            "rater": f"Reader {read.participant.number}",
            "answer": read.label,
            "called": side(read.label),
            "blind": int(read.blind),
            "confidence": read.confidence,
            "seconds": read.seconds,
            "superseded": int(bool(read.superseded_at)),
        }


def _store_exports(apps: Any, validation: Any) -> None:
    """Store the export as release 0.2.0 would write it today, which is the one whose checksum it printed."""
    scores, reads = defaultdict(list), defaultdict(list)
    for version in validation.versions.defer("manifest"):
        trained = version.trained_patients.values("patient_key")
        scored = version.predictions.filter(case__memberships__validation=validation)
        for prediction in scored.exclude(case__patient__in=trained):
            scores[prediction.case_id].append((version.name, prediction))
    ValidationRead = apps.get_model("classifier", "ValidationRead")
    for read in ValidationRead.objects.filter(member__validation=validation).select_related("participant"):
        reads[read.member_id].append(read)
    header, texts = f"\N{BYTE ORDER MARK}{','.join(COLUMNS)}\r\n", {}
    for member in validation.members.select_related("case"):
        rows = _export_rows(validation, member, scores[member.case_id], reads[member.pk])
        csv.DictWriter(text := io.StringIO(), COLUMNS).writerows(rows)
        texts[member.case_id] = text.getvalue()
    sha256 = hashlib.sha256("".join([header, *texts.values()]).encode()).hexdigest()
    FrozenExport, FrozenRows = (apps.get_model("classifier", name) for name in ("FrozenExport", "FrozenRows"))
    for report in validation.reports.only("pk"):
        export = FrozenExport.objects.create(header=header, cases=len(texts), sha256=sha256)
        export.findings.set([validation.target])
        FrozenRows.objects.bulk_create(
            (FrozenRows(export=export, case_id=pk, text=text) for pk, text in texts.items()), AT_ONCE
        )
        validation.reports.filter(pk=report.pk).update(export=export)


def fill_validations(apps: Any, _: Any) -> None:
    for validation in apps.get_model("classifier", "Validation").objects.all():
        validation.targets = [validation.target]
        if validation.started_at:
            _lock_references(apps, validation)
            _lock_patients(apps, validation)
            _lock_scores(apps, validation)
            _restore_tasks(validation)
        if validation.reports.exists():
            _store_exports(apps, validation)
        validation.save()


def move_scores(apps: Any, editor: Any) -> None:
    """Turn the predictions that stood for one imported score into scores."""
    for version in apps.get_model("classifier", "ModelVersion").objects.filter(target__in=POSITIVE):
        version.thresholds = {version.target: version.threshold}
        version.save(update_fields=["thresholds"])
        if version.origin == "imported":
            editor.execute(
                "INSERT INTO classifier_score (case_id, version_id, finding_id, value, positive, created_at) "
                f"SELECT case_id, version_id, %s, p_{version.target}, label <> 'normal', created_at "
                "FROM classifier_prediction WHERE version_id = %s",
                [version.target, version.pk],
            )
            editor.execute("DELETE FROM classifier_prediction WHERE version_id = %s", [version.pk])


def forget_derived(apps: Any, _: Any) -> None:
    """Have the weekly figures counted again without noise, and drop previews and figures kept for speed."""
    tallies, StaleDay = (
        apps.get_model("classifier", "WeeklyTally").objects,
        apps.get_model("classifier", "StaleDay"),
    )
    StaleDay.objects.bulk_create(StaleDay(date=week) for week in set(tallies.values_list("week", flat=True)))
    tallies.update(abnormal=None, covid19=None, uncertain=None, unfamiliar=None)
    for name in ("LabelSheet", "KeptHeadline"):
        apps.get_model("classifier", name).objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("classifier", "0021_findings")]

    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (add_findings, fill_validations, move_scores, forget_derived)
    ]
