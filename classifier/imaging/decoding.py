"""Decodes an image file to a `Radiograph`.

The web process must not call it, because it runs native decoders on untrusted data.
"""

from collections.abc import Callable

import cv2
import numpy as np

from classifier.imaging import image_files, sniffing
from classifier.imaging.dicom.reading import read_dicom
from classifier.imaging.limits import DEFAULT_LIMITS, Limits
from classifier.imaging.radiograph import Damaged, OutOfMemory, Radiograph, Unreadable
from classifier.imaging.silence import silence
from classifier.imaging.tones import Blank, sample

_SMALLEST_SIDE = 32

_READERS: dict[str, Callable[[bytes, Limits], Radiograph]] = {
    "DICOM": read_dicom,
    "PNG": image_files.read_png,
    "JPEG": image_files.read_jpeg,
    "TIFF": image_files.read_tiff,
    "BMP": image_files.read_bmp,
    "WebP": image_files.read_webp,
    "HEIC": image_files.read_heic,
}


def decode(data: bytes, limits: Limits = DEFAULT_LIMITS) -> Radiograph:
    """Decode an image file, or raise `Unreadable`, which is the only exception raised.

    The error message never quotes the file's contents or a library's own message.
    """
    limits.check_film_bytes(len(data))
    kind = sniffing.film_format(data)
    if not kind:
        raise Unreadable(sniffing.describe_other(data))
    try:
        with silence:
            radiograph = _READERS[kind](data, limits)
    except Unreadable:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or (
            isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem
        ):
            raise OutOfMemory from None
        raise Damaged(f"The {kind} file is cut short or damaged.") from None
    if min(radiograph.pixels.shape) < _SMALLEST_SIDE:
        raise Unreadable(
            f"The image is under {_SMALLEST_SIDE} pixels wide or high, which is too small for an X-ray. "
            "Send it at full size."
        )
    if not np.ptp(sample(radiograph.pixels)) and not np.ptp(radiograph.pixels):
        raise Blank
    return radiograph
