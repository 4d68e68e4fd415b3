"""Selects the cases that local training uses, and the held-out cases on which the new model is evaluated.

Each selection holds the newest cases up to a limit, which bounds training time and memory. If `user` is
given, the cases that a validation hides from that user are left out.
"""

from classifier.labels import ABSENT, PNEUMONIA, PRESENT
from classifier.models import AnnotatedCases, Case, CaseQuerySet, Status, User
from classifier.services import blinding
from classifier.services.metrics import comparison
from classifier.services.metrics.cohort import Cohort, Source

MOST_CONFIRMED = 5000
MOST_REPORTED = 5000


def confirmed(user: User | None = None) -> CaseQuerySet:
    """Return the cases with a confirmed label that are used for training."""
    return _labelled(user).held_out(False)[:MOST_CONFIRMED]


def held_out(user: User | None = None) -> CaseQuerySet:
    """Return the held-out cases on which a candidate model is evaluated. Only confirmed labels count."""
    return _labelled(user).held_out()[:MOST_CONFIRMED]


def _labelled(user: User | None) -> CaseQuerySet:
    return comparison.labelled().filter(blinding.is_not_hidden(user)).order_by("-pk")


def reported(user: User | None = None) -> AnnotatedCases:
    """Return the cases that can be used for training with their radiology report's `answer` about pneumonia.

    A report is not used if a confirmed label answers that question, or while reviewers dispute the case.
    """
    usable = Case.objects.filter(
        blinding.is_not_hidden(user),
        status=Status.SCORED,
        is_sample=False,
        conflicts_with=None,
        disputed=False,
    )
    cases = Cohort(usable.held_out(False), None, PNEUMONIA, Source.REPORT).cases
    decided = cases.filter(reported__isnull=False, confirmed="", answer__in=[PRESENT, ABSENT])
    return decided.order_by("-pk")[:MOST_REPORTED]
