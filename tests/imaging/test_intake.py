"""Tests realistic files from clinics. It is skipped unless the folder ../shared/intake exists."""

import csv
from pathlib import Path

import numpy as np
import pytest

from classifier.imaging.decoding import decode
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Unreadable
from classifier.imaging.sources import walk

INTAKE = Path(__file__).resolve().parents[3] / "shared" / "intake"
if not INTAKE.is_dir():
    pytest.skip("../shared/intake is absent", allow_module_level=True)

ROWS = list(csv.DictReader((INTAKE / "expected.csv").read_text("utf-8").splitlines()))
# These files have no metadata that shows what is wrong, so only the gate network can detect it.
FOR_THE_GATE = ("negative.png", "sideways.png")


def expecting(*results):
    return [row["file"] for row in ROWS if row["expect"] in results and row["file"] not in FOR_THE_GATE]


def decoded(name):
    return decode((INTAKE / name).read_bytes())


@pytest.mark.parametrize("name", expecting("same", "same_or_stopped"))
def test_a_form_gives_the_reference(name):
    film, reference = decoded(name), decoded("reference.png").display()
    assert bool(film.hold_reason) == (name == "polarity_conflict.dcm")
    assert film.pixels.shape == reference.shape
    assert np.corrcoef(film.display().ravel(), reference.ravel())[0, 1] >= 0.99
    assert "PLANTED" not in repr(film)


@pytest.mark.parametrize("name", expecting("stopped"))
def test_a_bad_file_is_stopped(name):
    try:
        cause = decoded(name).hold_reason
    except Unreadable as error:
        cause = str(error)
    assert cause


@pytest.mark.parametrize("name", expecting("scored"))
def test_a_real_chest_has_dark_lungs(name):
    film = decoded(name)
    rows, columns = film.pixels.shape
    across = film.display()[rows * 3 // 10 : rows // 2].mean(axis=0)
    assert not film.hold_reason
    assert across[columns * 3 // 10] < across[columns // 2] - 20


def test_the_folder_skips_no_listed_file_and_the_disc_all_but_its_films():
    entries = list(walk(INTAKE, Limits()))
    on_disc = [entry for entry in entries if entry.name.startswith("hospital_cd.zip/")]
    assert not {entry.name for entry in entries if entry.skipped} & {row["file"] for row in ROWS}
    assert [decode(entry.data).hold_reason for entry in on_disc if not entry.skipped] == [""] * 3
