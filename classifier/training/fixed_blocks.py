"""VGG16's first three blocks, which stay ImageNet's, so that their output can be computed once."""

from collections.abc import Callable, Sequence

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray
from tqdm import tqdm

from classifier.imaging.preprocessing import Channels
from classifier.network.cpu_engines import quantisation
from classifier.network.engines import load_engine
from classifier.network.head import halve
from classifier.network.vgg import Weights

FIXED = ("block1", "block2", "block3")
OUTPUT_SHAPE = (28, 28, 256)
INPUTS_AT_ONCE = 32


class FixedBlocks:
    """On a CPU they run in int8, so the later blocks learn from exactly what they are given in service."""

    def __init__(self, imagenet: Weights, typical: Sequence[Channels]) -> None:
        weights = {name: tensor for name, tensor in imagenet.items() if name.startswith(FIXED)}
        int8 = quantisation(weights, typical)
        self.step = int8["ranges"][-1] / 255
        self._engine = load_engine(weights, int8, "auto")

    def outputs(self, make: Callable[[int], Channels], count: int, title: str) -> NDArray[np.uint8]:
        """The pooled maps of `make(0)`, `make(1)` and so on, in steps of `step`: 200 kB each."""
        outputs = np.empty((count, *OUTPUT_SHAPE), np.uint8)
        for chunk in chunked(tqdm(range(count), desc=title, unit=" views"), INPUTS_AT_ONCE):
            for index, maps in zip(chunk, self._engine.maps([make(at) for at in chunk]), strict=True):
                outputs[index] = np.minimum(np.rint(halve(maps) / self.step), 255)
        return outputs
