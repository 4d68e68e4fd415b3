"""Decodes a DICOM file's pixel data to an array, using a fixed decoder for each transfer syntax."""

import struct
from itertools import pairwise
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import generate_fragments
from pydicom.pixels import apply_color_lut, pixel_array

from classifier.imaging.colour import through_palette
from classifier.imaging.dicom import tags
from classifier.imaging.jpeg import decode_jpeg, parse_jpeg
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Damaged, SeveralPictures, Unreadable

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")

_CHANNELS = {
    **dict.fromkeys(["MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"], 1),
    **dict.fromkeys(["RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"], 3),
}
_JPEG_FAMILY = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_JPEG_START = b"\xff\xd8\xff"
_JPEG_2000_START = b"\xff\x4f\xff\x51"
_BLOCK_BYTES = 4096
_ITEM = b"\xfe\xff\x00\xe0"
_PLAIN = uid.ExplicitVRLittleEndian
ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"

_WRONG_SIZE = "The image's data does not have the size that the DICOM header states."

Shape = tuple[int, int, int]


def read_samples(dataset: Dataset, limits: Limits) -> NDArray[Any]:
    """Return the pixel data as a (rows, columns) greyscale array or a (rows, columns, 3) RGB array.

    Greyscale values are returned as stored, including any unused bits.
    """
    if tags.number(dataset, "NumberOfFrames", 1) > 1:
        raise SeveralPictures("frames")
    shape = (dataset.Rows, dataset.Columns, int(tags.number(dataset, "SamplesPerPixel", 1)))
    limits.check_film_pixels(dataset.Columns, dataset.Rows)
    colour_model = tags.text(dataset, "PhotometricInterpretation").upper()
    if _CHANNELS.get(colour_model) != shape[2]:
        raise Unreadable(
            "The DICOM header names no supported colour model, so black and white cannot be told apart. "
            "Export the image again as greyscale or RGB."
        )

    syntax = dataset.file_meta.TransferSyntaxUID
    is_ybr = colour_model.startswith("YBR_FULL")
    # Some archives state the wrong transfer syntax, so the decoder is chosen from the data itself where
    # possible.
    if "PixelData" not in dataset or not (dataset.PixelData or b"").startswith(_ITEM):
        dataset.file_meta.TransferSyntaxUID = syntax if syntax in uid.UncompressedTransferSyntaxes else _PLAIN
        samples = _uncompressed(dataset, shape, colour_model)
    elif syntax == ENCAPSULATED_UNCOMPRESSED:
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = _only_frame(dataset), _PLAIN
        samples = _uncompressed(dataset, shape, colour_model)
    elif syntax == uid.RLELossless:
        samples = _run_length(_only_frame(dataset), shape, dataset.BitsAllocated // 8)
    elif syntax not in (*_JPEG_FAMILY, *uid.UncompressedTransferSyntaxes):
        raise Unreadable("This DICOM compression is not supported. Export the image uncompressed.")
    elif (stream := _only_frame(dataset)).startswith(_JPEG_START):
        jpeg = parse_jpeg(stream)
        _check_shape((jpeg.height, jpeg.width, jpeg.components), shape)
        samples = decode_jpeg(jpeg, labelled_rgb=colour_model == "RGB")
        is_ybr = is_ybr and jpeg.keeps_colour_space
    else:
        samples, is_converted = _jpeg_2000(stream, shape)
        is_ybr = is_ybr and not is_converted

    if colour_model == "PALETTE COLOR":
        indices = np.arange(np.iinfo(samples.dtype).max + 1, dtype=samples.dtype)
        return through_palette(samples, apply_color_lut(indices, dataset))
    if samples.ndim == 2:
        return samples
    if shape[2] == 1:  # Some converters put a colour JPEG of a greyscale X-ray under a monochrome header.
        return cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY)
    return cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB) if is_ybr else samples


def _check_shape(found: Shape, stated: Shape) -> None:
    if found[:2] != stated[:2] or found[2] not in (1, 3):
        raise Damaged(_WRONG_SIZE)


def _uncompressed(dataset: Dataset, shape: Shape, colour_model: str) -> NDArray[Any]:
    keyword = next(keyword for keyword in PIXEL_KEYWORDS if keyword in dataset)
    data = dataset[keyword].value or b""
    channels = 2 if colour_model == "YBR_FULL_422" else shape[2]
    expected = shape[0] * shape[1] * channels * dataset.BitsAllocated // 8
    excess = len(data) - expected
    if excess < 0:
        raise Damaged("The DICOM file is cut short: part of the image is missing.")
    # Extra bytes are accepted as padding if they are zeros. Other extra data means that the rows are longer
    # than the header states, and the image would come out sheared.
    fits_longer_rows = _BLOCK_BYTES < excess < expected and excess % shape[0] == 0
    if fits_longer_rows or (excess >= min(shape[:2]) and data.count(0, expected) < excess):
        is_frames = excess >= expected > 0 and excess % expected < 2
        raise SeveralPictures("frames") if is_frames else Damaged(_WRONG_SIZE)
    if excess > 1:
        dataset[keyword].value = data[:expected]
    dataset.PhotometricInterpretation = colour_model
    dataset.SamplesPerPixel = shape[2]
    dataset.NumberOfFrames = 1
    samples = pixel_array(
        dataset,
        raw=True,
        view_only=True,
        correct_unused_bits=False,
        bits_stored=dataset.BitsAllocated,
        pixel_representation=int(tags.number(dataset, "PixelRepresentation", 0)),
        planar_configuration=int(tags.number(dataset, "PlanarConfiguration", 0)),
    )
    return np.ascontiguousarray(samples, samples.dtype.newbyteorder("="))


def _only_frame(dataset: Dataset) -> bytes:
    _offset_table, *fragments = generate_fragments(dataset.PixelData)
    if sum(fragment.startswith((_JPEG_START, _JPEG_2000_START)) for fragment in fragments) > 1:
        raise SeveralPictures("frames")
    return b"".join(fragments)


def _jpeg_2000(stream: bytes, shape: Shape) -> tuple[NDArray[Any], bool]:
    """Return the decoded samples, and whether the stream's colour transform has converted them to RGB."""
    stream = stream[stream.index(_JPEG_2000_START) :]  # Some devices wrap the stream in a JP2 file.
    right, bottom, left, top, tile_width, tile_height = struct.unpack_from(">6I", stream, 8)
    _check_shape((bottom - top, right - left, int.from_bytes(stream[40:42])), shape)
    tiles = -(-shape[1] // tile_width) * -(-shape[0] // tile_height)
    # Check that every tile is present, because OpenJPEG would fill a missing one with black.
    if len(_tiles_present(stream)) < tiles:
        raise Damaged("The image's JPEG 2000 data is cut short.")
    coding_style = stream.index(b"\xff\x52", 42)
    return imagecodecs.jpeg2k_decode(stream), bool(stream[coding_style + 8])


def _tiles_present(stream: bytes) -> set[int]:
    """Return the indices of the complete tiles, or an empty set if the stream ends in the wrong place."""
    position = 2
    while not stream.startswith(b"\xff\x90", position):
        position += 2 + struct.unpack_from(">H", stream, position + 2)[0]
    parts_left: dict[int, int] = {}
    while stream.startswith(b"\xff\x90", position):
        tile, length, part, parts = struct.unpack_from(">HIBB", stream, position + 4)
        parts_left[tile] = parts - part - 1
        position = position + length if length else stream.rindex(b"\xff\xd9", position)
    if position > len(stream) or stream[position : position + 2].strip(b"\x00") not in (b"\xff\xd9", b""):
        return set()
    return {tile for tile, left in parts_left.items() if left <= 0}


def _run_length(frame: bytes, shape: Shape, sample_bytes: int) -> NDArray[Any]:
    """Decode DICOM RLE, which has one PackBits segment for each byte of each channel.

    pydicom's decoder is not used because it is pure Python and does not limit its output.
    """
    count, *offsets = struct.unpack_from("<16I", frame)
    if count != shape[2] * sample_bytes or count > 6:
        raise Damaged(_WRONG_SIZE)
    size = shape[0] * shape[1]
    planes = np.empty((size, count), np.uint8)
    for plane, (start, end) in enumerate(pairwise([*offsets[:count], len(frame)])):
        unpacked = _unpack_bits(frame[start:end], size + min(shape[:2]) - 1)
        if len(unpacked) < size:
            raise Damaged("The image's run-length data is cut short.")
        planes[:, plane] = np.frombuffer(unpacked, np.uint8, size)
    samples = planes.view(f">u{sample_bytes}").astype(f"u{sample_bytes}", copy=False)
    return samples.reshape(shape if shape[2] > 1 else shape[:2])


def _unpack_bits(segment: bytes, most: int) -> bytes | bytearray:
    try:
        return imagecodecs.packbits_decode(segment, out=most)
    except imagecodecs.PackbitsError:
        # The byte that pads a segment to an even length was mistaken for a new run, so drop it.
        return imagecodecs.packbits_decode(segment[:-1], out=most)
