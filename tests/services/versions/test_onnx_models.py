"""`install_model` takes an ONNX model whose description fits it, and refuses any other with the cause."""

import codecs
import random
import re
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from django.core.management import CommandError
from onnx import TensorProto, helper
from PIL import Image
from scipy import ndimage

from classifier.imaging.radiograph import Radiograph
from classifier.models import ModelVersion
from classifier.network import onnx_description
from classifier.network.onnx_model import OnnxModel
from classifier.network.packages import BadModel
from classifier.services.versions import registry
from tests.support import phantom
from tests.support.onnx_models import SAMPLE, SIDE, constant, linear, run, stretched, write
from tests.support.servers import ROOT
from tests.support.shadows import install

PICTURES = [phantom.chest(1, (701, 566)), phantom.chest(2, (480, 733))]


def scores_of(folder, picture=SAMPLE):
    return list(OnnxModel(folder)(Radiograph(picture, (0, 255))).values())


def refusal(folder):
    with pytest.raises(CommandError) as refused:
        install(folder)
    assert not ModelVersion.objects.filter(kind_code="onnx").exists()
    return str(refused.value)


def as_torchxrayvision(picture):
    """Preprocess an image as TorchXRayVision's `normalize`, `XRayCenterCrop` and `XRayResizer` do.

    `XRayResizer` resizes in the same way as scikit-image.
    """
    values, side = (2 * (picture / 255) - 1) * 1024, min(picture.shape)
    top, left = (length // 2 - side // 2 for length in picture.shape)
    blurred = ndimage.gaussian_filter(values[top : top + side, left : left + side], (side / 224 - 1) / 2)
    return ndimage.zoom(blurred, 224 / side, order=1, grid_mode=True, mode="reflect")[None, None]


def as_timm(picture):
    image, scale = Image.fromarray(picture).convert("RGB"), 235 / min(picture.shape)
    size = [round(side * scale) if side == min(image.size) else int(side * scale) for side in image.size]
    values = np.asarray(image.resize(size, Image.Resampling.BICUBIC)) / 255
    top, left = (round((length - 224) / 2) for length in values.shape[:2])
    values = (values[top : top + 224, left : left + 224] - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return values.transpose(2, 0, 1)[None]


def as_keras(picture):
    image = Image.fromarray(picture).convert("RGB").resize((224, 224), Image.Resampling.NEAREST)
    return (np.asarray(image) - [123.68, 116.779, 103.939])[None, ..., ::-1]


@pytest.mark.parametrize(
    ("heading", "preprocess", "scale", "tolerance"),
    [
        ("TorchXRayVision", as_torchxrayvision, 500, 0.01),
        ("timm and torchvision", as_timm, 1, 1e-5),
        ("Keras", as_keras, 60, 1e-5),
    ],
)
def test_each_description_in_the_guide_matches_its_library(
    site, tmp_path, heading, preprocess, scale, tolerance
):
    model = linear(("batch", *preprocess(PICTURES[0]).shape[1:]), scale)
    first, second = (run(model, preprocess(each).astype(np.float32)) for each in PICTURES)
    guide = (ROOT / "docs" / "own-model.md").read_text()
    example = re.search(rf"### {heading}\n.*?```toml\n(.*?)```", guide, re.DOTALL)[1]
    folder = write(tmp_path / "model", model, sample=PICTURES[0], scores=first)
    (folder / "model.toml").write_text(re.sub(r"scores = .*", f"scores = {first}", example))

    version = install(folder)

    assert (version.kind_code, version.shadow, version.label) == ("onnx", False, version.name)
    assert version.thresholds == {"effusion": 0.4, "pneumothorax": 0.2}
    assert scores_of(registry.local_folder(version), PICTURES[1]) == pytest.approx(second[::2], abs=tolerance)


@pytest.mark.parametrize(
    ("shape", "dtype", "white"),
    [
        ((1, 1, SIDE, SIDE), TensorProto.FLOAT, 1),
        ((8, 1, SIDE, SIDE), TensorProto.DOUBLE, 1),
        ((None, "channels", "height", "width"), TensorProto.FLOAT16, 1),
        (None, TensorProto.UINT8, 255),
    ],
)
def test_batch_axes_and_input_types_give_the_same_scores(tmp_path, shape, dtype, white):
    expected = run(linear(), stretched(SAMPLE))
    model = linear(shape, white, pixels=SIDE * SIDE, dtype=dtype)
    folder = write(tmp_path, model, scores=expected, input={"range": [0, white]})
    assert scores_of(folder) == pytest.approx(expected[::2], abs=1e-3)


def test_a_softmax_includes_the_skipped_outputs(tmp_path):
    odds = np.array([each / (1 - each) for each in run(linear(), stretched(SAMPLE))])
    folder = write(tmp_path, output={"activation": "softmax"})
    assert scores_of(folder) == pytest.approx((odds / odds.sum())[::2], abs=1e-5)


def test_a_graph_with_several_outputs_needs_the_name_of_one(tmp_path):
    model = linear(outputs=("flat", "logits"))
    with pytest.raises(BadModel, match=r"outputs are 'flat', 'logits'\. Set `name`"):
        scores_of(write(tmp_path, model))
    expected = run(model, stretched(SAMPLE))[::2]
    assert scores_of(write(tmp_path, model, output={"name": "logits"})) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"input": {"layout": "NHWC"}}, r"shape \['batch', 1, 32, 32\], but .* \['batch', 32, 32, 1\]"),
        ({"input": {"size": [224, 224]}}, "describe .*224, 224"),
        ({"input": {"channels": 3}}, "describe .*3, 32, 32"),
        ({"input": {"normalise": True}}, r"unknown key `normalise` \(in `input`\)"),
        ({"input": {"resize": "crop"}}, r"'crop' \(in `input.resize`\)"),
        ({"input": {"mean": [1, 2, 3]}}, "`mean` has 3 numbers, but `channels` is 1"),
        ({"input": {"std": 0}}, "input.std"),
        ({"input": {"shorter_side": 256}}, "`shorter_side` needs"),
        ({"output": {"thresholds": [40, 50, 20]}}, "`thresholds` must have numbers from 0 to 1"),
        ({"output": {"thresholds": [0.4, 0.2]}}, "`thresholds` has 2 numbers, but `findings` has 3"),
        ({"output": {"findings": ["edema", "", "Edema"]}}, "names 'edema' twice"),
        ({"output": {"findings": ["", "", ""]}}, "at least one finding"),
        ({"output": {"findings": ["edema"], "thresholds": [0.5]}, "scores": [0.5]}, r"shape \[1, 3\]"),
        ({"model": linear(dtype=TensorProto.UINT8), "scores": [0, 0, 0]}, "input is uint8"),
        ({"model": linear(dtype=TensorProto.INT64), "scores": [0, 0, 0]}, "must be float16"),
    ],
)
def test_a_description_that_does_not_fit_names_the_cause(tmp_path, changes, cause):
    with pytest.raises(BadModel, match=cause):
        scores_of(write(tmp_path, **changes))


@pytest.mark.parametrize("place", ["weights", "attribute", "subgraph", "function", "sparse"])
def test_external_data_is_refused_wherever_it_is_named(tmp_path, place):
    folder, model = write(tmp_path), linear()
    (folder / "weights.bin").write_bytes(bytes(4))
    tensor = constant("outside", [0])
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    node = helper.make_node("Constant", [], ["value"], value=tensor)
    branch = helper.make_graph([node], "branch", [], [])
    {
        "weights": lambda: model.graph.initializer.append(tensor),
        "attribute": lambda: model.graph.node.append(node),
        "subgraph": lambda: model.graph.node.append(helper.make_node("If", [], [], then_branch=branch)),
        "function": lambda: model.functions.add(name="inner", node=[node]),
        "sparse": lambda: model.graph.sparse_initializer.add(values=tensor),
    }[place]()
    (folder / "model.onnx").write_bytes(model.SerializeToString())

    with pytest.raises(BadModel, match="external data file"):
        OnnxModel(folder)


def test_the_sample_must_be_within_three_hundredths(site, tmp_path):
    effusion, _, pneumothorax = run(linear(), stretched(SAMPLE))
    said = refusal(write(tmp_path / "model", scores=[effusion, 0, pneumothorax + 0.035]))
    assert f"pneumothorax is {pneumothorax:.3f} and should be" in said
    assert "effusion is" not in said
    assert install(write(tmp_path / "model", scores=[effusion, 0, pneumothorax + 0.025]))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda at: write(at, input={"range": [-1024, 1024]}), "does not give the expected scores"),
        (
            lambda at: write(at, input={"range": [0, 99]}, output={"activation": "none"}),
            "not between 0 and 1",
        ),
        (lambda at: write(at, output={"findings": ["hernia", "", ""]}), "'hernia' is not the code of a"),
        (lambda at: write(at, name=" "), "one line of 1 to 120 characters"),
        (lambda at: write(at, name="A\0"), "one line of 1 to 120 characters"),
        (lambda at: write(at, name="Reader 1"), "for their readers"),
        (lambda at: (at / "model.onnx").write_text("version https://git-lfs"), "not an ONNX file"),
        (lambda at: (at / "model.onnx").unlink(), "has no model.onnx"),
        (lambda at: (at / "model.toml").rename(at / "model.toml.txt"), "Rename model.toml.txt"),
        (lambda at: (at / "model.toml").write_text("name = “A”"), "not valid TOML"),
        (lambda at: (at / "sample.png").unlink(), "'sample.png' is not in the model's folder"),
        (lambda at: (at / "sample.png").write_bytes(b"text"), "sample image cannot be read"),
    ],
)
def test_the_command_refuses_with_the_cause(site, tmp_path, spoil, cause):
    spoil(folder := write(tmp_path / "model"))
    assert cause in refusal(folder)


def test_an_oversized_graph_and_a_folder_without_a_model_are_refused(site, tmp_path):
    assert "It must have manifest.json, or model.onnx and model.toml" in refusal(tmp_path)
    with (write(tmp_path / "model") / "model.onnx").open("wb") as graph:
        graph.truncate(10**9 + 1)
    assert "larger than the limit of 1 GB" in refusal(tmp_path / "model")
    assert "is not a folder" in refusal(tmp_path / "model" / "model.onnx")


def test_a_name_stands_for_one_model(site, tmp_path):
    first = install(folder := write(tmp_path / "model"))
    assert install(folder, "--shadow") == first
    assert ModelVersion.objects.get(shadow=True) == first
    for changes in ({"model": linear(seed=1)}, {"output": {"thresholds": [0.5] * 3}}, {"name": "fellow 1"}):
        with pytest.raises(CommandError, match="is taken by a model with different files"):
            install(write(tmp_path / "other", **changes))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_description_saved_on_windows_is_the_same_model(tmp_path, encoding):
    expected = onnx_description.read_package(write(tmp_path, name="Röntgen 1"))
    text = (tmp_path / "model.toml").read_text(encoding="utf-8").replace("\n", "\r\n")
    mark = codecs.BOM_UTF16_BE if encoding == "utf-16-be" else b""
    (tmp_path / "model.toml").write_bytes(mark + text.encode(encoding))
    assert onnx_description.read_package(tmp_path) == expected


def test_a_mistyped_description_is_read_or_refused_and_never_crashes(tmp_path):
    lines, chance = (write(tmp_path) / "model.toml").read_text().splitlines(), random.Random(0)
    values = ["nan", "-inf", "[]", "[nan, 1]", '""', "0", "-1", "1e999", "true", "{}", "[[1]]", "1979-05-27"]
    accepted = 0
    for _ in range(400):
        changed, at = lines.copy(), chance.randrange(len(lines))
        changed[at] = chance.choice(["", f"{lines[at].partition('=')[0]}= {chance.choice(values)}"])
        (tmp_path / "model.toml").write_text("\n".join(changed))
        with suppress(BadModel):
            package = onnx_description.read_package(tmp_path)
            assert package.thresholds == {"effusion": 0.4, "pneumothorax": 0.2}
            accepted += 1
    assert 0 < accepted < 40


def test_the_web_process_loads_no_runtime_for_an_onnx_model(tmp_path):
    code = (
        "import sys, pathlib, django; django.setup(); import cxrweb.urls\n"
        "from classifier.model_kinds import Onnx\n"
        "Onnx().open(pathlib.Path(sys.argv[1]))\n"
        "print(sorted({'onnx', 'onnxruntime', 'ncnn'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, write(tmp_path)], cwd=ROOT, text=True)
    assert printed.strip() == "[]"
