import io
import json

import pytest
from django.core.management import CommandError, call_command
from sklearn.metrics import accuracy_score, cohen_kappa_score, confusion_matrix

from classifier.labels import DISCLAIMER, LABELS
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from tests.support.commands import predict
from tests.support.films import film
from tests.support.phantom import chest, png


@pytest.fixture(autouse=True)
def _cached_imagenet(settings, imagenet):
    settings.IMAGENET_CACHE_DIR = imagenet.parent


def evaluate(*arguments):
    output = io.StringIO()
    call_command("evaluate", *arguments, stdout=output)
    return output.getvalue()


def test_a_folders_figures_are_scikit_learns_on_predicts_labels(tmp_path):
    for seed, label in enumerate(LABELS * 3):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{seed}.png").write_bytes(png(film(LABELS[seed % 2], seed)))
    rows = predict(tmp_path)
    confirmed, called = [name.split("/")[0] for name in rows], [row["label"] for row in rows.values()]
    figures = json.loads(evaluate("--data", tmp_path, "--json"))
    assert figures["confusion_matrix"] == confusion_matrix(confirmed, called, labels=LABELS).tolist()
    assert figures["accuracy"]["value"] == pytest.approx(accuracy_score(confirmed, called))
    assert figures["kappa"]["value"] == pytest.approx(cohen_kappa_score(confirmed, called))


def test_a_manifest_is_measured_on_test_by_source_and_says_what_was_held(tmp_path):
    (tmp_path / "chest.png").write_bytes(png(chest()))
    (tmp_path / "negative.png").write_bytes(png(255 - chest()))
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(
        "file,label,split,source\nchest.png,normal,train,north\n"
        "chest.png,normal,test,north\nnegative.png,normal,test,south\n"
    )
    lines = evaluate("--data", manifest).splitlines()
    assert lines[0].endswith(
        "on 2 images of the 'test' split. Images that were held without a result count as wrong: 1."
    )
    assert next(line for line in lines if line.startswith("south")).split()[1:3] == ["1", "0.0%"]
    assert lines[-1] == DISCLAIMER
    with pytest.raises(CommandError, match="no labelled images in the 'external' split"):
        evaluate("--data", manifest, "--split", "external")


def test_other_findings_are_measured_beside_the_three_classes(tmp_path):
    for name, image in (("chest", chest()), ("dense", film("pneumonia", 0)), ("negative", 255 - chest())):
        (tmp_path / f"{name}.png").write_bytes(png(image))
    called = sum(row["label"] != "normal" for row in predict(tmp_path).values())
    (tmp_path / "manifest.csv").write_text(
        "file,label,split\nchest.png,normal,test\nchest.png,Other finding,test\n"
    )
    (tmp_path / "other_findings.csv").write_text(
        "file,label,split\ndense.png,mass,test\nnegative.png,mass,test\nchest.png,mass,train\n"
    )

    figures = json.loads(evaluate("--data", tmp_path / "manifest.csv", "--json"))

    others = figures["other_findings_called_pneumonia"]
    assert (figures["n"], others["n"], others["value"]) == (1, 3, pytest.approx(called / 3))
    assert "leave out 3 images with other findings" in evaluate("--data", tmp_path / "manifest.csv")


@pytest.mark.slow
def test_the_shipped_model_still_does_what_its_card_says_of_a_source(corpus, tmp_path):
    header, *rows = (corpus / "manifest.csv").read_text(encoding="utf-8").splitlines()
    chosen = [
        row.replace("images/", f"{corpus}/images/") for row in rows if ",test," in row and ",cxnet," in row
    ]
    (tmp_path / "cxnet.csv").write_text("\n".join([header, *chosen]), encoding="utf-8")
    figures = json.loads(evaluate("--data", tmp_path / "cxnet.csv", "--json"))
    recorded = Bundle.open(DEFAULT_BUNDLE).manifest["results"]["splits"]["test"]["by_source"]["cxnet"]
    assert figures["n"] == recorded["n"]
    # Rounding on another CPU may change the result for one or two images.
    assert figures["accuracy"]["value"] == pytest.approx(recorded["accuracy"]["value"], abs=0.035)
