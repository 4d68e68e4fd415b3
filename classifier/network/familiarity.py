"""How unlike a model's training films a film is, from a summary of its features.

A look is the centre of one source's films of one class. Distances from it are Mahalanobis's, by the spread
that films have around their own look.
"""

import numpy as np
from numpy.typing import NDArray

from classifier.network.vgg import FILTERS, Floats, Weights

# Most filters hardly vary in training, and would otherwise make every film look strange.
SHRINKAGE = 0.2
FAMILIAR_SHARE = 0.98
FEWEST_OF_A_LOOK = 10


def summary_of(features: Floats) -> Floats:
    """Each filter's mean response."""
    return features.reshape(*features.shape[:-1], -1, FILTERS).mean(axis=-2)


def _evened(summaries: Floats) -> Floats:
    """Strong responses vary more than weak ones, and their roots do not."""
    return np.sqrt(np.maximum(summaries, 0))


class Familiarity:
    def __init__(self, weights: Weights) -> None:
        self._whitening, self._radii = weights["whitening"], weights["radii"]
        self._looks = self._whitened(weights["looks"])

    def strangeness(self, summaries: Floats) -> Floats:
        """The distance to the nearest look, in its radii. Above 1, a film is unfamiliar."""
        offsets = self._whitened(_evened(summaries))[..., None, :] - self._looks
        return (np.sqrt(np.square(offsets).sum(axis=-1)) / self._radii).min(axis=-1)

    def _whitened(self, points: Floats) -> Floats:
        return np.einsum("...i,io->...o", points, self._whitening)


def fit_familiarity(train: Floats, groups: NDArray[np.generic], val: Floats) -> Weights:
    """The radius comes from `val`, since a model's own training films lie closer than any others."""
    points = _evened(train)
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    centres = np.array([points[group_of == group].mean(axis=0) for group in range(len(sizes))])
    variances, axes = np.linalg.eigh(np.cov(points - centres[group_of], rowvar=False))
    looks = centres[sizes >= min(FEWEST_OF_A_LOOK, sizes.max())]
    weights = {
        "whitening": axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-6),
        "looks": looks,
        "radii": np.ones(len(looks)),
    }
    return weights | {"radii": weights["radii"] * _radius(weights, val)}


def with_look(weights: Weights, summaries: Floats) -> Weights:
    """With one more look, that of these films."""
    own = weights | {"looks": _evened(summaries).mean(axis=0)[None], "radii": np.ones(1, np.float32)}
    # A film lies a little nearer to a centre that it helped to make.
    own["radii"] = own["radii"] * _radius(own, summaries) * len(summaries) / (len(summaries) - 1)
    return weights | {name: np.concatenate([weights[name], own[name]]) for name in ("looks", "radii")}


def _radius(weights: Weights, summaries: Floats) -> float:
    return max(float(np.quantile(Familiarity(weights).strangeness(summaries), FAMILIAR_SHARE)), 1e-3)
