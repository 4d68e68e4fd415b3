"""Two versions side by side, on the patients whom local training never sees."""

from dataclasses import dataclass

import numpy as np

from classifier.labels import CLASSES, LABELS
from classifier.models import Case, CaseQuerySet, ModelVersion, Status, TrainedPatient, User
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Standing
from classifier.services.metrics.scores import with_probabilities
from classifier.services.shared.snapshot import snapshot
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
    baseline: ModelVersion
    before: Summary
    after: Summary
    judgement: Judgement
    changes: list[Change]
    unscored: int
    """Held-out cases that one of the two has not scored."""


def labelled() -> CaseQuerySet:
    """Return the cases that training can use: the site's own, scored and confirmed as one of the classes."""
    return Case.objects.filter(
        status=Status.SCORED, is_sample=False, conflicts_with=None, confirmed_label__in=LABELS
    )


def _shared_target(candidate: ModelVersion, baseline: ModelVersion) -> str | None:
    """Return the three classes, unless the candidate has a threshold for a finding that both can score."""
    if not candidate.thresholds:
        return CLASSES
    return min(candidate.thresholds.keys() & baseline.findings, default=None)


def baseline_for(version: ModelVersion) -> ModelVersion | None:
    if version.active or version.base != version:
        return version.parent
    active = ModelVersion.objects.filter(active=True).first()
    return active if active and _shared_target(version, active) else None


def compare(candidate: ModelVersion, baseline: ModelVersion, user: User | None = None) -> Comparison:
    """Compare two versions on the held-out cases that both have scored and that `user` may see."""
    trained = TrainedPatient.objects.filter(version__in=[candidate, baseline]).values("patient_key")
    cases = Case.objects.filter(blinding.is_not_hidden(user), is_sample=False, status=Status.SCORED)
    cases, target = cases.held_out().exclude(patient_key__in=trained), _shared_target(candidate, baseline)
    first, second = (Cohort(cases, version, target or CLASSES) for version in (baseline, candidate))
    with snapshot():
        (before, old), (after, new) = with_probabilities(first, "pk"), with_probabilities(second, "pk")
        with_reference = first.cases.filter(
            standing__in=[Standing.COUNTED, Standing.NOT_SCORED], reference__in=first.labels
        ).count()
    keys, in_old, in_new = np.intersect1d(
        before.columns["pk"].astype(np.int64), after.columns["pk"].astype(np.int64), return_indices=True
    )
    labels, confirmed, patients = first.labels, before.confirmed[in_old], before.patients[in_old]
    old_labels, new_labels = before.predicted[in_old], after.predicted[in_new]
    return Comparison(
        baseline=baseline,
        before=summarise(confirmed, old_labels, patients, labels),
        after=summarise(confirmed, new_labels, patients, labels),
        judgement=judge(confirmed, old[in_old], new[in_new], patients, (old_labels, new_labels)),
        changes=[
            Change(int(key), labels[truth], labels[was], labels[now])
            for key, truth, was, now in zip(keys, confirmed, old_labels, new_labels, strict=True)
            if was != now
        ],
        unscored=with_reference - len(keys),
    )


def is_worse(candidate: ModelVersion) -> bool:
    """Than the active version or than its own parent, with which it always has films in common."""
    rivals = {ModelVersion.objects.filter(active=True).first(), candidate.parent}
    return any(compare(candidate, rival).judgement.verdict == "Worse" for rival in rivals if rival)


def is_refused(version: ModelVersion) -> bool:
    """A roll-back is always allowed. An operating point trades on purpose, so its weights are judged."""
    judged = version.base
    return not (version.activated_at or judged.activated_at) and is_worse(judged)
