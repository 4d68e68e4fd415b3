"""Compares a version with its baseline, on images that both scored and neither was trained or tuned on."""

from dataclasses import dataclass

import numpy as np

from classifier.labels import CLASSES, LABELS, TRAINING_LABELS
from classifier.models import Case, CaseQuerySet, ModelVersion, Status, User
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Standing
from classifier.services.metrics.shared_cases import LeftOut, shared_cases
from classifier.stats.summary import Summary, summarise
from classifier.stats.verdict import Judgement, judge


@dataclass(frozen=True)
class Change:
    case_id: int
    confirmed: str
    before: str
    after: str


@dataclass(frozen=True)
class Comparison:
    candidate: ModelVersion
    baseline: ModelVersion
    target: str
    before: Summary
    after: Summary
    judgement: Judgement
    changes: list[Change]
    left_out: list[LeftOut]

    @property
    def trained_on(self) -> int:
        return sum(each.n for each in self.left_out if each.standing == Standing.TRAINED_ON)

    @property
    def unscored(self) -> int:
        return sum(each.n for each in self.left_out if each.standing == Standing.NOT_SCORED)

    @property
    def has_same_weights(self) -> bool:
        return self.candidate.base == self.baseline.base


def labelled() -> CaseQuerySet:
    """Return the cases that training can use: scored, with a usable confirmed label, and not samples."""
    return Case.objects.filter(
        status=Status.SCORED, is_sample=False, conflicts_with=None, confirmed_label__in=TRAINING_LABELS
    )


def shared_target(candidate: ModelVersion, baseline: ModelVersion) -> str | None:
    """Return the target on which to compare two versions, or None if they have none in common.

    It is the three classes for a three-class candidate without a threshold. Otherwise it is a finding for
    which the candidate has a threshold and which the baseline also scores.
    """
    if candidate.gives_classes and not candidate.thresholds:
        return CLASSES
    return min(candidate.thresholds.keys() & baseline.findings, default=None)


def active_version() -> ModelVersion | None:
    return ModelVersion.objects.filter(active=True).first()


def baseline_for(version: ModelVersion) -> ModelVersion | None:
    """Return the version that this one is compared with, or None if there is no suitable one.

    This is the active version if the comparison is fair. Otherwise it is this version's parent, or the active
    weights without their threshold.
    """
    if version.active or not (active := active_version()):
        return version.parent
    if version.base != version:
        return active if active.thresholds and active.base != version.base else version.parent
    if version.kind.can_be_active and not version.thresholds and active.base != version:
        return active.base
    return active if shared_target(version, active) else None


def compare(candidate: ModelVersion, baseline: ModelVersion, user: User | None = None) -> Comparison:
    """Compare two versions on the cases that count for both and that are not hidden from `user`."""
    cases = Case.objects.filter(blinding.is_not_hidden(user), is_sample=False)
    target = shared_target(candidate, baseline) or CLASSES
    shared = shared_cases([Cohort(cases, version, target) for version in (baseline, candidate)])
    old, new = shared.films
    labels, confirmed, patients = old.labels, old.confirmed, old.patients
    # A score for one finding need not be a probability. A version with a threshold has probabilities that
    # were deliberately shifted, so they cannot be compared either.
    are_probabilities = target == CLASSES and not baseline.thresholds
    before, after = (
        np.column_stack([each.columns[f"p_{label}"] for label in LABELS]) if are_probabilities else None
        for each in shared.films
    )
    return Comparison(
        candidate=candidate,
        baseline=baseline,
        target=target,
        before=summarise(confirmed, old.predicted, patients, labels),
        after=summarise(confirmed, new.predicted, patients, labels),
        judgement=judge(confirmed, before, after, patients, (old.predicted, new.predicted)),
        changes=[
            Change(
                old.columns["pk"][at],
                *(labels[each[at]] for each in (confirmed, old.predicted, new.predicted)),
            )
            for at in np.flatnonzero(old.predicted != new.predicted)
        ],
        left_out=shared.left_out,
    )


def refusal(version: ModelVersion) -> Comparison | None:
    """Return the comparison that shows this version to be worse and so blocks its activation, or None.

    A version that has been active before can always be activated again. A threshold deliberately trades
    sensitivity for specificity, so only the version's weights are judged. They are compared with the active
    weights, and with the weights from which they were trained.
    """
    weights, active = version.base, active_version()
    if not version.kind.can_be_active or version.activated_at or weights.activated_at:
        return None
    rivals = dict.fromkeys(each.base for each in (active, weights.parent) if each and each.base != weights)
    comparisons = (compare(weights, rival) for rival in rivals)
    return next((each for each in comparisons if each.judgement.verdict == "Worse"), None)
