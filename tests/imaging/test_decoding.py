"""Tests that an X-ray decodes to the same image however it is encoded."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from classifier.imaging.decoding import decode
from tests.support import forms
from tests.support.phantom import chest, dicom, jpeg, png, saved, twelve_bits
from tests.support.servers import ROOT

PICTURE = chest(size=(160, 144))


def difference(data, picture=PICTURE):
    film = decode(data)
    assert not film.hold_reason
    assert film.display().shape == picture.shape
    return np.abs(film.display().astype(int) - picture)


@pytest.mark.parametrize("form", forms.EXACT_FORMS)
def test_a_lossless_form_gives_the_picture(form):
    assert difference(forms.FORMS[form](PICTURE)).max() <= 1


@pytest.mark.parametrize("form", forms.LOSSY_FORMS)
def test_a_lossy_form_gives_nearly_the_picture(form):
    assert difference(forms.FORMS[form](PICTURE)).mean() < 2


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.sampled_from(sorted(forms.EXACT_FORMS)),
    st.integers(0, 999),
    st.integers(65, 140),
    st.integers(65, 140),
)
def test_re_encoding_never_changes_the_picture(form, seed, rows, columns):
    picture = chest(seed, (rows, columns))
    assert difference(forms.FORMS[form](picture), picture).max() <= 1


def test_heic_gives_nearly_the_picture():
    # The decoder cannot write HEIC, so this is a saved copy of PICTURE, which is stored rotated.
    assert difference((ROOT / "tests" / "support" / "phantom.heic").read_bytes()).mean() < 2


def test_lossless_jpeg_with_a_flat_border_is_not_taken_for_a_cut_one():
    framed = PICTURE.copy()
    framed[-20:] = 128
    data = forms.wrapped(framed, forms.lossless_jpeg(framed, 8), uid.JPEGLosslessSV1, **forms.EIGHT_BITS)
    assert difference(data, framed).max() == 0


def test_an_8_bit_picture_is_not_stretched():
    dim = PICTURE // 3 + 40
    film = decode(png(dim))
    assert film.window == (0, 255)
    assert film.pixels.dtype == np.uint8
    assert np.array_equal(film.display(), dim)


def test_the_window_clips_the_display_but_not_the_pixels():
    film = decode(dicom(PICTURE, WindowCenter=2000, WindowWidth=3000))
    assert np.array_equal(film.pixels, twelve_bits(PICTURE))
    assert film.window == (500, 3499)
    assert (film.display()[film.pixels <= 500] == 0).all()


def test_deep_pixels_in_a_narrow_range_are_stretched():
    shown = decode(png(twelve_bits(PICTURE) + 30000)).display()
    assert (shown.min(), shown.max()) == (0, 255)
    assert np.corrcoef(shown.ravel(), PICTURE.ravel())[0, 1] > 0.999


def test_burnt_in_text_does_not_darken_the_film():
    stored = twelve_bits(PICTURE)
    stored[:20] = 65535
    assert difference(png(stored))[20:].max() <= 1


@pytest.mark.parametrize(
    ("padding", "tags"),
    [
        ([65535], {"PixelPaddingValue": 65535}),
        (range(60000, 60016), {"PixelPaddingValue": 60015, "PixelPaddingRangeLimit": 60000}),
        ([-2000], {"PixelPaddingValue": -2000, "PixelRepresentation": 1}),
    ],
)
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_padding_is_black_and_does_not_set_the_window(padding, tags, photometric):
    stored = twelve_bits(255 - PICTURE if photometric == "MONOCHROME1" else PICTURE)
    stored[:, :16] = np.array(padding).astype(np.uint16)
    expected = PICTURE.copy()
    expected[:, :16] = 0
    data = dicom(stored, BitsStored=16, PhotometricInterpretation=photometric, **forms.NO_WINDOW, **tags)
    assert difference(data, expected).max() <= 1


def test_transparent_areas_are_black():
    channels = forms.opaque(forms.rgb(PICTURE))
    channels[:40] = (255, 0, 255, 0)
    expected = PICTURE.copy()
    expected[:40] = 0
    assert difference(png(channels), expected).max() == 0


def test_a_float_that_is_no_number_is_black():
    numbers = PICTURE.astype(np.float32) / 255
    numbers[0, 0] = np.nan
    assert difference(forms.tiff(numbers))[1:].max() <= 1


@pytest.mark.parametrize(
    "data",
    [
        dicom(PICTURE[::2], ImagerPixelSpacing=[0.4, 0.2]),
        dicom(PICTURE[:, ::2], PixelSpacing=[0.2, 0.4]),
        dicom(PICTURE[::2], PixelSpacing=[0, 0], PixelAspectRatio=[2, 1]),
        saved(PICTURE[::2], "PNG", dpi=(254, 127)),
        saved(PICTURE[::2], "TIFF", dpi=(300, 150)),
        saved(PICTURE[::2], "JPEG", dpi=(300, 150)),
        saved(PICTURE, "PNG", dpi=(254, 127)),
    ],
    ids=["tall", "wide", "aspect ratio", "PNG", "TIFF", "JPEG", "stale resolution"],
)
def test_pixels_are_made_square(data):
    assert difference(data).mean() < 4


STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied_once(kind, orientation):
    image, exif = Image.fromarray(PICTURE), Image.Exif()
    exif[0x0112] = orientation
    stored = image.transpose(STORED_AS[orientation]) if orientation > 1 else image
    assert difference(saved(stored, kind, exif=exif)).mean() < 2


def test_broken_exif_does_not_cost_the_picture():
    assert difference(saved(PICTURE, "JPEG", exif=b"Exif\x00\x00nonsense")).mean() < 2


def test_a_tint_or_a_small_mark_is_no_hold_reason():
    tinted = (forms.rgb(PICTURE) * [0.6, 0.8, 1.0]).astype(np.uint8)
    marked = forms.rgb(PICTURE)
    marked[10:40, 10:60] = (255, 0, 0)
    for picture in (tinted, marked):
        film = decode(jpeg(picture))
        assert not film.hold_reason
        assert np.corrcoef(film.display().ravel(), PICTURE.ravel())[0, 1] > 0.97


def test_a_colourful_picture_is_objected_to():
    assert "colour" in decode(png(np.dstack([PICTURE, PICTURE[::-1], 255 - PICTURE]))).hold_reason
