"""Readers for PNG, JPEG, TIFF, BMP, WebP and HEIC files.

Each checks the image size in the header against the limits before it decodes any pixels.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np
import pi_heif
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.WebPImagePlugin import WebPImageFile

from classifier.imaging.colour import from_channels, through_palette
from classifier.imaging.geometry import upright, with_square_pixels
from classifier.imaging.jpeg import decode_jpeg, parse_jpeg
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Damaged, Radiograph, SeveralPictures, Unreadable

_MOST_TIFF_PAGES = 16


def read_png(data: bytes, limits: Limits) -> Radiograph:
    limits.check_film_pixels(*struct.unpack_from(">II", data, 16))
    chunks = dict(_png_chunks(data))
    if int.from_bytes(chunks.get(b"acTL", b"")[:4]) > 1 or b"fdAT" in chunks:
        raise SeveralPictures("frames")
    across, down = struct.unpack_from(">II", chunks.get(b"pHYs", bytes(8)))
    # libpng, unlike Pillow, keeps 16-bit colour, verifies checksums and notices missing rows.
    radiograph = from_channels(imagecodecs.png_decode(data))
    return _arranged(radiograph, limits, _orientation(chunks.get(b"eXIf", b"")), across / max(1, down))


def read_jpeg(data: bytes, limits: Limits) -> Radiograph:
    jpeg = parse_jpeg(data)
    limits.check_film_pixels(jpeg.width, jpeg.height)
    return _arranged(
        from_channels(decode_jpeg(jpeg)), limits, _orientation(jpeg.exif), jpeg.pixel_aspect_ratio
    )


def read_bmp(data: bytes, limits: Limits) -> Radiograph:
    image = BmpImageFile(io.BytesIO(data))
    limits.check_film_pixels(*image.size)
    return from_channels(np.asarray(image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGB")))


def read_webp(data: bytes, limits: Limits) -> Radiograph:
    image = WebPImageFile(io.BytesIO(data))
    if image.n_frames > 1:
        raise SeveralPictures("frames")
    limits.check_film_pixels(*image.size)
    return _arranged(from_channels(np.asarray(image)), limits, _orientation(image.info.get("exif", b"")))


def read_heic(data: bytes, limits: Limits) -> Radiograph:
    pictures = pi_heif.open_heif(data, convert_hdr_to_8bit=False)
    if len(pictures) > 1:
        raise SeveralPictures("images")
    limits.check_film_pixels(*pictures.size)
    # The EXIF orientation is ignored: it only repeats the container's rotation, which libheif has applied.
    return from_channels(np.asarray(pictures))


def read_tiff(data: bytes, limits: Limits) -> Radiograph:
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = _only_page(tiff)
        limits.check_film_pixels(page.imagewidth, page.imagelength)
        limits.check_film_pixels(page.tilewidth * page.tiledepth, page.tilelength)
        radiograph = from_channels(_tiff_channels(page, data), white_is_zero=page.photometric == 0)
        across, down = page.resolution
        return _arranged(radiograph, limits, page.tags.valueof("Orientation"), across / down if down else 1)


def _arranged(
    radiograph: Radiograph, limits: Limits, orientation: object, pixel_aspect_ratio: float = 1
) -> Radiograph:
    pixels = radiograph.pixels
    shape = pixels.shape[0] / pixels.shape[1]
    # Image editors often leave an outdated resolution in the file, so the pixel aspect ratio is applied only
    # if it brings the image closer to a square.
    if pixel_aspect_ratio > 0 and abs(np.log(shape * pixel_aspect_ratio)) < abs(np.log(shape)):
        pixels = with_square_pixels(pixels, pixel_aspect_ratio, limits)
    return replace(radiograph, pixels=upright(pixels, orientation))


def _orientation(exif: bytes | memoryview) -> object:
    tags = Image.Exif()
    try:
        tags.load(bytes(exif))
        return tags.get(ExifTags.Base.Orientation)
    except Exception:  # If the EXIF data is unreadable, leave the image unrotated, as viewers do.
        return None


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes | memoryview]]:
    position, kind = 8, b""
    while kind != b"IEND" and position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        if not kind.isalpha():
            return
        yield kind, memoryview(data)[position + 8 : position + 8 + length]
        position += length + 12


def _only_page(tiff: tifffile.TiffFile) -> tifffile.TiffPage:
    """Return the only page that is neither a thumbnail nor a mask, or raise `SeveralPictures`."""
    pages = []
    for count, page in enumerate(tiff.pages):
        if isinstance(page, tifffile.TiffPage) and not (page.is_reduced or page.is_mask):
            pages.append(page)
        if len(pages) > 1 or count > _MOST_TIFF_PAGES or (pages and pages[0].imagedepth > 1):
            raise SeveralPictures("pages")
    return pages[0]


def _tiff_channels(page: tifffile.TiffPage, data: bytes) -> NDArray[Any]:
    kinds = tifffile.PHOTOMETRIC
    is_jpeg = page.compression == tifffile.COMPRESSION.JPEG
    colours = {kinds.MINISWHITE: 1, kinds.MINISBLACK: 1, kinds.PALETTE: 1, kinds.RGB: 3, kinds.SEPARATED: 4}
    count = 3 if is_jpeg and page.photometric == kinds.YCBCR else colours.get(kinds(page.photometric))
    if (
        count is None
        or not 0 <= page.samplesperpixel - count <= 1
        or "PhotometricInterpretation" not in page.tags
    ):
        raise Unreadable("This TIFF's colour model is not supported. Save it as greyscale or RGB.")
    strips = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    # Check that every strip is present, because tifffile would fill a missing one with black.
    if len(strips) < np.prod(page.chunked) or not all(
        at and 0 < size <= len(data) - at for at, size in strips
    ):
        raise Damaged("The TIFF file is cut short.")
    samples = page.asarray(maxworkers=1)
    samples = np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else samples
    if page.photometric == kinds.PALETTE and page.colormap is not None:
        return through_palette(samples.view(np.uint8) if samples.dtype == bool else samples, page.colormap.T)
    if page.photometric == kinds.SEPARATED:
        inks = (samples[..., :4] >> page.bitspersample - 8).astype(np.uint8, copy=False)
        return np.asarray(Image.frombuffer("CMYK", inks.shape[1::-1], inks.tobytes()).convert("RGB"))
    if page.bitspersample < 8:
        return samples.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    is_unnamed_extra = page.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,)
    return samples[..., :count] if is_unnamed_extra else samples
