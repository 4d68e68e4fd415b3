"""Runs VGG16's convolutions in batches with Keras. GPU workers use this engine."""

from collections.abc import Sequence

import keras
import numpy as np

from classifier.imaging.preprocessing import SIZE, Channels
from classifier.network.keras_networks import vgg16
from classifier.network.vgg import Floats, Weights

GPU_BATCH = 32
CPU_BATCH = 2


class KerasEngine:
    name = "keras"

    def __init__(self, weights: Weights, gpu: bool, batch_size: int | None = None) -> None:
        self.batch_size = batch_size or (GPU_BATCH if gpu else CPU_BATCH)
        self._device = "gpu:0" if gpu else "cpu:0"
        with keras.device(self._device):
            self._model = vgg16(weights)

    def maps(self, inputs: Sequence[Channels]) -> list[Floats]:
        maps: list[Floats] = []
        for start in range(0, len(inputs), self.batch_size):
            pictures = inputs[start : start + self.batch_size]
            # Pad every batch to the same size. The model is then compiled only once, and an image is computed
            # by the same kernels whatever else is in its batch.
            batch = np.zeros((self.batch_size, SIZE, SIZE, 3), np.uint8)
            batch[: len(pictures)] = pictures
            with keras.device(self._device):
                maps.extend(self._model.predict_on_batch(batch)[: len(pictures)])
        return maps
