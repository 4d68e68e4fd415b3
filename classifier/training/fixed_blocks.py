"""VGG16's first four blocks, which stay ImageNet's, so that their output can be computed once."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from classifier.imaging.preprocessing import Channels
from classifier.network.cpu_engines import POOLING, add_int8_layers, quantisation
from classifier.network.engines import load_engine
from classifier.network.head import FEATURES, halve
from classifier.network.onnx_graph import Graph
from classifier.network.vgg import MAP_SHAPE, Weights

INPUTS_AT_ONCE = 32


class FixedBlocks:
    """On a CPU they run in int8, so the fifth block learns from exactly what it is given when it serves."""

    def __init__(self, imagenet: Weights, typical: Sequence[Channels]) -> None:
        weights = {name: tensor for name, tensor in imagenet.items() if not name.startswith("block5")}
        int8 = quantisation(weights, typical)
        self.step = int8["ranges"][-1] / 255
        self._engine = load_engine(weights, int8, "auto")
        self._fifth = {name: tensor for name, tensor in imagenet.items() if name not in weights}
        self._fifth_ranges = quantisation(imagenet, typical)["ranges"][len(int8["ranges"]) :]

    def outputs(self, make: Callable[[int], Channels], count: int, title: str) -> NDArray[np.uint8]:
        """The pooled maps of `make(0)`, `make(1)` and so on, in steps of `step`: 100 kB each."""
        outputs = np.empty((count, *MAP_SHAPE), np.uint8)
        with tqdm(desc=title, total=count, unit=" views") as progress:
            for start in range(0, count, INPUTS_AT_ONCE):
                chunk = range(start, min(start + INPUTS_AT_ONCE, count))
                for index, maps in zip(chunk, self._engine.maps([make(at) for at in chunk]), strict=True):
                    outputs[index] = np.minimum(np.rint(halve(maps) / self.step), 255)
                progress.update(len(chunk))
        return outputs

    def untuned_features(self, outputs: NDArray[np.uint8]) -> NDArray[np.float16]:
        """What the head would be given for these `outputs` if the fifth block stayed ImageNet's too."""
        graph = Graph(np.uint8, (1, *MAP_SHAPE))
        value = graph.add("Transpose", Graph.INPUT, perm=[0, 3, 1, 2])
        value = add_int8_layers(graph, value, self.step, self._fifth, self._fifth_ranges)
        value = graph.add("Transpose", graph.add("MaxPool", value, **POOLING), perm=[0, 2, 3, 1])
        session, step = graph.session([value], threads=None), np.float32(self._fifth_ranges[-1] / 255)
        features = np.empty((len(outputs), FEATURES), np.float16)
        for index, maps in enumerate(tqdm(outputs, desc="Running the fifth block", unit=" views")):
            features[index] = session.run(None, {Graph.INPUT: maps[None]})[0].ravel() * step
        return features
