"""Turning a picture upright and making its pixels square."""

import cv2
import numpy as np

from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Levels

_SQUARE_ENOUGH = 1.01
_MOST_OBLONG = 4


def upright(pixels: Levels, orientation: object) -> Levels:
    """Undo an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels).astype(pixels.dtype, copy=False)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def with_square_pixels(pixels: Levels, pixel_aspect_ratio: float, limits: Limits) -> Levels:
    """The ratio is a pixel's height to its width. One that no detector has is ignored."""
    oblong = max(pixel_aspect_ratio, 1 / pixel_aspect_ratio) if pixel_aspect_ratio > 0 else 1
    if not _SQUARE_ENOUGH < oblong <= _MOST_OBLONG:
        return pixels
    height, width = (
        pixels.shape[0] * max(1, pixel_aspect_ratio),
        pixels.shape[1] * max(1, 1 / pixel_aspect_ratio),
    )
    size = round(width), round(height)
    limits.check_film_pixels(*size)
    # Interpolating would blur the film, and fine texture is part of what the model reads.
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(pixels.dtype, copy=False)
