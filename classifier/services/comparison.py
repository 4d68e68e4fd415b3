"""Two versions side by side, on the patients whom local training never sees."""

from dataclasses import dataclass

import numpy as np
from django.db.models import TextChoices

from classifier.labels import LABELS
from classifier.models import Case, CaseQuerySet, ModelVersion, Prediction, Status, TrainedPatient
from classifier.stats.agreement import kappa_gain
from classifier.stats.intervals import Estimate
from classifier.stats.summary import Summary, summarise


class Verdict(TextChoices):
    BETTER = "better", "Better"
    UNCLEAR = "unclear", "No clear difference"
    WORSE = "worse", "Worse"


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
    gain: Estimate
    changes: list[Change]
    unscored: int
    """Held-out cases that one of the two has not scored."""

    @property
    def verdict(self) -> Verdict:
        if self.gain.low is not None and self.gain.low > 0:
            return Verdict.BETTER
        if self.gain.high is not None and self.gain.high < 0:
            return Verdict.WORSE
        return Verdict.UNCLEAR


def labelled() -> CaseQuerySet:
    """The site's own scored cases that are confirmed as one of the three classes."""
    return Case.objects.filter(status=Status.SCORED, is_sample=False, confirmed_label__in=LABELS)


def compare(candidate: ModelVersion, baseline: ModelVersion) -> Comparison:
    trained = TrainedPatient.objects.filter(version__in=[candidate, baseline]).values("patient_key")
    cases = labelled().held_out().exclude(patient_key__in=trained)
    before, after = (
        dict(
            Prediction.objects.filter(version=version, case__in=cases.values("pk")).values_list(
                "case", "label"
            )
        )
        for version in (baseline, candidate)
    )
    held_out = list(cases.order_by("pk").values_list("pk", "confirmed_label", "patient_key"))
    paired = [
        (Change(pk, label, before[pk], after[pk]), patient)
        for pk, label, patient in held_out
        if pk in before and pk in after
    ]
    patients = [patient for _, patient in paired]
    confirmed, old, new = (
        np.array([LABELS.index(getattr(film, side)) for film, _ in paired], np.intp)
        for side in ("confirmed", "before", "after")
    )
    return Comparison(
        baseline=baseline,
        before=summarise(confirmed, old, patients),
        after=summarise(confirmed, new, patients),
        gain=kappa_gain(confirmed, old, new, patients),
        changes=[film for film, _ in paired if film.before != film.after],
        unscored=len(held_out) - len(paired),
    )


def is_worse(candidate: ModelVersion) -> bool:
    """Than the active version or than its own parent, with which it always has films in common."""
    rivals = {ModelVersion.objects.filter(active=True).first(), candidate.parent}
    return any(compare(candidate, rival).verdict == Verdict.WORSE for rival in rivals if rival)
