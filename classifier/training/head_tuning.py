"""Gradient descent on the dense head, in NumPy, so that a CPU worker can train without TensorFlow."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from classifier.network.familiarity import summary_of
from classifier.network.head import HIDDEN_LAYERS, OUTPUT_LAYER, Calibration
from classifier.network.vgg import FILTERS, Floats, Weights
from classifier.training.site_targets import Targets

LAYERS = (*HIDDEN_LAYERS, OUTPUT_LAYER)
FIRST = LAYERS[0]
FILMS_AT_ONCE = 64
RATE = 0.01
"""Adam's learning rate, relative to the standard deviation of each layer's weights."""
ANCHOR = 0.03
"""The fraction of their distance from the parent's weights that the weights move back at each step."""
DROPOUT = 0.2


@dataclass(frozen=True, eq=False)
class Inputs:
    """A compact form of the images' features, on which the head is tuned.

    The first layer has a million weights or more, but a site has only a few hundred images. Tuning therefore
    learns one change per filter, shared by all positions in the image. This matches how a different scanner
    affects a filter's response.
    """

    parent_sums: Floats
    """The output of the parent's first layer, before its ReLU."""
    filters: Floats
    """Each filter's mean response."""
    parent_logits: Floats

    @classmethod
    def of(cls, parent: Weights, features: Iterable[Floats]) -> "Inputs":
        kernel, bias = parent[f"{FIRST}/kernel"], parent[f"{FIRST}/bias"]
        chunks = []
        for films in map(np.array, chunked(features, FILMS_AT_ONCE)):
            chunks.append((films @ kernel + bias, summary_of(films)))
        sums, filters = (np.concatenate(column) for column in zip(*chunks, strict=True))
        logits = sums
        for name in LAYERS[1:]:
            logits = np.maximum(logits, 0) @ parent[f"{name}/kernel"] + parent[f"{name}/bias"]
        return cls(sums, filters, logits)

    def only(self, rows: NDArray[np.bool_]) -> "Inputs":
        return Inputs(self.parent_sums[rows], self.filters[rows], self.parent_logits[rows])


class Tuner:
    """A full-batch Adam optimiser for the head, which pulls the weights towards the parent's at each step."""

    def __init__(self, parent: Weights, calibration: Calibration, inputs: Inputs, targets: Targets) -> None:
        self._parent, self._calibration, self._inputs, self._targets = parent, calibration, inputs, targets
        spread = inputs.filters.std(axis=0)
        self._centre, self._spread = inputs.filters.mean(axis=0), spread + spread.mean() / 2 + 1e-6
        width = len(parent[f"{FIRST}/bias"])
        no_change = {
            f"{FIRST}/kernel": np.zeros((FILTERS, width), np.float32),
            f"{FIRST}/bias": np.zeros(width, np.float32),
        }
        self._start = parent | no_change
        self.weights = dict(self._start)
        sizes = {name: float(parent[f"{name}/kernel"].std()) for name in LAYERS[1:]}
        sizes[FIRST] = float(inputs.parent_sums.std()) / FILTERS**0.5
        self._rates = {name: RATE * sizes[name.split("/")[0]] for name in parent}
        self._moments = {name: np.zeros((2, *each.shape), np.float32) for name, each in self._start.items()}
        self._steps, self._random = 0, np.random.default_rng(0)

    def _layers(self, inputs: Inputs, kept: Floats | float = 1) -> list[Floats]:
        """Run the head, and return the input of each layer followed by the logits."""
        values = [(inputs.filters - self._centre) / self._spread * kept]
        for name in LAYERS:
            sums = values[-1] @ self.weights[f"{name}/kernel"] + self.weights[f"{name}/bias"]
            sums = sums + inputs.parent_sums if name == FIRST else sums
            values.append(sums if name == OUTPUT_LAYER else np.maximum(sums, 0))
        return values

    def logits(self, inputs: Inputs) -> Floats:
        return self._layers(inputs)[-1]

    def gradients(self, kept: Floats | float = 1) -> Weights:
        *given, logits = self._layers(self._inputs, kept)
        upstream = (
            self._targets.gradient(self._calibration.probabilities(logits)) / self._calibration.temperature
        )
        found = {}
        for name, values in zip(LAYERS[::-1], given[::-1], strict=True):
            found[f"{name}/kernel"], found[f"{name}/bias"] = values.T @ upstream, upstream.sum(axis=0)
            if name != FIRST:
                upstream = upstream @ self.weights[f"{name}/kernel"].T * (values > 0)
        return found

    def step(self) -> None:
        self._steps += 1
        kept = (self._random.random(self._inputs.filters.shape) >= DROPOUT) / np.float32(1 - DROPOUT)
        for name, gradient in self.gradients(kept.astype(np.float32)).items():
            first, second = self._moments[name]
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            direction = first / (1 - 0.9**self._steps) / (np.sqrt(second / (1 - 0.99**self._steps)) + 1e-8)
            drift = self.weights[name] - self._start[name]
            self.weights[name] = self.weights[name] - self._rates[name] * direction - ANCHOR * drift

    def head(self) -> Weights:
        """Return the tuned weights as a standard head, repeating each filter's change at every position."""
        kernel, change = (
            self._parent[f"{FIRST}/kernel"],
            self.weights[f"{FIRST}/kernel"] / self._spread[:, None],
        )
        places = len(kernel) // FILTERS
        bias = self._parent[f"{FIRST}/bias"] + self.weights[f"{FIRST}/bias"] - self._centre @ change
        return self.weights | {
            f"{FIRST}/kernel": kernel + np.tile(change / places, (places, 1)),
            f"{FIRST}/bias": bias,
        }
