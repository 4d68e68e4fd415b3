"""VGG16's thirteen convolutions, described once for every engine."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Weights = dict[str, Floats]
"""Tensors named "<layer>/kernel" and "<layer>/bias", in Keras's layout."""

# These weights need torchvision's normalisation, given here on a 0-255 scale. Keras's own `preprocess_input`
# would be wrong for them.
PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
PIXEL_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)
FILTERS = 512
"""The number of filters in the last convolution.

Engines stop before the fifth pooling layer, which the head applies, so that heat maps have 14x14 cells.
"""


@dataclass(frozen=True)
class Convolution:
    block: int
    position: int
    filters: int

    @property
    def name(self) -> str:
        return f"block{self.block}_conv{self.position}"

    @property
    def follows_pooling(self) -> bool:
        return self.block > 1 and self.position == 1


CONVOLUTIONS = tuple(
    Convolution(block, position, filters)
    for block, (depth, filters) in enumerate([(2, 64), (2, 128), (3, 256), (3, 512), (3, 512)], start=1)
    for position in range(1, depth + 1)
)


def layers_in(weights: Weights) -> list[Convolution]:
    """Return the convolutions that `weights` has tensors for, which are the ones that an engine runs.

    Scoring passes all of them. Training passes the first three blocks, and trains the rest on their output.
    """
    return [layer for layer in CONVOLUTIONS if f"{layer.name}/kernel" in weights]


def standardised(picture: NDArray[np.uint8]) -> Floats:
    return (picture - PIXEL_MEAN) / PIXEL_DEVIATION
