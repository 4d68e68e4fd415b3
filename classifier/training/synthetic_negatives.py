"""Synthetic images that the gate must reject. They supplement the few real examples that are public."""

import string
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from classifier.imaging.preprocessing import SIZE, shrink
from classifier.imaging.radiograph import Grey
from classifier.training.augmentation import random_affine, smooth_noise, to_grey, warp

LETTERS = list(string.ascii_letters + string.digits + " " * 12)


def turned(chest: Grey, rng: Generator) -> Grey:
    return np.ascontiguousarray(np.rot90(chest, int(rng.integers(1, 4))))


def fragment(chest: Grey, rng: Generator) -> Grey:
    """Return a crop of a chest X-ray without both lungs, such as a shoulder, neck, spine or abdomen."""
    height, width = rng.integers(SIZE // 5, SIZE * 2 // 5, 2)
    top, left = rng.integers(SIZE - height), rng.integers(SIZE - width)
    if rng.random() < 0.3:
        height, width = SIZE // 4, SIZE * 3 // 4
        top, left = SIZE - height, SIZE // 8
    return shrink(chest[top : top + height, left : left + width])


def mock_lateral(chest: Grey, rng: Generator) -> Grey:
    """Imitate a lateral view by widening half of a chest X-ray, which shows one lung beside the spine."""
    half = chest[:, ::-1] if rng.random() < 0.5 else chest
    half = half[:, : int(SIZE * rng.uniform(0.5, 0.6))]
    return shrink(np.pad(half, [(0, 0), rng.integers(0, 30, 2).tolist()]))


def picture(rng: Generator) -> Grey:
    return (_scene, _scene, _scene, _document, _document, _texture)[rng.integers(6)](rng)


def _scene(rng: Generator) -> Any:
    """Imitate a photograph with overlapping shapes of many sizes (the "dead leaves" model)."""
    canvas = to_grey(smooth_noise(rng, 3, SIZE) * 50 + rng.uniform(0, 255))
    count = int(np.exp(rng.uniform(0.5, 4.2)))
    radii = np.sort(np.exp(rng.uniform(1, 4.5, count)))[::-1]
    for radius, (x, y, shade, kind, squash) in zip(radii, rng.random((count, 5)).tolist(), strict=True):
        centre = np.array([x, y]) * SIZE
        if kind < 0.5:
            axes = (int(radius), int(radius * (0.2 + squash)))
            cv2.ellipse(
                canvas, centre.astype(int).tolist(), axes, kind * 720, 0, 360, shade * 255, cv2.FILLED
            )
        else:
            corners = centre + rng.uniform(-radius, radius, (4, 2)) * 1.5
            cv2.fillPoly(canvas, [corners.astype(np.int32)], shade * 255)
    softness = int(rng.integers(1, 8))
    grain = smooth_noise(rng, int(rng.integers(6, 90)), SIZE) * rng.uniform(0, 25)
    return to_grey(cv2.blur(canvas, (softness, softness)) + grain)


def _document(rng: Generator) -> Any:
    size = 2 * SIZE
    page = np.full((size, size), rng.integers(190, 256), np.uint8)
    spacing, margin = int(rng.integers(12, 45)), int(rng.integers(5, 70))
    for y in range(margin, int(size * rng.uniform(0.4, 1)), spacing):
        if rng.random() < 0.15:
            corner = rng.integers(size, size=2).tolist()
            cv2.rectangle(page, (margin, y), corner, int(rng.integers(200)), int(rng.choice([-1, 1, 2])))
        else:
            text = "".join(LETTERS[index] for index in rng.integers(len(LETTERS), size=900 // spacing))
            cv2.putText(page, text, (margin, y), cv2.FONT_HERSHEY_SIMPLEX, spacing / 45, 20, 1)
    page = shrink(255 - page if rng.random() < 0.25 else page)
    return warp(page, random_affine(rng, degrees=5, zoom=0.1, shift=0.05, shear=0.05))


def _texture(rng: Generator) -> Any:
    """Return a random texture, which can be a blank field, a gradient or white noise."""
    contrast = rng.choice([0, 10, 40, 80])
    return to_grey(
        smooth_noise(rng, int(np.exp(rng.uniform(0.7, 5.5))), SIZE) * contrast + rng.uniform(0, 255)
    )
