"""The two small networks that run before VGG16: the gate and the lung segmenter.

The gate detects images that are not frontal chest X-rays, so that they can be held and not scored.

Each architecture is written once, against the `Layers` protocol. Training builds it in Keras, and every
worker runs it on ONNX Runtime, so CPU and GPU workers hold the same images and draw the same outlines.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from classifier.imaging import lungs
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Grey
from classifier.network.head import softmax
from classifier.network.onnx_graph import Graph
from classifier.network.vgg import Floats, Weights

INPUT_SIZE = 128
MASK_SIZE = INPUT_SIZE // 2
CHEST = "chest"
HOLD_REASONS = {
    "limb": "This looks like a limb or another part of the body, not a chest.",
    "lateral": "This looks like a side view. Only frontal chest X-rays can be scored.",
    "ct": "This looks like a CT slice, not a radiograph.",
    "negative": "This looks like a negative, with dark bones and white lungs.",
    "turned": "This looks like an X-ray on its side or upside down.",
    "picture": "This looks like a photograph, a document or another image, not a chest X-ray.",
}
KINDS = (CHEST, *HOLD_REASONS)


class Layers(Protocol):
    def convolve(self, name: str, value: Any, filters: int, stride: int = 1) -> Any:
        """Add a 3x3 convolution followed by ReLU."""

    def project(self, name: str, value: Any, filters: int) -> Any:
        """Add a 1x1 convolution with no activation."""

    def join(self, coarse: Any, fine: Any) -> Any:
        """Upsample `coarse` to twice its size, and concatenate its channels with those of `fine`."""

    def average(self, value: Any) -> Any:
        """Add global average pooling, which gives a 1x1 output per filter."""


Architecture = Callable[[Layers, Any], Any]


def segmenter(layers: Layers, picture: Any) -> Any:
    """Build a U-Net that outputs lung logits at half the size of its input."""
    widths = (16, 32, 48, 64, 96)
    *skipped, value = _encode(layers, picture, widths)
    for level in reversed(range(len(skipped))):
        value = layers.convolve(f"up{level}", layers.join(value, skipped[level]), widths[level])
    return layers.project("lungs", value, 1)


def gate(layers: Layers, picture: Any) -> Any:
    """Build a classifier that outputs one logit for each of `KINDS`."""
    value = _encode(layers, picture, (16, 32, 64, 96, 128))[-1]
    return layers.project("kinds", layers.average(value), len(KINDS))


def _encode(layers: Layers, value: Any, widths: tuple[int, ...]) -> list[Any]:
    levels = []
    for level, width in enumerate(widths):
        value = layers.convolve(f"down{level}", value, width, stride=2)
        value = layers.convolve(f"level{level}", value, width)
        levels.append(value)
    return levels


def standardised_input(picture: Grey) -> Floats:
    small = shrink(picture, INPUT_SIZE).astype(np.float32)
    return ((small - small.mean()) / (small.std() + 1))[..., None]


class OnnxNetwork:
    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        self._weights = weights
        self._graph = Graph(np.float32, (1, 1, INPUT_SIZE, INPUT_SIZE))
        # These networks are too small to benefit from more than one thread.
        self._session = self._graph.session([architecture(self, Graph.INPUT)], threads=1)

    def __call__(self, picture: Grey) -> Floats:
        return self._session.run(None, {Graph.INPUT: standardised_input(picture)[None, None, ..., 0]})[
            0
        ].squeeze()

    def convolve(self, name: str, value: str, filters: int, stride: int = 1) -> str:
        return self._graph.add("Relu", self._graph.convolve(value, *self._layer(name), stride))

    def project(self, name: str, value: str, filters: int) -> str:
        return self._graph.convolve(value, *self._layer(name))

    def join(self, coarse: str, fine: str) -> str:
        scales = np.array([1, 1, 2, 2], np.float32)
        doubled = self._graph.add(
            "Resize", coarse, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
        return self._graph.add("Concat", doubled, fine, axis=1)

    def average(self, value: str) -> str:
        return self._graph.add("GlobalAveragePool", value)

    def _layer(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}/kernel"], self._weights[f"{name}/bias"]


class Segmenter:
    def __init__(self, weights: Weights) -> None:
        self._network = OnnxNetwork(segmenter, weights)

    def outline(self, picture: Grey) -> list[list[lungs.Point]]:
        return lungs.trace(self._network(picture))


class Gate:
    def __init__(self, weights: Weights, hold_below: float) -> None:
        self._network = OnnxNetwork(gate, weights)
        self._hold_below = hold_below

    def probabilities(self, picture: Grey) -> dict[str, float]:
        return dict(zip(KINDS, softmax(self._network(picture)).tolist(), strict=True))

    def hold_reason(self, picture: Grey) -> str:
        """Return why the image should be held, or an empty string if it looks like a frontal chest X-ray."""
        probabilities = self.probabilities(picture)
        if probabilities[CHEST] >= self._hold_below:
            return ""
        return HOLD_REASONS[max(HOLD_REASONS, key=probabilities.__getitem__)]
