"""Detects drift in each room's images, and compares a new room's images with the rest of the site's."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

import numpy as np
from django.db.models import Q
from django.utils.formats import date_format

from classifier.labels import COVID19, NORMAL
from classifier.models import Alert, Backfill, Case, CaseQuerySet, JobStatus, ModelVersion, Status
from classifier.network.vgg import FILTERS
from classifier.services.monitoring import alerts, baselines
from classifier.services.monitoring.baselines import Image, Weights
from classifier.services.monitoring.rooms import Room
from classifier.stats import drift

KINDS = (Alert.Kind.DRIFT, Alert.Kind.NEW_DEVICE)
LATERALS = ("LL", "RL", "LATERAL")
# A room is new if the site had this many images before its first.
ESTABLISHED = 40


def _from(day: date, first_case: int) -> Q:
    """Return a filter for this case and all later ones, ordered by study date and then arrival."""
    return Q(date__gte=day) & (Q(date__gt=day) | Q(pk__gte=first_case))


def _frontal() -> CaseQuerySet:
    usable = Q(status=Status.SCORED) | Q(status=Status.HELD)
    return Case.objects.filter(usable, is_sample=False, conflicts_with=None).exclude(view__in=LATERALS)


def check(room: Room) -> None:
    """Raise an alert if the room's images have changed, or add its latest images to its open alert."""
    own = _frontal().filter(**room._asdict())
    past = Alert.objects.filter(Q(station=room.station) | Q(station=None), device=room.device, kind__in=KINDS)
    if raised := past.filter(ending="").first():
        since = own.filter(_from(raised.since, raised.first_case)).order_by("-date", "-pk")
        alerts.add_cases(raised, since.values_list("pk", flat=True)[: drift.RECENT_FILMS])
        return
    if not (active := ModelVersion.objects.filter(active=True).first()):
        return
    if accepted := past.filter(ending=Alert.Ending.ACCEPTED).first():
        own = own.filter(_from(accepted.since, accepted.first_case))
    for mended in past.filter(ending=Alert.Ending.MENDED):
        own = own.exclude(_from(mended.since, mended.first_case) & Q(pk__lte=mended.last_case))
    weights = Weights(active)
    if len(first := weights.images(own, drift.NORMAL_FILMS)) < drift.FEWEST_FILMS:
        return
    latest = weights.images(own, drift.RECENT_FILMS, latest=True)
    others = (
        []
        if accepted
        else _predecessors(room, weights, first, past.filter(kind=Alert.Kind.NEW_DEVICE).exists())
    )
    if baselines.must_wait(room, weights, [*first, *latest, *others]):
        return
    has_changed = _judge(Alert.Kind.DRIFT, room, list({each.pk: each for each in first + latest}.values()))
    if not has_changed and len(others) >= ESTABLISHED:
        _judge(Alert.Kind.NEW_DEVICE, room, first[: drift.RECENT_FILMS], others)


def _predecessors(room: Room, weights: Weights, first: Sequence[Image], was_unlike: bool) -> list[Image]:
    """Return the other rooms' images that a new room is compared with, or none if the room is not new."""
    start = first[0]
    before = _frontal().filter(date__lte=start.date).exclude(_from(start.date, start.pk))
    has_earlier = before.filter(status=Status.SCORED, **room._asdict()).exists()
    predates_model = len(first) >= drift.RECENT_FILMS and any(
        each.first_version and each.first_version not in weights.versions for each in first
    )
    # After an upgrade, every room looks new until the stored headers have been read again.
    is_upgrading = Backfill.objects.filter(version=None).exclude(status=JobStatus.FAILED).exists()
    if (has_earlier and not was_unlike) or predates_model or is_upgrading:
        return []
    # Earlier images of this make and model that name no station are probably this room's own.
    unnamed = before.filter(device=room.device, station="") if room.station else before.none()
    if len(alike := weights.images(unnamed, drift.NORMAL_FILMS, latest=True)) >= ESTABLISHED:
        return alike
    return weights.images(before.exclude(**room._asdict()), drift.NORMAL_FILMS, latest=True)


def _one_per_patient(images: Sequence[Image]) -> list[Image]:
    """Keep only each patient's first image.

    Daily images of one patient would otherwise look like a change in many patients.
    """
    usable = [image for image in images if not image.lacks_result]
    first = {image.patient_key: image for image in reversed(usable)}
    return [image for image in usable if first[image.patient_key] is image]


def _judge(kind: Alert.Kind, room: Room, own: Sequence[Image], others: Sequence[Image] = ()) -> bool:
    """Raise an alert if a change point is detected in the images, and return whether one was."""
    others = _one_per_patient(others)
    images = others + _one_per_patient(own)
    if len(images) < 2 * drift.FEWEST_FILMS:
        return False
    if not (found := drift.find_drift(summaries_of(images), flags_of(images), len(others) or None)):
        return False
    start = images[found.start]
    changed = [image for image in own if (image.date, image.pk) >= (start.date, start.pk)]
    site = Counter(image.site for image in changed).most_common(1)[0][0]
    where = f"{str(room) or 'an unnamed device'}{f' at {site}' if site else ''}"
    signs = [
        f"{shift.name}: {alerts.roughly(shift.after)}, against {alerts.roughly(shift.before)}."
        for shift in found.shifts
    ]
    if found.looks_different:
        signs.append(
            "They look different to the model, possibly because image processing or the patients changed."
        )
    unlike = "the site's earlier images" if others else "its earlier ones"
    message = f"Since {date_format(start.date)}, images from {where} are unlike {unlike}. {' '.join(signs)}"
    alert = Alert(
        kind=kind, subject=str(room), message=message, since=start.date, first_case=start.pk, **room._asdict()
    )
    alerts.raise_alert(alert, (image.pk for image in changed))
    return True


def summaries_of(images: Sequence[Image]) -> np.ndarray:
    stored = (image.filters for image in images)
    return np.array(
        [np.frombuffer(each, "<f2") if each else np.full(FILTERS, np.nan) for each in stored], np.float32
    )


def flags_of(images: Sequence[Image]) -> dict[str, np.ndarray]:
    """Return each image's yes-or-no properties, by their names in an alert. NaN means unknown."""
    pixels = np.array([(image.width or np.nan) * (image.height or np.nan) for image in images])
    earliest = pixels[: drift.FEWEST_FILMS]
    usual = np.nanmedian(earliest) if np.isfinite(earliest).any() else np.nan

    def flag(name: str, test: Callable[[Any], bool]) -> np.ndarray:
        values = (getattr(image, name) for image in images)
        return np.array([np.nan if value in (None, "") else test(value) for value in values], float)

    return {
        "Called COVID-19": flag("label", lambda label: label == COVID19),
        "Called abnormal": flag("label", lambda label: label != NORMAL),
        "Uncertain": flag("uncertain", bool),
        "Unfamiliar": flag("strangeness", lambda strangeness: strangeness > 1),
        "Held": flag("status", lambda status: status == Status.HELD),
        "AP views": flag("view", lambda view: view == "AP"),
        "Children": flag("age", lambda age: age < 18),
        "Images of another size": np.where(np.isnan(pixels), np.nan, np.abs(np.log2(pixels / usual)) > 1),
    }
