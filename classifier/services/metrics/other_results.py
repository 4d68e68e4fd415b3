"""Finds a case's results from models other than the one shown to clinicians. Only reviewers see them."""

from dataclasses import dataclass

from django.db.models import QuerySet
from more_itertools import map_reduce

from classifier.models import Case, ModelVersion, Prediction, Score, User


@dataclass(frozen=True)
class OtherResult:
    version: ModelVersion
    prediction: Prediction | None
    scores: list[Score]


def exist_for(user: User, case: Case) -> bool:
    """Return whether a reviewer is told that other results exist. Blinding hides only their content."""
    return user.is_reviewer and (case.scores.exists() or _predictions(case).exists())


def _predictions(case: Case) -> QuerySet[Prediction]:
    # A held case may have a withdrawn result from the built-in model. That result is never shown.
    stored = case.predictions.exclude(pk=case.result_id or 0)
    outside = ModelVersion.objects.whose_kind(scores_images=False)
    return stored if case.result_id else stored.filter(version__in=outside)


def of_case(user: User, case: Case) -> list[OtherResult]:
    """Return the other versions' results, newest version first.

    The list is empty unless the user is a reviewer and `blinding.disclose` has disclosed the case.
    """
    if not (user.is_reviewer and case.disclosed):
        return []
    predictions = _predictions(case).select_related("version").defer("version__manifest")
    scores = case.scores.select_related("version", "finding").defer("version__manifest")
    by_version = map_reduce(scores.order_by("finding__position", "finding"), lambda each: each.version)
    results = [
        *(OtherResult(each.version, each, []) for each in predictions),
        *(OtherResult(version, None, its_scores) for version, its_scores in by_version.items()),
    ]
    return sorted(results, key=lambda each: -each.version.pk)
