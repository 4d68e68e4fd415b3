"""The periodic monitoring checks: one of the site's operation, and one of the cases that have changed."""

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
        """Run the checks if the sweep process, which normally runs them, is down.

        The web server calls this, so that a stopped sweep also raises an alert.
        """
        if processes.is_running(Process.Part.SWEEP):
            self._suspected = set()
        else:
            self()


def check_films() -> None:
    """Check for drift, and recalculate the weekly figures, wherever cases have changed since last time."""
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
    """Recalculate these weeks, newest first. After a bulk change, older weeks are left for later rounds."""
    waiting, images = sorted(set(changed)), 0
    if waiting:
        # The newest week changes constantly, so it does not count towards the limit.
        weeks.recount(waiting.pop())
    while waiting and images < IMAGES_A_ROUND:
        images += weeks.recount(waiting.pop())
    if waiting:
        with case_lock():  # Stale days must be committed in the order of their keys.
            StaleDay.objects.bulk_create(StaleDay(date=week) for week in waiting)
