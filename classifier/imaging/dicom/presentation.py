"""Applies a DICOM image's display shutter and patient orientation, as a viewer would."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from classifier.imaging.dicom import tags
from classifier.imaging.geometry import upright
from classifier.imaging.radiograph import Levels

# A shutter that leaves less than this fraction visible is ignored, because it was meant for another image.
_LEAST_OPEN = 0.05
_FAR = 2**20
# Maps PatientOrientation (the directions of the rows and columns) to the EXIF orientation that makes rows run
# towards the patient's left and columns towards the feet.
_ORIENTATIONS = {"RF": 2, "RH": 3, "LH": 4, "FL": 5, "FR": 6, "HR": 7, "HL": 8}


def within_shutter(samples: NDArray[Any], dataset: Dataset) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Crop the samples to the bounding box of the display shutter's opening.

    Also return a mask of the remaining pixels that the shutter hides, or None if there is no usable shutter.
    """
    shutter = tags.frame_group(dataset, "FrameDisplayShutterSequence")
    shapes = tags.text(shutter, "ShutterShape").upper()
    if not shapes:
        return samples, None

    def places(*keywords: str) -> NDArray[np.int32]:
        """Return these tags' coordinates counted from 0. DICOM counts rows and columns from 1."""
        numbers = [number for keyword in keywords for number in tags.numbers(shutter, keyword)]
        return np.clip(numbers, -_FAR, _FAR).astype(np.int32) - 1

    edges = places(
        *(
            f"Shutter{edge}Edge"
            for edge in ("LeftVertical", "UpperHorizontal", "RightVertical", "LowerHorizontal")
        )
    )
    circle, corners = (
        places("CenterOfCircularShutter", "RadiusOfCircularShutter"),
        places("VerticesOfThePolygonalShutter"),
    )
    opening: NDArray[Any] = np.ones(samples.shape[:2], np.uint8)
    if "RECTANGULAR" in shapes and len(edges) == 4:
        opening &= cv2.rectangle(
            np.zeros_like(opening), edges[:2].tolist(), edges[2:].tolist(), 1, cv2.FILLED
        )
    if "CIRCULAR" in shapes and len(circle) == 3 and circle[2] > 0:
        opening &= cv2.circle(
            np.zeros_like(opening), circle[1::-1].tolist(), int(circle[2]) + 1, 1, cv2.FILLED
        )
    if "POLYGONAL" in shapes and len(corners) >= 6 and len(corners) % 2 == 0:
        opening &= cv2.fillPoly(np.zeros_like(opening), [corners.reshape(-1, 2)[:, ::-1].copy()], 1)
    if cv2.countNonZero(opening) < _LEAST_OPEN * opening.size:
        return samples, None
    left, top, width, height = cv2.boundingRect(opening)
    box = slice(top, top + height), slice(left, left + width)
    return np.ascontiguousarray(samples[box]), opening[box] == 0


def as_seen_from_the_front(pixels: Levels, dataset: Dataset) -> Levels:
    directions = "".join(str(each).upper()[:1] for each in tags.values(dataset, "PatientOrientation"))
    return upright(pixels, _ORIENTATIONS.get(directions))
