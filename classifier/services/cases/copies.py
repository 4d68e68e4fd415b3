"""One image is one case. Finds a decoded case's twins and joins them, under the case lock."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from classifier.models import Action, Case, Copy, Exposure, FeatureSummary, Prediction, Status, Upload, User
from classifier.models.uploads import TYPED_FACTS
from classifier.services.cases import patients
from classifier.services.reading import exposure, references
from classifier.services.shared import audit, files, keys
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

CONFLICT = "The same image is already here under another patient id. A reviewer has to say whose it is."
FACT_NAMES = {"patient_id": "patient id", "accession": "accession number", "site": "site"}


def what_was_kept(case: Case, upload: Upload) -> str:
    """Tells a sender which of their facts the case did not take, but not what it has in their place."""
    kept = [
        name for fact, name in FACT_NAMES.items() if getattr(upload, fact) not in ("", getattr(case, fact))
    ]
    if not kept:
        return ""
    return (
        f"The case keeps the {' and '.join(kept)} that it had. "
        "Its first sender or a reviewer can correct that on its page."
    )


def kept_from(user: User, case: Case) -> str:
    reasons = [each.reason for each in case.uploads.all() if each.user_id == user.pk and each.reason]
    return reasons[-1] if reasons else ""


def _twins(case: Case) -> list[Case]:
    """Those that are in no conflict come first."""

    def same(originals: QuerySet, case_key: str, patient: str) -> set[int]:
        found = set(originals.filter(pixel_hash=case.pixel_hash).values_list(case_key, flat=True))
        if case.sop_uid and case.patient_id:
            named = originals.filter(sop_uid=case.sop_uid, **{patient: case.patient_key}).exclude(
                pixel_hash=""
            )
            found.update(named.values_list(case_key, flat=True))
        return found

    if not case.pixel_hash:
        return []
    found = same(Case.objects.all(), "pk", "patient") | same(Copy.objects.all(), "case", "case__patient")
    twins = Case.objects.filter(pk__in=found - {case.pk})
    return list(twins.order_by(F("conflicts_with").asc(nulls_first=True), "pk"))


def has_gone_by(case: Case, patient_id: str) -> bool:
    """Whether the case has this id, or came under it before someone typed over it or corrected it."""
    came_so = Q(patient_id=patient_id) | Q(tagged_id_key=keys.key_of(patient_id))
    return case.patient_id in ("", patient_id) or case.uploads.filter(came_so).exists()


def _disagree(one: Case, other: Case) -> bool:
    return one.patient_key != other.patient_key and not (
        has_gone_by(one, other.patient_id) or has_gone_by(other, one.patient_id)
    )


def rival_of(case: Case) -> Case | None:
    """The case that has this one's image under another patient id."""
    return next((twin for twin in _twins(case) if not twin.conflicts_with_id and _disagree(case, twin)), None)


def join_twins(case: Case) -> Case:
    """Returns the case that remains."""
    for twin in _twins(case):
        twin = fresh(twin)
        if not _disagree(case, twin):
            case = _join(None, case, twin)
    return case


@case_lock()
def resolve_conflict(user: User, case: Case, is_this_patients: bool) -> Case:
    """A reviewer's word on whose image it is. Either way one case remains."""
    case = fresh(case)
    if not (first := case.conflicts_with):
        raise Refusal("This conflict has been resolved already.")
    right, wrong = (case, first) if is_this_patients else (first, case)
    for fact in (*TYPED_FACTS, "issuer", "birth_key", *patients.FILE_FACTS):
        if fact != "sop_uid":
            setattr(wrong, fact, getattr(right, fact))
    left, wrong.patient_key, wrong.study = wrong.patient_key, right.patient_key, right.study
    wrong.save()
    patients.prune([left], heir=right.patient_key)
    audit.record(user, Action.CORRECTED, wrong, "Resolved a conflict")
    return _join(user, first, case)


def _join(user: User | None, *pair: Case) -> Case:
    """The older one remains, unless only the other can be counted."""
    case, copy = sorted(pair, key=lambda c: (c.status != Status.SCORED, bool(c.conflicts_with_id), c.pk))
    _join_reading(case, copy)
    _join_predictions(case, copy)
    was_unnamed = _fill_blanks(case, copy)
    copy.reports.through.objects.filter(case=copy).exclude(report__in=case.reports.all()).update(case=case)
    for upload in copy.uploads.all():
        upload.case, upload.outcome, upload.reason = (
            case,
            Upload.Outcome.DUPLICATE,
            what_was_kept(case, upload),
        )
        upload.save()
    copy.copies.update(case=case)
    copy.memberships.exclude(validation__in=case.memberships.values("validation")).update(case=case)
    copy.deliveries.exclude(peer__in=case.deliveries.values("peer")).update(case=case)
    case.sent_at = case.sent_at or copy.sent_at
    copy.conflicts.exclude(pk=case.pk).update(conflicts_with=case)
    if case.conflicts_with_id == copy.pk:
        case.conflicts_with = None

    audit.record(user, Action.JOINED, case, f"Case {copy}")
    files.discard([copy.picture_key, copy.small_key])
    original = {field.name: getattr(copy, field.name) for field in Copy._meta.fields if not field.is_relation}
    Case.objects.filter(pk=copy.pk).delete()
    Copy.objects.create(**original | {"id": None, "case": case})
    patients.prune([copy.patient_key], heir=case.patient_key)
    patients.place(case, renamed=was_unnamed)
    references.settle(case)
    return case


def _fill_blanks(case: Case, copy: Case) -> bool:
    """Whether that has given the case a patient id."""
    was_unnamed = bool(copy.patient_id and not case.patient_id)
    if was_unnamed:
        case.issuer = case.birth_key = ""
    of_the_id = ("issuer", "birth_key") if case.patient_id in ("", copy.patient_id) else ()
    for fact in (*TYPED_FACTS, *of_the_id, *patients.FILE_FACTS):
        if getattr(case, fact) in ("", None):
            setattr(case, fact, getattr(copy, fact))
    case.date = case.study_date or case.date
    return was_unnamed


def _join_predictions(case: Case, copy: Case) -> None:
    """Other versions' scores of the copy are scores of the image."""
    for prediction in copy.predictions.exclude(version__in=case.predictions.values("version")):
        values = {field.attname: getattr(prediction, field.attname) for field in Prediction._meta.fields}
        moved = Prediction.objects.create(**values | {"id": None, "case_id": case.pk})
        for summary in FeatureSummary.objects.filter(prediction=prediction).values("filters", "strangeness"):
            FeatureSummary.objects.create(prediction=moved, **summary)


def _join_reading(case: Case, copy: Case) -> None:
    for one, other in ((case, copy), (copy, case)):
        # An answer to a film that still waited was not blind if its reader knew the twin's result.
        early = one.reads.filter(created_at__lt=one.result.created_at) if one.result else one.reads.all()
        early.filter(reviewer__in=exposure.witnesses(other)).update(blind=False)
    exposure.keep_witnesses(copy)
    moved = [Exposure(case=case, user_id=each.user_id, at=each.at) for each in copy.exposures.all()]
    Exposure.objects.bulk_create(moved, ignore_conflicts=True)

    _supersede_earlier([*case.reads.current(), *copy.reads.current()], "reviewer_id")
    _supersede_earlier([*case.references.current(), *copy.references.current()], "source")
    copy.reads.update(case=case)
    copy.references.update(case=case)
    decided = {each.confirmed_label for each in (case, copy) if each.confirmed_by == "read"}
    required = min(filter(None, (case.reads_required, copy.reads_required)), default=None)
    # Two readers who confirmed one image differently are in dispute, and neither overrules the other.
    in_dispute = len(decided) > 1 and case.reads.current().count() > 1
    case.reads_required = 2 if in_dispute or case.disputed or copy.disputed else required


def _supersede_earlier(rows: Iterable, one_each: str) -> None:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.created_at):
        groups[getattr(row, one_each)].append(row)
    for *earlier, _ in groups.values():
        for row in earlier:
            row.superseded_at = timezone.now()
            row.save(update_fields=["superseded_at"])
