"""Converts colour and transparent images to greyscale."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from classifier.imaging.radiograph import Radiograph, look_up
from classifier.imaging.tones import bands, inverted, natural_window, quantise, sample

_COLOURFUL = "The image is in colour, so it may be a photograph or a colour map and not an X-ray."

# An image counts as colourful if more than _COLOURED_SHARE of its pixels are coloured. Annotations on an
# X-ray cover far less than that. The other two thresholds are fractions of the image's brightest level.
_COLOURED_SHARE = 0.2
_OFF_TINT = 0.07
_VIVID = 0.5


def from_channels(channels: NDArray[Any], *, white_is_zero: bool = False) -> Radiograph:
    """Return a radiograph made from grey, grey-and-alpha, RGB or RGBA samples.

    Transparent areas become black.
    """
    channels = np.atleast_3d(channels)
    has_alpha = channels.shape[2] in (2, 4)
    shades = quantise(channels[..., :-1] if has_alpha and channels.dtype.kind != "u" else channels).levels
    is_rgb = channels.shape[2] >= 3
    grey: NDArray[Any] = (
        cv2.cvtColor(shades, cv2.COLOR_RGB2GRAY) if is_rgb else np.ascontiguousarray(shades[..., 0])
    )
    seen = sample(channels[..., -1]) > 0 if has_alpha else np.False_
    seen = seen if seen.any() else np.ones(sample(grey).shape, bool)
    window = natural_window(sample(grey)[seen])
    if white_is_zero:
        grey, window = inverted(grey, window)
    if has_alpha:
        grey = _over_black(grey, channels[..., -1])
    is_colourful = is_rgb and _is_colourful(sample(shades)[seen][:, :3])
    return Radiograph(grey, window, hold_reason=_COLOURFUL if is_colourful else "")


def through_palette(indices: NDArray[Any], palette: NDArray[Any]) -> NDArray[Any]:
    """Convert palette indices to RGB samples. The palette has one row per index."""
    table = np.zeros((np.iinfo(indices.dtype).max + 1, 3), palette.dtype)
    table[: len(palette)] = palette[: len(table), :3]
    return cv2.merge([look_up(indices, np.ascontiguousarray(channel)) for channel in table.T])


def _over_black(grey: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    opaque = alpha.max()
    # A uniform alpha channel is ignored, even if it is all zero: some screenshots leave it unused.
    if alpha.min() == opaque:
        return grey
    shown = np.empty_like(grey)
    for band in bands(grey):
        shown[band] = np.rint(grey[band] * (alpha[band].astype(np.float32) / opaque))
    return shown


def _is_colourful(rgb: NDArray[Any]) -> bool:
    """Return whether an image is really in colour, as opposed to being a tinted X-ray.

    A tint is mild and depends only on brightness, whereas the colours of a photograph vary independently.
    """
    rgb = rgb[::3].astype(np.float32) / max(1, int(rgb.max()))
    vividness = np.ptp(rgb.T.copy(), axis=0)
    if np.mean(vividness > _OFF_TINT) < _COLOURED_SHARE:
        return False
    brightness = rgb.mean(axis=1)
    chroma = rgb - brightness[:, None]
    powers = np.vander(brightness, 3)
    off_tint = np.linalg.norm(chroma - powers @ np.linalg.lstsq(powers, chroma, rcond=None)[0], axis=1)
    return bool(np.mean((off_tint > _OFF_TINT) | (vividness > _VIVID)) > _COLOURED_SHARE)
