"""Traces the outline of the lungs, checks that it is plausible, and masks the image outside it."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from classifier.imaging.radiograph import Grey

Point = tuple[float, float]
Outline = Sequence[Sequence[Sequence[float]]]
"""One polygon per lung, leftmost first. Each point is (x, y) in fractions of the image's width and height."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the image's width and height."""

WHOLE_FILM: Box = (0.0, 0.0, 1.0, 1.0)
TRACING_SIZE = 256
SMALLEST_LUNG = 0.01
PLAUSIBLE_AREA = (0.08, 0.65)
SMALLEST_LUNG_RATIO = 0.33
# The region in which the lungs usually lie. It is added to an implausible outline, because such an outline
# may have missed an opaque lung.
USUAL_CHEST = [(0.32, 0.1), (0.68, 0.1), (0.85, 0.35), (0.9, 0.8), (0.1, 0.8), (0.15, 0.35)]
SUBPIXEL_BITS = 4


def trace(lung_logits: NDArray[np.float32]) -> list[list[Point]]:
    """Return the outlines of the two largest regions in which the segmenter's logits are positive."""
    mask = cv2.resize(lung_logits, (TRACING_SIZE, TRACING_SIZE), interpolation=cv2.INTER_CUBIC) > 0
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(contours, key=cv2.contourArea, reverse=True)[:2]
    polygons = [
        (cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0] + 0.5) / TRACING_SIZE
        for contour in largest
        if cv2.contourArea(contour) >= SMALLEST_LUNG * TRACING_SIZE**2
    ]
    polygons.sort(key=lambda polygon: polygon[:, 0].mean())
    return [[(x, y) for x, y in polygon.round(4).tolist()] for polygon in polygons]


def areas(outline: Outline) -> list[float]:
    return [cv2.contourArea(np.asarray(lung, np.float32)) for lung in outline]


def implausibility(outline: Outline) -> str:
    """Return a message that says why this outline is not a plausible pair of lungs, or an empty string."""
    sizes = areas(outline)
    if not sizes:
        return "No lungs could be outlined."
    if len(sizes) == 1:
        return "Two separate lungs could not be outlined; one may be opaque or outside the image."
    if min(sizes) < SMALLEST_LUNG_RATIO * max(sizes):
        return "One lung's outline is far smaller than the other's; part of it may be opaque."
    if not PLAUSIBLE_AREA[0] <= sum(sizes) <= PLAUSIBLE_AREA[1]:
        return "The outlined lungs cover an implausible share of the image."
    return ""


def kept_region(outline: Outline) -> NDArray[np.float32]:
    """Return the convex hull of both lungs.

    The hull includes any consolidation that the segmenter has left outside its outline.
    """
    polygons = [*outline, USUAL_CHEST] if implausibility(outline) else outline
    points = np.concatenate([np.asarray(polygon, np.float32) for polygon in polygons])
    return cv2.convexHull(points)[:, 0].astype(np.float32)


def kept_box(outline: Outline) -> Box:
    region = kept_region(outline)
    (left, top), (right, bottom) = region.min(axis=0).tolist(), region.max(axis=0).tolist()
    return left, top, right, bottom


def fill(polygons: Sequence[NDArray[np.floating]], size: int) -> Grey:
    """Return a square mask that is 255 inside the polygons. Points are in fractions of the mask's side."""
    mask = np.zeros((size, size), np.uint8)
    for polygon in polygons:
        points = np.rint((polygon * size - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(mask, [points], 255, shift=SUBPIXEL_BITS)
    return mask


def isolate(picture: Grey, outline: Outline) -> Grey:
    """Crop a square image to the lungs, black out everything else, and stretch the contrast inside them."""
    size = len(picture)
    region = kept_region(outline)
    corner, extent = region.min(axis=0), np.ptp(region, axis=0)
    # The crop is not rounded to whole pixels, so a small change in the outline changes the result only a
    # little.
    shift = corner * size + extent / 2 - 0.5
    to_film = np.array([[extent[0], 0, shift[0]], [0, extent[1], shift[1]]])
    crop = cv2.warpAffine(
        picture,
        to_film,
        (size, size),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    mask = fill([(region - corner) / extent], size)
    return _stretch(cast(Grey, crop), mask) & mask


def _stretch(picture: Grey, mask: Grey) -> Grey:
    below = cv2.calcHist([picture], [0], mask, [256], [0, 256]).ravel().cumsum()
    black, white = np.searchsorted(below, (0.01 * below[-1], 0.99 * below[-1]))
    # The darkest lung pixel becomes 1, not 0, so that histogram equalisation ignores the black background.
    tones = np.interp(np.arange(256), (black, max(white, black + 1)), (1, 255))
    return cast(Grey, cv2.LUT(picture, np.rint(tones).astype(np.uint8)))
