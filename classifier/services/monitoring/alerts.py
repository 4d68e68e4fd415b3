"""Raises, emails and ends alerts. Their messages contain no patient detail and no single case's result."""

import logging
from collections.abc import Iterable, Sequence

from django.conf import settings
from django.core.mail import send_mail
from django.db.models import Max, QuerySet
from django.urls import reverse
from django.utils import timezone

from classifier.labels import DISCLAIMER
from classifier.models import Action, Alert, Case, Event, ModelVersion, User, Validation
from classifier.services.shared import audit, events
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.validations import plans

logger = logging.getLogger(__name__)

SAMPLE = 50


def open_alerts() -> QuerySet[Alert]:
    return Alert.objects.filter(ending="")


def roughly(share: float) -> str:
    return "under 5%" if share < 0.05 else "over 95%" if share > 0.95 else f"about {5 * round(20 * share)}%"


@case_lock()
def raise_alert(alert: Alert, cases: Iterable[int] = ()) -> None:
    """Save and announce the alert, unless one of the same kind is already open on its subject."""
    if not open_alerts().filter(kind=alert.kind, subject=alert.subject).exists():
        alert.save()
        add_cases(alert, cases)
        events.announce(Event.Kind.ALERT, [alert.pk])


@case_lock()
def add_cases(alert: Alert, cases: Iterable[int]) -> None:
    alert.cases.add(*Case.objects.filter(pk__in=list(cases)).values_list("pk", flat=True))


def clear_all_but(kinds: Sequence[Alert.Kind], current: Iterable[Alert]) -> None:
    """End the open alerts of these kinds whose causes are not among the current ones."""
    still = {(each.kind, each.subject) for each in current}
    for alert in open_alerts().filter(kind__in=kinds):
        if (alert.kind, alert.subject) not in still:
            open_alerts().filter(pk=alert.pk).update(ending=Alert.Ending.CLEARED, ended_at=timezone.now())


@case_lock()
def end(user: User, alert: Alert, ending: str) -> None:
    """End an alert. If the user accepts the change, the images since the change become the new baseline."""
    if alert.kind == Alert.Kind.MISFILED:
        if ending != Alert.Ending.MENDED:
            raise Refusal(
                "A misfiled result cannot be accepted. Remove it from the PACS, then mark it as fixed."
            )
    elif not alert.can_be_accepted:
        raise Refusal("This alert ends by itself, once its cause has gone.")
    alert.refresh_from_db()
    if alert.ending:
        raise Refusal(
            f"Nothing was changed, because {alert.ended_by} has already closed this alert "
            f"({alert.get_ending_display().lower()})."
        )
    alert.ending, alert.ended_at, alert.ended_by = ending, timezone.now(), user
    alert.last_case = Case.objects.aggregate(last=Max("pk"))["last"] or 0
    alert.save(update_fields=["ending", "ended_at", "ended_by", "last_case"])
    audit.record(user, Action.ENDED_ALERT, detail=f"{alert}: {alert.get_ending_display()}")


def plan_validation(user: User, alert: Alert) -> Validation:
    """Draft a validation in which the user reads a sample of the alert's images."""
    if not alert.cases.exists():
        raise Refusal("This alert has no images.")
    name = f"{alert}: {alert.device or alert.get_kind_display()}"
    validation = Validation(
        name=name, filters=f"alert={alert.pk}", sample_size=SAMPLE, one_film_a_patient=True
    )
    return plans.save(user, validation, [ModelVersion.objects.get(active=True)], plans.People([user]))


def mail_new_ones() -> None:
    """Email the new alerts. One that cannot be sent is tried again in the next round."""
    for alert in open_alerts().filter(emailed=False) if settings.ALERT_EMAILS and settings.SMTP_URL else []:
        text = f"{alert.message}\n\n{settings.PUBLIC_URL}{reverse('monitoring')}\n\n{DISCLAIMER}"
        try:
            send_mail(f"CXRweb: {alert.get_kind_display()}", text, None, settings.ALERT_EMAILS)
        except OSError:
            logger.exception("An alert could not be mailed yet")
            return
        Alert.objects.filter(pk=alert.pk).update(emailed=True)
