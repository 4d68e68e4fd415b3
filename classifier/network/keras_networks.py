"""Builds the Keras networks in code and loads their weights from plain arrays.

Saved Keras models are never deserialised.
"""

import keras

from classifier.imaging.preprocessing import SIZE
from classifier.labels import LABELS
from classifier.network.head import HIDDEN_LAYERS, OUTPUT_LAYER, ZONE_SIZE, ZONE_STRIDE
from classifier.network.vgg import PIXEL_DEVIATION, PIXEL_MEAN, Convolution, Weights, layers_in


def has_gpu() -> bool:
    """Return whether Keras's backend can use a GPU.

    This must be checked, because TensorFlow without CUDA only logs a message and uses the CPU.
    """
    if keras.backend.backend() == "jax":
        import jax

        return bool(jax.default_backend() == "gpu")
    import tensorflow

    return bool(tensorflow.config.list_physical_devices("GPU"))


def vgg16(weights: Weights) -> keras.Model:
    """Build a model that maps uint8 images to the feature maps of VGG16's last convolution."""
    scale, offset = 1 / PIXEL_DEVIATION, -PIXEL_MEAN / PIXEL_DEVIATION
    start = [
        keras.Input((SIZE, SIZE, 3), dtype="uint8"),
        keras.layers.Rescaling(scale.tolist(), offset.tolist()),
    ]
    model = keras.Sequential([*start, *_blocks(weights, "float32")], name="vgg16")
    set_weights(model, weights)
    return model


def later_blocks(weights: Weights, shape: tuple[int, ...], step: float, dtype: str) -> keras.Model:
    """Build a model of VGG16's later blocks, which outputs features that are pooled in zones.

    Its input is the pooled output of the earlier blocks, quantised to uint8 in units of `step`.
    """
    model = keras.Sequential(
        [
            keras.Input(shape, dtype="uint8"),
            keras.layers.Rescaling(step),
            *_blocks(weights, dtype),
            keras.layers.MaxPooling2D(dtype=dtype),
            keras.layers.AveragePooling2D(ZONE_SIZE, ZONE_STRIDE),
            keras.layers.Flatten(),
        ]
    )
    set_weights(model, weights)
    return model


def dense_layers(features: int, dropout: float = 0.0) -> keras.Model:
    """Build the dense head, which maps features to class logits."""
    layers = [keras.Input((features,))]
    for name, units in HIDDEN_LAYERS.items():
        layers += [keras.layers.Dense(units, activation="relu", name=name), keras.layers.Dropout(dropout)]
    return keras.Sequential([*layers, keras.layers.Dense(len(LABELS), name=OUTPUT_LAYER)], name="head")


def set_weights(model: keras.Model, weights: Weights) -> None:
    for layer in model.layers:
        if layer.weights:
            layer.set_weights([weights[f"{layer.name}/kernel"], weights[f"{layer.name}/bias"]])


def trained_weights(model: keras.Model) -> Weights:
    """Return the weights of the trainable layers, which are the only ones that a bundle may hold."""
    return {
        f"{layer.name}/{part}": tensor
        for layer in model.layers
        if layer.trainable_weights
        for part, tensor in zip(("kernel", "bias"), layer.get_weights(), strict=True)
    }


def _blocks(weights: Weights, dtype: str) -> list[keras.Layer]:
    layers: list[keras.Layer] = []
    for layer in layers_in(weights):
        layers += [keras.layers.MaxPooling2D(dtype=dtype)] if layers and layer.follows_pooling else []
        layers.append(_convolution(layer, dtype))
    return layers


def _convolution(layer: Convolution, dtype: str) -> keras.layers.Conv2D:
    # Start from zeros, because generating millions of random weights that will be overwritten is slow.
    return keras.layers.Conv2D(
        layer.filters,
        3,
        padding="same",
        activation="relu",
        kernel_initializer="zeros",
        name=layer.name,
        dtype=dtype,
    )
