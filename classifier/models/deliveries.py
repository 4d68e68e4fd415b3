"""Events, webhooks, and deliveries to other systems.

A delivery is created in the same transaction as its cause, and is sent at least once.
"""

import secrets
from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit
from uuid import uuid4

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from classifier.models.connections import Destination, Peer
from classifier.models.jobs import Job


class Event(models.Model):
    """Something that happened, to be announced to webhooks.

    It holds only the id of its subject, so it can be kept after a case is erased and reveals no result to a
    blind reader.
    """

    class Kind(models.TextChoices):
        SCORED = "scored"
        CONFIRMED = "confirmed"
        ALERT = "alert"

    uuid = models.UUIDField(default=uuid4, unique=True)
    kind = models.CharField(max_length=16, choices=Kind)
    subject = models.CharField(max_length=36)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"{self.get_kind_display()} {self.subject[:8]}"


def new_secret() -> str:
    return f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"


def check_url(url: str) -> None:
    """Validate a webhook's URL.

    Django's `URLValidator` rejects host names without dots, which are common in hospitals and containers.
    """
    with suppress(ValueError):
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and url.isprintable()
            and " " not in url
        ):
            with suppress(ValueError):
                if ip_address(parts.hostname).is_link_local:
                    raise ValidationError("A link-local address cannot be a webhook.")
            return
    raise ValidationError("Give an address that starts with https:// or http://.")


class Webhook(Destination):
    url = models.CharField("address", max_length=500, unique=True, validators=[check_url])
    secret = models.CharField(max_length=64, default=new_secret, editable=False)
    scored = models.BooleanField("an image is scored", default=True)
    confirmed = models.BooleanField("a label is confirmed or changed", default=True)
    alert = models.BooleanField("an alert is raised", default=True)
    # The time given by the last Retry-After header. It is separate from `not_before`, which cannot be set far
    # ahead.
    retry_after = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        """Return the webhook's number and host. The URL's path is left out, because it may be a secret."""
        return f"Webhook {self.pk} at {urlsplit(self.url).hostname}"

    def get_absolute_url(self) -> str:
        return reverse("webhook", args=[self.pk])

    def clean(self) -> None:
        if not (self.scored or self.confirmed or self.alert):
            raise ValidationError("Choose at least one event. To stop sending for a while, pause it instead.")


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def outstanding(self) -> Self:
        """Return the deliveries that may still be sent."""
        return self.filter(status__in=["awaiting", "queued", "running", "held", "failed"])


class Delivery(Job):
    """One DICOM result object to send to a node for a live upload, or one event to send to a webhook."""

    class Status(models.TextChoices):
        # The upload's case has no result yet.
        AWAITING = "awaiting"
        QUEUED = "queued"
        RUNNING = "running"
        # The upload's header and the case disagree about the patient.
        HELD = "held"
        DONE = "done"
        FAILED = "failed"
        DISCARDED = "discarded"

    class Kind(models.TextChoices):
        REPORT = "report", "Structured report"
        CAPTURE = "capture", "Heat map"

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    peer = models.ForeignKey(Peer, models.CASCADE, null=True, related_name="deliveries")
    upload = models.ForeignKey("Upload", models.CASCADE, null=True, related_name="deliveries")
    kind = models.CharField(max_length=8, choices=Kind, blank=True)
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="deliveries")
    event = models.ForeignKey(Event, models.CASCADE, null=True, related_name="deliveries")
    created_at = models.DateTimeField(default=timezone.now)
    tries = models.PositiveIntegerField(default=0)
    # When the object may first have reached the node, even if no acknowledgement came back.
    sent_at = models.DateTimeField(null=True)
    # When the last attempt ended, if it ended in a refusal.
    refused_at = models.DateTimeField(null=True)
    done_at = models.DateTimeField(null=True)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["peer", "upload", "kind"], name="delivered_once"),
            models.CheckConstraint(
                condition=Q(peer__isnull=False, upload__isnull=False)
                | Q(webhook__isnull=False, event__isnull=False),
                name="a_delivery_has_a_destination",
            ),
        ]
        indexes = [models.Index(fields=["status", "tries", "id"], name="deliveries_in_order")]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"
