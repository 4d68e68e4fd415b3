"""What is owed to other systems. Each is written with its cause, and is delivered at least once."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from classifier.models.connections import Peer
from classifier.models.jobs import Job, JobStatus


class Delivery(Job):
    """A case's result, for a peer."""

    peer = models.ForeignKey(Peer, models.CASCADE, related_name="deliveries")
    case = models.ForeignKey("Case", models.CASCADE, related_name="deliveries")
    created_at = models.DateTimeField(default=timezone.now)
    tries = models.PositiveIntegerField(default=0)
    done_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["peer", "case"], name="delivered_once")]
        indexes = [
            models.Index(fields=["status", "id"], name="undelivered", condition=~Q(status=JobStatus.DONE))
        ]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"
