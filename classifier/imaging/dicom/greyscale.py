"""The DICOM greyscale pipeline: padding, modality LUT or rescale, VOI LUT or window, then polarity.

Each step transforms a look-up table that has one entry per possible grey level, and the table is applied to
the image once at the end.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset

from classifier.imaging.dicom import tags
from classifier.imaging.dicom.stored_values import some_rows, stored_values, wraps_around
from classifier.imaging.radiograph import Radiograph, Window, look_up
from classifier.imaging.tones import TOP_LEVEL, Blank, full_scale, natural_window, quantise, sample

LookUpTable = NDArray[np.float64]

_POLARITY_IN_DOUBT = "The DICOM tags disagree on whether bone is white or black, so this may be a negative."
_WRAPPED = (
    "The pixel values do not fit the depth or sign that the DICOM header states, so they may be garbled."
)

# A window or VOI LUT is ignored if it clips more pixels or leaves less contrast than these limits, because it
# was probably meant for different pixel data.
_MOST_CLIPPED_WHITE = 0.35
_MOST_CLIPPED = 0.65
_LEAST_CONTRAST = 0.27


def from_greyscale(samples: NDArray[Any], dataset: Dataset) -> Radiograph:
    stored = quantise(stored_values(samples, dataset))
    is_padding = _padding(stored.numbers(), dataset)
    seen = sample(stored.levels).ravel()
    seen = seen[~is_padding[seen]]
    if not seen.size:
        raise Blank
    is_inverse, hold_reason = _polarity(dataset)
    rows = some_rows(stored.levels)
    if rows.itemsize > 1 and wraps_around(np.where(is_padding[rows], seen.min(), rows)):
        hold_reason = _WRAPPED

    values, is_linear = _modality_values(stored.numbers(), seen, dataset)
    if is_linear:  # Keep the file's own levels, and convert the window to that scale instead.
        levels = np.arange(len(values), dtype=np.float64)
        is_inverse_of_levels = is_inverse != (values[1] < values[0])
    else:
        levels, is_inverse_of_levels = values, is_inverse

    voi = tags.frame_group(dataset, "FrameVOILUTSequence")
    window = _linear_window(voi)
    curve = _voi_curve(values, seen, voi, dataset)
    dtype = stored.levels.dtype if is_linear else np.dtype(np.uint16)
    if curve is not None and _suits(curve, seen, is_inverse):
        levels, window, dtype = curve * TOP_LEVEL, (0, TOP_LEVEL), np.dtype(np.uint16)
        is_inverse_of_levels = is_inverse
    elif window and _suits((values - window[0]) / (window[1] - window[0]), seen, is_inverse):
        if is_linear:
            black, white = sorted(float((edge - values[0]) / (values[1] - values[0])) for edge in window)
            window = black, white
    else:
        # Negative padding values shift the origin of the levels, although the anatomy starts at zero. Undo
        # that shift while choosing the window.
        zero = -stored.origin if is_linear and stored.step == 1 and 0 < -stored.origin <= seen.min() else 0
        black, white = natural_window((levels[seen] - zero).astype(dtype))
        window = black + zero, white + zero

    if is_inverse_of_levels:
        top = full_scale(levels[: int(stored.levels.max()) + 1].max())
        levels, window = np.maximum(top - levels, 0), (top - window[1], top - window[0])
    table = np.rint(np.where(is_padding, 0, levels)).astype(dtype)
    changes_nothing = dtype == stored.levels.dtype and np.array_equal(table, np.arange(len(table)))
    pixels = stored.levels if changes_nothing else look_up(stored.levels, table)
    return Radiograph(pixels, window, hold_reason=hold_reason)


def _padding(stored: LookUpTable, dataset: Dataset) -> NDArray[np.bool_]:
    edges = tags.numbers(dataset, "PixelPaddingValue")[:1]
    if not edges:
        return np.zeros(len(stored), bool)
    edges += tags.numbers(dataset, "PixelPaddingRangeLimit")[:1]
    # Devices mix up the signed and unsigned forms of these two tags.
    lowest = -(2**15) if tags.number(dataset, "PixelRepresentation", 0) == 1 else 0
    edges = [(edge - lowest) % 2**16 + lowest for edge in edges]
    return (stored >= min(edges)) & (stored <= max(edges))


def _polarity(dataset: Dataset) -> tuple[bool, str]:
    """Return whether high values are shown as black, and a hold reason if the tags disagree about that.

    MONOCHROME1 and a presentation LUT shape of INVERSE mean the same thing, so an image with both is inverted
    only once.
    """
    by_colour_model = tags.text(dataset, "PhotometricInterpretation").upper() == "MONOCHROME1"
    by_shape = {"IDENTITY": False, "INVERSE": True}.get(tags.text(dataset, "PresentationLUTShape").upper())
    if (entries := _lut_entries(tags.item(dataset, "PresentationLUTSequence"), dataset)) is not None:
        by_shape = bool(entries[-1] < entries[0])
    if by_shape is None or by_shape == by_colour_model:
        return by_colour_model, ""
    return True, _POLARITY_IN_DOUBT


def _modality_values(stored: LookUpTable, seen: NDArray[Any], dataset: Dataset) -> tuple[LookUpTable, bool]:
    """Return each level's value after the modality LUT or rescale, and whether that mapping is linear."""
    transform = tags.frame_group(dataset, "PixelValueTransformationSequence")
    lut = tags.item(transform, "ModalityLUTSequence")
    if (entries := _lut_entries(lut, dataset)) is not None:
        return _through_lut(stored, seen, lut, entries), False
    slope = tags.number(transform, "RescaleSlope", 1) or 1
    return stored * slope + tags.number(transform, "RescaleIntercept", 0), True


def _linear_window(voi: Dataset) -> Window | None:
    centres, width = tags.numbers(voi, "WindowCenter"), tags.number(voi, "WindowWidth", 0)
    is_exact = tags.text(voi, "VOILUTFunction") in ("LINEAR_EXACT", "SIGMOID")
    if not centres or width <= (0 if is_exact else 1):
        return None
    return centres[0] - width / 2, centres[0] + width / 2 - (0 if is_exact else 1)


def _voi_curve(values: LookUpTable, seen: NDArray[Any], voi: Dataset, dataset: Dataset) -> LookUpTable | None:
    """Return each level's brightness from 0 to 1 under a VOI LUT or sigmoid, or None if there is neither."""
    lut = tags.item(voi, "VOILUTSequence")
    if (entries := _lut_entries(lut, dataset)) is not None:
        # Infer the bit depth from the entries, because descriptors often declare 16 bits for 12-bit data.
        return _through_lut(values, seen, lut, entries) / full_scale(entries.max())
    window = _linear_window(voi)
    if window and tags.text(voi, "VOILUTFunction") == "SIGMOID":
        return (1 + np.tanh(2 * (values - sum(window) / 2) / (window[1] - window[0]))) / 2
    return None


def _suits(brightness: LookUpTable, seen: NDArray[Any], is_inverse: bool) -> bool:
    """Return whether a brightness mapping leaves the anatomy visible.

    The lowest and highest levels are ignored, because they are usually uniform borders and directly exposed
    background.
    """
    brightness = np.clip(1 - brightness if is_inverse else brightness, 0, 1)
    shown = brightness[seen[(seen > seen.min()) & (seen < seen.max())]]
    if not shown.size or np.ptp(shown) < _LEAST_CONTRAST:
        return False
    white, black = np.mean(shown == brightness.max()), np.mean(shown == brightness.min())
    return bool(white <= _MOST_CLIPPED_WHITE and white + black <= _MOST_CLIPPED)


def _lut_entries(lut: Dataset, dataset: Dataset) -> LookUpTable | None:
    descriptor, data = tags.values(lut, "LUTDescriptor"), tags.value(lut, "LUTData")
    if len(descriptor) != 3 or data is None:
        return None
    count = descriptor[0] % 2**16 or 2**16
    if isinstance(data, bytes):
        is_big_endian = dataset.file_meta.TransferSyntaxUID == uid.ExplicitVRBigEndian
        words = np.frombuffer(data, ">u2" if is_big_endian else "<u2", len(data) // 2)
    else:
        words = np.array(tags.values(lut, "LUTData"), np.int64).astype(np.uint16)
    if descriptor[2] <= 8 and len(words) == (count + 1) // 2:  # Two 8-bit entries are packed in each word.
        words = words.astype("<u2").view(np.uint8)
    return words[:count].astype(np.float64) if len(words) > 1 else None


def _through_lut(inputs: LookUpTable, seen: NDArray[Any], lut: Dataset, entries: LookUpTable) -> LookUpTable:
    unsigned = tags.values(lut, "LUTDescriptor")[1] % 2**16
    # The LUT's first mapped value may be signed or unsigned, whatever the file declares. Choose the
    # interpretation that puts the LUT closer to the pixel values.
    middle = np.median(inputs[seen])
    first = min(unsigned, unsigned - 2**16, key=lambda first: abs(first + len(entries) / 2 - middle))
    return entries[np.clip(np.rint(inputs - first), 0, len(entries) - 1).astype(np.intp)]
