"""The alerts for a fall in the active model's sensitivity or specificity against radiology reports."""

from datetime import date

from django.utils import timezone
from django.utils.formats import date_format

from classifier.models import Alert, Case, ModelVersion
from classifier.services.monitoring import alerts, reported
from classifier.services.monitoring.rooms import Room
from classifier.stats import fall_review
from classifier.stats.fall_review import NO_LIMIT, Episode, Measure, Outcomes, State
from classifier.stats.falls import Baseline

KIND = Alert.Kind.REPORT_AGREEMENT
MOST_ENDED, MOST_IMAGES = 100, 2000
STATES = {
    "": State.OPEN,
    Alert.Ending.ACCEPTED: State.ACCEPTED,
    Alert.Ending.MENDED: State.ENDED,
    Alert.Ending.CLEARED: State.ENDED,
}
WHAT_FELL = {
    Measure.SENSITIVITY: "has found pneumonia in {} of the images whose radiology report describes it",
    Measure.SPECIFICITY: "has found no pneumonia in {} of the images whose radiology report describes none",
}


def check() -> None:
    """Raise alerts for new falls, and clear those that are over or whose model has been replaced."""
    active = ModelVersion.objects.filter(active=True).values_list("pk", flat=True).first() or 0
    for alert in alerts.open_alerts().filter(kind=KIND).exclude(fall__version=active):
        # The cleared alert covers no days, so the fall is detected again if that model is reactivated.
        _clear(alert, last_day=0, last_case=0)
    outcomes = reported.latest_outcomes(active)
    latest = Case.objects.filter(is_sample=False).order_by("-date").values_list("date", flat=True).first()
    latest_day = min(latest or date.max, timezone.localdate()).toordinal()
    if _review(active, outcomes, latest_day):
        _review(active, outcomes, latest_day)


def _review(version: int, outcomes: Outcomes, latest_day: int) -> bool:
    """Clear the alerts whose falls in agreement are over, and raise alerts for new falls.

    Return whether any alert was cleared. The caller must then review again, because a measure (sensitivity
    or specificity) that had an alert cleared was not searched for new falls.
    """
    own = Alert.objects.filter(kind=KIND, fall__version=version)
    known = {_episode(each): each for each in [*own.filter(ending=""), *own.exclude(ending="")[:MOST_ENDED]]}
    found = fall_review.review(outcomes, list(known), latest_day)
    for episode in found.over:
        _clear(known[episode], *fall_review.ending_of(episode, outcomes))
    for episode in found.new:
        _raise(version, episode, outcomes.compress(episode.covers(outcomes))["case"][-MOST_IMAGES:].tolist())
    return bool(found.over)


def _episode(alert: Alert) -> Episode:
    fall, state = alert.fall or {}, STATES[alert.ending]
    return Episode(
        measure=Measure(fall["measure"]),
        room=None if alert.station is None else Room(alert.device, alert.station).code,
        first_day=alert.since.toordinal(),
        first_case=alert.first_case,
        before=fall["before"],
        after=fall["after"],
        baseline=Baseline(fall["overall"], dict(fall["by_room"])),
        state=state,
        last_day=fall.get("last_day", NO_LIMIT),
        last_case=alert.last_case if state is State.ENDED else NO_LIMIT,
    )


def _clear(alert: Alert, last_day: int, last_case: int) -> None:
    alerts.open_alerts().filter(pk=alert.pk).update(
        ending=Alert.Ending.CLEARED,
        ended_at=timezone.now(),
        last_case=last_case,
        fall=(alert.fall or {}) | {"last_day": last_day},
    )


def _raise(version: int, episode: Episode, cases: list[int]) -> None:
    """Raise an alert for a fall, and attach its latest images.

    Correct and incorrect results are both attached, so that the list does not reveal any image's result.
    """
    since = date.fromordinal(episode.first_day)
    alert = Alert(kind=KIND, subject=episode.measure, since=since, first_case=episode.first_case)
    where = "across the site"
    if episode.room is not None:
        rooms = map(Room._make, Case.objects.filter(pk__in=cases).values_list(*Room._fields).distinct())
        if not (room := next((each for each in rooms if each.code == episode.room), None)):
            return  # Its images have just been erased or moved, so their weeks will be counted again.
        alert.device, alert.station = room
        alert.subject, where = f"{episode.measure} in {room}", f"for {str(room) or 'an unnamed device'}"
    what = WHAT_FELL[episode.measure].format(alerts.roughly(episode.after))
    alert.message = (
        f"{episode.measure.capitalize()} has fallen {where}. Since {date_format(since)}, "
        f"the model {what}, against {alerts.roughly(episode.before)} before."
    )
    alert.fall = {
        "version": version,
        "measure": episode.measure,
        "before": episode.before,
        "after": episode.after,
        "overall": episode.baseline.overall,
        "by_room": list(episode.baseline.by_room.items()),
    }
    alerts.raise_alert(alert, cases)
