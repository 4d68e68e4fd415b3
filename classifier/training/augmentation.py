"""Data augmentation: random changes to an X-ray's framing and processing, and simulated consolidation."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from classifier.imaging.radiograph import Grey

Affine = NDArray[np.float64]
"""A 2x3 affine matrix whose coordinates are fractions of the image's size."""
MARKERS = ("L", "R", "AP", "PA", "PORTABLE", "SUPINE", "ERECT", "A", "B", "day 3")


def random_affine(rng: Generator, degrees: float, zoom: float, shift: float, shear: float) -> Affine:
    """Return a random affine transform, which mirrors the image half of the time.

    Each numeric argument is the maximum change in either direction.
    """
    angle = np.radians(rng.uniform(-degrees, degrees))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    width, height = rng.uniform(1 - zoom, 1 + zoom, 2)
    mirror = 1 if rng.random() < 0.5 else -1
    linear = rotation @ [[mirror * width, rng.uniform(-shear, shear)], [0, height]]
    return np.column_stack([linear, 0.5 - linear @ [0.5, 0.5] + rng.uniform(-shift, shift, 2)])


def warp(picture: Grey, affine: Affine, surround: int | None = None) -> Any:
    """Apply an affine transform. Gaps get the grey level `surround`, or else repeat the image's edge."""
    size = len(picture)
    in_pixels = np.column_stack([affine[:, :2], affine[:, 2] * size + affine[:, :2] @ [0.5, 0.5] - 0.5])
    mode = cv2.BORDER_REPLICATE if surround is None else cv2.BORDER_CONSTANT
    return cv2.warpAffine(picture, in_pixels, (size, size), borderMode=mode, borderValue=[surround or 0] * 3)


def paper_augmentation(channels: Grey, rng: Generator) -> Grey:
    return warp(channels, random_affine(rng, degrees=20, zoom=0.2, shift=0.2, shear=0.2))


def reframe(rng: Generator) -> tuple[Affine, int | None]:
    """Return random arguments for `warp` that simulate tight crops, tilted patients and wide margins."""
    affine = random_affine(rng, degrees=14, zoom=0.2, shift=0.08, shear=0.05)
    if rng.random() < 0.15:
        scale = rng.uniform(0.65, 1, 2)
        affine = affine * scale[:, None]
        affine[:, 2] += (1 - scale) / 2
    return affine, (None, None, 0, 0, 255, int(rng.integers(256)))[rng.integers(6)]


def another_look(grey: Grey, rng: Generator) -> Grey:
    """Return the X-ray randomly altered to imitate another detector, vendor's processing or publication."""
    changes = (
        (0.25, _annotate),
        (0.8, _retone),
        (0.15, _equalise_locally),
        (0.35, _lose_resolution),
        (0.8, _reprocess),
        (0.6, _compress),
    )
    for chance, change in changes:
        if rng.random() < chance:
            grey = change(grey, rng)
    return grey


def harsh_look(grey: Any, rng: Generator) -> Any:
    """Simulate the harsh processing that some devices apply: halos, flattened contrast and clipping."""
    if rng.random() < 0.7:
        blurred = cv2.GaussianBlur(grey, (0, 0), np.exp(rng.uniform(0, 2.7)))
        gain = rng.uniform(0.7, 4)
        grey = cv2.addWeighted(grey, 1 + gain, blurred, -gain, 0)
    if rng.random() < 0.5:
        tiles = int(rng.integers(1, 9))
        grey = cv2.createCLAHE(rng.uniform(2, 12), (tiles, tiles)).apply(grey)
    levels = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.9, 0.9))
    black, white = rng.uniform(-0.25, 0.3), rng.uniform(0.7, 1.25)
    return cv2.LUT(grey, np.rint(255 * np.clip((levels - black) / (white - black), 0, 1)).astype(np.uint8))


def cloud(grey: Grey, lung_mask: Grey, rng: Generator) -> Grey:
    """Add simulated consolidation in patches, in the lower zones or in one whole lung, up to a white-out."""
    size = len(grey)
    rows, columns = np.indices((8, 8), np.float32) / 7
    side = columns if rng.random() < 0.5 else 1 - columns
    shape = (
        smooth_noise(rng, 8, 8) * 0.6 + 0.5,
        (rows - rng.uniform(0.2, 0.6)) * 5 * np.where(rng.random() < 0.5, 1, side > 0.5),
        (side > 0.5) * 1.0,
    )[rng.integers(3)]
    zone = cv2.resize(np.clip(shape, 0, 1).astype(np.float32), (size, size))
    inside = cv2.blur(cv2.dilate(lung_mask, np.ones((7, 7), np.uint8)), (9, 9))
    opacity = zone * inside * np.float32(min(rng.uniform(0.4, 1.15), 1) / 255)
    soft_tissue = np.percentile(grey[::4, ::4], rng.uniform(60, 90))
    shade = np.maximum(soft_tissue - cv2.blur(grey, (7, 7)).astype(np.float32), 0)
    return to_grey(grey + opacity * shade)


def smooth_noise(rng: Generator, cells: int, size: int) -> Any:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def to_grey(picture: NDArray[Any]) -> Any:
    return cv2.convertScaleAbs(np.maximum(picture, 0))


def resave(grey: Grey, quality: int) -> Any:
    return cv2.imdecode(
        cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE
    )


def _annotate(grey: Grey, rng: Generator) -> Grey:
    grey, size = grey.copy(), len(grey)
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(size, size=2)
        shade = 255 if rng.random() < 0.8 else 0
        if rng.random() < 0.7:
            text, scale = MARKERS[rng.integers(len(MARKERS))], rng.uniform(0.2, 0.6) * size / 224
            cv2.putText(grey, text, start.tolist(), cv2.FONT_HERSHEY_SIMPLEX, scale, shade, 1, cv2.LINE_AA)
        else:
            end = start + rng.integers(-size // 12, size // 12, 2)
            cv2.arrowedLine(grey, start.tolist(), end.tolist(), shade, 1, cv2.LINE_AA, tipLength=0.3)
    return grey


def _retone(grey: Grey, rng: Generator) -> Any:
    knots = np.concatenate([[0], np.exp(rng.uniform(-0.45, 0.45, 5)).cumsum()])
    levels = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.45, 0.45))
    tones = np.interp(levels, np.linspace(0, 1, len(knots)), knots / knots[-1])
    black, white = rng.uniform(-25, 30), rng.uniform(215, 275)
    return cv2.LUT(grey, np.clip(black + tones * (white - black), 0, 255).round().astype(np.uint8))


def _equalise_locally(grey: Grey, rng: Generator) -> Any:
    tiles, share = int(rng.integers(2, 7)), rng.uniform(0.3, 1)
    equalised = cv2.createCLAHE(rng.uniform(1, 2.5), (tiles, tiles)).apply(grey)
    return cv2.addWeighted(equalised, share, grey, 1 - share, 0)


def _lose_resolution(grey: Grey, rng: Generator) -> Any:
    size = int(len(grey) * rng.uniform(0.55, 0.95))
    small = cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, grey.shape[::-1], interpolation=cv2.INTER_CUBIC)


def _reprocess(grey: Grey, rng: Generator) -> Any:
    """Imitate vendors' multi-frequency processing with a random gain per band, then add shading and noise."""
    size = len(grey)
    finer: NDArray[Any] = grey.astype(np.float32)
    result = finer
    for width, most in ((3, 0.7), (7, 0.45), (25, 0.3)):
        coarser = cv2.blur(finer, (width, width))
        result = cv2.scaleAdd(finer - coarser, np.exp(rng.uniform(-most, most)) - 1, result)
        finer = coarser
    result += smooth_noise(rng, 2, size) * np.float32(rng.uniform(0, 6))
    if rng.random() < 0.4:
        result += (rng.random((size, size), np.float32) - 0.5) * np.float32(rng.uniform(0, 10))
    return to_grey(result)


def _compress(grey: Grey, rng: Generator) -> Grey:
    return resave(grey, int(rng.integers(55, 99)))
