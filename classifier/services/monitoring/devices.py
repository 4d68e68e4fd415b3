"""Holds each device's recent films to its own past, or a new device's to the site's."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from django.db.models import Q
from django.utils.formats import date_format

from classifier.labels import COVID19, NORMAL
from classifier.models import Alert, Case, CaseQuerySet, Status
from classifier.network.vgg import FILTERS
from classifier.services.monitoring import alerts
from classifier.stats import drift

KINDS = (Alert.Kind.DRIFT, Alert.Kind.NEW_DEVICE)
LATERALS = ("LL", "RL", "LATERAL")
# A device is new if the site had this many films before its first.
ESTABLISHED = 40
COLUMNS = (
    *("pk", "patient_key", "date", "site", "status", "view", "age", "width", "height"),
    *("result__label", "result__uncertain", "result__summary__filters", "result__summary__strangeness"),
)
Film = Any


def _from(day: date, first_case: int) -> Q:
    """Films are in order of study date, and then of arrival."""
    return Q(date__gte=day) & (Q(date__gt=day) | Q(pk__gte=first_case))


def _films(cases: CaseQuerySet, most: int, latest: bool = False) -> list[Film]:
    rows = cases.order_by(*(("-date", "-pk") if latest else ("date", "pk"))).values_list(*COLUMNS, named=True)
    return list(rows[:most])[:: -1 if latest else 1]


def _comparable(device: str) -> CaseQuerySet:
    """Frontal films of the version that scored the device last, since features differ between versions."""
    frontal = Case.objects.filter(is_sample=False, conflicts_with=None).exclude(view__in=LATERALS)
    scored = frontal.filter(device=device, status=Status.SCORED).order_by("-date", "-pk")
    version = max(scored.values_list("result", "result__version")[: drift.FEWEST_FILMS], default=(0, 0))[1]
    return frontal.filter(Q(result__version=version) | Q(status=Status.HELD))


def check(device: str) -> None:
    comparable = _comparable(device)
    own, past = comparable.filter(device=device), Alert.objects.filter(subject=device, kind__in=KINDS)
    if raised := past.filter(ending="").first():
        since = own.filter(_from(raised.since, raised.first_case)).order_by("-date", "-pk")
        alerts.add_cases(raised, since.values_list("pk", flat=True)[: drift.RECENT_FILMS])
        return
    if accepted := past.filter(ending=Alert.Ending.ACCEPTED).first():
        own = own.filter(_from(accepted.since, accepted.first_case))
    for mended in past.filter(ending=Alert.Ending.MENDED):
        own = own.exclude(_from(mended.since, mended.first_case) & Q(pk__lte=mended.last_case))
    if len(first := _films(own, drift.NORMAL_FILMS)) < drift.FEWEST_FILMS:
        return
    latest = _films(own, drift.RECENT_FILMS, latest=True)
    if _judge(Alert.Kind.DRIFT, device, list({film.pk: film for film in first + latest}.values())):
        return
    # After a change of version, an old device's comparable films are its first too.
    before = Case.objects.filter(date__lte=first[0].date).exclude(_from(first[0].date, first[0].pk))
    is_old = (
        before.filter(device=device, status=Status.SCORED, is_sample=False)
        .exclude(view__in=LATERALS)
        .exists()
    )
    if not accepted and (not is_old or past.filter(kind=Alert.Kind.NEW_DEVICE).exists()):
        others = _films((comparable & before).exclude(device=device), drift.NORMAL_FILMS, latest=True)
        if len(others) >= ESTABLISHED:
            _judge(Alert.Kind.NEW_DEVICE, device, first[: drift.RECENT_FILMS], others)


def _one_a_patient(films: Sequence[Film]) -> list[Film]:
    """A patient's daily films would otherwise pass for many people changing."""
    first = {film.patient_key: film for film in reversed(films)}
    return [film for film in films if first[film.patient_key] is film]


def _judge(kind: Alert.Kind, device: str, own: Sequence[Film], others: Sequence[Film] = ()) -> bool:
    others = _one_a_patient(others)
    films = others + _one_a_patient(own)
    if not (found := drift.find_drift(summaries_of(films), flags_of(films), len(others) or None)):
        return False
    start = films[found.start]
    changed = [film for film in own if (film.date, film.pk) >= (start.date, start.pk)]
    site = Counter(film.site for film in changed).most_common(1)[0][0]
    where = f"{device or 'an unnamed device'}{f' at {site}' if site else ''}"
    signs = [
        f"{shift.name}: {alerts.roughly(shift.after)}, against {alerts.roughly(shift.before)}."
        for shift in found.shifts
    ]
    signs += [
        "They look different to the model, as with new processing or other patients."
    ] * found.looks_different
    unlike = "the site's other films" if others else "its earlier ones"
    message = f"Since {date_format(start.date)}, films from {where} are unlike {unlike}. {' '.join(signs)}"
    alert = Alert(
        kind=kind, subject=device, device=device, message=message, since=start.date, first_case=start.pk
    )
    alerts.raise_alert(alert, (film.pk for film in changed))
    return True


def summaries_of(films: Sequence[Film]) -> np.ndarray:
    stored = (film.result__summary__filters for film in films)
    return np.array(
        [np.frombuffer(each, "<f2") if each else np.full(FILTERS, np.nan) for each in stored], np.float32
    )


def flags_of(films: Sequence[Film]) -> dict[str, np.ndarray]:
    """What may be true of a film, by the words that an alert uses. NaN where it is not known."""
    pixels = np.array([(film.width or np.nan) * (film.height or np.nan) for film in films])
    usual = (
        np.nanmedian(pixels[: drift.FEWEST_FILMS])
        if np.isfinite(pixels[: drift.FEWEST_FILMS]).any()
        else np.nan
    )

    def flag(column: str, test: Any) -> np.ndarray:
        values = (getattr(film, column) for film in films)
        return np.array([np.nan if value in (None, "") else test(value) for value in values], float)

    return {
        "Called COVID-19": flag("result__label", lambda label: label == COVID19),
        "Called abnormal": flag("result__label", lambda label: label != NORMAL),
        "Uncertain": flag("result__uncertain", bool),
        "Unfamiliar": flag("result__summary__strangeness", lambda strangeness: strangeness > 1),
        "Held": flag("status", lambda status: status == Status.HELD),
        "AP views": flag("view", lambda view: view == "AP"),
        "Children": flag("age", lambda age: age < 18),
        "Pictures of another size": np.where(np.isnan(pixels), np.nan, np.abs(np.log2(pixels / usual)) > 1),
    }
