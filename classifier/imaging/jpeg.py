"""Decodes every variant of JPEG, and rejects streams that are truncated or damaged.

The checks are needed because libjpeg fills missing data with grey and only issues a warning, which most
Python wrappers discard.
"""

import io
import re
import struct
from dataclasses import dataclass, field
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from classifier.imaging.radiograph import Damaged

_BROKEN = "The image's JPEG data is cut short or damaged."

_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_END = b"\xff\xd9"
_SCAN, _JFIF, _EXIF, _ADOBE, _JPEG_LS = 0xDA, 0xE0, 0xE1, 0xEE, 0xF7
_FRAMES = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE = (0xC2, 0xCA)
_LOSSLESS = (0xC3, 0xCB)

# The number of scans is limited because each is a pass over the whole image, so thousands would take hours.
_MOST_SCANS = 100
_MOST_SEGMENTS = 10_000
# Some encoders leave a few stray bytes after the last pixel. More than this many means that the data is
# corrupt.
_STRAY_BYTES = 16
_FILLER = b"\xa5\x5a" * 64


@dataclass
class Jpeg:
    """The first image in a JPEG or JPEG-LS stream, as its markers describe it before decoding."""

    body: bytes = b""
    """The stream up to, but not including, the end-of-image marker."""
    process: int = 0
    precision: int = 0
    height: int = 0
    width: int = 0
    components: int = 0
    subsampled: bool = False
    names_colour_space: bool = False
    exif: bytes = b""
    pixel_aspect_ratio: float = 1
    scans: list[bytes] = field(default_factory=list)
    first_scan_at: int = 0

    @property
    def keeps_colour_space(self) -> bool:
        """Return whether `decode_jpeg` leaves colour samples as stored, without converting them to RGB."""
        return self.process in (*_LOSSLESS, _JPEG_LS)


def parse_jpeg(stream: bytes) -> Jpeg:
    jpeg = Jpeg(body=stream)
    position = 2
    for _ in range(_MOST_SEGMENTS):
        # JPEG-LS escapes 0xFF differently, so the search for markers must stop at its first scan header.
        found = None if jpeg.scans and jpeg.process == _JPEG_LS else _MARKER.search(stream, position)
        if found is None or found[0] == _END:
            jpeg.body = stream[: found.start()] if found else stream
            if jpeg.process and 0 < len(jpeg.scans) <= _MOST_SCANS and jpeg.components in (1, 3, 4):
                return jpeg
            break
        position = found.end() + int.from_bytes(stream[found.end() : found.end() + 2])
        if position > len(stream):
            break
        _note_segment(jpeg, found[1][0], stream[found.end() + 2 : position], position)
    raise Damaged(_BROKEN)


def decode_jpeg(jpeg: Jpeg, *, labelled_rgb: bool = False) -> NDArray[Any]:
    """Return the stream's grey or colour samples, or raise `Damaged`.

    `labelled_rgb` means that the containing file says the samples are RGB. It is used only if the stream
    itself does not indicate a colour space.
    """
    if jpeg.process == _JPEG_LS:
        return imagecodecs.jpegls_decode(jpeg.body)
    if jpeg.process in _PROGRESSIVE and not _has_last_scans(jpeg):
        raise Damaged(_BROKEN)
    stored_as_rgb = jpeg.components == 3 and (
        jpeg.keeps_colour_space or (labelled_rgb and not jpeg.names_colour_space and not jpeg.subsampled)
    )
    strict = _decode_strictly(jpeg) if jpeg.precision == 8 and not jpeg.keeps_colour_space else None
    if jpeg.components == 4:  # Use Pillow for CMYK, since it handles Adobe's inverted values.
        return np.asarray(JpegImageFile(io.BytesIO(jpeg.body + _END)).convert("RGB"))
    return strict if strict is not None and not stored_as_rgb else _decode_and_probe(jpeg, stored_as_rgb)


def _note_segment(jpeg: Jpeg, marker: int, segment: bytes, end: int) -> None:
    if marker in _FRAMES:
        if jpeg.process:
            raise Damaged(_BROKEN)
        jpeg.process = marker
        jpeg.precision, jpeg.height, jpeg.width, jpeg.components = struct.unpack_from(">BHHB", segment)
        jpeg.subsampled = len(set(segment[7::3])) > 1
    elif marker == _SCAN:
        jpeg.scans.append(segment)
        jpeg.first_scan_at = jpeg.first_scan_at or end
    elif marker == _EXIF and segment.startswith(b"Exif"):
        jpeg.exif = jpeg.exif or segment
    elif marker == _JFIF and segment.startswith(b"JFIF"):
        jpeg.names_colour_space = True
        jpeg.pixel_aspect_ratio = int.from_bytes(segment[8:10]) / max(1, int.from_bytes(segment[10:12]))
    elif marker == _ADOBE and len(segment) >= 12:  # libjpeg ignores a shorter one.
        jpeg.names_colour_space = True


def _has_last_scans(jpeg: Jpeg) -> bool:
    """Return whether a progressive stream includes its final, full-precision scans.

    A stream that is truncated between two scans is still valid JPEG, but decodes to a blurred image.
    """
    first_component = jpeg.scans[0][1]
    finished: set[int] = set()
    for scan in jpeg.scans:
        first, last, approximation = scan[-3:]
        if first_component in scan[1:-3:2] and approximation & 0x0F == 0:
            finished.update(range(first, last + 1))
    return len(finished) == 64


def _decode_strictly(jpeg: Jpeg) -> NDArray[Any] | None:
    """Decode with libjpeg's warnings treated as errors.

    Raise `Damaged` if a warning indicates damage, and return None for any other warning.
    """
    colour_space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[jpeg.components]
    try:
        samples = simplejpeg.decode_jpeg(jpeg.body + _END, colour_space, strict=True)
    except ValueError as complaint:
        if re.search("premature end|bad Huffman code|bad arithmetic|instead of RST", str(complaint), re.I):
            raise Damaged(_BROKEN) from None
        return None
    return samples[..., 0] if jpeg.components == 1 else samples


def _decode_and_probe(jpeg: Jpeg, stored_as_rgb: bool) -> NDArray[Any]:
    """Decode a stream without libjpeg's warnings, and check that the image and the data end together."""

    def decoded(body: bytes) -> NDArray[Any]:
        space = "RGB" if stored_as_rgb else None
        return imagecodecs.jpeg8_decode(body + _END, colorspace=space, outcolorspace=space)

    body = jpeg.body.rstrip(b"\xff")
    restarts = b"".join(_RESTART.findall(body, jpeg.first_scan_at)) if len(jpeg.scans) == 1 else b""
    if any(marker & 7 != count & 7 for count, marker in enumerate(restarts)):
        raise Damaged(_BROKEN)
    samples = decoded(body)
    # Truncated data gives a uniform last row, which changes when more data is appended.
    if (samples[-1] == samples[-1, 0]).all() and not np.array_equal(samples, decoded(body + _FILLER)):
        raise Damaged(_BROKEN)
    # If the last bytes can be replaced without changing the image, decoding stopped before it reached them.
    shorter = body.rstrip(b"\x00")[:-_STRAY_BYTES]
    is_probed = jpeg.process not in _PROGRESSIVE and len(shorter) > jpeg.first_scan_at
    if is_probed and np.array_equal(samples, decoded(shorter + _FILLER)):
        raise Damaged(_BROKEN)
    return samples
