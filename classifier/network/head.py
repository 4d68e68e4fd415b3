"""The dense layers that follow VGG16, with their calibration and Grad-CAM, implemented in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from classifier.labels import LABELS, NORMAL, PNEUMONIA, label_of, odds
from classifier.network.vgg import FILTERS, Floats, Weights

FLAT_FEATURES = 7 * 7 * FILTERS
ZONE_SIZE, ZONE_STRIDE = 3, 2
ZONED_FEATURES = 3 * 3 * FILTERS
HIDDEN_LAYERS = {"dense_256": 256, "dense_128": 128}
OUTPUT_LAYER = "logits"
UNSURE_IF_ABNORMAL = "The model cannot tell with confidence whether the lungs show pneumonia."
UNLIKELY_BUT_POSSIBLE = "Pneumonia is less likely than not, but likely enough to be reported."
UNSURE_OF_KIND = "The lungs look abnormal, but the model cannot tell COVID-19 from other pneumonia here."
# These uncertainty reasons depend only on the probabilities, and not on the image. Stored results are
# compared with these exact strings, so rewording one needs a data migration.
PROBABILITY_DOUBTS = (UNSURE_IF_ABNORMAL, UNLIKELY_BUT_POSSIBLE, UNSURE_OF_KIND)


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    bias: tuple[float, ...] = (0.0, 0.0, 0.0)
    uncertain_below: float = 0.0
    """A result whose `confidence` is below this is flagged as uncertain."""
    covid19_margin: float = 1.0
    """COVID-19 is predicted only if its probability exceeds that of other pneumonia multiplied by this."""
    default_threshold: float = 0.5
    """The probability above which pneumonia is predicted, unless the site has set a pneumonia threshold."""
    target: str = PNEUMONIA
    threshold: float | None = None
    """The threshold that a site has set for the `target` finding, if any."""

    def label(self, probabilities: Sequence[float]) -> str:
        return label_of(
            probabilities, self.covid19_margin, self.target, self.threshold, self.default_threshold
        )

    def evidence(self, probabilities: Sequence[float]) -> float:
        """Return the probability of pneumonia, rescaled so that the decision threshold in use maps to 50%."""
        own = self.threshold if self.target == PNEUMONIA else None
        threshold = self.default_threshold if own is None else min(max(own, 1e-9), 1 - 1e-9)
        pneumonia = 1 - probabilities[0]
        return pneumonia / (pneumonia + probabilities[0] * odds(threshold))

    def confidence(self, probabilities: Sequence[float]) -> float:
        """Return the probability of the predicted class, adjusted for negative results near the threshold.

        A negative result's confidence is 1 minus `evidence`. One near the threshold is probably right, but a
        small change to the image could make it positive.
        """
        label = self.label(probabilities)
        return 1 - self.evidence(probabilities) if label == NORMAL else probabilities[LABELS.index(label)]

    def moved_to(self, default_threshold: float) -> "Calibration":
        """Return a calibration with another default threshold, and odds rescaled to keep the labels."""
        ratio, threshold = odds(self.default_threshold) / odds(default_threshold), self.threshold
        if threshold is not None and self.target == PNEUMONIA:
            threshold /= threshold + ratio * (1 - threshold)
        bias = (round(self.bias[0] + float(np.log(ratio)), 4), *self.bias[1:])
        return replace(self, bias=bias, default_threshold=default_threshold, threshold=threshold)

    def doubt(self, probabilities: Sequence[float]) -> str:
        """Return why a result with these probabilities is uncertain, or an empty string if it is not."""
        if self.confidence(probabilities) >= self.uncertain_below:
            return ""
        if self.label(probabilities) == NORMAL:
            return UNSURE_IF_ABNORMAL
        if probabilities[0] > 0.5:
            return UNLIKELY_BUT_POSSIBLE
        return UNSURE_OF_KIND if 1 - probabilities[0] >= self.uncertain_below else UNSURE_IF_ABNORMAL

    def labels(self, logits: NDArray[np.floating]) -> NDArray[np.intp]:
        """Return each image's predicted class, as an index into `LABELS`."""
        return np.array([LABELS.index(self.label(film)) for film in self.probabilities(logits)], np.intp)

    def probabilities(self, logits: NDArray[np.floating]) -> NDArray[np.float64]:
        return softmax(logits.astype(np.float64) / self.temperature + self.bias)


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    return raised / raised.sum(axis=-1, keepdims=True)


def pool(maps: Floats) -> Floats:
    """Return the features that Heidari et al. use: the output of VGG16's fifth pooling layer, flattened."""
    return halve(maps).ravel()


def pool_in_zones(maps: Floats) -> Floats:
    """Return the output of VGG16's fifth pooling layer, averaged over a 3x3 grid of overlapping zones."""
    zones = sliding_window_view(halve(maps), (ZONE_SIZE, ZONE_SIZE), (0, 1))[::ZONE_STRIDE, ::ZONE_STRIDE]
    return zones.mean(axis=(3, 4)).ravel()


def halve(maps: Floats) -> Floats:
    """Apply 2x2 max pooling."""
    rows, columns, filters = maps.shape
    return maps.reshape(rows // 2, 2, columns // 2, 2, filters).max(axis=(1, 3))


class Head:
    def __init__(self, weights: Weights) -> None:
        names = (*HIDDEN_LAYERS, OUTPUT_LAYER)
        self._layers = [(weights[f"{name}/kernel"], weights[f"{name}/bias"]) for name in names]

    def features(self, maps: Floats) -> Floats:
        """Return one image's features, pooled in whichever way matches the size of the first dense layer."""
        return pool_in_zones(maps) if len(self._layers[0][0]) == ZONED_FEATURES else pool(maps)

    def logits(self, features: Floats) -> Floats:
        return self._outputs(features)[-1]

    def abnormality_gradient(self, features: Floats) -> Floats:
        """Return the gradient of the log odds of any pneumonia with respect to one image's features."""
        *hidden, logits = self._outputs(features)
        gradient = np.array([-1, *softmax(logits[1:])], np.float32)
        for (kernel, _), output in zip(self._layers[:0:-1], hidden[::-1], strict=True):
            gradient = np.einsum("io,o->i", kernel, gradient) * (output > 0)
        return np.einsum("io,o->i", self._layers[0][0], gradient)

    def grad_cam(self, maps: Floats, features: Floats) -> Floats:
        """Return the Grad-CAM map (Selvaraju et al. 2017) for the log odds of pneumonia.

        The map is scaled to a maximum of 1, unless it is zero everywhere.
        """
        importance = self.abnormality_gradient(features).reshape(-1, maps.shape[-1]).mean(axis=0)
        evidence = np.maximum(np.einsum("yxf,f->yx", maps, importance), 0)
        return evidence / (evidence.max() or 1)

    def _outputs(self, features: Floats) -> list[Floats]:
        outputs: list[Floats] = []
        for kernel, bias in self._layers:
            value = np.maximum(outputs[-1], 0) if outputs else features
            # einsum avoids BLAS, whose idle threads would busy-wait on the cores that the engine needs.
            outputs.append(np.einsum("...i,io->...o", value, kernel) + bias)
        return outputs
