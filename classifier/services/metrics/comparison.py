"""Two versions side by side, on the patients whom local training never sees."""

from dataclasses import dataclass

import numpy as np

from classifier.labels import LABELS, POSITIVE_CLASSES, SIDES
from classifier.models import Case, CaseQuerySet, ModelVersion, Prediction, Status, TrainedPatient, User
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
    """The site's own scored cases that are confirmed as one of the three classes."""
    return Case.objects.filter(
        status=Status.SCORED, is_sample=False, conflicts_with=None, confirmed_label__in=LABELS
    )


def baseline_for(version: ModelVersion) -> ModelVersion | None:
    if version.active or version.base != version:
        return version.parent
    return ModelVersion.objects.filter(active=True).first()


def compare(candidate: ModelVersion, baseline: ModelVersion, user: User | None = None) -> Comparison:
    """On the three classes, unless the candidate is for one target. Without what is hidden from `user`."""
    trained = TrainedPatient.objects.filter(version__in=[candidate, baseline]).values("patient_key")
    cases = labelled().not_hidden_from(user).held_out().exclude(patient_key__in=trained)
    labels = SIDES.get(candidate.target, LABELS)
    positive = POSITIVE_CLASSES.get(candidate.target)
    place = {label: int(label in positive) if positive else at for at, label in enumerate(LABELS)}
    to_labels = np.eye(len(labels))[list(place.values())]
    before, after = _results(baseline, cases), _results(candidate, cases)
    held_out = list(cases.order_by("pk").values_list("pk", "confirmed_label", "patient_key"))
    paired = [film for film in held_out if film[0] in before and film[0] in after]
    confirmed = [place[label] for _, label, _ in paired]
    patients = [patient for _, _, patient in paired]
    old, new = (
        np.reshape([side[pk][1] for pk, _, _ in paired], (-1, len(LABELS))) @ to_labels
        for side in (before, after)
    )
    old_labels, new_labels = ([place[side[pk][0]] for pk, _, _ in paired] for side in (before, after))
    labelled_films = zip(paired, confirmed, old_labels, new_labels, strict=True)
    return Comparison(
        baseline=baseline,
        before=summarise(confirmed, old_labels, patients, labels),
        after=summarise(confirmed, new_labels, patients, labels),
        judgement=judge(confirmed, old, new, patients, (old_labels, new_labels)),
        changes=[
            Change(film[0], labels[truth], labels[was], labels[now])
            for film, truth, was, now in labelled_films
            if was != now
        ],
        unscored=len(held_out) - len(paired),
    )


def _results(version: ModelVersion, cases: CaseQuerySet) -> dict[int, tuple[str, list[float]]]:
    predictions = Prediction.objects.filter(version=version, case__in=cases.values("pk"))
    rows = predictions.values_list("case", "label", "p_normal", "p_pneumonia", "p_covid19")
    return {case: (label, probabilities) for case, label, *probabilities in rows}


def is_worse(candidate: ModelVersion) -> bool:
    """Than the active version or than its own parent, with which it always has films in common."""
    rivals = {ModelVersion.objects.filter(active=True).first(), candidate.parent}
    return any(compare(candidate, rival).judgement.verdict == "Worse" for rival in rivals if rival)
