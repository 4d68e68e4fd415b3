import io
import json

import pytest
from django.core.management import CommandError, call_command

from classifier.imaging.scoring_input import ScoringInput
from classifier.labels import LABELS
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.imagenet import read_imagenet
from classifier.network.scoring import Scorer
from tests.support.films import film, write_folder

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _cached_imagenet(settings, imagenet):
    settings.IMAGENET_CACHE_DIR = imagenet.parent


def run(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def labels_of_unseen_films(bundle, imagenet):
    scores = Scorer.load(bundle, imagenet).score(
        [ScoringInput(film(label, 50), released=True) for label in LABELS]
    )
    return tuple(score.label for score in scores)


def test_the_papers_recipe_learns_a_folder_and_writes_only_its_head(tmp_path, imagenet):
    data, out = write_folder(tmp_path / "films", 6), tmp_path / "model"
    output = run("train", "--data", data, "--recipe", "paper-unaugmented", "--epochs", "12", "--out", out)
    bundle = Bundle.open(out)
    assert f"Wrote {bundle.version}" in output
    assert labels_of_unseen_films(bundle, imagenet) == LABELS
    assert bundle.file_names == ["manifest.json", "head.safetensors"]
    assert sum(tensor.size for tensor in bundle.weights("head").values()) == 6_456_067
    assert (out / "learning-curves.png").read_bytes().startswith(b"\x89PNG")

    card = run("model_card", "--model", out, "--paper", out, "--data", data)
    assert "| Images | 3 |" in card
    assert "| No augmentation (paper-unaugmented) | about 78% |" in card
    assert "Kermany" not in card


def test_the_default_recipe_tunes_vgg16_and_borrows_what_a_folder_cannot_teach(tmp_path, imagenet):
    data, out = write_folder(tmp_path / "films", 3), tmp_path / "model"
    command = ("train", "--data", data, "--epochs", "1", "--cache", tmp_path / "cache", "--out")
    run(*command, out)
    bundle, default, original = Bundle.open(out), Bundle.open(DEFAULT_BUNDLE), read_imagenet(imagenet)
    assert labels_of_unseen_films(bundle, imagenet) == LABELS
    tuned = bundle.weights("vgg16")
    assert set(tuned) == set(default.weights("vgg16"))
    assert all((tensor != original[name].astype("float16")).any() for name, tensor in tuned.items())
    assert f"The gate was copied from model {default.version}." in run("model_card", "--model", out)

    (checkpoint,) = (tmp_path / "cache").glob("*/1.weights.h5")
    written = checkpoint.stat().st_mtime_ns
    run(*command, tmp_path / "again")
    assert (Bundle.open(tmp_path / "again").version, checkpoint.stat().st_mtime_ns) == (
        bundle.version,
        written,
    )


def test_a_run_from_a_bundle_can_keep_its_gate_and_is_measured_beside_it(tmp_path, imagenet):
    data = write_folder(tmp_path / "images", 3)
    splits = ("train", "val", "test")
    rows = [f"{label}/{n}.png,{label},{split}" for label in LABELS for n, split in enumerate(splits)]
    (data / "manifest.csv").write_text("\n".join(["file,label,split", *rows]))
    (data / "unsuitable.csv").write_text("file,kind\nnormal/0.png,limb\n")
    options = ("--start", "default", "--keep-gate", "--epochs", "1")

    run("train", "--data", data / "manifest.csv", *options, "--out", tmp_path / "model")

    manifest, default = Bundle.open(tmp_path / "model").manifest, Bundle.open(DEFAULT_BUNDLE)
    assert manifest["checksums"]["gate.safetensors"] == default.manifest["checksums"]["gate.safetensors"]
    assert manifest["results"]["start"]["version"] == default.version


def test_adapting_the_default_learns_a_folder_and_is_never_measured_on_it(tmp_path, imagenet):
    data, out = write_folder(tmp_path / "films", 24), tmp_path / "model"
    run("train", "--data", data, "--from", "default", "--out", out)
    bundle, default = Bundle.open(out), Bundle.open(DEFAULT_BUNDLE)
    assert labels_of_unseen_films(bundle, imagenet) == LABELS != labels_of_unseen_films(default, imagenet)
    changed = {
        name
        for name, checksum in bundle.manifest["checksums"].items()
        if checksum != default.manifest["checksums"][name]
    }
    assert changed == {"head.safetensors", "familiarity.safetensors"}
    assert f"calibration of {default.version} were tuned" in run("model_card", "--model", out)
    figures = json.loads(run("evaluate", "--data", data, "--model", out, "--json"))
    assert (figures["n"], figures["trained_on"]) == (6, 66)


def test_adapting_on_too_few_films_says_what_is_missing(tmp_path):
    with pytest.raises(CommandError, match="45 more are missing"):
        run(
            "train",
            "--data",
            write_folder(tmp_path / "films", 5),
            "--from",
            "default",
            "--out",
            tmp_path / "model",
        )


def test_a_folder_in_use_is_never_overwritten(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(CommandError, match="not empty"):
        run("train", "--data", tmp_path, "--out", tmp_path)


def test_unusable_data_is_one_clear_line(tmp_path):
    with pytest.raises(CommandError, match=r"lost\.csv cannot be read"):
        run("train", "--data", tmp_path / "lost.csv", "--out", tmp_path / "model")
