"""Each week's figures by room, device and site, stored so that the page costs the same on any site."""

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


def recount(week: date) -> None:
    cases = Case.objects.filter(is_sample=False, date__range=(week, week + timedelta(6))).order_by("pk")
    results = ("result__label", "result__uncertain", "result__created_at", "result__summary__strangeness")
    groups = defaultdict(list)
    for film in cases.values_list("device", "station", "site", "status", "created_at", *results, named=True):
        for key in ((By.ALL, ""), (By.DEVICE, film.device), (By.SITE, film.site)):
            groups[key].append(film)
        if film.station:
            groups[By.ROOM, str(Room(film.device, film.station))].append(film)
    tallies = [
        _tally(WeeklyTally(week=week, by=by, name=name), films) for (by, name), films in groups.items()
    ]
    with transaction.atomic():
        WeeklyTally.objects.filter(week=week).delete()
        WeeklyTally.objects.bulk_create(tallies, ignore_conflicts=True)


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
    return tallies


def of_group(by: str, name: str) -> QuerySet[WeeklyTally]:
    return WeeklyTally.objects.filter(by=by, name=name)


def latest_of_each(by: str, most: int) -> list[list[WeeklyTally]]:
    """Return the latest weeks, newest first, of each of the groups that had images most recently."""
    names = (
        WeeklyTally.objects.filter(by=by).values("name").annotate(last=Max("week")).order_by("-last", "name")
    )
    return [list(of_group(by, each["name"])[:WEEKS_SHOWN]) for each in names[:most]]
