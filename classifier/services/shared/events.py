"""Tells other systems what has happened. Call each in the transaction that made it happen."""

from collections.abc import Iterable

from classifier.models import Case, Delivery, Event, Peer, Webhook


def announce(kind: Event.Kind, subjects: Iterable[object]) -> None:
    if webhooks := list(Webhook.objects.filter(**{kind.value: True})):
        events = Event.objects.bulk_create(Event(kind=kind, subject=str(each)) for each in subjects)
        Delivery.objects.bulk_create(Delivery(webhook=to, event=event) for event in events for to in webhooks)


def scored(case: Case, sent_as: Case | None = None) -> None:
    """A copy's sender waits for the id that they were given.

    A normal result is queued for an abnormal-only peer too, or the queue would give it away.
    """
    announce(Event.Kind.SCORED, [(sent_as or case).uuid])
    if case.study_uid and not case.is_sample:
        peers = Peer.objects.exclude(sends=Peer.Sends.NOTHING)
        Delivery.objects.bulk_create(
            (Delivery(peer=peer, case=case) for peer in peers), ignore_conflicts=True
        )
