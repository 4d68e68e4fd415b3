"""Sends events in the Standard Webhooks format. An event carries only an id, and the API has the details."""

import json
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus
from uuid import UUID

import requests
import standardwebhooks
from django.conf import settings
from django.utils import timezone
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from classifier.dicomnet.client import Rejected, Unreachable
from classifier.models import Action, Delivery, Event, User, Webhook
from classifier.services.integrations import deadline, deliveries
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

SETTINGS = ("url", "scored", "confirmed", "alert")
LONGEST_WAIT = timedelta(hours=6)
GONE = "It answered 410 Gone, so it was paused. Correct its address and resume it, or remove it."


@case_lock()
def add(user: User | None, webhook: Webhook) -> Webhook:
    webhook.full_clean()
    webhook.save()
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Added {webhook}")
    return webhook


@case_lock()
def remove(user: User, webhook: Webhook) -> None:
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Removed {webhook}")
    webhook.delete()


@case_lock()
def change(user: User, webhook: Webhook) -> None:
    """Save a webhook's address and events. It keeps its secret, and waiting events go to the new address."""
    webhook.full_clean()
    webhook.save(update_fields=SETTINGS)
    deliveries.note_state(webhook)
    deliveries.end_wait(webhook)
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Changed {webhook}")
    webhook.refresh_from_db()


def send_test(webhook: Webhook) -> None:
    """Send one event of the type `test`, even if the webhook is paused. Raise Refusal if it fails."""
    try:
        _check(_post(webhook, Event(kind="test", subject=str(webhook.pk))))
    except (Unreachable, Rejected) as error:
        raise Refusal(f"The test of {webhook} failed. {error}") from error
    deliveries.note_state(webhook)
    deliveries.end_wait(webhook)


def deliver(webhook: Webhook, claim: UUID) -> None:
    deliveries.attempt_each(webhook, claim, _send)


def _send(delivery: Delivery) -> None:
    # The webhook is read again for each delivery, since an admin may change its address during a backlog.
    webhook, event = delivery.webhook, delivery.event
    assert webhook
    assert event
    reply = _post(webhook, event)
    if reply.status_code == HTTPStatus.GONE:
        deliveries.set_paused(None, webhook, True)
        raise deliveries.Gone(GONE)
    try:
        _check(reply)
    except Unreachable:
        with suppress(InvalidHeader, ValueError, OverflowError):
            seconds = Retry().parse_retry_after(reply.headers.get("Retry-After", ""))
            wait = timedelta(seconds=min(seconds, LONGEST_WAIT.total_seconds()))
            Webhook.objects.filter(pk=webhook.pk).update(retry_after=timezone.now() + wait)
        raise


def _post(webhook: Webhook, event: Event) -> requests.Response:
    """Post the event, and return the response.

    Every attempt has the same id but a new signature, because receivers reject old signatures.
    """
    now, seconds = timezone.now(), settings.LEASE.total_seconds() / 2
    subject = int(event.subject) if event.subject.isdecimal() else event.subject
    body = json.dumps(
        {"type": event.kind, "timestamp": event.created_at.isoformat(), "data": {"id": subject}}
    )
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(event.uuid),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(str(event.uuid), now, body),
    }
    try:
        return deadline.post(webhook.url, body, headers, seconds)
    except requests.Timeout:
        raise Unreachable(f"It did not answer within {seconds:g} seconds.") from None
    except requests.exceptions.SSLError:
        raise Unreachable("A secure connection failed. Check that its certificate is trusted here.") from None
    except (requests.RequestException, ValueError) as error:
        # The error's own text can contain the address, whose path may be a secret.
        raise Unreachable(f"It could not be reached ({type(error).__name__}).") from None


def _check(reply: requests.Response) -> None:
    status = reply.status_code
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= 500:
        raise Unreachable(f"It answered {status}.")
    if not 200 <= status < 300:
        raise Rejected(f"It answered {status}.{' Redirects are not followed.' if status < 400 else ''}")
