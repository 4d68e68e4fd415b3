"""One round of monitoring. It looks only at the weeks and devices whose cases have changed."""

from django.db.models import Max

from classifier.models import Case, Change, SiteSettings
from classifier.services.monitoring import alerts, devices, operations, weeks


class Watch:
    def __init__(self) -> None:
        self._suspected: set[tuple[str, str]] = set()

    def __call__(self) -> None:
        self._check_operations()
        check_films()
        alerts.mail_new_ones()

    def _check_operations(self) -> None:
        """A trouble must show twice running, since an old film that is released waits for a moment too."""
        troubles = list(operations.troubles())
        for trouble in troubles:
            if (trouble.kind, trouble.subject) in self._suspected:
                alerts.raise_alert(trouble)
        self._suspected = {(each.kind, each.subject) for each in troubles}
        alerts.clear_all_but(operations.KINDS, troubles)


def check_films() -> None:
    done, last = SiteSettings.load().monitored_change, Change.objects.aggregate(last=Max("pk"))["last"] or 0
    if last == done:
        return
    changes = Change.objects.filter(pk__gt=done)
    days = changes.values_list("date", flat=True).distinct()
    changed_weeks = sorted({weeks.week_of(day) for day in days if day}, reverse=True)
    changed = Case.objects.filter(uuid__in=changes.values("case"), is_sample=False)
    for device in changed.values_list("device", flat=True).distinct():
        devices.check(device)
    for week in changed_weeks:
        weeks.recount(week)
    operations.check_agreement()
    changes.filter(pk__lte=last, gone=True).update(date=None)
    SiteSettings.objects.update(monitored_change=last)
