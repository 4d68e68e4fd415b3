"""The lossless, full-depth format in which decoded images are stored and sent to the viewer.

The format is designed to be quick to write and to send. A file is one Zstandard frame that holds a line of
JSON (format, width, height, bits, window) followed by the rows of pixels. Each pixel is stored little-endian,
as its difference from its left neighbour.
"""

import io
import json
from collections.abc import Iterator
from typing import IO

import numpy as np
import zstandard

from classifier.imaging.radiograph import Radiograph

FORMAT_VERSION = 1
BAND_ROWS = 256
CHUNK_BYTES = 1 << 18


class DamagedPicture(Exception):
    pass


def pack(radiograph: Radiograph) -> bytes:
    height, width = radiograph.pixels.shape
    depth = radiograph.pixels.dtype.newbyteorder("<")
    header = {
        "format": FORMAT_VERSION,
        "width": width,
        "height": height,
        "bits": 8 * depth.itemsize,
        "window": [float(level) for level in radiograph.window],
    }
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj()
    parts = [compressor.compress(json.dumps(header).encode() + b"\n")]
    for top in range(0, height, BAND_ROWS):
        band = radiograph.pixels[top : top + BAND_ROWS]
        steps = band.astype(depth, order="C")
        steps[:, 1:] -= band[:, :-1]
        parts.append(compressor.compress(steps.data))
    return b"".join([*parts, compressor.flush()])


def unpack(packed: bytes) -> Radiograph:
    try:
        line, rows = b"".join(stream(io.BytesIO(packed))).split(b"\n", 1)
        header = json.loads(line)
        steps = np.frombuffer(rows, f"<u{header['bits'] // 8}").reshape(header["height"], header["width"])
    except (zstandard.ZstdError, ValueError) as error:
        raise DamagedPicture from error
    return Radiograph(steps.cumsum(axis=1, dtype=steps.dtype), tuple(header["window"]))


def stream(packed: IO[bytes]) -> Iterator[bytes]:
    """Yield the decompressed header and rows in chunks, in the form that static/js/picture.js reads."""
    with packed:
        yield from zstandard.ZstdDecompressor().read_to_iter(packed, write_size=CHUNK_BYTES)
