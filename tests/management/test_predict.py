import csv
import os

import numpy as np
import pytest
from django.core.management import CommandError
from PIL import Image

from classifier.imaging.decoding import decode
from classifier.labels import LABELS
from classifier.management.commands import predict as command
from tests.support.commands import predict
from tests.support.phantom import archive, chest, dicom, png


@pytest.fixture(autouse=True)
def _cached_imagenet(settings, imagenet):
    settings.IMAGENET_CACHE_DIR = imagenet.parent


def test_every_file_gets_a_row_and_only_a_scored_one_a_label(tmp_path):
    films = tmp_path / "films"
    (films / "ward").mkdir(parents=True)
    (films / "ward" / "chest.png").write_bytes(png(chest()))
    (films / "=negative.png").write_bytes(png(255 - chest()))
    (films / "scout.dcm").write_bytes(dicom(chest(), Modality="CT"))
    (films / "half.png").write_bytes(png(chest())[:5000])
    (films / "notes.txt").write_text("No film.")
    rows = predict(films, "--save-images", tmp_path / "saved")

    scored = rows.pop("ward/chest.png")
    probabilities = [float(scored[f"p_{label}"]) for label in LABELS]
    assert (scored["status"], scored["label"]) == ("scored", LABELS[np.argmax(probabilities)])
    assert sum(probabilities) == pytest.approx(1, abs=1e-5)
    assert {name: row["status"] for name, row in rows.items()} == {
        "'=negative.png": "held",
        "scout.dcm": "held",
        "half.png": "refused",
        "notes.txt": "skipped",
    }
    assert all(row["reason"] and not row["label"] and not row["p_normal"] for row in rows.values())
    assert np.array_equal(Image.open(tmp_path / "saved/ward/chest.png.display.png"), chest())
    assert np.shape(Image.open(tmp_path / "saved/ward/chest.png.input.png")) == (224, 224, 3)


def test_an_archives_names_cannot_leave_the_folder_or_overwrite_each_other(tmp_path):
    names = ["../../up.png", "up.png", f"{tmp_path}/absolute.png", "..\\windows.png", "C:/drive.png"]
    (tmp_path / "disc.zip").write_bytes(archive({name: png(chest(at)) for at, name in enumerate(names)}))
    saved = tmp_path / "deep" / "down" / "saved"
    predict(tmp_path / "disc.zip", "--save-images", saved)
    pictures = list(tmp_path.rglob("*.display.png"))
    assert len(pictures) == len(names)
    assert all(saved in picture.parents for picture in pictures)


def decode_or_die(data, limits):
    if data.endswith(b"fatal"):
        os._exit(1)
    return decode(data, limits)


def test_a_file_that_kills_the_decoder_harms_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "decode", decode_or_die)
    (tmp_path / "a.png").write_bytes(png(chest()) + b"fatal")
    (tmp_path / "b.png").write_bytes(png(chest()))
    rows = predict(tmp_path)
    assert "stopped the decoder" in rows["a.png"]["reason"]
    assert rows["b.png"]["status"] == "scored"


def test_a_wrong_path_or_model_is_one_clear_line(tmp_path):
    with pytest.raises(CommandError, match="does not exist"):
        predict(tmp_path / "lost.png")
    with pytest.raises(CommandError, match="no model bundle"):
        predict(tmp_path, "--model", tmp_path)


def test_a_clinics_files_get_the_references_result_or_none(corpus):
    folder = corpus.parents[1] / "intake"
    rows = predict(folder)
    reference = rows["reference.png"]
    for each in csv.DictReader((folder / "expected.csv").read_text(encoding="utf-8").splitlines()):
        row, expect = rows.get(each["file"]), each["expect"]
        if expect in ("same", "scored", "stopped"):
            assert (row["status"] == "scored") is (expect != "stopped"), row
        if expect.startswith("same") and row["label"]:
            # This image is near the boundary between two classes. Lossy compression may change its label, but
            # only if both results are flagged as uncertain.
            assert all(abs(float(row[f"p_{x}"]) - float(reference[f"p_{x}"])) < 0.1 for x in LABELS), row
            assert row["label"] == reference["label"] or row["uncertain"] == reference["uncertain"] == "true"
