"""Removes original files once the site's retention period is over.

Only the originals contain patients' names in their headers. The viewer's images are kept.
"""

from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import Action, CachedPicture, Case, Copy, Delivery, SiteSettings, Status, User
from classifier.services.cases import pictures
from classifier.services.shared import audit, files
from classifier.services.shared.locks import case_lock

# This is small because workers must first create each viewer image, and that work delays scoring.
AT_ONCE = 20


@case_lock()
def set_period(user: User, days: int | None) -> None:
    if SiteSettings.load().keep_originals_days != days:
        SiteSettings.objects.update(keep_originals_days=days)
        audit.record(user, Action.CHANGED_SETTINGS, detail=f"Days to keep originals: {days or 'no limit'}")


def past_period(days: int) -> list[Any]:
    """Return querysets of the cases and copies whose originals are older than `days` and not needed."""
    old = {"original_removed": False, "created_at__lt": timezone.now() - timedelta(days=days)}
    # An original is needed while its result waits to be sent, because the result's DICOM header is built from
    # it. A held image does not count, because it has no result to send unless it is released.
    owed = Delivery.objects.outstanding().exclude(status=Delivery.Status.AWAITING).exclude(upload=None)
    needed = owed.values("upload__sha256")
    copies = Copy.objects.filter(case__identified=True, **old).select_related("case")
    return [_decoded().filter(**old).exclude(sha256__in=needed), copies.exclude(sha256__in=needed)]


def _decoded() -> QuerySet[Case]:
    return Case.objects.filter(status__in=[Status.SCORED, Status.HELD, Status.REFUSED], identified=True)


def remove_old_originals() -> None:
    """Remove a few of the originals that are past the retention period or that name an erased patient."""
    days = SiteSettings.load().keep_originals_days
    unwanted = _decoded().filter(original_unwanted=True, original_removed=False)
    # Skip cases whose viewer image has just failed, so that they do not block the others.
    stuck = CachedPicture.objects.filter(pictures.just_failed()).values("case")
    for originals in (unwanted, *(past_period(days) if days else [])):
        oldest = (originals.exclude(pk__in=stuck) if originals.model is Case else originals).order_by(
            "created_at"
        )
        if ready := [
            each.pk
            for each in oldest[:AT_ONCE]
            if isinstance(each, Copy) or pictures.can_outlive_original(each)
        ]:
            _remove(originals.filter(pk__in=ready))


@case_lock()
def _remove(originals: QuerySet[Any]) -> None:
    due = [each for each in originals if isinstance(each, Copy) or pictures.keep_for_good(each)]
    originals.filter(pk__in=[each.pk for each in due]).update(original_removed=True)
    audit.record_each(None, Action.REMOVED_ORIGINAL, [getattr(each, "case", each) for each in due])
    files.discard([each.original_key for each in due])
