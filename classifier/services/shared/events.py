"""Tells other systems what has happened. Call each in the transaction that made it happen."""

from classifier.models import Case, Delivery, Peer


def scored(case: Case) -> None:
    """A normal result is queued for an abnormal-only peer too, or the queue would give it away."""
    if case.study_uid and not case.is_sample:
        peers = Peer.objects.exclude(sends=Peer.Sends.NOTHING)
        Delivery.objects.bulk_create(
            (Delivery(peer=peer, case=case) for peer in peers), ignore_conflicts=True
        )
