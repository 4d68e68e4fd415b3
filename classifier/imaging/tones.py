"""Converts pixel values of any numeric type to 8- or 16-bit grey levels, and chooses a default window."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classifier.imaging.radiograph import Levels, Unreadable, Window

TOP_LEVEL = 2**16 - 1

_SAMPLE_SIDE = 256
_ROWS_AT_ONCE = 256
_TAIL_PERCENT = 0.1
_WELL_FILLED = 0.4


class Blank(Unreadable):
    def __init__(self) -> None:
        super().__init__("The image is blank: every pixel is the same.")


@dataclass(frozen=True)
class Quantised:
    """Pixel values stored as 8- or 16-bit levels, where value = origin + step * level."""

    levels: Levels
    origin: float = 0
    step: float = 1

    def numbers(self) -> NDArray[np.float64]:
        """Return the original pixel value that each possible level stands for."""
        return self.origin + self.step * np.arange(np.iinfo(self.levels.dtype).max + 1, dtype=np.float64)


def quantise(numbers: NDArray[Any]) -> Quantised:
    """Convert pixel values to 8- or 16-bit levels.

    Integers of up to 16 bits are kept exactly. Wider ranges and fractions are scaled to 16 bits.
    """
    if numbers.dtype in (np.uint8, np.uint16):
        return Quantised(numbers)
    finite = np.isfinite(numbers) if numbers.dtype.kind == "f" else np.True_
    anchor = numbers.flat[np.argmax(finite)]
    low, high = (float(extreme(numbers, where=finite, initial=anchor)) for extreme in (np.min, np.max))
    if not low < high:
        raise Blank
    # Signed data is offset by a power of two, so that -2048..2047 becomes 0..4095.
    origin = -float(2 ** (int(-low) - 1).bit_length()) if low < 0 else 0.0
    glimpse = np.nan_to_num(sample(numbers))
    if high - origin <= TOP_LEVEL and high - low > 1 and np.array_equal(glimpse, np.rint(glimpse)):
        step = 1.0
    elif low >= 0 and high <= 1:
        origin, step = 0.0, 1 / TOP_LEVEL
    else:
        origin, step = low, (high - low) / TOP_LEVEL
    levels = np.empty(numbers.shape, np.uint16)
    for band in bands(numbers):
        exact = np.nan_to_num(numbers[band].astype(np.float64), nan=low, neginf=low, posinf=high)
        levels[band] = np.rint((exact - origin) / step)
    return Quantised(levels, origin, step)


def natural_window(levels: Levels) -> Window:
    """Return a display window for an image whose file does not give a usable one.

    This is the full range of the bit depth in use if the image spans enough of it, and otherwise the image's
    own range.
    """
    if levels.dtype == np.uint8:
        return 0, 255
    present = _without_outlying_extremes(levels.ravel())
    low, high = np.percentile(present, [_TAIL_PERCENT, 100 - _TAIL_PERCENT])
    top = full_scale(high)
    if high - low >= _WELL_FILLED * top or low == high:
        return 0, top
    return float(low), float(high)


def full_scale(highest: float) -> int:
    """Return the maximum value of the smallest bit depth, at least 8, that can hold `highest`."""
    return max(255, 2 ** int(highest).bit_length() - 1)


def inverted(levels: Levels, window: Window) -> tuple[Levels, Window]:
    top = full_scale(levels.max())
    return top - levels, (top - window[1], top - window[0])


def sample(pixels: NDArray[Any]) -> NDArray[Any]:
    """Return an evenly spaced subset of the pixels, so that statistics take the same time for any image."""
    return pixels[:: max(1, pixels.shape[0] // _SAMPLE_SIDE), :: max(1, pixels.shape[1] // _SAMPLE_SIDE)]


def bands(pixels: NDArray[Any]) -> list[slice]:
    """Split the rows into strips, so that converting a large image needs no full-size temporary copy."""
    return [slice(row, row + _ROWS_AT_ONCE) for row in range(0, len(pixels), _ROWS_AT_ONCE)]


def _without_outlying_extremes(values: Levels) -> Levels:
    """Drop the lowest or highest value if it is far from all the others.

    Burnt-in text and undeclared padding usually have one such value.
    """
    low, high = int(values.min()), int(values.max())
    between = values[(values > low) & (values < high)]
    if not between.size:
        return values
    inner_low, inner_high = int(between.min()), int(between.max())
    span = inner_high - inner_low
    lowest = inner_low if inner_low - low > span / 2 else low
    highest = inner_high if high - inner_high > span / 2 else high
    return values[(values >= lowest) & (values <= highest)]
