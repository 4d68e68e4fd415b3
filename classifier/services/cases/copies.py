"""Detects cases that contain the same image ("twins") and merges them into one case.

The caller must hold the case lock.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter

from django.db.models import Exists, F, OuterRef
from django.utils import timezone

from classifier.identifiers import fold, same
from classifier.models import (
    Action,
    Amendment,
    Backfill,
    Case,
    Copy,
    Correction,
    FeatureSummary,
    Prediction,
    RemovedCase,
    Status,
    Upload,
    User,
)
from classifier.services import blinding
from classifier.services.cases import filing, owed_results, patients
from classifier.services.cases.identity import Identity
from classifier.services.radiology import matching
from classifier.services.reading import objections, references, rules
from classifier.services.shared import audit, changes, files
from classifier.services.shared.locks import fresh
from classifier.services.vendors import scores as vendor_scores

CONFLICT = "The same image is already here under another patient. A reviewer has to say whose it is."
FACT_NAMES = {"patient_id": "patient id", "accession": "accession number", "site": "site"}


def what_was_kept(case: Case, upload: Upload) -> str:
    """Return a notice that names the details in a duplicate upload that differ from the existing case's.

    The notice does not reveal the case's own values. It is empty if nothing differs.
    """
    stated = {name: (getattr(upload, fact), getattr(case, fact)) for fact, name in FACT_NAMES.items()}
    kept = [name for name, (theirs, ours) in stated.items() if theirs and not same(theirs, ours)]
    if not kept:
        return ""
    return (
        f"The case keeps the {' and '.join(kept)} that it had. "
        "The person who first uploaded it, or a reviewer, can correct that on the case's page."
    )


def kept_from(user: User, case: Case) -> str:
    """Return the `what_was_kept` notice for the user's latest upload, unless the case was corrected since."""
    noted = [each for each in case.uploads.all() if each.user_id == user.pk and each.reason]
    if not noted or case.uploads.filter(corrections__created_at__gt=noted[-1].created_at).exists():
        return ""
    return what_was_kept(case, noted[-1])


def _twins(case: Case) -> list[Case]:
    """Return the other cases with the same image. Those without a patient conflict come first."""
    if not case.pixel_hash:
        return []
    found = {
        *Case.objects.filter(pixel_hash=case.pixel_hash).values_list("pk", flat=True),
        *Copy.objects.filter(pixel_hash=case.pixel_hash).values_list("case", flat=True),
    }
    if case.sop_uid and case.patient_id:
        # Lossy compression changes the pixels, so also match by SOP Instance UID. Faulty devices reuse UIDs,
        # so the patient and study must match too.
        alike = {fact: getattr(case, fact) for fact in ("sop_uid", "study_uid", "accession", "study_date")}
        recompressed = Case.objects.filter(patient=case.patient_key, **alike).exclude(pixel_hash="")
        found.update(recompressed.values_list("pk", flat=True))
    twins = Case.objects.filter(pk__in=found - {case.pk})
    return list(twins.order_by(F("conflicts_with").asc(nulls_first=True), "pk"))


def with_possible_twins(cases: Sequence[Case]) -> set[Case]:
    """Return those of the cases that may have a duplicate, either among themselves or in the database."""
    hashes = Counter(case.pixel_hash for case in cases if case.pixel_hash)
    stored = (
        each.objects.filter(pixel_hash__in=list(hashes)).values_list("pixel_hash", flat=True)
        for each in (Case, Copy)
    )
    hashes.update(chain(*stored))
    named = [case for case in cases if case.sop_uid]
    alike = Case.objects.filter(
        patient__in={case.patient_key for case in named}, sop_uid__in={case.sop_uid for case in named}
    )
    instances = Counter(alike.values_list("patient", "sop_uid"))
    return {
        case for case in cases if hashes[case.pixel_hash] > 1 or instances[case.patient_key, case.sop_uid] > 1
    }


def _disagree(one: Case, other: Case) -> bool:
    if one.patient_key == other.patient_key:
        return False
    ours, theirs = Identity.of(one), Identity.of(other)
    return not (ours.can_absorb(theirs) or theirs.can_absorb(ours))


def rival_of(case: Case) -> Case | None:
    """Return the case that has this one's image under another patient, if there is one."""
    return next((twin for twin in _twins(case) if not twin.conflicts_with_id and _disagree(case, twin)), None)


def join_twins(case: Case) -> Case:
    """Merge the case with each duplicate whose patient details are compatible, and return the merged case."""
    for twin in _twins(case):
        twin = fresh(twin)
        if _disagree(case, twin):
            owed_results.review(twin)
        else:
            _share_merge(case, twin)
            case = join(None, case, twin)
    return case


def _share_merge(*pair: Case) -> None:
    """Link both cases' uploads to the patient merge that gave the two cases the same patient.

    Joining the cases keeps only one of their patient ids, so the link would otherwise be lost.
    """
    details = {(fold(each.patient_id), fold(each.issuer), each.birth_key) for each in pair}
    if pair[0].patient_key != pair[1].patient_key or len(details) == 1:
        return
    merges = Correction.objects.filter(kind__in=Correction.GROUPING_KINDS)
    if merge := merges.filter(uploads__case__patient=pair[0].patient_key).last():
        for identity in map(Identity.of, pair):
            merge.uploads.add(*(each for each in identity.sources if not identity.is_overruled(each)))


def join(user: User | None, *pair: Case) -> Case:
    """Merge two cases of the same image, and return the one that remains.

    A scored case is kept in preference to an unscored one, then a case without a patient conflict, and then
    the older case.
    """
    case, copy = sorted(pair, key=lambda c: (c.status != Status.SCORED, bool(c.conflicts_with_id), c.pk))
    _join_reading(case, copy)
    objections.join(case, copy)
    gained = _join_predictions(case, copy)
    copy.alerts.through.objects.filter(case=copy).exclude(alert__in=case.alerts.all()).update(case=case)
    copy.shadow_jobs.exclude(version__in=case.shadow_jobs.values("version")).update(case=case)
    moved = list(copy.uploads.all())
    changes.note_departures(copy.uploads.all())
    copy.uploads.update(case=case, outcome=Upload.Outcome.DUPLICATE)
    copy.copies.update(case=case)
    _join_memberships(user, case, copy, gained)
    copy.frozen_rows.update(case=case)
    case.sent_at = case.sent_at or copy.sent_at
    copy.conflicts.exclude(pk=case.pk).update(conflicts_with=case)
    if case.conflicts_with_id == copy.pk:
        case.conflicts_with = None
    if case.identified and not copy.identified:
        case.identified = False
        Backfill.objects.create(after=case.pk - 1, last=case.pk)

    audit.record(user, Action.JOINED, case, f"Case {copy}")
    files.discard(
        [copy.picture_key, copy.small_key, *([copy.original_key] if copy.original_unwanted else [])]
    )
    original = {field.name: getattr(copy, field.name) for field in Copy._meta.fields if not field.is_relation}
    original["original_removed"] |= copy.original_unwanted
    Case.objects.filter(pk=copy.pk).delete()
    Copy.objects.create(**original | {"id": None, "case": case})
    filing.settle([case])
    matching.match_cases([copy])
    patients.prune([copy.patient_key], heir=case.patient_key)
    if not same(copy.patient_id, case.patient_id):
        patients.regroup([copy])
    for upload in moved:
        Upload.objects.filter(pk=upload.pk).update(reason=what_was_kept(case, upload))
    references.settle(case)
    changes.note([case])
    return case


def _join_memberships(user: User | None, case: Case, copy: Case, gained: set[int]) -> None:
    """Replace the duplicate with the case in each cohort, and amend the validations that this affects.

    `gained` holds the primary keys of the model versions whose results were just moved from the duplicate.
    """
    moving = copy.memberships.exclude(validation__in=case.memberships.values("validation"))
    affected = {
        f"Replaced case {copy} with case {case}, whose results now count": moving,
        f"Gave case {case} the results that only case {copy} had": case.memberships.filter(
            validation__versions__in=gained
        ),
    }
    Amendment.objects.bulk_create(
        Amendment(validation_id=pk, user=user, change=change, reason="They were found to be the same image")
        for change, members in affected.items()
        for pk in set(members.values_list("validation", flat=True))
    )
    moving.update(case=case)
    RemovedCase.record(user, copy.memberships.all(), RemovedCase.Cause.DUPLICATE)


def _join_predictions(case: Case, copy: Case) -> set[int]:
    """Copy to the case any results that only its duplicate has, and return their versions' primary keys."""
    gained = set()
    for prediction in copy.predictions.exclude(version__in=case.predictions.values("version")):
        values = {field.attname: getattr(prediction, field.attname) for field in Prediction._meta.fields}
        gained.add(prediction.version_id)
        moved = Prediction.objects.create(**values | {"id": None, "case_id": case.pk})
        for summary in FeatureSummary.objects.filter(prediction=prediction).values("filters", "strangeness"):
            FeatureSummary.objects.create(prediction=moved, **summary)
    vendor_scores.make_way(case.pk, copy.pk)
    scored = case.scores.filter(version=OuterRef("version"), finding=OuterRef("finding"))
    scores = copy.scores.filter(~Exists(scored))
    gained.update(scores.values_list("version", flat=True))
    scores.update(case=case)
    return gained


def _join_reading(case: Case, copy: Case) -> None:
    blinding.join(case, copy)
    _supersede_earlier([*case.reads.current(), *copy.reads.current()], "reviewer_id")
    _supersede_earlier([*case.references.current(), *copy.references.current()], "source", "finding_id")
    copy.reads.update(case=case)
    copy.references.update(case=case)
    both_decided = all(each.confirmed_by == "read" for each in (case, copy))
    required = min(filter(None, (case.reads_required, copy.reads_required)), default=None)
    # Two readers who confirmed one image differently are in dispute, and neither overrules the other.
    in_dispute = both_decided and rules.consensus_of(list(case.reads.current()), 2).disputed
    case.reads_required = 2 if in_dispute or case.disputed or copy.disputed else required


def _supersede_earlier(rows: Iterable, *one_each: str) -> None:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.created_at):
        groups[attrgetter(*one_each)(row)].append(row)
    for *earlier, _ in groups.values():
        for row in earlier:
            row.superseded_at = timezone.now()
            row.save(update_fields=["superseded_at"])
