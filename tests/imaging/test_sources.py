"""Tests that every file in a folder or archive gets an entry, and that a bad file affects no others."""

import io
import os
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from classifier.imaging.limits import Limits, TooLarge
from classifier.imaging.radiograph import Unreadable
from classifier.imaging.sniffing import is_archive, not_a_film
from classifier.imaging.sources import check_archive, walk, walk_archive
from tests.support import forms
from tests.support.phantom import archive, chest, dicom, png

PICTURE = chest(size=(160, 144))
FILM = dicom(PICTURE)
REPORT = dicom(PICTURE, SOPClassUID=uid.ComprehensiveSRStorage, PixelData=None)
INDEX = REPORT.replace(uid.ComprehensiveSRStorage.encode(), b"1.2.840.10008.1.3.10".ljust(29, b"\x00"))
WORKBOOK = archive({"[Content_Types].xml": b"<Types/>"})
LIMITS = Limits()


def outcomes(entries):
    return {
        entry.name: "skipped" if entry.skipped else "refused" if entry.refused else "film"
        for entry in entries
    }


def unzipped(data, limits=LIMITS):
    return list(walk_archive(io.BytesIO(data), limits))


def with_directory_field(data, offset, layout, *values):
    """Return the archive with one field of its last directory record overwritten."""
    edited = bytearray(data)
    struct.pack_into(layout, edited, data.rindex(b"PK\x01\x02") + offset, *values)
    return bytes(edited)


def test_a_disc_gives_its_films_and_a_reason_for_everything_else():
    members = {
        "P1/IM000001": (FILM, "film"),
        "P2/IM000001": (FILM, "film"),
        "film.txt": (png(PICTURE), "film"),
        "cut.dcm": (FILM[:140], "film"),
        "DICOMDIR": (INDEX, "skipped"),
        "report.dcm": (REPORT, "skipped"),
        "__MACOSX/._X.DCM": (b"\x00\x05\x16\x07", "skipped"),
        "index.html": (b"<p>viewer</p>", "skipped"),
        "labels.xlsx": (WORKBOOK, "skipped"),
        "viewer/run.exe": (b"MZ\x90\x00", "skipped"),
        "viewer/empty.log": (b"", "skipped"),
        "viewer/logo.png": (png(PICTURE[:48, :48]), "skipped"),
        "IHE_PDI/copy.png": (png(PICTURE), "skipped"),
        "empty.png": (b"", "refused"),
        "P3/IM000001": (bytes(500), "refused"),
        "more.zip": (archive({"a.dcm": FILM}), "refused"),
    }
    data = archive({"P1/": b""} | {name: content for name, (content, _) in members.items()})
    assert outcomes(unzipped(data)) == {name: outcome for name, (_, outcome) in members.items()}
    assert check_archive(io.BytesIO(data), LIMITS) == len(members)
    assert unzipped(data)[0].data == FILM


@pytest.mark.parametrize("form", forms.FORMS)
def test_no_form_of_a_film_is_skipped(form):
    assert not_a_film(forms.FORMS[form](PICTURE)) == ""


def test_a_workbook_or_a_film_is_not_an_archive():
    assert is_archive(archive({"a": b""}))
    assert not is_archive(WORKBOOK)
    assert not is_archive(b"PK\x03\x04" + FILM[4:])


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        (b"..\\..\\cd\\a.dcm", "cd/a.dcm"),
        (b"/etc/a.dcm", "etc/a.dcm"),
        (b"a\nb.dcm", "a_b.dcm"),
        ("Röntgen.dcm".encode("cp437"), "Röntgen.dcm"),
        ("Ro\u0308ntgen 胸.dcm".encode(), "Röntgen 胸.dcm"),
    ],
)
def test_names_are_readable_and_cannot_climb(stored, name):
    stand_in = "x" * len(stored)
    assert outcomes(unzipped(archive({stand_in: FILM}).replace(stand_in.encode(), stored))) == {name: "film"}


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ((8, "<H", 1), "password"),
        ((10, "<H", 12), "method"),
        ((16, "<I", 0), "damaged"),
        ((24, "<I", 9), "damaged"),
    ],
)
def test_a_bad_member_harms_no_other(field, cause):
    good, bad = unzipped(with_directory_field(archive({"good": FILM, "bad": FILM}), *field))
    assert good.data == FILM
    assert cause in bad.refused


def test_an_oversized_film_is_refused_and_an_oversized_viewer_skipped():
    film, viewer = unzipped(archive({"a": FILM, "b.exe": b"MZ" + bytes(20000)}), Limits(film_bytes=10000))
    assert "10 kB" in film.refused
    assert "program" in viewer.skipped


PAIR = archive({"a": FILM, "b": FILM})


@pytest.mark.parametrize(
    ("data", "limits", "error", "cause"),
    [
        (PAIR[:-30], LIMITS, Unreadable, "damaged"),
        (PAIR, Limits(archive_files=1), TooLarge, "1 files"),
        (PAIR, Limits(archive_bytes=50000), TooLarge, "50 kB"),
        (PAIR[:-10] + struct.pack("<I", 10**9) + PAIR[-6:], LIMITS, TooLarge, "10,000 files"),
        (with_directory_field(PAIR, 24, "<I", 10**9), LIMITS, TooLarge, "grow"),
        (with_directory_field(PAIR, 42, "<I", 0), LIMITS, Unreadable, "overlap"),
    ],
    ids=["cut", "files", "bytes", "directory", "ratio", "overlap"],
)
def test_an_archive_is_refused_from_its_directory(data, limits, error, cause):
    with pytest.raises(error, match=cause):
        check_archive(io.BytesIO(data), limits)


def test_very_compressible_films_are_no_bomb():
    picture = np.zeros((1500, 1500), np.uint16)
    picture[700:] = 2000
    assert outcomes(unzipped(archive({"a": dicom(picture)}))) == {"a": "film"}


def test_zip64_is_read(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    data = archive({"a": FILM, "b": FILM})
    assert b"PK\x06\x06" in data
    assert outcomes(unzipped(data)) == {"a": "film", "b": "film"}


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(-130, 40), st.integers(0, 255)), max_size=4))
def test_a_damaged_archive_never_gives_other_bytes(edits):
    data = bytearray(PAIR)
    for position, byte in edits:
        data[position] = byte
    try:
        entries = unzipped(bytes(data))
    except Unreadable:
        return
    assert all(entry.data == FILM or entry.refused or entry.skipped for entry in entries)


def test_a_folder_is_walked_in_order_with_its_archives(tmp_path):
    files = {
        "a/cd.zip": archive({"IM1": FILM}),
        "a/cut.zip": PAIR[:-30],
        "b.dcm": FILM,
        "disc/DICOMDIR": INDEX,
        "disc/report.dcm": REPORT,
        "labels.xlsx": WORKBOOK,
        "report.dcm": REPORT,
        "table.dcm": b"a,b\n",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert list(outcomes(walk(tmp_path, LIMITS)).items()) == [
        ("a/cd.zip/IM1", "film"),
        ("a/cut.zip", "refused"),
        ("b.dcm", "film"),
        ("disc/DICOMDIR", "skipped"),
        ("disc/report.dcm", "skipped"),
        ("labels.xlsx", "skipped"),
        ("report.dcm", "refused"),
        ("table.dcm", "refused"),
    ]
    assert outcomes(walk(tmp_path / "a/cd.zip", LIMITS)) == {"IM1": "film"}
    assert [entry.data for entry in walk(tmp_path / "labels.xlsx", LIMITS)] == [WORKBOOK]
    assert outcomes(walk(tmp_path / "b.dcm", Limits(film_bytes=10))) == {"b.dcm": "refused"}
    assert outcomes(walk(tmp_path / "absent.dcm", LIMITS)) == {"absent.dcm": "refused"}


def test_loops_dead_links_and_pipes_do_not_stop_a_walk(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dead").symlink_to(tmp_path / "absent")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "z").write_bytes(FILM)
    assert outcomes(walk(tmp_path, LIMITS)) == {"dead": "refused", "pipe": "refused", "z": "film"}
