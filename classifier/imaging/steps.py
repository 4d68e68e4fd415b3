"""Illustrates each preprocessing step of an X-ray with a captioned image, for the case page."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from classifier.imaging import lungs
from classifier.imaging.preprocessing import SIZE, Preprocessing, diaphragm_mask, network_input, shrink
from classifier.imaging.radiograph import Grey

HIGHLIGHT = (64, 200, 220)
WORDS = {
    "resized": ("Resized", "The X-ray is cropped to remove any margins, and reduced to 224 by 224 pixels."),
    "diaphragm": (
        "Diaphragm found",
        "The largest very bright region is highlighted. It is not always the diaphragm.",
    ),
    "removed": ("Diaphragm removed", "That region is made black. This is the first channel."),
    "outline": ("Lungs found", "The lungs are outlined automatically."),
    "isolated": (
        "Lungs isolated",
        "The image is cropped to the lungs and the area between them, and its contrast is stretched. "
        "This is the first channel.",
    ),
    "smoothed": ("Bilateral filter", "Noise is smoothed and edges are kept. This is the second channel."),
    "equalised": ("Histogram equalisation", "The grey levels are evened out. This is the third channel."),
    "input": ("Network input", "The model receives these three channels, shown as red, green and blue."),
}
ORDER = {
    "plain": ("resized",),
    "filters": ("resized", "smoothed", "equalised", "input"),
    "paper": ("resized", "diaphragm", "removed", "smoothed", "equalised", "input"),
    "lungs": ("resized", "outline", "isolated", "smoothed", "equalised", "input"),
}


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    title: str
    caption: str
    picture: NDArray[np.uint8]
    """A greyscale or RGB image."""


def step_titles(preprocessing: Preprocessing) -> list[tuple[str, str, str]]:
    """Return the name, title and caption of each step, in order."""
    return [(name, *WORDS[name]) for name in ORDER[preprocessing]]


def preprocessing_steps(grey: Grey, preprocessing: Preprocessing, outline: lungs.Outline) -> list[Step]:
    small = shrink(grey)
    channels = network_input(small, preprocessing, outline)
    first, second, third = (np.ascontiguousarray(channels[..., index]) for index in range(3))
    pictures = {
        "resized": small,
        "diaphragm": _tinted(small, diaphragm_mask(small)),
        "removed": first,
        "outline": _outlined(small, outline),
        "isolated": first,
        "smoothed": second,
        "equalised": third,
        "input": channels,
    }
    return [Step(name, title, caption, pictures[name]) for name, title, caption in step_titles(preprocessing)]


def _tinted(grey: Grey, mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    picture = np.dstack([grey] * 3)
    picture[mask] = (picture[mask] + np.array(HIGHLIGHT)) // 2
    return picture


def _outlined(grey: Grey, outline: lungs.Outline) -> NDArray[np.uint8]:
    picture = np.dstack([grey] * 3)
    polygons = [(np.asarray(lung) * SIZE).astype(np.int32) for lung in outline]
    cv2.polylines(picture, polygons, isClosed=True, color=HIGHLIGHT, lineType=cv2.LINE_AA)
    return picture
