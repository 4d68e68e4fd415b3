"""Queues webhook events. Call `announce` inside the transaction that makes the change being announced."""

from collections.abc import Iterable

from classifier.models import Delivery, Event, Webhook


def announce(kind: Event.Kind, subjects: Iterable[object]) -> None:
    if webhooks := list(Webhook.objects.filter(**{kind.value: True})):
        events = Event.objects.bulk_create(Event(kind=kind, subject=str(each)) for each in subjects)
        Delivery.objects.bulk_create(Delivery(webhook=to, event=event) for event in events for to in webhooks)
