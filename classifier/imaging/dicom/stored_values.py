"""Works out which bits of each DICOM sample hold the image, and whether they are signed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from classifier.imaging.dicom import tags

_ROWS_EXAMINED = 64
# Values are taken to have overflowed if more than this fraction of neighbouring pixels jump across the whole
# range. Real anatomy is smooth, whereas overflow draws contour lines through it.
_WRAPPING_SHARE = 0.002


def stored_values(samples: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    """Return the samples with their unused bits cleared, as signed integers if the header says so.

    Unused bits may hold overlays or garbage.
    """
    if samples.dtype.kind == "f":
        return samples
    width = samples.dtype.itemsize * 8
    bits = min(width, int(tags.number(dataset, "BitsStored", width))) or width
    is_signed = tags.number(dataset, "PixelRepresentation", 0) == 1
    words = samples.view(f"u{samples.dtype.itemsize}")
    kind = f"{'i' if is_signed else 'u'}{samples.dtype.itemsize}"
    highest = int(words.max())
    if bits == width or (highest < 2**bits and not is_signed):
        return words.view(kind)

    def extracted(source: NDArray[Any], top: int) -> NDArray[Any]:
        picture = (source << (width - top)).view(kind)
        picture >>= width - bits
        return picture

    # Some headers misstate HighBit and BitsStored, so each interpretation is first tried on a few rows.
    rows = some_rows(words)
    stated_top = min(width, max(bits, int(tags.number(dataset, "HighBit", 0)) + 1))
    for top in (stated_top, bits) if highest >= 2**bits else (bits,):
        if not wraps_around(extracted(rows, top)):
            return extracted(words, top)
    return extracted(words, stated_top) if wraps_around(rows.view(kind)) else words.view(kind)


def wraps_around(rows: NDArray[Any]) -> bool:
    """Return whether adjacent pixels often jump between nearly the highest and nearly the lowest value."""
    rows = rows.astype(np.float64)
    low, high = rows.min(), rows.max()
    leaps = np.abs(np.diff(rows)) > 0.9 * (high - low)
    # Ignore jumps to the exact minimum or maximum, which come from text, borders and padding.
    is_extreme = (rows == low) | (rows == high)
    return bool(np.mean(leaps & ~is_extreme[:, 1:] & ~is_extreme[:, :-1]) > _WRAPPING_SHARE)


def some_rows(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: max(1, len(values) // _ROWS_EXAMINED)]
