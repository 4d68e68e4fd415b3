"""Runs VGG16's convolutions in float32 on ncnn, which is fast on CPUs without int8 instructions.

The speed comes from ncnn's Winograd kernels.
"""

from collections.abc import Sequence

import numpy as np
from joblib import cpu_count

from classifier.imaging.preprocessing import Channels
from classifier.network.vgg import Floats, Weights, layers_in, standardised

MAGIC = 7767517
FLOAT32_FOLLOWS = bytes(4)


class FloatEngine:
    name = "float"
    batch_size = 1

    def __init__(self, weights: Weights, threads: int | None = None) -> None:
        import ncnn  # Imported here because a worker that uses the int8 engine never needs it.

        self._ncnn, self._net = ncnn, ncnn.Net()
        options = self._net.opt
        options.num_threads, options.use_vulkan_compute = threads or cpu_count(), False
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_storage = False
        # Keep a reference to the tensors, because ncnn uses them without making a copy.
        description, self._tensors, self._output = _network(weights)
        if self._net.load_param_mem(description) or self._net.load_model_mem(self._tensors):
            raise RuntimeError("ncnn refused the network.")

    def maps(self, inputs: Sequence[Channels]) -> list[Floats]:
        return [self._run(np.ascontiguousarray(standardised(each).transpose(2, 0, 1))) for each in inputs]

    def _run(self, planes: Floats) -> Floats:
        with self._net.create_extractor() as extractor:
            extractor.input("0", self._ncnn.Mat(planes))
            failed, output = extractor.extract(self._output)
            if failed:
                raise MemoryError
            return np.array(output).transpose(1, 2, 0).copy()


def _network(weights: Weights) -> tuple[str, bytes, str]:
    """Return the network in ncnn's format: its description, its tensors and the name of its output.

    Each layer's output is named by the layer's position.
    """
    steps, tensors = [], []
    for layer in layers_in(weights):
        kernel, bias = weights[f"{layer.name}/kernel"], weights[f"{layer.name}/bias"]
        if layer.follows_pooling:
            steps.append(("Pooling", "0=0 1=2 2=2"))  # 2x2 max pooling with a stride of 2
        # The settings are: filter count, 3x3 kernel, padding of 1, has a bias, weight count, and ReLU.
        steps.append(("Convolution", f"0={layer.filters} 1=3 4=1 5=1 6={kernel.size} 9=1"))
        tensors += [
            FLOAT32_FOLLOWS,
            *(each.astype("<f4").tobytes() for each in (kernel.transpose(3, 2, 0, 1), bias)),
        ]
    lines = [f"{kind} step{at} 1 1 {at} {at + 1} {settings}" for at, (kind, settings) in enumerate(steps)]
    header = [str(MAGIC), f"{len(steps) + 1} {len(steps) + 1}", "Input picture 0 1 0"]
    return "\n".join([*header, *lines, ""]), b"".join(tensors), str(len(steps))
