"""Weekly figures by room, device and site. They are stored so that the page is fast on large sites."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet

from classifier.labels import COVID19, NORMAL
from classifier.models import Case, Status, User, WeeklyTally
from classifier.services import blinding
from classifier.services.monitoring import reported
from classifier.services.monitoring.rooms import Room

WEEKS_SHOWN = 12
By = WeeklyTally.By
RESULTS = {
    "abnormal": lambda film: film.result__label != NORMAL,
    "covid19": lambda film: film.result__label == COVID19,
    "uncertain": lambda film: film.result__uncertain,
    "unfamiliar": lambda film: (film.result__summary__strangeness or 0) > 1,
}


def week_of(day: date) -> date:
    return day - timedelta(day.weekday())


def recount(week: date) -> int:
    """Recalculate one week's figures, and return its number of images."""
    cases = Case.objects.filter(is_sample=False, date__range=(week, week + timedelta(6))).order_by("pk")
    results = ("result__label", "result__uncertain", "result__created_at", "result__summary__strangeness")
    rows = cases.values_list("device", "station", "site", "status", "created_at", *results, named=True)
    with_reports = reported.images_among(cases)
    tallies, reported_groups = [], _grouped(with_reports)
    for (by, name), films in _grouped(rows).items():
        tally = WeeklyTally(week=week, by=by, name=name, device=films[0].device if by == By.ROOM else "")
        reported.add_figures(tally, reported_groups.get((by, name), []))
        tallies.append(_tally(tally, films))
    with transaction.atomic():
        WeeklyTally.objects.filter(week=week).delete()
        WeeklyTally.objects.bulk_create(tallies, ignore_conflicts=True)
        reported.store_outcomes(week, with_reports)
    return len(rows)


def _grouped(images: Iterable[Any]) -> dict[tuple[str, str], list[Any]]:
    groups: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for image in images:
        for key in ((By.ALL, ""), (By.DEVICE, image.device), (By.SITE, image.site)):
            groups[key].append(image)
        if image.station:
            groups[By.ROOM, str(Room(image.device, image.station))].append(image)
    return groups


def _tally(tally: WeeklyTally, films: Sequence[Any]) -> WeeklyTally:
    scored = [film for film in films if film.result__label]
    tally.films, tally.scored = len(films), len(scored)
    tally.held = sum(film.status == Status.HELD for film in films) / len(films)
    tally.failed = sum(film.status in (Status.FAILED, Status.REFUSED) for film in films) / len(films)
    if scored:
        waits = ((film.result__created_at - film.created_at).total_seconds() for film in scored)
        tally.seconds_to_result = max(0, statistics.median(waits))
        for name, is_so in RESULTS.items():
            setattr(tally, name, sum(map(is_so, scored)) / len(scored))
    return tally


def as_shown_to(user: User, tallies: Iterable[WeeklyTally]) -> list[WeeklyTally]:
    """Return the tallies, without the results of any group so small that it could unblind this user."""
    tallies, fewest = list(tallies), blinding.smallest_group(user)
    for tally in tallies:
        for name in RESULTS if tally.scored < fewest else ():
            setattr(tally, name, None)
        if tally.agreement and fewest > max(1, tally.agreement["n"]):
            tally.agreement = tally.sensitivity = tally.specificity = tally.uncertain_reports = None
    return tallies


def _stored(by: str, with_reports: bool) -> QuerySet[WeeklyTally]:
    return WeeklyTally.objects.filter(by=by, reports__gte=int(with_reports))


def of_group(by: str, name: str, with_reports: bool = False) -> QuerySet[WeeklyTally]:
    return _stored(by, with_reports).filter(name=name)


def latest_of_each(by: str, most: int, with_reports: bool = False) -> list[list[WeeklyTally]]:
    """Return the latest weekly tallies, newest first, for each of the most recently active groups.

    With `with_reports`, only weeks that have radiology reports are considered.
    """
    names = _stored(by, with_reports).values("name").annotate(last=Max("week")).order_by("-last", "name")
    return [list(of_group(by, each["name"], with_reports)[:WEEKS_SHOWN]) for each in names[:most]]
