"""Compares each week's results with radiology reports, and stores the outcomes that the alerts use."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from typing import NamedTuple

import numpy as np
from django.db.models.functions import Length

from classifier.labels import PNEUMONIA
from classifier.models import CaseQuerySet, ReportedWeek, WeeklyTally
from classifier.services.metrics.cohort import Cohort, Source, Standing
from classifier.services.monitoring.rooms import Room
from classifier.stats.fall_review import MOST_OUTCOMES, MOST_WEEKS, OUTCOME, Outcomes
from classifier.stats.intervals import proportion

FIGURES = ("agreement", "sensitivity", "specificity")


class Judged(NamedTuple):
    """One model result compared with its radiology report. `JudgedImage` has the same fields."""

    patient_key: int
    is_counted: bool
    is_positive: bool
    is_right: bool


class JudgedImage(NamedTuple):
    pk: int
    date: date
    device: str
    station: str
    site: str
    patient_key: int
    version: int
    is_counted: bool
    """False if the report is uncertain, in which case `is_positive` and `is_right` are meaningless."""
    is_positive: bool
    is_right: bool


def images_among(cases: CaseQuerySet) -> list[JudgedImage]:
    """Return the scored cases whose report gives a label for pneumonia, by study date and then by arrival."""
    cohort = Cohort(cases.filter(reported__isnull=False), None, PNEUMONIA, Source.REPORT)
    facts = ("pk", "date", "device", "station", "site", "patient_key", cohort.results.path("version"))
    rows = cohort.cases.order_by("date", "pk").values_list(*facts, "standing", "reference", "called")
    positive = cohort.positive
    return [
        JudgedImage._make((*known, standing == Standing.COUNTED, reference == positive, reference == called))
        for *known, standing, reference, called in rows
        if standing in (Standing.COUNTED, Standing.UNCERTAIN)
    ]


def add_figures(tally: WeeklyTally, images: Sequence[JudgedImage | Judged]) -> None:
    counted = [each for each in images if each.is_counted]
    tally.reports, tally.uncertain_reports = len(images), len(images) - len(counted)
    positives, negatives = ([each for each in counted if each.is_positive is side] for side in (True, False))
    for name, group in zip(FIGURES, (counted, positives, negatives), strict=True) if images else ():
        estimate = proportion([each.is_right for each in group], [each.patient_key for each in group])
        setattr(tally, name, asdict(estimate))


def store_outcomes(week: date, images: Sequence[JudgedImage]) -> None:
    """Store the outcomes of each patient's first positive and first negative image of the week.

    Counting every image would make errors on one patient's daily X-rays look like errors on many patients.
    """
    first: dict[tuple[int, bool], JudgedImage] = {}
    for image in images:
        if image.is_counted:
            first.setdefault((image.patient_key, image.is_positive), image)
    ReportedWeek.objects.filter(week=week).delete()
    if rows := list(map(_outcome, first.values()))[-MOST_OUTCOMES:]:
        packed = ReportedWeek(week, np.array(rows, OUTCOME).tobytes())
        ReportedWeek.objects.bulk_create([packed], ignore_conflicts=True)


def _outcome(image: JudgedImage) -> tuple[int, ...]:
    room = Room(image.device, image.station)
    return image.date.toordinal(), image.pk, room.code, image.version, image.is_positive, image.is_right


def latest_outcomes(version: int) -> Outcomes:
    """Return this version's share of the site's most recent outcomes, ordered by study date and arrival."""
    stored = ReportedWeek.objects.order_by("-week")
    wanted, size = [], 0
    for week, length in stored.values_list("week", Length("outcomes"))[:MOST_WEEKS]:
        if size < MOST_OUTCOMES * OUTCOME.itemsize:
            wanted.append(week)
            size += length
    packed = stored.filter(week__in=wanted).reverse().values_list("outcomes", flat=True)
    outcomes = np.frombuffer(b"".join(packed), OUTCOME)[-MOST_OUTCOMES:]
    return outcomes.compress(outcomes["version"] == version)
