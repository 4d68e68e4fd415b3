"""Permanent erasure of cases: their rows, their files, and all other records that name them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest
from more_itertools import chunked

from classifier.identifiers import fold
from classifier.models import (
    Action,
    Batch,
    Case,
    CaseQuerySet,
    CohortCase,
    Copy,
    Correction,
    RemovedCase,
    SiteSettings,
    Status,
    Upload,
    User,
)
from classifier.models.facts import DISTINGUISHING_FACTS, STUDY_FACTS, blank
from classifier.services.cases import filing, owed_results, patients
from classifier.services.cases.identity import Identity
from classifier.services.cases.traces import Traces
from classifier.services.radiology import removal
from classifier.services.shared import audit, changes, files, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh
from classifier.services.shared.snapshot import snapshot
from classifier.services.vendors import removal as vendor_removal

CHUNK = 200


def under_same_id(case: Case) -> CaseQuerySet:
    """Return the cases of this case's patient, and other cases that may belong to the same person.

    These are the cases that have one of the patient's ids or were uploaded with one, and the cases that hold
    the same image as one of the patient's cases.
    """
    theirs = Case.objects.filter(patient=case.patient_key)
    ids = set(theirs.values_list("folded_patient_id", flat=True)) - {""}
    came_so = Upload.objects.filter(Q(folded_patient_id__in=ids) | Q(folded_header_id__in=ids))
    found = {
        *theirs.values_list("pk", flat=True),
        *Case.objects.filter(folded_patient_id__in=ids).values_list("pk", flat=True),
        *came_so.values_list("case", flat=True),
        *Case.objects.filter(conflicts_with__in=theirs).values_list("pk", flat=True),
        *theirs.values_list("conflicts_with", flat=True),
    }
    return Case.objects.filter(pk__in=found - {None})


@dataclass(frozen=True)
class Candidates:
    """The cases that an admin is offered when erasing a patient."""

    listed: CaseQuerySet
    theirs: CaseQuerySet
    """The listed cases that are selected for erasure by default."""
    by_file_name: set[int]
    """Primary keys of the listed cases that have no patient id, but whose file name mentions the patient."""


def candidates(case: Case) -> Candidates:
    filed = Case.objects.filter(patient=case.patient_key)
    named = Traces(filed).cases_named_after_them()
    theirs = [*filed.values_list("pk", flat=True), *(pk for pk, is_sure in named.items() if is_sure)]
    listed = {*under_same_id(case).values_list("pk", flat=True), *named}
    return Candidates(Case.objects.filter(pk__in=listed), Case.objects.filter(pk__in=theirs), set(named))


def brought_by(batch: Batch) -> CaseQuerySet:
    """Return the cases that the batch created, leaving out those that existed before it."""
    return Case.objects.filter(pk__in=batch.uploads.filter(outcome=Upload.Outcome.NEW).values("case"))


def overruled_arrivals(uploads: QuerySet[Upload]) -> list[Upload]:
    """Return the uploads whose patient id was later corrected, if the patient they named has no case here.

    A case with the same id but a different birth date belongs to someone else, so it does not count.
    """
    same_id = Case.objects.filter(folded_patient_id=OuterRef("folded_patient_id"))
    same_birth = same_id.filter(Q(birth_key="") | Q(birth_key=OuterRef("birth_key")))
    has_a_case = Exists(same_birth) | (Q(birth_key="") & Exists(same_id))
    named = uploads.exclude(folded_patient_id="").exclude(folded_patient_id=F("case__folded_patient_id"))
    return list(
        named.filter(~has_a_case, corrections__facts__has_key="patient_id").distinct().select_related("case")
    )


def erase_overruled(user: User, case: Case) -> None:
    """Erase the details of patients under whose id this case was once uploaded by mistake.

    This applies only to patients who have no case of their own.
    """
    if not (arrivals := overruled_arrivals(case.uploads.all())):
        raise Refusal("This case holds no details of a patient who has no case of their own.")
    erase(user, Case.objects.none(), arrivals)
    audit.record(
        user, Action.ERASED, detail=f"The details of a patient whom case {case} was filed under by mistake"
    )


def erase(user: User | None, cases: CaseQuerySet, arrivals: Sequence[Upload] = ()) -> int:
    with snapshot():
        traces = Traces(cases, arrivals)
        without_case = traces.files_without_case()
    # Other mentions of the patient are removed before the cases. If the erasure is interrupted, the cases are
    # still there, so it can be repeated and no mention is left behind.
    with case_lock():
        _delete_uploads(Upload.objects.filter(pk__in=[upload.pk for upload in without_case]))
        traces.remove_mentions()
        removal.erase_reports_naming(traces.own_ids, traces.shared_ids)
        vendor_removal.erase_results_naming(traces.own_ids, traces.shared_ids)
        _remove_misfiled_arrivals(traces, cases)
    count = sum(_erase_chunk(user, chunk) for chunk in chunked(cases.values_list("uuid", flat=True), CHUNK))
    empty_log()
    return count


def erase_batch(user: User, batch: Batch) -> int:
    count = erase(user, brought_by(batch))
    vendor_removal.erase_results_in(batch)
    with case_lock():
        others = Upload.objects.filter(case__in=batch.uploads.values("case")).exclude(batch=batch)
        copies = Copy.objects.filter(case__in=batch.uploads.values("case")).exclude(
            sha256__in=others.values("sha256")
        )
        files.discard([copy.folder for copy in copies])
        copies.delete()
        audit.record(user, Action.ERASED, detail=str(batch))
        staying = list(Case.objects.in_batch(batch.pk))
        _delete_uploads(batch.uploads.all())
        Batch.objects.filter(pk=batch.pk).delete()
        for case in staying:
            filing.settle([fresh(case)])
        changes.note(staying)
        SiteSettings.objects.update(log_holds_erased=True)
    empty_log()
    return count


@case_lock()
def _erase_chunk(user: User | None, uuids: Sequence) -> int:
    rows = list(Case.objects.with_id(*uuids))
    copies = list(Copy.objects.filter(case__in=rows))
    files.discard([each.folder for each in (*rows, *copies)])
    audit.record_each(user, Action.ERASED, rows)
    vendor_removal.erase_results_of(rows)
    uploads = list(Upload.objects.filter(case__in=rows))
    _delete_uploads(Upload.objects.filter(case__in=rows))
    rivals = list(
        Case.objects.filter(Q(conflicts_with__in=rows) | Q(conflicts__in=rows)).values_list("pk", flat=True)
    )
    # A case that was held because it conflicted with an erased case is queued for scoring again.
    if Case.objects.filter(conflicts_with__in=rows, status=Status.HELD).update(
        status=Status.QUEUED, reason="", attempts=0
    ):
        transaction.on_commit(wakeups.announce_cases)
    RemovedCase.record(user, CohortCase.objects.filter(case__in=rows), RemovedCase.Cause.ERASED)
    Case.objects.filter(pk__in=[row.pk for row in rows]).delete()
    patients.regroup(rows)
    removal.erase_reports_of(rows, uploads)
    for rival in Case.objects.filter(pk__in=rivals):
        owed_results.review(rival)
    SiteSettings.objects.update(log_holds_erased=True)
    return len(rows)


def _remove_misfiled_arrivals(traces: Traces, erased: CaseQuerySet) -> None:
    """Remove the patient's details from other patients' cases that were wrongly sent under their id."""
    own = traces.own_ids
    arrivals = Upload.objects.filter(Q(folded_patient_id__in=own) | Q(folded_header_id__in=own))
    for upload in arrivals.exclude(case=None).exclude(case__in=erased.values("pk")).select_related("case"):
        case = fresh(cast(Case, upload.case))
        identity = Identity.of(case)
        # The case's patient may have the same id as the erased patient. Then only the birth date shows which
        # of them the header describes.
        has_their_birth = upload.birth_key in traces.births - {case.birth_key}
        ids = own if has_their_birth else own - {fold(case.patient_id)}
        is_a_namesakes = (
            upload.folded_patient_id in traces.shared_ids and upload.birth_key not in traces.births
        )
        if is_a_namesakes or ids.isdisjoint({upload.folded_patient_id, upload.folded_header_id}):
            continue
        if upload.folded_header_id in ids:
            upload.header_patient_id = upload.description = ""
            upload.deliveries.all().delete()
            # If only the id was mistyped, the file contains the name of the case's own patient, so it is
            # kept.
            if traces.could_be_theirs(upload):
                upload.name_keys = {}
                copies = case.copies.filter(sha256=upload.sha256)
                files.discard([copy.original_key for copy in copies])
                copies.update(original_removed=True)
                case.original_unwanted |= case.sha256 == upload.sha256
        if upload not in identity.sources:
            for fact in ("accession", "header_accession", "site", *DISTINGUISHING_FACTS, *STUDY_FACTS):
                setattr(upload, fact, blank(fact))
        if upload.folded_patient_id in ids:
            upload.patient_id = ""
        upload.save()
        traces.scrub_path(upload, was_theirs=True)
        traces.scrub_objections(case)
        SiteSettings.objects.update(log_holds_erased=True)
        filing.settle([case])


def _delete_uploads(uploads: QuerySet[Upload]) -> None:
    """Delete uploads, and lower their batches' expected counts so that the files are not shown as missing."""
    for batch, count in Counter(uploads.exclude(batch=None).values_list("batch", flat=True)).items():
        Batch.objects.filter(pk=batch).update(expected=Greatest(F("expected") - count, 0))
    changes.note_departures(uploads)
    corrections = list(Correction.objects.filter(uploads__in=uploads).values_list("pk", flat=True))
    uploads.delete()
    Correction.objects.filter(pk__in=corrections, uploads=None).delete()


def empty_log() -> None:
    """Truncate SQLite's write-ahead log after an erasure, because the log still contains the erased rows.

    If an open read transaction prevents this, the periodic sweep tries again.
    """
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
