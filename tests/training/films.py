"""Phantoms whose label can be learnt: clear lungs, one dense patch, or both lungs hazy."""

import cv2
import numpy as np

from classifier.imaging.preprocessing import shrink
from classifier.labels import LABELS
from tests.phantom import chest, png

PATCHES = {"normal": [], "pneumonia": [(66, 130, 22)], "covid19": [(55, 90, 14), (172, 90, 14), (175, 140, 14)]}


def film(label, seed):
    picture = shrink(chest(100 * LABELS.index(label) + seed))
    patches = np.zeros_like(picture)
    for x, y, radius in PATCHES[label]:
        cv2.circle(patches, (x, y), radius, 110, cv2.FILLED)
    return cv2.add(picture, cv2.blur(patches, (7, 7)))


def write_folder(folder, films_a_class):
    for label in LABELS:
        (folder / label).mkdir(parents=True)
        for seed in range(films_a_class):
            (folder / label / f"{seed}.png").write_bytes(png(film(label, seed)))
    return folder
