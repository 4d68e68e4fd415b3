"""Tests that a file that cannot be decoded reliably is refused with a reason, and never partly read."""

import contextlib
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from classifier.imaging.decoding import decode
from classifier.imaging.limits import Limits, TooLarge
from classifier.imaging.radiograph import Unreadable
from tests.support import forms
from tests.support.phantom import archive, chest, dicom, jpeg, png, saved, twelve_bits

PICTURE = chest(size=(96, 80))
DEEP = twelve_bits(PICTURE)
FILES = {name: build(PICTURE) for name, build in forms.FORMS.items()}
TWO_FRAMES = {"save_all": True, "append_images": [Image.fromarray(255 - PICTURE)]}

STREAMS = {
    "baseline": (jpeg(PICTURE), uid.JPEGBaseline8Bit, forms.EIGHT_BITS),
    "restarts": (FILES["JPEG with restart markers"], uid.JPEGBaseline8Bit, forms.EIGHT_BITS),
    "12-bit": (forms.jpeg_12(PICTURE), uid.JPEGExtended12Bit, {}),
    "lossless": (forms.lossless_jpeg(DEEP), uid.JPEGLosslessSV1, {}),
    "JPEG-LS": (imagecodecs.jpegls_encode(DEEP), uid.JPEGLSLossless, {}),
    "JPEG 2000": (forms.jpeg_2000(DEEP), uid.JPEG2000Lossless, {}),
    "HTJ2K": (imagecodecs.htj2k_encode(DEEP, reversible=True), uid.HTJ2KLossless, {}),
}

REFUSED = {
    "empty": (b"", "empty"),
    "CSV": (b"file,label\na.png,normal\n", "text"),
    "PDF": (b"%PDF-1.7\n\x00", "PDF"),
    "GIF": (saved(PICTURE, "GIF"), "not supported"),
    "ZIP": (archive({"a.png": png(PICTURE)}), "ZIP"),
    "report": (dicom(PICTURE, SOPClassUID=uid.BasicTextSRStorage, PixelData=None), "report"),
    "no pixels": (dicom(PICTURE, PixelData=None), "no image"),
    "flat DICOM": (dicom(np.full_like(PICTURE, 7)), "blank"),
    "flat PNG": (png(np.full_like(DEEP, 7)), "blank"),
    "flat floats": (forms.tiff(np.zeros((64, 64), np.float32)), "blank"),
    "tiny": (png(PICTURE[::4, ::4]), "too small"),
    "two frames": (dicom(PICTURE, NumberOfFrames=2, PixelData=DEEP.tobytes() * 2), "several frames"),
    "two unstated frames": (dicom(PICTURE, PixelData=DEEP.tobytes() * 2), "several frames"),
    "two unstated streams": (
        dicom(PICTURE, TransferSyntaxUID=uid.JPEGBaseline8Bit, PixelData=encapsulate([jpeg(PICTURE)] * 2)),
        "several frames",
    ),
    "two pages": (saved(PICTURE, "TIFF", **TWO_FRAMES), "several pages"),
    "animated PNG": (saved(PICTURE, "PNG", **TWO_FRAMES), "several frames"),
    "animated WebP": (saved(PICTURE, "WEBP", **TWO_FRAMES), "several frames"),
    "rows longer than stated": (dicom(PICTURE, Columns=79), "size"),
    "no colour model": (dicom(PICTURE, PhotometricInterpretation=None), "black and white"),
    "video": (forms.wrapped(PICTURE, bytes(64), uid.MPEG2MPML), "not supported"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_the_refusal_names_the_cause(case):
    data, cause = REFUSED[case]
    with pytest.raises(Unreadable, match=cause):
        decode(data)


@pytest.mark.parametrize("form", FILES)
def test_a_file_cut_short_is_refused_unless_its_picture_is_whole(form):
    data = FILES[form]
    with pytest.raises(Unreadable):
        decode(data[: len(data) // 3])
    with contextlib.suppress(Unreadable):
        assert np.array_equal(decode(data[: len(data) * 9 // 10]).pixels, decode(data).pixels)


@pytest.mark.parametrize("codec", STREAMS)
@pytest.mark.parametrize("kept_of_end", [0, 2, 300])
def test_a_whole_file_around_part_of_a_stream_is_refused(codec, kept_of_end):
    stream, syntax, tags = STREAMS[codec]
    part = stream[: len(stream) // 2] + stream[len(stream) - kept_of_end :]
    with pytest.raises(Unreadable, match="cut short"):
        decode(forms.wrapped(PICTURE, part, syntax, **tags))


@pytest.mark.parametrize("codec", ["baseline", "12-bit", "lossless", "JPEG-LS"])
def test_a_stream_with_a_zeroed_block_is_refused(codec):
    stream, syntax, tags = STREAMS[codec]
    quarter = len(stream) // 4
    zeroed = stream[:quarter] + bytes(quarter) + stream[2 * quarter :]
    with pytest.raises(Unreadable, match="damaged"):
        decode(forms.wrapped(PICTURE, zeroed, syntax, **tags))


@pytest.mark.parametrize("codec", STREAMS)
def test_a_stream_of_another_size_than_the_header_is_refused(codec):
    stream, syntax, tags = STREAMS[codec]
    with pytest.raises(Unreadable, match="size"):
        decode(forms.wrapped(PICTURE.T, stream, syntax, **tags))


def test_a_progressive_jpeg_without_its_last_scans_is_refused():
    data = FILES["progressive JPEG"]
    with pytest.raises(Unreadable, match="cut short"):
        decode(data[: data.rindex(b"\xff\xda")] + b"\xff\xd9")


def test_jpeg_2000_without_its_last_tile_is_refused():
    stream = saved(PICTURE, "JPEG2000", no_jp2=True, tile_size=(64, 64))
    part = stream[: stream.rindex(b"\xff\x90")] + b"\xff\xd9"
    with pytest.raises(Unreadable, match="cut short"):
        decode(forms.wrapped(PICTURE, part, uid.JPEG2000, **forms.EIGHT_BITS))


def png_claiming(width, height):
    header = forms.png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return png(PICTURE)[:8] + header + png(PICTURE)[33:]


def test_a_png_with_rows_missing_is_refused():
    with pytest.raises(Unreadable, match="cut short"):
        decode(png_claiming(80, 192))


@pytest.mark.parametrize("form", FILES)
def test_every_form_heeds_the_pixel_limit(form):
    with pytest.raises(TooLarge, match="80 x 96 pixels"):
        decode(FILES[form], Limits(film_pixels=PICTURE.size - 1))


def test_the_byte_limit_is_stated():
    with pytest.raises(TooLarge, match="1 kB"):
        decode(dicom(PICTURE), Limits(film_bytes=1000))


def deflate_bomb():
    data = dicom(PICTURE, TransferSyntaxUID=uid.DeflatedExplicitVRLittleEndian)
    meta_end = 144 + int.from_bytes(data[140:144], "little")
    return data[:meta_end] + zlib.compress(bytes(50 * 10**6), 1, -zlib.MAX_WBITS)


@pytest.mark.parametrize(
    "build",
    [lambda: png_claiming(50000, 50000), lambda: dicom(PICTURE, Rows=60000, Columns=60000), deflate_bomb],
)
def test_a_bomb_is_refused_before_it_takes_memory(build):
    data = build()
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match="limit"):
            decode(data, Limits(film_bytes=10**6))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@settings(derandomize=True, deadline=None, database=None, max_examples=600)
@given(
    st.sampled_from(sorted(FILES)),
    st.lists(
        st.tuples(st.integers(0, 900) | st.integers(0, 10**5), st.integers(0, 4), st.binary(max_size=4))
    ),
)
def test_damaged_bytes_give_a_refusal_or_a_picture(form, edits):
    data = bytearray(FILES[form])
    for position, length, replacement in edits:
        data[position % len(data) : position % len(data) + length] = replacement
    with contextlib.suppress(Unreadable):
        film = decode(bytes(data), Limits(film_pixels=10**6))
        assert film.pixels.dtype in (np.uint8, np.uint16)
        assert film.window[0] < film.window[1]
        assert film.display().ndim == 2
