"""Holds images that were derived from another image in their study, such as a vendor's overlay."""

from collections.abc import Sequence

from more_itertools import map_reduce

from classifier.imaging.dicom.hold_reasons import SUBTRACTION
from classifier.imaging.radiograph import ImageKind
from classifier.models import Assignment, Case, CohortCase, Status, Task, Upload
from classifier.services.cases import owed_results

OVERLAY = (
    "This is a secondary capture in a study that also has the original X-ray. "
    "It is probably a screenshot or another product's overlay."
)
# If a study has several of these kinds of image, only the kind that is listed first counts as original.
_ORIGINAL_FIRST = (ImageKind.FRONTAL, ImageKind.CAPTURE, ImageKind.COLOUR_CAPTURE)


def derived_in(study_id: int | None) -> dict[int, str]:
    """Return the reason for holding each overlay or subtraction image in the study, keyed by case key."""
    if study_id is None:
        return {}
    uploads = Upload.objects.filter(case__study=study_id).exclude(case__status=Status.REFUSED)
    pairs = uploads.exclude(image_kind="").order_by().values_list("case", "image_kind")
    present = set(pairs.values_list("image_kind", flat=True).distinct())
    if len(present.intersection(_ORIGINAL_FIRST)) < 2 and ImageKind.SUBTRACTION not in present:
        return {}
    kinds = map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1], set)
    ranks = {
        case: min(_ORIGINAL_FIRST.index(kind) for kind in theirs if kind in _ORIGINAL_FIRST)
        for case, theirs in kinds.items()
        if theirs.intersection(_ORIGINAL_FIRST)
    }
    best = min(ranks.values(), default=0)
    subtracted = {case: SUBTRACTION for case, theirs in kinds.items() if theirs == {ImageKind.SUBTRACTION}}
    return subtracted | {case: OVERLAY for case, rank in ranks.items() if rank > best}


def hold_in_studies_of(cases: Sequence[Case]) -> list[Case]:
    """Hold the scored derived images in these cases' studies, withdraw their results, and return those cases.

    Images that a reviewer has released are not held. Scores and reads are kept, in case a reviewer releases
    the image later. The caller must hold the case lock.
    """
    suspects = Upload.objects.filter(
        case__study__in={case.study_id for case in cases if case.study_id},
        image_kind__in=[*_ORIGINAL_FIRST[1:], ImageKind.SUBTRACTION],
    )
    reasons: dict[int, str] = {}
    for study in set(suspects.order_by().values_list("case__study", flat=True)):
        reasons |= derived_in(study)
    if not reasons:
        return []
    scored = Case.objects.filter(pk__in=reasons, status=Status.SCORED, released=False)
    in_hand = {case: case for case in cases}
    withdrawn = [in_hand.get(row, row) for row in scored]
    for held in withdrawn:
        held.status, held.reason, held.result = Status.HELD, reasons[held.pk], None
        held.save(update_fields=["status", "reason", "result"])
        Assignment.objects.filter(case=held).delete()
        members = CohortCase.objects.filter(case=held, exclusion="", validation__closed_at=None)
        Task.objects.filter(member__in=members, done=False).delete()
        members.update(exclusion=held.reason)
        owed_results.review(held)
    return withdrawn
