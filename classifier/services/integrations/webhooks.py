"""Standard Webhooks. An event is an id, and its receiver asks the API for the rest."""

import json
from functools import partial
from uuid import UUID

import requests
import standardwebhooks
from django.conf import settings
from django.utils import timezone

from classifier.dicomnet.client import Rejected, Unreachable
from classifier.models import Action, Delivery, Event, User, Webhook
from classifier.services.integrations import deliveries
from classifier.services.shared import audit
from classifier.services.shared.locks import case_lock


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


def deliver(webhook: Webhook, claim: UUID) -> None:
    with requests.Session() as session:
        deliveries.attempt_each(webhook, claim, partial(_post, session, webhook))


def _post(session: requests.Session, webhook: Webhook, delivery: Delivery) -> None:
    """Each try is signed anew, since receivers refuse an old signature. Its id stays."""
    event, now = delivery.event, timezone.now()
    assert event
    subject = int(event.subject) if event.kind == Event.Kind.ALERT else event.subject
    body = json.dumps(
        {"type": event.kind, "timestamp": event.created_at.isoformat(), "data": {"id": subject}}
    )
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(event.uuid),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(str(event.uuid), now, body),
    }
    patience = settings.LEASE.total_seconds() / 2
    try:
        with session.post(
            webhook.url, body, headers=headers, timeout=patience, allow_redirects=False, stream=True
        ) as reply:
            status = reply.status_code
    except (requests.RequestException, ValueError) as error:
        raise Unreachable(f"It could not be reached ({type(error).__name__}).") from None
    if status == 429 or status >= 500:
        raise Unreachable(f"It answered {status}.")
    if not 200 <= status < 300:
        raise Rejected(f"It answered {status}.{' Redirects are not followed.' if status < 400 else ''}")
