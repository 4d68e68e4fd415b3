"""Turns an X-ray into the network's input, following Heidari et al. 2020.

Training and scoring both use this module.
"""

from typing import Literal, cast, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from classifier.imaging import lungs
from classifier.imaging.radiograph import Grey

Channels = NDArray[np.uint8]
"""A three-channel image of shape (SIZE, SIZE, 3)."""
Preprocessing = Literal["plain", "filters", "paper", "lungs"]
PREPROCESSINGS: tuple[Preprocessing, ...] = get_args(Preprocessing)

SIZE = 224
DIAPHRAGM_LEVEL = 0.9
BILATERAL_DIAMETER = 9
BILATERAL_SIGMA = 75
KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def shrink(picture: Grey, size: int = SIZE) -> Grey:
    """Resize an image to a square by area averaging.

    The aspect ratio is not preserved, because it was not preserved in the training data.
    """
    return cast(Grey, cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA))


def diaphragm_mask(picture: Grey) -> NDArray[np.bool_]:
    """Return a mask of the largest region in the brightest tenth of the image's range, with holes filled."""
    darkest, brightest = int(picture.min()), int(picture.max())
    bright = (picture > darkest + DIAPHRAGM_LEVEL * (brightest - darkest)).astype(np.uint8)
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE, cv2.MORPH_DILATE):
        bright = cast(Grey, cv2.morphologyEx(bright, operation, KERNEL))
    contours, _ = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros_like(picture)
    if contours:
        cv2.drawContours(mask, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return mask.astype(bool)


def remove_diaphragm(picture: Grey) -> Grey:
    return np.where(diaphragm_mask(picture), np.uint8(0), picture)


def three_channels(picture: Grey) -> Channels:
    """Stack the image, a bilateral-filtered copy and a histogram-equalised copy as three channels."""
    smoothed = cv2.bilateralFilter(picture, BILATERAL_DIAMETER, BILATERAL_SIGMA, BILATERAL_SIGMA)
    return cast(Channels, cv2.merge([picture, smoothed, cv2.equalizeHist(picture)]))


def network_input(picture: Grey, preprocessing: Preprocessing, outline: lungs.Outline = ()) -> Channels:
    """Return VGG16's input for an image that `shrink` has resized.

    The outline is used only by the "lungs" preprocessing.
    """
    match preprocessing:
        case "plain":
            return np.dstack([picture] * 3)
        case "filters":
            return three_channels(picture)
        case "paper":
            return three_channels(remove_diaphragm(picture))
        case "lungs":
            return three_channels(lungs.isolate(picture, outline))
