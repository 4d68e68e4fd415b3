"""The gate's and the segmenter's architectures in Keras, with batch normalisation while they train."""

from typing import Any

import keras
import numpy as np

from classifier.network.small_networks import INPUT_SIZE, Architecture
from classifier.network.vgg import Weights


class KerasNetwork:
    def __init__(self, architecture: Architecture) -> None:
        self._layers: list[tuple[keras.layers.Conv2D, keras.layers.BatchNormalization | None]] = []
        film = keras.Input((INPUT_SIZE, INPUT_SIZE, 1))
        self.model = keras.Model(film, architecture(self, film))

    def convolve(self, name: str, value: Any, filters: int, stride: int = 1) -> Any:
        convolution = keras.layers.Conv2D(filters, 3, stride, "same", use_bias=False, name=name)
        normalisation = keras.layers.BatchNormalization(momentum=0.95)
        self._layers.append((convolution, normalisation))
        return keras.layers.ReLU()(normalisation(convolution(value)))

    def project(self, name: str, value: Any, filters: int) -> Any:
        convolution = keras.layers.Conv2D(filters, 1, name=name)
        self._layers.append((convolution, None))
        return convolution(value)

    def join(self, coarse: Any, fine: Any) -> Any:
        return keras.layers.Concatenate()([keras.layers.UpSampling2D()(coarse), fine])

    def average(self, value: Any) -> Any:
        return keras.layers.GlobalAveragePooling2D(keepdims=True)(value)

    def folded_weights(self) -> Weights:
        """Return the weights with batch normalisation folded in, rounded to a bundle's float16."""
        weights: Weights = {}
        for convolution, normalisation in self._layers:
            if normalisation is None:
                kernel, bias = convolution.get_weights()
            else:
                gamma, beta, mean, variance = normalisation.get_weights()
                gain = gamma / np.sqrt(variance + normalisation.epsilon)
                kernel, bias = convolution.get_weights()[0] * gain, beta - mean * gain
            weights |= {f"{convolution.name}/kernel": kernel, f"{convolution.name}/bias": bias}
        return {name: tensor.astype(np.float16).astype(np.float32) for name, tensor in weights.items()}
