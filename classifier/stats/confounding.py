"""Whether a fact that is not in the lungs, such as the device, gives the label away."""

import numpy as np
from numpy.typing import ArrayLike

from classifier.labels import LABELS
from classifier.stats.agreement import kappa
from classifier.stats.intervals import Estimate

WORRYING_KAPPA = 0.2
FEWEST_FILMS = 20


def kappa_from_group_alone(groups: ArrayLike, confirmed: ArrayLike, patients: ArrayLike) -> Estimate:
    """The kappa of guessing the label most over-represented in a film's group.

    The film's own patient is left out of the count, or many small groups would seem to predict anything.
    """
    confirmed = np.asarray(confirmed, np.intp)
    if not len(confirmed):
        return Estimate()
    group = np.unique(np.asarray(groups), return_inverse=True)[1]
    patient = np.unique(np.asarray(patients), return_inverse=True)[1]
    patient_in_group = np.unique(patient * (group.max() + 1) + group, return_inverse=True)[1]

    def label_counts(member: np.ndarray) -> np.ndarray:
        counts = np.zeros((member.max() + 1, len(LABELS)))
        np.add.at(counts, (member, confirmed), 1)
        return counts[member]

    others = label_counts(group) - label_counts(patient_in_group)
    overall = np.bincount(confirmed, minlength=len(LABELS)) / len(confirmed)
    surplus = others - others.sum(axis=1, keepdims=True) * overall
    return kappa(confirmed, (surplus + 1e-9 * overall).argmax(axis=1), patient)


def is_worrying(estimate: Estimate) -> bool:
    return estimate.n >= FEWEST_FILMS and estimate.low is not None and estimate.low > WORRYING_KAPPA
