"""Rotates an image upright and resamples it to square pixels."""

import cv2
import numpy as np

from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Levels

_SQUARE_ENOUGH = 1.01
_MOST_OBLONG = 4


def upright(pixels: Levels, orientation: object) -> Levels:
    """Rotate or flip the pixels as an EXIF or TIFF orientation value (1 to 8) specifies."""
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels).astype(pixels.dtype, copy=False)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def with_square_pixels(pixels: Levels, pixel_aspect_ratio: float, limits: Limits) -> Levels:
    """Stretch an image so that its pixels are square.

    `pixel_aspect_ratio` is a pixel's height divided by its width. A ratio that is too extreme for a real
    detector is ignored.
    """
    oblong = max(pixel_aspect_ratio, 1 / pixel_aspect_ratio) if pixel_aspect_ratio > 0 else 1
    if not _SQUARE_ENOUGH < oblong <= _MOST_OBLONG:
        return pixels
    height, width = (
        pixels.shape[0] * max(1, pixel_aspect_ratio),
        pixels.shape[1] * max(1, 1 / pixel_aspect_ratio),
    )
    size = round(width), round(height)
    limits.check_film_pixels(*size)
    # Smooth interpolation is avoided because it would blur the fine texture that the model uses.
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(pixels.dtype, copy=False)
