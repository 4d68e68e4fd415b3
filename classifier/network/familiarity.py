"""Scores how different an image is from a model's training images (out-of-distribution detection).

The training images are grouped into domains, one for each combination of source and class. A domain is stored
as the centre of its images' features, under the key "looks". An image's score is its Mahalanobis distance
from the nearest centre, using the covariance of the training images around their own centres.
"""

import numpy as np
from numpy.typing import NDArray

from classifier.network.vgg import FILTERS, Floats, Weights

# The covariance is regularised by this much. Most filters barely vary in training, so without it every new
# image would seem far away.
SHRINKAGE = 0.2
FAMILIAR_SHARE = 0.98
FEWEST_OF_A_LOOK = 10


def summary_of(features: Floats) -> Floats:
    """Return each filter's mean response over the image."""
    return features.reshape(*features.shape[:-1], -1, FILTERS).mean(axis=-2)


def _evened(summaries: Floats) -> Floats:
    """Return the square roots of the responses, so that strong and weak responses have similar variance."""
    return np.sqrt(np.maximum(summaries, 0))


class Familiarity:
    def __init__(self, weights: Weights) -> None:
        self._whitening, self._radii = weights["whitening"], weights["radii"]
        self._looks = self._whitened(weights["looks"])

    def strangeness(self, summaries: Floats) -> Floats:
        """Return the out-of-distribution score: the distance to the nearest domain, divided by its radius.

        An image with a score above 1 is unfamiliar.
        """
        offsets = self._whitened(_evened(summaries))[..., None, :] - self._looks
        return (np.sqrt(np.square(offsets).sum(axis=-1)) / self._radii).min(axis=-1)

    def _whitened(self, points: Floats) -> Floats:
        return np.einsum("...i,io->...o", points, self._whitening)


def fit_familiarity(train: Floats, groups: NDArray[np.generic], val: Floats) -> Weights:
    """Estimate each group's centre and the covariance from the features in `train`.

    The radius, which is the distance from a centre beyond which an image counts as unfamiliar, is estimated
    from `val`. It needs held-out images, because training images lie closer to the centres than new ones do.
    """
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
    """Return the weights with an extra domain that is fitted to these images."""
    own = weights | {"looks": _evened(summaries).mean(axis=0)[None], "radii": np.ones(1, np.float32)}
    # Enlarge the radius slightly, because images lie closer to a centre that was computed from them.
    own["radii"] = own["radii"] * _radius(own, summaries) * len(summaries) / (len(summaries) - 1)
    return weights | {name: np.concatenate([weights[name], own[name]]) for name in ("looks", "radii")}


def _radius(weights: Weights, summaries: Floats) -> float:
    return max(float(np.quantile(Familiarity(weights).strangeness(summaries), FAMILIAR_SHARE)), 1e-3)
