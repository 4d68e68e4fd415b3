"""Removes cases for good: rows, the original and every derived file."""

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone
from more_itertools import chunked, flatten

from classifier.models import Action, Case, CaseQuerySet, LabelSheet, PendingRemoval, Upload, User
from classifier.services.cases import searches
from classifier.services.cases.intake import match_name
from classifier.services.shared import audit, files

CHUNK = 200


def of_same_patient(case: Case) -> CaseQuerySet:
    return Case.objects.filter(patient_key=case.patient_key)


@transaction.atomic
def _forget_mentions_of(cases: CaseQuerySet) -> None:
    paths = Upload.objects.filter(case__in=cases).values_list("path", flat=True)
    identifiers = {*paths, *flatten(cases.values_list("patient_id", "accession"))}
    searches.forget_those_finding(identifiers)
    known = set(map(match_name, identifiers)) - {""}
    for sheet in LabelSheet.objects.all():
        named = (
            match_name(row[key]) for row in sheet.rows for key in ("patient_id", "accession", "file_name")
        )
        if not known.isdisjoint(named):
            sheet.delete()


def erase(user: User | None, cases: CaseQuerySet) -> int:
    # First, so that an erasure that is cut short leaves no mention of a case that is gone.
    _forget_mentions_of(cases)
    count = 0
    for chunk in chunked(cases.values_list("pk", flat=True), CHUNK):
        with transaction.atomic():
            rows = list(Case.objects.select_for_update().filter(pk__in=chunk))
            # The sweep removes each folder again later, after any worker that was writing to it.
            due_at = timezone.now() + settings.SCORING_TIME_LIMIT
            removals = [PendingRemoval(folder=case.folder, due_at=due_at) for case in rows]
            PendingRemoval.objects.bulk_create(removals, ignore_conflicts=True)
            audit.record_each(user, Action.ERASED, rows)
            Upload.objects.filter(case=None, sha256__in=[case.sha256 for case in rows]).delete()
            Case.objects.filter(pk__in=chunk).delete()
        files.remove_folders(case.folder for case in rows)
        count += len(rows)
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        with connection.cursor() as cursor:
            # The write-ahead log still holds the old rows. Don't hold up the site for a long reader.
            cursor.execute("PRAGMA busy_timeout=2000")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        connection.close()
    return count
