"""The rounds of monitoring: one for the site's operation, and one for the cases that have changed."""

from collections.abc import Iterable
from datetime import date

from django.db.models import Max

from classifier.models import Case, Change, Process, SiteSettings, StaleDay
from classifier.services.integrations import deliveries
from classifier.services.monitoring import (
    agreement,
    alerts,
    baselines,
    devices,
    operations,
    processes,
    report_alerts,
    weeks,
)
from classifier.services.monitoring.rooms import Room
from classifier.services.shared.locks import case_lock

IMAGES_A_ROUND = 100_000


class Watch:
    """Raises, clears and emails the alerts about the site's operation."""

    def __init__(self) -> None:
        self._suspected: set[tuple[str, str]] = set()

    def __call__(self) -> None:
        """Run one round. A problem must appear in two consecutive rounds, so a restart raises no alert."""
        deliveries.forget_idle_problems()
        troubles = list(operations.troubles())
        for trouble in troubles:
            if (trouble.kind, trouble.subject) in self._suspected:
                alerts.raise_alert(trouble)
        self._suspected = {(each.kind, each.subject) for each in troubles}
        alerts.clear_all_but(operations.KINDS, troubles)
        alerts.mail_new_ones()

    def stand_in(self) -> None:
        """Run one round if no sweep is running. The web server calls this, so that the sweep is missed."""
        if processes.is_running(Process.Part.SWEEP):
            self._suspected = set()
        else:
            self()


def check_films() -> None:
    """Check the rooms, and count the weeks again, whose cases have changed since the last round."""
    for room in baselines.finish_rescoring():
        devices.check(room)
    done, last = SiteSettings.load().monitored_change, Change.objects.aggregate(last=Max("pk"))["last"] or 0
    last_stale = StaleDay.objects.aggregate(last=Max("pk"))["last"] or 0
    if last == done and not last_stale:
        return
    changes, stale = Change.objects.filter(pk__gt=done), StaleDay.objects.filter(pk__lte=last_stale)
    days = {day for rows in (changes, stale) for day in rows.values_list("date", flat=True).distinct() if day}
    changed = Case.objects.filter(uuid__in=changes.values("case"), is_sample=False)
    for device, station in changed.values_list("device", "station").distinct():
        devices.check(Room(device, station))
    _recount(map(weeks.week_of, days))
    agreement.check()
    report_alerts.check()
    stale.delete()
    changes.filter(pk__lte=last, gone=True).update(date=None)
    SiteSettings.objects.update(monitored_change=last)


def _recount(changed: Iterable[date]) -> None:
    """Count these weeks again, newest first. After a bulk change, leave the older ones to later rounds."""
    waiting, images = sorted(set(changed)), 0
    if waiting:
        weeks.recount(waiting.pop())  # It changes all the time, so it must not use up the older ones' turn.
    while waiting and images < IMAGES_A_ROUND:
        images += weeks.recount(waiting.pop())
    if waiting:
        with case_lock():  # Stale days must be committed in the order of their keys.
            StaleDay.objects.bulk_create(StaleDay(date=week) for week in waiting)
