"""Builds a DICOM secondary capture that shows the X-ray, its heat map and the result as burnt-in text."""

import textwrap

import numpy as np
from highdicom.sc import SCImage
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from pydicom.dataset import Dataset
from pydicom.valuerep import DA, TM

from classifier.dicomnet.results import Result, common_arguments, finished, source_of
from classifier.dicomnet.tables import MAKER
from classifier.imaging.dicom import tags
from classifier.labels import DISCLAIMER, RESULT_NAMES

SERIES_NUMBER = 9002
_NARROWEST, _MARGIN, _LETTERS_A_LINE = 1024, 20, 95
_WHITE, _GREY, _AMBER = "#ffffff", "#c3ccd6", "#ffd166"


def secondary_capture(header: Dataset, result: Result, picture: NDArray[np.uint8]) -> Dataset:
    """Build the secondary capture of a result from an RGB `picture` and the X-ray's header."""
    source = source_of(header, result)
    capture = SCImage(
        _with_words(picture, result),
        "RGB",
        8,
        "PATIENT",
        source.StudyInstanceUID,
        patient_orientation=("L", "F"),
        **common_arguments(result, "capture", SERIES_NUMBER, "heat map"),
    )
    film = Dataset()
    film.ReferencedSOPClassUID, film.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
    capture.SourceImageSequence = [film]
    capture.BodyPartExamined = "CHEST"
    # This tag says whether the pixels may identify the patient. Assume so unless the source image says not.
    capture.BurnedInAnnotation = "NO" if tags.text(header, "BurnedInAnnotation") == "NO" else "YES"
    capture.ImageComments = f"{result.wording}. {DISCLAIMER}"
    capture.DateOfSecondaryCapture = DA(f"{result.scored_at:%Y%m%d}")
    capture.TimeOfSecondaryCapture = TM(f"{result.scored_at:%H%M%S}")
    return finished(capture, header, result)


def _with_words(picture: NDArray[np.uint8], result: Result) -> NDArray[np.uint8]:
    """Return the image with the result written below it, where the text hides no anatomy.

    Probabilities are shown between 1% and 99%, because a model is never certain.
    """
    shares = (
        f"{RESULT_NAMES[label]} {np.clip(p, 0.01, 0.99):.0%}" for label, p in result.probabilities.items()
    )
    lines = [
        (DISCLAIMER.upper(), 28, _AMBER),
        (f"{result.wording}{' (uncertain)' if result.doubt else ''}", 38, _WHITE),
        ("    ".join(shares), 24, _WHITE),
        *((line, 20, _WHITE) for line in textwrap.wrap(result.explanation, _LETTERS_A_LINE)),
        *((line, 20, _AMBER) for line in textwrap.wrap(result.doubt, _LETTERS_A_LINE)),
        (
            "The heat map is approximate and does not outline lesions. The model detects only pneumonia.",
            20,
            _GREY,
        ),
        (f"{MAKER}, model {result.model_name}", 20, _GREY),
    ]
    height, width = picture.shape[:2]
    below = 2 * _MARGIN + sum(size * 3 // 2 for _, size, _ in lines)
    page = Image.new("RGB", (max(width, _NARROWEST), height + below))
    page.paste(Image.fromarray(picture), ((page.width - width) // 2, 0))
    pen, top = ImageDraw.Draw(page), height + _MARGIN
    for text, size, colour in lines:
        pen.text((_MARGIN, top), text, colour, ImageFont.load_default(size))
        top += size * 3 // 2
    return np.asarray(page)
