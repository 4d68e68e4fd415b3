"""Chooses the engine that runs VGG16's convolutions. Keras is imported only if it will be used."""

import os
import shutil
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal, Protocol

from classifier.imaging.preprocessing import Channels
from classifier.network.cpu_engines import checked_engine
from classifier.network.float_engine import FloatEngine
from classifier.network.vgg import Floats, Weights

Device = Literal["auto", "cpu", "gpu"]
EngineName = Literal["int8", "float", "keras"]
CPU_ENGINES = ("int8", "float")


class NoEngine(Exception):
    """The GPU or engine that was asked for cannot be used."""


class Engine(Protocol):
    name: str
    batch_size: int

    def maps(self, inputs: Sequence[Channels]) -> list[Floats]:
        """Return the feature maps of the last convolution for each input."""


def load_engine(
    weights: Weights,
    int8: Mapping[str, Any],
    device: Device,
    name: EngineName | None = None,
    threads: int | None = None,
) -> Engine:
    if device == "gpu" and name in CPU_ENGINES:
        raise ValueError(f"The {name} engine runs only on a CPU.")
    if device == "gpu" and (obstacle := gpu_obstacle()):
        raise NoEngine(obstacle)
    gpu = device == "gpu" or (device == "auto" and name not in CPU_ENGINES and not gpu_obstacle())
    if gpu or name == "keras":
        if missing := missing_extra("train"):
            raise NoEngine(missing)
        from classifier.network.keras_engine import KerasEngine

        return KerasEngine(weights, gpu)
    return FloatEngine(weights, threads) if name == "float" else checked_engine(weights, int8, threads)


def may_use_keras(device: Device, name: EngineName | None) -> bool:
    """Return whether `load_engine` could choose Keras, without importing it to make sure."""
    if name:
        return name == "keras"
    return device != "cpu" and bool(shutil.which("nvidia-smi")) and not missing_extra("gpu")


def missing_extra(extra: str) -> str:
    """Return a message that says which extra to install if Keras is missing, or an empty string."""
    return "" if find_spec("keras") else f"This needs Keras and TensorFlow. Install cxrweb[{extra}]."


def gpu_obstacle() -> str:
    """Return why no GPU can be used, or an empty string if one can."""
    if not shutil.which("nvidia-smi"):
        return "No GPU was found: this machine has no NVIDIA driver. Use --device cpu."
    if missing := missing_extra("gpu"):
        return missing
    # TensorFlow and JAX would otherwise each reserve most of the card's memory for one process.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from classifier.network.keras_networks import has_gpu

    if not has_gpu():
        return "Keras cannot use the GPU. Uninstall tensorflow-cpu, and install cxrweb[gpu], which has CUDA."
    return ""
