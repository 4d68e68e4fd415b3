"""The images to show beside a case. Only their pictures and dates are given, so they unblind nobody."""

from dataclasses import dataclass

from django.db.models import F, Q
from django.urls import reverse
from django.utils.formats import date_format

from classifier.models import AnnotatedCases, Case, Status, User
from classifier.services.cases import overlays

MOST_COMPANIONS = 8


@dataclass(frozen=True)
class Companion:
    id: str
    caption: str
    thumbnail: str
    pixels: str


def companions(user: User, case: Case) -> list[Companion]:
    """Return the study's other views, and then the patient's earlier chest X-rays, the latest first."""
    same_study = Q(study=case.study_id) if case.study_id else Q(pk__in=[])
    earlier = Q(date__lt=case.date) | Q(date=case.date, study_time__lt=case.study_time or "00:00")
    if not case.study_time:
        earlier |= Q(date=case.date, pk__lt=case.pk)
    films: AnnotatedCases = Case.objects.accessible_to(user).filter(
        same_study | (earlier & Q(status=Status.SCORED)), patient=case.patient_key
    )
    films = films.exclude(pk__in=overlays.derived_in(case.study_id), released=False)
    films = films.exclude(pk=case.pk).exclude(width=None).filter(conflicts_with=None)
    latest = films.order_by("-date", F("study_time").desc(nulls_last=True), "-pk")[:MOST_COMPANIONS]

    def is_earlier(film: Case) -> bool:
        return not case.study_id or film.study_id != case.study_id

    return [
        Companion(
            id=str(film.uuid),
            caption=" \N{MIDDLE DOT} ".join(
                filter(None, [date_format(film.date) if is_earlier(film) else "This study", film.view])
            ),
            thumbnail=reverse("thumbnail", args=[film.uuid]),
            pixels=reverse("pixels", args=[film.uuid]),
        )
        for film in sorted(latest, key=is_earlier)
    ]
