"""A baseline that follows the paper: read, preprocess and call `model.predict` on one image at a time.

It prints the seconds taken to score the files on the command line, after the model has warmed up.
"""

import sys
import time

import cv2
import keras
import numpy as np
import pydicom

from classifier.imaging.preprocessing import network_input, shrink


def read(path: str) -> np.ndarray:
    if not path.endswith(".dcm"):
        return np.asarray(cv2.imread(path, cv2.IMREAD_GRAYSCALE))
    return cv2.normalize(pydicom.dcmread(path).pixel_array, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def main(paths: list[str]) -> None:
    # Random weights are enough, because they do not affect the time and the predictions are discarded.
    blocks = keras.applications.VGG16(include_top=False, weights=None, input_shape=(224, 224, 3))
    head = [
        keras.layers.Dense(256, "relu"),
        keras.layers.Dense(128, "relu"),
        keras.layers.Dense(3, "softmax"),
    ]
    model = keras.Sequential([blocks, keras.layers.Flatten(), *head])

    def score(some: list[str]) -> None:
        for path in some:
            model.predict(network_input(shrink(read(path)), "paper")[None] / 255, verbose=0)

    score(paths[:2])
    started = time.perf_counter()
    score(paths)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1:])
