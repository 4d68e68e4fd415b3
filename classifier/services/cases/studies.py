"""Finds the images to show beside a case: its study's other views, and the patient's earlier X-rays."""

from dataclasses import dataclass

from django.db.models import F, Q
from django.urls import reverse
from django.utils.formats import date_format

from classifier.models import AnnotatedCases, Case, Status, User
from classifier.services import blinding
from classifier.services.cases import overlays

MOST_COMPANIONS = 8


@dataclass(frozen=True)
class Companion:
    id: str
    caption: str
    thumbnail: str
    pixels: str


def companions(user: User, case: Case, with_results: bool = False) -> list[Companion]:
    """Return the study's other views, and then the patient's earlier chest X-rays, the latest first.

    A caption has only a date and a view, which unblind nobody. With `with_results`, an earlier X-ray's
    caption also has its result if the user may see it, and that viewing is recorded.
    """
    same_study = Q(study=case.study_id) if case.study_id else Q(pk__in=[])
    earlier = Q(date__lt=case.date) | Q(date=case.date, study_time__lt=case.study_time or "00:00")
    if not case.study_time:
        earlier |= Q(date=case.date, pk__lt=case.pk)
    images: AnnotatedCases = blinding.viewable_cases(user).filter(
        same_study | (earlier & Q(status=Status.SCORED)), patient=case.patient_key
    )
    images = images.exclude(pk__in=overlays.derived_in(case.study_id), released=False)
    images = images.exclude(pk=case.pk).exclude(width=None).filter(conflicts_with=None)
    images = images.select_related("result").order_by("-date", F("study_time").desc(nulls_last=True), "-pk")
    latest = list(images[:MOST_COMPANIONS])

    def is_earlier(image: Case) -> bool:
        return not case.study_id or image.study_id != case.study_id

    if with_results:
        blinding.disclose(user, filter(is_earlier, latest))
    return [
        Companion(
            id=str(image.uuid),
            caption=_caption(image, is_earlier(image)),
            thumbnail=reverse("thumbnail", args=[image.uuid]),
            pixels=reverse("pixels", args=[image.uuid]),
        )
        for image in sorted(latest, key=is_earlier)
    ]


def _caption(image: Case, is_earlier: bool) -> str:
    parts = [date_format(image.date) if is_earlier else "This study", image.view]
    if image.disclosed and image.result:
        parts.append(f"Model: {image.result.wording}{' (uncertain)' * image.result.uncertain}")
    if image.disclosed and image.confirmed_label:
        parts.append(f"Confirmed: {image.get_confirmed_label_display()}")
    return " \N{MIDDLE DOT} ".join(filter(None, parts))
