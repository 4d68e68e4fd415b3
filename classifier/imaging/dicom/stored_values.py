"""Which bits of each sample are the picture, and whether they carry a sign."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from classifier.imaging.dicom import tags

_ROWS_EXAMINED = 64
# Anatomy is smooth. Values that wrap around draw contour lines through it, far above this share.
_WRAPPING_SHARE = 0.002


def stored_values(samples: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    """The samples without overlays or garbage in their unused bits, and signed if the header says so."""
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

    # Headers misstate HighBit and BitsStored, so each reading is tried on a few rows first.
    rows = some_rows(words)
    stated_top = min(width, max(bits, int(tags.number(dataset, "HighBit", 0)) + 1))
    for top in (stated_top, bits) if highest >= 2**bits else (bits,):
        if not wraps_around(extracted(rows, top)):
            return extracted(words, top)
    return extracted(words, stated_top) if wraps_around(rows.view(kind)) else words.view(kind)


def wraps_around(rows: NDArray[Any]) -> bool:
    """Whether neighbours often leap from near the highest value to near the lowest."""
    rows = rows.astype(np.float64)
    low, high = rows.min(), rows.max()
    leaps = np.abs(np.diff(rows)) > 0.9 * (high - low)
    # Text, borders and padding leap as well, but always to the same value.
    is_extreme = (rows == low) | (rows == high)
    return bool(np.mean(leaps & ~is_extreme[:, 1:] & ~is_extreme[:, :-1]) > _WRAPPING_SHARE)


def some_rows(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: max(1, len(values) // _ROWS_EXAMINED)]
