"""Removes originals, which alone hold names, once the site's retention period is over. Pictures stay."""

from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import Action, CachedPicture, Case, Copy, SiteSettings, Status, User
from classifier.services.cases import pictures
from classifier.services.shared import audit, files
from classifier.services.shared.locks import case_lock

# Few, since workers make their pictures ahead of scoring.
AT_ONCE = 20


@case_lock()
def set_period(user: User, days: int | None) -> None:
    if SiteSettings.load().keep_originals_days != days:
        SiteSettings.objects.update(keep_originals_days=days)
        audit.record(user, Action.CHANGED_SETTINGS, detail=f"Days to keep originals: {days or 'no limit'}")


def past_period(days: int) -> list[Any]:
    """The cases and the copies. One that has yet to be decoded still needs its original."""
    old = {"original_removed": False, "created_at__lt": timezone.now() - timedelta(days=days)}
    decoded = Case.objects.filter(status__in=[Status.SCORED, Status.HELD, Status.REFUSED], identified=True)
    return [decoded.filter(**old), Copy.objects.filter(**old).select_related("case")]


def remove_old_originals() -> None:
    days = SiteSettings.load().keep_originals_days
    if not days:
        return
    cases, copies = past_period(days)
    # One whose picture cannot be made must not hold up the rest.
    stuck = CachedPicture.objects.filter(pictures.just_failed()).values("case")
    for originals in (cases.exclude(pk__in=stuck), copies):
        oldest = originals.order_by("created_at")[:AT_ONCE]
        if ready := [
            each.pk for each in oldest if isinstance(each, Copy) or pictures.can_outlive_original(each)
        ]:
            _remove(originals.filter(pk__in=ready))


@case_lock()
def _remove(originals: QuerySet[Any]) -> None:
    due = [each for each in originals if isinstance(each, Copy) or pictures.keep_for_good(each)]
    originals.filter(pk__in=[each.pk for each in due]).update(original_removed=True)
    audit.record_each(None, Action.REMOVED_ORIGINAL, [getattr(each, "case", each) for each in due])
    files.discard([each.original_key for each in due])
