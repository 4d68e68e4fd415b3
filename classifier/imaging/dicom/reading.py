"""Decodes a DICOM file to a `Radiograph`."""

from dataclasses import replace

import numpy as np
from pydicom.dataset import Dataset

from classifier.imaging import sniffing
from classifier.imaging.colour import from_channels
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.facts import read_facts
from classifier.imaging.dicom.greyscale import from_greyscale
from classifier.imaging.dicom.hold_reasons import RAW, hold_reason_in_tags, looks_raw
from classifier.imaging.dicom.parsing import parse
from classifier.imaging.dicom.presentation import as_seen_from_the_front, within_shutter
from classifier.imaging.dicom.samples import PIXEL_KEYWORDS, read_samples
from classifier.imaging.geometry import with_square_pixels
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Damaged, Radiograph, Unreadable


def read_dicom(data: bytes, limits: Limits) -> Radiograph:
    if reason := sniffing.dicom_without_film(data):
        raise Unreadable(reason)
    dataset = parse(data, limits)
    if not any(keyword in dataset for keyword in PIXEL_KEYWORDS):
        # pydicom returns an empty dataset for a truncated compressed file, so the two cases look the same.
        raise Damaged("The DICOM file holds no image, or is cut short before the end of the image.")
    samples, covered = within_shutter(read_samples(dataset, limits), dataset)
    picture = from_channels(samples) if samples.ndim == 3 else from_greyscale(samples, dataset)
    pixels = picture.pixels if covered is None else np.where(covered, 0, picture.pixels)
    pixels = with_square_pixels(pixels, _pixel_aspect_ratio(dataset), limits)
    return replace(
        picture,
        pixels=as_seen_from_the_front(pixels, dataset),
        facts=read_facts(dataset),
        hold_reason=hold_reason_in_tags(dataset)
        or picture.hold_reason
        or (RAW if looks_raw(dataset, picture) else ""),
    )


def _pixel_aspect_ratio(dataset: Dataset) -> float:
    measures = tags.frame_group(dataset, "PixelMeasuresSequence")
    for holder, keyword in (
        (measures, "PixelSpacing"),
        (tags.frame_group(dataset, "FramePixelDataPropertiesSequence"), "ImagerPixelSpacing"),
        (dataset, "NominalScannedPixelSpacing"),
        (dataset, "PixelAspectRatio"),
    ):
        spacing = tags.numbers(holder, keyword)
        if len(spacing) == 2 and min(spacing) > 0:
            return spacing[0] / spacing[1]
    return 1
