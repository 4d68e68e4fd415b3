"""Measures how well labels are extracted from this site's own wording, on a random sample of its reports."""

import random
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from classifier.labels import PRESENT
from classifier.models import Action, Case, CaseReport, RadiologyReport, SpotCheck, User
from classifier.services import blinding
from classifier.services.radiology import precedence, review, versions
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.stats.intervals import Estimate, proportion

# Only the latest checks are counted, so that the accuracy reflects changes to the phrases.
CHECKS_COUNTED = 300
SHORTEST_READING = timedelta(seconds=1.5)


@dataclass(frozen=True)
class Accuracy:
    """How the extracted labels for one finding compare with a reviewer's."""

    agreement: Estimate
    recall: Estimate
    """Of the reports that state the finding, the fraction in which it was extracted as present."""
    precision: Estimate
    """Of the reports in which the finding was extracted as present, the fraction that really state it."""


def _checkable(user: User) -> QuerySet[RadiologyReport]:
    """Return the reports that have their text and give labels, and that no validation hides from the user."""
    in_use = CaseReport.objects.filter(report=OuterRef("pk")).exclude(labels={})
    return blinding.radiology_reports_not_hidden(user).filter(Exists(in_use), text_removed=False)


def _unfinished(user: User) -> QuerySet[SpotCheck]:
    return SpotCheck.objects.filter(user=user, checked_at=None)


def was_just_drawn(user: User) -> bool:
    """Return whether the user's pending report was drawn too recently for them to have read it.

    This catches the second click of a slow double click.
    """
    return _unfinished(user).filter(drawn_at__gt=timezone.now() - SHORTEST_READING).exists()


def _case_of(user: User, report: RadiologyReport) -> Case:
    return blinding.visible_cases(user).filter(reported__report=report).earliest("pk")


def pending(user: User) -> review.Shown | None:
    """Return the user's unfinished spot check, or None if there is none or they may no longer see it."""
    report = _checkable(user).filter(pk__in=_unfinished(user).values("report")).first()
    if not report or not (case := _case_of(user, report)).is_open:
        return None
    audit.record_viewing(user, case)
    return review.show(user, case)


@case_lock()
def draw(user: User) -> review.Shown | None:
    """Return the user's pending report, or draw a new one at random.

    The user's later reads of the report's images are recorded as not blind.
    """
    if shown := pending(user):
        return shown
    _unfinished(user).delete()
    unchecked, start = _checkable(user).filter(spot_check=None).order_by("place"), random.random()
    if not (report := unchecked.filter(place__gte=start).first() or unchecked.first()):
        return None
    blinding.reveal(user, report.cases.all())
    current = precedence.counting(_case_of(user, report).radiology_reports.all())
    SpotCheck.objects.create(report=report, user=user, extracted=versions.extracted_from(current))
    return pending(user)


@case_lock()
def finish(user: User, version: UUID) -> None:
    """Record that the report's labels, with any corrections, are now right. Repeating this does nothing."""
    if SpotCheck.objects.filter(user=user, report__uuid=version, checked_at__isnull=False).exists():
        return
    shown = pending(user)
    if not (shown and shown.latest and shown.latest.uuid == version):
        raise Refusal("This check was not counted, because the report has changed since it was drawn.")
    _unfinished(user).update(checked_at=timezone.now(), checked=shown.labels)
    audit.record(user, Action.CHECKED_REPORT, shown.case)


def accuracies(*findings: str) -> dict[str, Accuracy]:
    done = SpotCheck.objects.filter(checked_at__isnull=False).order_by("-checked_at")
    checks = list(done.values_list("extracted", "checked")[:CHECKS_COUNTED])

    def share(outcomes: list[bool]) -> Estimate:
        return proportion(outcomes, range(len(outcomes)))

    def accuracy(code: str) -> Accuracy:
        pairs = [(given.get(code), true.get(code)) for given, true in checks if code in given or code in true]
        return Accuracy(
            share([given == true for given, true in pairs]),
            share([given == PRESENT for given, true in pairs if true == PRESENT]),
            share([true == PRESENT for given, true in pairs if given == PRESENT]),
        )

    return {code: accuracy(code) for code in findings}
