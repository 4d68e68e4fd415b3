"""Chooses what runs VGG16's convolutions. Keras is imported only if it is going to be used."""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from classifier.imaging.preprocessing import Channels
from classifier.network.cpu_engines import checked_engine
from classifier.network.vgg import Floats, Weights

Device = Literal["auto", "cpu", "gpu"]
EngineName = Literal["int8", "keras"]


class NoGpu(Exception):
    """A GPU was asked for, and none can be used."""


class Engine(Protocol):
    name: str
    batch_size: int

    def maps(self, inputs: Sequence[Channels]) -> list[Floats]:
        """The last convolution's output for each input."""


def load_engine(
    weights: Weights,
    int8: Mapping[str, Any],
    device: Device,
    name: EngineName | None = None,
    threads: int | None = None,
) -> Engine:
    if device == "gpu" and name == "int8":
        raise ValueError("The int8 engine runs only on a CPU.")
    if device == "gpu" and (obstacle := gpu_obstacle()):
        raise NoGpu(obstacle)
    gpu = device == "gpu" or (device == "auto" and name != "int8" and not gpu_obstacle())
    if gpu or name == "keras":
        from classifier.network.keras_engine import KerasEngine

        return KerasEngine(weights, gpu)
    return checked_engine(weights, int8, threads)


def gpu_obstacle() -> str:
    """Why no GPU can be used, or an empty string."""
    if not shutil.which("nvidia-smi"):
        return "No GPU was found: this machine has no NVIDIA driver. Use --device cpu."
    # TensorFlow would otherwise take all of the card's memory from other workers.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    from classifier.network.keras_networks import has_gpu

    if not has_gpu():
        return "Keras can use no GPU. Install tensorflow[and-cuda] in place of tensorflow-cpu."
    return ""
