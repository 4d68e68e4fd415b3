"""The Keras networks, built in code and given plain arrays: no saved model is ever deserialised."""

import keras

from classifier.imaging.preprocessing import SIZE
from classifier.labels import LABELS
from classifier.network.head import HIDDEN_LAYERS, OUTPUT_LAYER, Pooling
from classifier.network.vgg import CONVOLUTIONS, MAP_SHAPE, PIXEL_DEVIATION, PIXEL_MEAN, Weights


def has_gpu() -> bool:
    """Whether Keras's backend can use one. TensorFlow without CUDA would only log that it cannot."""
    if keras.backend.backend() == "jax":
        import jax

        return bool(jax.default_backend() == "gpu")
    import tensorflow

    return bool(tensorflow.config.list_physical_devices("GPU"))


def vgg16(weights: Weights, dtype: str = "float32") -> keras.Model:
    """From uint8 channels to the last convolution's maps."""
    pixels = keras.Input((SIZE, SIZE, 3), dtype="uint8")
    scale, offset = 1 / PIXEL_DEVIATION, -PIXEL_MEAN / PIXEL_DEVIATION
    value = keras.layers.Rescaling(scale.tolist(), offset.tolist())(pixels)
    for layer in CONVOLUTIONS:
        if layer.follows_pooling:
            value = keras.layers.MaxPooling2D(dtype=dtype)(value)
        value = keras.layers.Conv2D(
            layer.filters,
            3,
            padding="same",
            activation="relu",
            kernel_initializer="zeros",  # Drawing 15 million numbers only to overwrite them is slow.
            name=layer.name,
            dtype=dtype,
        )(value)
    model = keras.Model(pixels, value, name="vgg16")
    set_weights(model, weights)
    return model


def dense_layers(features: int, dropout: float = 0.0) -> keras.Model:
    """From features to logits."""
    layers = [keras.Input((features,))]
    for name, units in HIDDEN_LAYERS.items():
        layers += [keras.layers.Dropout(dropout), keras.layers.Dense(units, activation="relu", name=name)]
    return keras.Sequential([*layers, keras.layers.Dense(len(LABELS), name=OUTPUT_LAYER)], name="head")


def pooling_layers(pooling: Pooling) -> keras.Model:
    """From maps to features, as `Head.features` does it."""
    if pooling == "average":
        return keras.Sequential([keras.Input(MAP_SHAPE), keras.layers.GlobalAveragePooling2D()])
    return keras.Sequential([keras.Input(MAP_SHAPE), keras.layers.MaxPooling2D(), keras.layers.Flatten()])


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
