"""Runs VGG16's convolutions in int8 on ONNX Runtime, and checks that this CPU computes them correctly."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from classifier.imaging.preprocessing import SIZE, Channels
from classifier.network.float_engine import FloatEngine
from classifier.network.onnx_graph import Graph
from classifier.network.vgg import (
    CONVOLUTIONS,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
    Floats,
    Weights,
    layers_in,
    standardised,
)

logger = logging.getLogger(__name__)

POOLING = {"kernel_shape": [2, 2], "strides": [2, 2]}
# Activations above this percentile are clipped, which gives the rest a finer quantisation step.
RANGE_PERCENTILE = 99.999
# Correct int8 kernels differ from the reference only by rounding. Kernels that saturate differ by far more
# than this.
SELF_CHECK_TOLERANCE = 0.02


class Int8Engine:
    """An engine with int8 weights, scaled per filter, and uint8 activations, scaled per layer."""

    name = "int8"
    batch_size = 1

    def __init__(
        self, weights: Weights, ranges: Sequence[float], threads: int | None = None, unsigned: bool = False
    ) -> None:
        """Build the quantised graph.

        With `unsigned`, the weights are uint8. That gives the same results with slower kernels, which do not
        saturate on any CPU.
        """
        graph = Graph(np.uint8, (1, SIZE + 2, SIZE + 2, 3))
        value = graph.add("Transpose", Graph.INPUT, perm=[0, 3, 1, 2])
        value = _add_int8_layers(graph, value, weights, ranges, unsigned)
        self._scale = np.float32(ranges[-1] / 255)
        self._session = graph.session([graph.add("Transpose", value, perm=[0, 2, 3, 1])], threads)

    def maps(self, inputs: Sequence[Channels]) -> list[Floats]:
        return [self._session.run(None, {Graph.INPUT: _padded(each)})[0][0] * self._scale for each in inputs]

    def probe(self) -> Floats:
        """Return each filter's mean response to a fixed test pattern that spans every grey level."""
        rows, columns, channels = np.indices((SIZE, SIZE, 3))
        pattern = ((rows - 90) ** 2 + (columns - 130) ** 2) // 12 + 40 * channels
        return self.maps([(pattern % 256).astype(np.uint8)])[0].mean(axis=(0, 1))


def _add_int8_layers(
    graph: Graph, value: str, weights: Weights, ranges: Sequence[float], unsigned: bool
) -> str:
    scale, zero = np.float32(1), np.uint8(0)
    for layer, highest in zip(layers_in(weights), ranges, strict=True):
        kernel, bias = weights[f"{layer.name}/kernel"], weights[f"{layer.name}/bias"]
        first = layer is CONVOLUTIONS[0]
        if first:
            # Fold input standardisation into the first kernel, so that raw pixels can be used without
            # rounding.
            kernel = kernel / PIXEL_DEVIATION[:, None]
            bias = bias - (kernel * PIXEL_MEAN[:, None]).sum(axis=(0, 1, 2))
        if layer.follows_pooling:
            value = graph.add("MaxPool", value, **POOLING)
        steps = np.maximum(np.abs(kernel).max(axis=(0, 1, 2)), 1e-6) / np.float32(127)
        offset = np.full(layer.filters, 128, np.uint8) if unsigned else np.zeros(layer.filters, np.int8)
        levels = (np.rint(kernel / steps) + offset).astype(offset.dtype).transpose(3, 2, 0, 1)
        sums = np.rint(bias / (scale * steps)).astype(np.int32)
        next_scale = np.float32(highest / 255)
        # No ReLU node is needed, because an unsigned output with a zero point of 0 clips negative values.
        value = graph.add(
            "QLinearConv",
            *(value, scale, zero),
            *(levels, steps, offset),
            *(next_scale, zero, sums),
            pads=[0 if first else 1] * 4,
        )
        scale = next_scale
    return value


def quantisation(weights: Weights, inputs: Sequence[Channels]) -> dict[str, list[float]]:
    """Compute the manifest's "int8" entry from typical inputs.

    The entry holds each layer's activation range, and the reference output for the engine's self-check.
    """
    graph, activations = _float_graph(weights)
    session = graph.session(activations, threads=None)
    peaks = [
        [np.percentile(output, RANGE_PERCENTILE) for output in session.run(None, {Graph.INPUT: picture})]
        for picture in (standardised(each)[None] for each in inputs)
    ]
    ranges = [round(max(float(peak), 1e-3), 4) for peak in np.percentile(peaks, 90, axis=0)]
    reference = Int8Engine(weights, ranges, unsigned=True).probe()
    return {"ranges": ranges, "reference": [float(f"{value:.4g}") for value in reference]}


def checked_engine(
    weights: Weights, int8: Mapping[str, Any], threads: int | None
) -> Int8Engine | FloatEngine:
    """Return the int8 engine if it reproduces the bundle's reference output, or else the float engine.

    The check can fail on x86 CPUs without VNNI instructions.
    """
    engine = Int8Engine(weights, int8["ranges"], threads)
    reference = np.array(int8["reference"])
    if np.linalg.norm(engine.probe() - reference) <= SELF_CHECK_TOLERANCE * np.linalg.norm(reference):
        return engine
    logger.warning("This CPU's int8 arithmetic differs from the reference. Using float, which is slower.")
    return FloatEngine(weights, threads)


def _float_graph(weights: Weights) -> tuple[Graph, list[str]]:
    graph = Graph(np.float32, (1, SIZE, SIZE, 3))
    value = graph.add("Transpose", Graph.INPUT, perm=[0, 3, 1, 2])
    activations = []
    for layer in layers_in(weights):
        if layer.follows_pooling:
            value = graph.add("MaxPool", value, **POOLING)
        value = graph.convolve(value, weights[f"{layer.name}/kernel"], weights[f"{layer.name}/bias"])
        value = graph.add("Relu", value)
        activations.append(value)
    return graph, activations


def _padded(picture: Channels) -> Any:
    """Pad the image with the mean colour, which is equivalent to zero padding after standardisation."""
    return cv2.copyMakeBorder(picture, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=PIXEL_MEAN.tolist())[None]
