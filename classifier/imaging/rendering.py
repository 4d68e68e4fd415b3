"""Renders thumbnails and heat map overlays."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier.imaging.radiograph import Grey

THUMBNAIL_SIDE = 192
HEAT_PICTURE_SIDE = 1024
HEAT_OPACITY = 0.5


def to_png(picture: NDArray[np.uint8]) -> bytes:
    """Encode a greyscale or RGB image as PNG."""
    return cv2.imencode(".png", picture[..., ::-1] if picture.ndim == 3 else picture)[1].tobytes()


def from_png(data: bytes) -> Grey | None:
    """Decode a PNG that `to_png` wrote, or return None if it is damaged.

    Do not use this for uploaded files, which must go through `decoding.decode`.
    """
    return cast(Grey, cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE))


def thumbnail(square: Grey, width: float, height: float) -> bytes:
    """Return a PNG thumbnail of the network's square input, restored to the X-ray's aspect ratio."""
    scale = THUMBNAIL_SIDE / max(width, height)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return to_png(cast(Grey, cv2.resize(square, size, interpolation=cv2.INTER_AREA)))


def with_heat_map(display: Grey, heat_map: ArrayLike, box: Sequence[float]) -> NDArray[np.uint8]:
    """Return the image in RGB with the heat map drawn over it, in the colours of static/js/overlay.js.

    `box` is the area that the heat map covers, in fractions of the image.
    """
    scale = HEAT_PICTURE_SIDE / max(display.shape)
    size = [max(1, round(side * scale)) for side in display.shape[::-1]]
    film = cv2.resize(display, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    picture = cv2.cvtColor(film, cv2.COLOR_GRAY2RGB)
    left, top, right, bottom = np.rint(np.clip(box, 0, 1) * (size * 2)).astype(int)
    region, grid = picture[top:bottom, left:right], np.asarray(heat_map, np.float32)
    if region.size and grid.size:
        heat = cv2.resize(grid, region.shape[1::-1])
        colours = cv2.merge([np.full_like(heat, 255), 40 + 190 * heat**2, np.full_like(heat, 30)])
        opacity = HEAT_OPACITY * heat
        region[:] = cv2.blendLinear(colours.astype(np.uint8), region, opacity, 1 - opacity)
    return cast(Grey, picture)
