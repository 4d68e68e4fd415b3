import shutil

import numpy as np
import pytest

from classifier.network.bundle import DEFAULT_BUNDLE, BadBundle, Bundle
from classifier.network.imagenet import read_imagenet

MANIFEST = {
    "recipe": "paper",
    "preprocessing": "paper",
    "gate": None,
    "int8": {},
    "calibration": {},
}


def write(folder, value=0.5):
    return Bundle.write(folder, MANIFEST, {"head": {"logits/bias": np.full(3, value, np.float32)}})


def test_a_bundle_is_its_listed_files(tmp_path):
    bundle = write(tmp_path / "first")
    (tmp_path / "copy").mkdir()
    for name in bundle.file_names:
        shutil.copy(bundle.folder / name, tmp_path / "copy")
    copy = Bundle.open(tmp_path / "copy")
    assert copy.version == bundle.version == f"paper-{bundle.checksum[:8]}"
    assert copy.weights("head")["logits/bias"].tolist() == [0.5] * 3
    assert copy.weights("vgg16") == {}


def test_the_version_changes_with_whatever_changes_a_result_and_nothing_else(tmp_path):
    bundle = write(tmp_path / "first")
    assert write(tmp_path / "second", value=0.25).version != bundle.version
    assert bundle.amend(calibration={"temperature": 2}).version != bundle.version
    assert bundle.amend(results={"splits": {}}).version == bundle.version


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"labels": ["covid19", "normal", "pneumonia"]}, "labels"),
        ({"preprocessing": "bones"}, "unknown preprocessing"),
        ({"preprocessing": "lungs"}, "no segmenter"),
        ({"gate": {"hold_below": 0.5}}, "no gate"),
        ({"recipe": "../up"}, "recipe name"),
        ({"checksums": {"../secret": "0"}}, "unknown file"),
    ],
)
def test_a_manifest_that_cannot_be_served_is_refused(tmp_path, entries, words):
    with pytest.raises(BadBundle, match=words):
        write(tmp_path).amend(**entries)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("head.safetensors", b"other weights", "checksum"),
        ("head.safetensors", None, "lacks head"),
        ("manifest.json", b"{", "not valid JSON"),
        ("manifest.json", b"[]", "format version"),
        ("manifest.json", b'{"format_version": 1}', "lacks checksums"),
        ("manifest.json", None, "no model bundle"),
    ],
)
def test_damage_is_named(tmp_path, name, content, words):
    write(tmp_path)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BadBundle, match=words):
        Bundle.open(tmp_path)


def test_the_shipped_bundle_is_small_licensed_and_holds_no_layer_that_is_still_imagenets(imagenet):
    bundle, original = Bundle.open(DEFAULT_BUNDLE), read_imagenet(imagenet)
    assert "LICENSE" in bundle.file_names
    assert sum((DEFAULT_BUNDLE / name).stat().st_size for name in bundle.file_names) < 40e6
    unchanged = [
        name
        for name, tensor in bundle.weights("vgg16").items()
        if np.array_equal(tensor, original[name].astype(np.float16))
    ]
    assert unchanged == []
