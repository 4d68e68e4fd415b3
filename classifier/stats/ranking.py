"""Compares several models on the same images, and says in one sentence what the differences show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np
from more_itertools import map_reduce
from numpy.typing import NDArray

from classifier.stats import curves, paired
from classifier.stats.intervals import Estimate, Z, patient_numbers, proportion
from classifier.stats.matched import Matched, match, matched_gain

FEWEST_PATIENTS = 10
"""With fewer patients than this in either class, no difference is reported as clear."""
HEAVY_TIES = 0.1


@dataclass(frozen=True, eq=False)
class Answers:
    """One model's result for each image. `scores` is None if the model gives no numeric scores."""

    name: str
    calls: NDArray[np.bool_]
    scores: NDArray[np.float64] | None


@dataclass(frozen=True)
class Performance:
    name: str
    sensitivity: Estimate
    specificity: Estimate
    roc: curves.Roc | None
    matched: Matched | None
    tied: float
    """The fraction of (positive, negative) image pairs whose scores are equal."""

    @property
    def auc(self) -> Estimate:
        return self.roc.auc_interval if self.roc else Estimate()

    @property
    def is_heavily_tied(self) -> bool:
        return self.tied >= HEAVY_TIES


@dataclass(frozen=True)
class Difference(Estimate):
    """A paired difference with its own 95% interval."""

    clear: bool = False
    """Whether the interval still excludes zero after correcting for the number of comparisons."""


@dataclass(frozen=True)
class Pair:
    """The first model's statistics minus the second's."""

    first: str
    second: str
    auc: Difference
    sensitivity: Difference
    specificity: Difference
    matched_specificity: Difference


@dataclass(frozen=True)
class Ranking:
    models: list[Performance]
    pairs: list[Pair]
    conclusion: str


def rank(
    present: NDArray[np.bool_], answers: Sequence[Answers], patients: NDArray[np.int64], sensitivity: float
) -> Ranking:
    """Measure each model and each pair of them. The models must have different names."""
    numbers = patient_numbers(patients, len(present))
    models = [_performance(present, each, numbers, sensitivity) for each in answers]
    by_auc = all(each.scores is not None for each in answers)
    enough = min(len(np.unique(numbers[side])) for side in (present, ~present)) >= FEWEST_PATIENTS
    # Sort the best model first, so that each pair's difference is the better model's advantage.
    order = sorted(range(len(models)), key=lambda at: -_merit(models[at], by_auc))
    places = list(combinations(order, 2))

    def tested(gain: Estimate, figures: int = 1) -> Difference:
        return Difference(**vars(gain), clear=enough and _is_clear(gain, figures * len(places)))

    pairs = []
    for i, j in places:
        scores = tuple(each.scores for each in (answers[i], answers[j]) if each.scores is not None)
        calls = answers[i].calls, answers[j].calls
        gains = paired.differences(present, calls, numbers, scores if len(scores) == 2 else ())
        pairs.append(
            Pair(
                first=models[i].name,
                second=models[j].name,
                auc=tested(gains.auc),
                sensitivity=tested(gains.sensitivity, figures=2),
                specificity=tested(gains.specificity, figures=2),
                matched_specificity=tested(matched_gain(models[i].matched, models[j].matched, numbers)),
            )
        )
    if enough:
        conclusion = _conclusion(len(present), pairs[: len(models) - 1], by_auc)
    else:
        conclusion = (
            f"There are too few images to rank these models. Ranking needs {FEWEST_PATIENTS} patients with "
            f"the finding and {FEWEST_PATIENTS} without it."
        )
    return Ranking(models, pairs, conclusion)


def _performance(
    present: NDArray[np.bool_], answers: Answers, patients: NDArray[np.intp], sensitivity: float
) -> Performance:
    calls, scores = answers.calls, answers.scores
    own = proportion(calls[present], patients[present]), proportion(~calls[~present], patients[~present])
    if scores is None or present.all() or not present.any():
        return Performance(answers.name, *own, roc=None, matched=None, tied=0.0)
    levels = np.unique(scores, return_inverse=True)[1]
    with_it, without = (np.bincount(levels, side) / side.sum() for side in (present, ~present))
    roc, matched = curves.roc(present, scores, patients), match(present, scores, patients, sensitivity)
    return Performance(answers.name, *own, roc=roc, matched=matched, tied=float(with_it @ without))


def _merit(model: Performance, by_auc: bool) -> float:
    return sum(
        each.value or 0 for each in ([model.auc] if by_auc else [model.sensitivity, model.specificity])
    )


def _is_clear(gain: Estimate, comparisons: int) -> bool:
    """Return whether the interval excludes zero after Bonferroni's correction has widened it."""
    if gain.value is None or gain.low is None or gain.high is None:
        return False
    widening = NormalDist().inv_cdf(1 - 0.025 / comparisons) / Z
    return abs(gain.value) > widening * (gain.value - gain.low if gain.value > 0 else gain.high - gain.value)


def _conclusion(images: int, pairs: Sequence[Pair], by_auc: bool) -> str:
    """Return a sentence that compares the best model with each of the others, given the pairs it is in."""
    leader, start = pairs[0].first, f"On these {images:,} images,"
    others = map_reduce(pairs, _by_auc if by_auc else _at_own_thresholds, lambda pair: pair.second)
    unclear = others.pop("", [])
    claims = _listed([f"{claim} than {_listed(names)}" for claim, names in others.items()], ", and ")
    basis = "" if by_auc else " at each model\N{RIGHT SINGLE QUOTATION MARK}s own threshold,"
    if not claims:
        measure = "AUC" if by_auc else "sensitivity or specificity"
        return (
            f"{start}{basis} {leader} shows no clear difference in {measure} from {_listed(unclear, ' or ')}."
        )
    rest = f", but is not clearly different from {_listed(unclear, ' or ')}" if unclear else ""
    return f"{start}{basis} {leader} {claims}{rest}."


def _by_auc(pair: Pair) -> str:
    return "has a higher AUC" if pair.auc.clear else ""


def _at_own_thresholds(pair: Pair) -> str:
    gains = {"sensitive": pair.sensitivity, "specific": pair.specificity}
    ahead = {word: (gain.value or 0) > 0 for word, gain in gains.items() if gain.clear}
    words = [f"{'more' if is_ahead else 'less'} {word}" for word, is_ahead in ahead.items()]
    return "is " + (" and " if len(set(ahead.values())) == 1 else " but ").join(words) if words else ""


def _listed(items: Sequence[str], last: str = " and ") -> str:
    return last.join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
