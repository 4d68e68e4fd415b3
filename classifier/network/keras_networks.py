"""The Keras networks, built in code and given plain arrays: no saved model is ever deserialised."""

import keras

from classifier.imaging.preprocessing import SIZE
from classifier.labels import LABELS
from classifier.network.head import HIDDEN_LAYERS, OUTPUT_LAYER, ZONE_SIZE, ZONE_STRIDE
from classifier.network.vgg import PIXEL_DEVIATION, PIXEL_MEAN, Convolution, Weights, layers_in


def has_gpu() -> bool:
    """Whether Keras's backend can use one. TensorFlow without CUDA would only log that it cannot."""
    if keras.backend.backend() == "jax":
        import jax

        return bool(jax.default_backend() == "gpu")
    import tensorflow

    return bool(tensorflow.config.list_physical_devices("GPU"))


def vgg16(weights: Weights) -> keras.Model:
    """From uint8 channels to the last convolution's maps."""
    scale, offset = 1 / PIXEL_DEVIATION, -PIXEL_MEAN / PIXEL_DEVIATION
    start = [
        keras.Input((SIZE, SIZE, 3), dtype="uint8"),
        keras.layers.Rescaling(scale.tolist(), offset.tolist()),
    ]
    model = keras.Sequential([*start, *_blocks(weights, "float32")], name="vgg16")
    set_weights(model, weights)
    return model


def later_blocks(weights: Weights, shape: tuple[int, ...], step: float, dtype: str) -> keras.Model:
    """From the earlier blocks' pooled maps, in uint8 steps of `step`, to features in zones."""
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
    """From features to logits."""
    layers = [keras.Input((features,))]
    for name, units in HIDDEN_LAYERS.items():
        layers += [keras.layers.Dense(units, activation="relu", name=name), keras.layers.Dropout(dropout)]
    return keras.Sequential([*layers, keras.layers.Dense(len(LABELS), name=OUTPUT_LAYER)], name="head")


def set_weights(model: keras.Model, weights: Weights) -> None:
    for layer in model.layers:
        if layer.weights:
            layer.set_weights([weights[f"{layer.name}/kernel"], weights[f"{layer.name}/bias"]])


def trained_weights(model: keras.Model) -> Weights:
    """The layers that training could change, and so the only ones that a bundle may hold."""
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
    # Drawing millions of random numbers, only to overwrite them, is slow.
    return keras.layers.Conv2D(
        layer.filters,
        3,
        padding="same",
        activation="relu",
        kernel_initializer="zeros",
        name=layer.name,
        dtype=dtype,
    )
