"""Small pictures for pages."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from classifier.imaging.radiograph import Grey

THUMBNAIL_SIDE = 192


def to_png(picture: NDArray[np.uint8]) -> bytes:
    """Takes grey or RGB."""
    return cv2.imencode(".png", picture[..., ::-1] if picture.ndim == 3 else picture)[1].tobytes()


def from_png(data: bytes) -> Grey | None:
    """Only for what `to_png` wrote: users' files go through `decoding`. None if it is damaged."""
    return cast(Grey, cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE))


def thumbnail(square: Grey, width: float, height: float) -> bytes:
    """The network's square picture, given the film's proportions back."""
    scale = THUMBNAIL_SIDE / max(width, height)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return to_png(cast(Grey, cv2.resize(square, size, interpolation=cv2.INTER_AREA)))
