"""Removes cases for good: their rows, originals and derived files, and whatever else names them."""

from collections import Counter
from collections.abc import Sequence

from django.db import connection, transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Greatest
from more_itertools import chunked

from classifier.models import Action, Batch, Case, CaseQuerySet, Copy, SiteSettings, Status, Upload, User
from classifier.services.cases import patients
from classifier.services.cases.traces import Traces
from classifier.services.shared import audit, files, keys, wakeups
from classifier.services.shared.locks import case_lock
from classifier.services.shared.snapshot import snapshot

CHUNK = 200


def under_same_id(case: Case) -> CaseQuerySet:
    """The patient's cases, and any others that have or came under one of their ids, or show their image."""
    theirs = Case.objects.filter(patient=case.patient_key)
    ids = set(theirs.values_list("patient_id", flat=True)) - {""}
    came_so = Upload.objects.filter(Q(patient_id__in=ids) | Q(tagged_id_key__in=map(keys.key_of, ids)))
    found = {
        *theirs.values_list("pk", flat=True),
        *Case.objects.filter(patient_id__in=ids).values_list("pk", flat=True),
        *came_so.values_list("case", flat=True),
        *Case.objects.filter(conflicts_with__in=theirs).values_list("pk", flat=True),
    }
    return Case.objects.filter(pk__in=found - {None})


def of_same_patient(case: Case) -> CaseQuerySet:
    """With their id's cases that name no site, or come from no other, unless something says otherwise."""
    theirs = list(Case.objects.filter(patient=case.patient_key))
    others = list(under_same_id(case).filter(patient_id=case.patient_id).exclude(patient=case.patient_key))

    def agree(fact: str) -> bool:
        return len({getattr(each, fact).casefold() for each in (*theirs, *others)} - {""}) < 2

    sites = {each.site.casefold() for each in theirs} - {""}
    one_site = all(each.site.casefold() in ("", *sites) for each in others) if sites else agree("site")
    is_plain = (
        case.patient_id
        and one_site
        and agree("issuer")
        and agree("birth_key")
        and not case.patient.kept_apart
    )
    return Case.objects.filter(pk__in=[each.pk for each in (*theirs, *(others if is_plain else []))])


def brought_by(batch: Batch) -> CaseQuerySet:
    """Not those that were here before it."""
    return Case.objects.filter(pk__in=batch.uploads.filter(outcome=Upload.Outcome.NEW).values("case"))


def erase(user: User | None, cases: CaseQuerySet) -> int:
    with snapshot():
        traces = Traces(cases)
        without_case = traces.files_without_case()
    # First, so that an erasure that is cut short leaves no trace of a case that is gone.
    with case_lock():
        _delete_uploads(Upload.objects.filter(pk__in=[upload.pk for upload in without_case]))
        traces.remove_mentions()
    count = sum(_erase_chunk(user, chunk) for chunk in chunked(cases.values_list("uuid", flat=True), CHUNK))
    empty_log()
    return count


def erase_batch(user: User, batch: Batch) -> int:
    count = erase(user, brought_by(batch))
    with case_lock():
        others = Upload.objects.filter(case__in=batch.uploads.values("case")).exclude(batch=batch)
        copies = Copy.objects.filter(case__in=batch.uploads.values("case")).exclude(
            sha256__in=others.values("sha256")
        )
        files.discard([copy.folder for copy in copies])
        copies.delete()
        audit.record(user, Action.ERASED, detail=str(batch))
        Batch.objects.filter(pk=batch.pk).delete()
        SiteSettings.objects.update(log_holds_erased=True)
    empty_log()
    return count


@case_lock()
def _erase_chunk(user: User | None, uuids: Sequence) -> int:
    rows = list(Case.objects.with_id(*uuids))
    copies = list(Copy.objects.filter(case__in=rows))
    files.discard([each.folder for each in (*rows, *copies)])
    audit.record_each(user, Action.ERASED, rows)
    _delete_uploads(Upload.objects.filter(case__in=rows))
    # With its rival gone, a conflict is an ordinary film.
    if Case.objects.filter(conflicts_with__in=rows, status=Status.HELD).update(
        status=Status.QUEUED, reason="", attempts=0
    ):
        transaction.on_commit(wakeups.announce_case)
    Case.objects.filter(pk__in=[row.pk for row in rows]).delete()
    patients.prune(row.patient_key for row in rows)
    SiteSettings.objects.update(log_holds_erased=True)
    return len(rows)


def _delete_uploads(uploads: QuerySet[Upload]) -> None:
    """Their batches stop expecting them, or would ask for them again."""
    for batch, count in Counter(uploads.exclude(batch=None).values_list("batch", flat=True)).items():
        Batch.objects.filter(pk=batch).update(expected=Greatest(F("expected") - count, 0))
    uploads.delete()


def empty_log() -> None:
    """SQLite's write-ahead log holds erased rows until then. If a reader prevents it, the sweep retries."""
    pending = SiteSettings.objects.filter(log_holds_erased=True)
    if connection.vendor != "sqlite" or connection.in_atomic_block or not pending.exists():
        return
    pending.update(log_holds_erased=False)
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA busy_timeout=300")
        blocked = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    connection.close()
    if blocked:
        SiteSettings.objects.update(log_holds_erased=True)
