"""Each week's figures by room, device and site, stored so that the page costs the same on any site.

Reviewers see these while blind. So shares of results take 20 films, move only when ten more have come, and
are off by up to one film, by a lot that nobody can foresee.
"""

import hmac
import statistics
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet

from classifier.labels import COVID19, NORMAL
from classifier.models import Case, SiteSettings, Status, WeeklyTally
from classifier.services.monitoring.rooms import Room

FEWEST_FILMS, FILMS_A_STEP = 20, 10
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
    salt = SiteSettings.load().pseudonym_salt.encode()
    tallies = [
        _tally(WeeklyTally(week=week, by=by, name=name), films, salt) for (by, name), films in groups.items()
    ]
    with transaction.atomic():
        WeeklyTally.objects.filter(week=week).delete()
        WeeklyTally.objects.bulk_create(tallies, ignore_conflicts=True)


def _tally(tally: WeeklyTally, films: Sequence[Any], salt: bytes) -> WeeklyTally:
    scored = [film for film in films if film.result__label]
    tally.films = len(films)
    tally.held = sum(film.status == Status.HELD for film in films) / len(films)
    tally.failed = sum(film.status in (Status.FAILED, Status.REFUSED) for film in films) / len(films)
    if scored:
        waits = ((film.result__created_at - film.created_at).total_seconds() for film in scored)
        tally.seconds_to_result = max(0, statistics.median(waits))
    counted = scored[: len(scored) // FILMS_A_STEP * FILMS_A_STEP]
    for name, is_so in RESULTS.items() if len(counted) >= FEWEST_FILMS else ():
        # By the films and not their group, or a device and its site would give two tries at one count.
        lot = repr((name, len(counted), counted[0].created_at, counted[-1].created_at)).encode()
        blur = hmac.digest(salt, lot, "sha256")[0] % 3 - 1
        setattr(tally, name, min(1, max(0, (sum(map(is_so, counted)) + blur) / len(counted))))
    return tally


def of_group(by: str, name: str) -> QuerySet[WeeklyTally]:
    return WeeklyTally.objects.filter(by=by, name=name)


def latest_of_each(by: str, most: int) -> list[list[WeeklyTally]]:
    """For the groups that had films last: each one's latest weeks, the newest first."""
    names = (
        WeeklyTally.objects.filter(by=by).values("name").annotate(last=Max("week")).order_by("-last", "name")
    )
    return [list(of_group(by, each["name"])[:WEEKS_SHOWN]) for each in names[:most]]
