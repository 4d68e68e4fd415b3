"""Tests unusual kinds of file that users have reported.

Each kind is built from a phantom. The reported files themselves are also tested if they are available.
"""

import pickle
import struct
import zipfile
import zlib
from io import BytesIO

import imagecodecs
import inflate64
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from classifier.imaging.decoding import decode
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Damaged, SeveralPictures
from classifier.imaging.sources import triage, walk, walk_archive
from classifier.imaging.tones import Blank
from tests.support import forms
from tests.support.phantom import chest, dicom, png, twelve_bits

PICTURE = chest(size=(160, 144))
FRAMED = np.pad(PICTURE, 20, constant_values=255)


def shown(data):
    return decode(data).display()


def test_a_rectangular_shutter_is_cut_to():
    edges = {"LeftVertical": 21, "RightVertical": 164, "UpperHorizontal": 21, "LowerHorizontal": 180}
    tags = {f"Shutter{edge}Edge": place for edge, place in edges.items()}

    assert np.array_equal(shown(dicom(FRAMED, ShutterShape="RECTANGULAR", **tags)), PICTURE)
    assert np.array_equal(shown(dicom(FRAMED, ShutterShape="RECTANGULAR", **dict.fromkeys(tags, 0))), FRAMED)


@pytest.mark.parametrize(
    "tags",
    [
        {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [101, 93], "RadiusOfCircularShutter": 70},
        {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [31, 93, 101, 163, 171, 93, 101, 23]},
    ],
)
def test_other_shutters_are_black_outside(tags):
    picture = shown(dicom(FRAMED, **tags))

    assert (picture.shape, picture[0, 0], picture[-1, -1]) == ((141, 141), 0, 0)
    assert np.array_equal(picture[50:90, 50:90], FRAMED[80:120, 72:112])


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        ("LF", PICTURE),
        ("RF", PICTURE[:, ::-1]),
        ("LH", PICTURE[::-1]),
        ("RH", PICTURE[::-1, ::-1]),
        ("FL", PICTURE.T),
        ("FR", np.rot90(PICTURE)),
        ("HL", np.rot90(PICTURE, -1)),
        ("HR", PICTURE.T[::-1, ::-1]),
    ],
)
def test_a_film_is_turned_back_as_its_orientation_says(orientation, stored):
    assert np.array_equal(shown(dicom(stored, PatientOrientation=list(orientation))), PICTURE)


def relabelled(data, syntax, other):
    def element(text):
        padded = text.encode() + b"\0" * (len(text) % 2)
        return b"\x02\x00\x10\x00UI" + struct.pack("<H", len(padded)) + padded

    assert element(syntax) in data
    return data.replace(element(syntax), element(other))


STORED = twelve_bits(PICTURE)
AS_JPEG = forms.wrapped(PICTURE, forms.lossless_jpeg(STORED), uid.JPEGLosslessSV1)


@pytest.mark.parametrize(
    "data",
    [
        relabelled(AS_JPEG, uid.JPEGLosslessSV1, uid.ExplicitVRLittleEndian),
        relabelled(dicom(PICTURE), uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1),
        relabelled(
            dicom(PICTURE, TransferSyntaxUID=uid.RLELossless, PixelData=encapsulate([STORED.tobytes()])),
            uid.RLELossless,
            "1.2.840.10008.1.2.1.98",
        ),
        dicom(PICTURE, PixelData=STORED.tobytes() + bytes(19_044)),
        dicom(PICTURE, PixelData=STORED.tobytes() + bytes(STORED.nbytes)),
    ],
    ids=["says uncompressed", "says JPEG", "encapsulated", "padded", "padded to twice"],
)
def test_the_pixel_datas_own_form_decides(data):
    assert np.array_equal(shown(data), PICTURE)


@pytest.mark.parametrize("error", [Blank(), SeveralPictures("frames"), Damaged("It is cut short.")])
def test_a_refusal_comes_back_from_another_process_unchanged(error):
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def zip_of(name, data, method=zipfile.ZIP_STORED, extra=b"", packed=None):
    packed = packed or data
    sizes = struct.pack(
        "<HHHHIIIHH", 0, method, 0, 33, zlib.crc32(data), len(packed), len(data), len(name), len(extra)
    )
    local = b"PK\x03\x04\x14\x00" + sizes + name + extra + packed
    central = b"PK\x01\x02\x14\x00\x14\x00" + sizes + bytes(14) + name + extra
    return BytesIO(
        local + central + struct.pack("<4s4xHHIIH", b"PK\x05\x06", 1, 1, len(central), len(local), 0)
    )


def test_deflate64_is_unpacked_and_checked():
    deflater, data = inflate64.Deflater(), dicom(PICTURE)
    packed = deflater.deflate(data) + deflater.flush()

    (whole,) = walk_archive(zip_of(b"a.dcm", data, 9, packed=packed), Limits())
    (damaged,) = walk_archive(zip_of(b"a.dcm", data[:-1] + b"?", 9, packed=packed), Limits())

    assert (whole.data, "damaged" in damaged.refused) == (data, True)


def test_names_from_windows():
    def name_of(stored, unicode=None, of=None):
        field = unicode and struct.pack("<BI", 1, zlib.crc32(of or stored)) + unicode.encode()
        extra = struct.pack("<HH", 0x7075, len(field)) + field if field else b""
        return next(walk_archive(zip_of(stored, png(PICTURE), extra=extra), Limits())).name

    assert name_of("Снимок.png".encode("cp866"), "Снимок.png") == "Снимок.png"
    assert name_of(b"renamed.png", "Снимок.png", of=b"other") == "renamed.png"
    assert "/" not in name_of("表1.png".encode("cp932"))
    assert name_of(b"M\x81ller\\a.png") == "Müller/a.png"


def test_a_picture_in_an_unsupported_format_is_refused_and_not_skipped():
    assert "not supported" in triage("chest.jp2", imagecodecs.jpeg2k_encode(PICTURE), on_disc=True).refused


def test_the_reported_files(shared):
    folder, reference = shared / "reported", shown((shared / "intake" / "reference.png").read_bytes())

    def decoded(name):
        (entry,) = walk(folder / name, Limits())
        return decode(entry.data)

    same = "shutter mirrored_tagged two_syntaxes jpeg_says_uncompressed trailing_zeros"
    for name in (
        *(f"{each}.dcm" for each in f"{same} tag_poumons_face tag_pa_und_seitlich".split()),
        "deflate64.zip",
    ):
        radiograph = decoded(name)
        assert np.abs(radiograph.display() - reference.astype(int)).max() <= 1, name
        assert radiograph.hold_reason == "", name
    assert "raw" in decoded("raw_linear_cr.dcm").hold_reason
    names = [entry.name for entry in walk(folder / "windows_names.zip", Limits())]
    assert (len(names), "/" in "".join(names), names[-1]) == (5, False, "Образец.png")
