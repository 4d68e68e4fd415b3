"""Moves release 0.1.0's data into patients and references. Workers then read the originals, as backfills."""

from typing import Any

from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations
from django.db.models import F, Max, OuterRef, Subquery
from more_itertools import chunked

from classifier.identifiers import fold

AT_ONCE = 2000
RANGE = 500


def _create(model: Any, rows: Any) -> None:
    for chunk in chunked(rows, AT_ONCE):
        model.objects.bulk_create(chunk, ignore_conflicts=True)


def patients(apps: Any, schema_editor: Any) -> None:
    Case, Patient, Upload = (apps.get_model("classifier", name) for name in ("Case", "Patient", "Upload"))
    _create(Patient, (Patient(key=key) for key in Case.objects.values_list("patient", flat=True).iterator()))
    Case.objects.update(identified=False)
    its_case = Case.objects.filter(pk=OuterRef("case"))
    facts = {fact: Subquery(its_case.values(fact)) for fact in ("patient_id", "accession", "site")}
    Upload.objects.exclude(case=None).update(**facts)
    ids = ("patient_id", "accession")
    for model, column, sources in (
        (Case, "folded_ids", ids),
        (Upload, "folded_ids", ids),
        (Upload, "folded_path", ["path"]),
    ):
        statement = f"UPDATE {model._meta.db_table} SET {column} = %s WHERE id = %s"
        rows = model.objects.order_by("pk").values_list("pk", *sources)
        last = 0
        with schema_editor.connection.cursor() as cursor:
            while chunk := list(rows.filter(pk__gt=last)[:AT_ONCE]):
                cursor.executemany(statement, [(fold("\n".join(texts)), pk) for pk, *texts in chunk])
                last = chunk[-1][0]


def references(apps: Any, _: Any) -> None:
    """Each case's confirmed label stays as it is."""
    Case, Read, Reference = (apps.get_model("classifier", name) for name in ("Case", "Read", "Reference"))
    imports = Read.objects.filter(kind="import")
    copied = imports.order_by("pk").values(
        "case_id", "label", "created_at", "superseded_at", user_id=F("reviewer")
    )
    _create(
        Reference, (Reference(source="import", confirmed_by="import", **row) for row in copied.iterator())
    )
    imports.delete()
    by_readers = Case.objects.exclude(confirmed_by__in=["", "import"])
    decided = by_readers.values("confirmed_by", case_id=F("pk"), label=F("confirmed_label"))
    _create(Reference, (Reference(source="reading", **row) for row in decided.iterator()))
    tested = Case.objects.exclude(pcr="").values(case_id=F("pk"), label=F("pcr"))
    _create(Reference, (Reference(source="pcr", confirmed_by="import", **row) for row in tested.iterator()))


def exposures(apps: Any, _: Any) -> None:
    """Record exposures for users who saw metrics while a case, since reopened, was confirmed."""
    Case, Exposure, User = (apps.get_model("classifier", name) for name in ("Case", "Exposure", "User"))
    reopened = Case.objects.filter(confirmed_label="").exclude(confirmed_since=None)
    for case in reopened.annotate(until=Max("reads__superseded_at")).exclude(until=None):
        saw = User.objects.filter(metrics_seen_at__range=(case.confirmed_since, case.until))
        _create(Exposure, (Exposure(case=case, user=user) for user in saw))
    reopened.update(confirmed_since=None)


def backfills(apps: Any, _: Any) -> None:
    Backfill, Case, Version = (
        apps.get_model("classifier", name) for name in ("Backfill", "Case", "ModelVersion")
    )
    last = Case.objects.aggregate(last=Max("pk"))["last"] or 0
    for version in (None, *Version.objects.exclude(backfill_cursor=None)):
        _create(
            Backfill, (Backfill(version=version, after=at, last=at + RANGE) for at in range(0, last, RANGE))
        )


def searches(apps: Any, _: Any) -> None:
    """They were kept in sessions, where erasure no longer looks."""
    store = SessionStore()
    for row in apps.get_model("sessions", "Session").objects.all():
        if (session := store.decode(row.session_data)).pop("searches", None):
            row.session_data = store.encode(session)
            row.save()


class Migration(migrations.Migration):
    dependencies = [("classifier", "0003_records"), ("sessions", "0001_initial")]

    # Restoring an old backup goes backwards first, on an empty database.
    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (patients, references, exposures, backfills, searches)
    ]
