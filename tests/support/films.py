"""Synthetic X-rays that a model can learn to classify: clear lungs, one dense patch, or many spots."""

import cv2
import numpy as np

from classifier.imaging.preprocessing import shrink
from classifier.labels import LABELS
from tests.support.phantom import chest, png

SPOTS = [(x, y, 5) for x in (48, 66, 84, 142, 160, 178) for y in range(60, 160, 18)]
PATCHES = {"normal": [], "pneumonia": [(66, 115, 30)], "covid19": SPOTS}


def film(label, seed):
    picture = shrink(chest(100 * LABELS.index(label) + seed))
    patches = np.zeros_like(picture)
    for x, y, radius in PATCHES[label]:
        cv2.circle(patches, (x, y), radius, 110, cv2.FILLED)
    return cv2.add(picture, cv2.blur(patches, (3, 3)))


def write_folder(folder, films_a_class):
    for label in LABELS:
        (folder / label).mkdir(parents=True)
        for seed in range(films_a_class):
            (folder / label / f"{seed}.png").write_bytes(png(film(label, seed)))
    return folder
