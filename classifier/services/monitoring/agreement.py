"""The alert for a fall in the model's agreement with confirmed labels."""

from django.utils.formats import date_format

from classifier.models import Alert, Case
from classifier.services.metrics.cohort import Cohort
from classifier.services.monitoring import alerts
from classifier.stats.drift import chance_of_split

RECENT, EARLIER, FEWEST_CONFIRMED = 60, 600, 40
LEAST_FALL, SIGNIFICANCE = 0.1, 1e-4


def check() -> None:
    """Raise or clear the alert by comparing agreement on the latest confirmed images with earlier ones."""
    confirmed = Cohort(Case.objects.filter(is_sample=False, confirmed_since__isnull=False)).counted.order_by(
        "-date", "-pk"
    )
    films = list(confirmed.values_list("pk", "date", "reference", "called")[: RECENT + EARLIER])
    size = min(RECENT, len(films) // 2)
    right, found = [label == called for _, _, label, called in films], []
    if size >= FEWEST_CONFIRMED:
        now, before = sum(right[:size]) / size, sum(right[size:]) / (len(films) - size)
        if (
            before - now >= LEAST_FALL
            and chance_of_split(sum(right[:size]), size, sum(right), len(films)) < SIGNIFICANCE
        ):
            since = films[size - 1][1]
            message = (
                f"Since {date_format(since)}, the model has matched the confirmed label "
                f"in {alerts.roughly(now)} of images, against {alerts.roughly(before)} before."
            )
            found = [Alert(kind=Alert.Kind.AGREEMENT, since=since, message=message)]
            alerts.raise_alert(found[0], (film[0] for film in films[:size]))
        elif before - now >= LEAST_FALL:
            return  # the fall is not significant enough for an alert, but too large to clear one
    alerts.clear_all_but([Alert.Kind.AGREEMENT], found)
